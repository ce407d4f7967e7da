"""A file to read, its limit and its errors, and what every reader yields from one."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, repeat
from os import SEEK_END
from typing import Any, BinaryIO, NamedTuple

from payonce.errors import Problem
from payonce.providers.port import LineKind, SettlementLine

# What every reader yields, whatever the format. Amounts are in minor units.


__all__ = ["BankEntry", "LineKind", "Reading", "SettlementLine", "StatementBalance"]

BLOCK_ROWS = 1000
OF_PAYMENTS = (
    LineKind.CAPTURE,
    LineKind.REFUNDED_CAPTURE,
    LineKind.REFUND,
    LineKind.REFUND_RETURN,
    LineKind.CHARGEBACK,
    LineKind.CHARGEBACK_REVERSAL,
)


class BankEntry(NamedTuple):
    """A booked entry of a bank statement. A credit is positive."""

    number: int
    id: str  # the same for the same entry in any download, and different for look-alikes
    account: str
    currency: str
    amount: int
    booked_on: str  # YYYY-MM-DD
    text: str  # every reference and all remittance text, joined so that no word is broken


class StatementBalance(NamedTuple):
    """A statement closes if its opening balance and its booked entries make its closing one."""

    number: int
    account: str
    currency: str
    difference: int | None  # opening + entries - closing; None if it lacks either balance


class Block(NamedTuple):
    """Some rows on their side, so that a million of them need not each be an object."""

    kind: Any  # the tuple that a row would be
    columns: Mapping[str, Sequence[Any]]  # a field that has a default may be left out

    @property
    def size(self) -> int:
        return len(self.columns["number"])

    def rows(self) -> Iterator[Any]:
        defaults = self.kind._field_defaults
        cells = (self.columns.get(name) or repeat(defaults[name]) for name in self.kind._fields)
        return map(self.kind, *cells)


def in_blocks(rows: Iterator[Any]) -> Iterator[Block]:
    while some := list(islice(rows, BLOCK_ROWS)):
        kind = type(some[0])
        yield Block(kind, dict(zip(kind._fields, zip(*some, strict=True), strict=True)))


class Reading(NamedTuple):
    """An open file. Its blocks are read as they are asked for, and may raise Malformed."""

    format: str
    # False where no column can tie a line to a payment; `advice` then names the columns to add.
    can_be_matched: bool
    advice: str | None
    blocks: Iterator[Block]
    # True where each payout has a line of its own, so that its lines should add up to zero.
    shows_payouts: bool = False
    # One for each statement of a bank's file; complete once `blocks` has ended.
    balances: Sequence[StatementBalance] = ()

    @property
    def rows(self) -> Iterator[SettlementLine | BankEntry]:
        return chain.from_iterable(block.rows() for block in self.blocks)


MAX_FILE_BYTES = 512 << 20


class Source(NamedTuple):
    name: str | None  # an upload has none
    content: BinaryIO


class Malformed(Problem):
    def __init__(
        self, cause: str, line: int, column: str | None = None, file: str | None = None
    ) -> None:
        place = filter(None, [file, f"line {line}", column and f"column {column}"])
        detail = f"In {', '.join(place)}: {cause}. Nothing was imported."
        super().__init__(400, "malformed_settlement", detail, line=line, column=column)
        self.cause, self.line, self.column = cause, line, column


def refuse_oversized(content: BinaryIO) -> None:
    if content.seek(0, SEEK_END) > MAX_FILE_BYTES:
        raise Malformed(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB; split it", 1)
    content.seek(0)
