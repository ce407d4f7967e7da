"""What every reader gives, whatever the format, and the limits that all of them share."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, repeat
from os import SEEK_END
from typing import Any, BinaryIO, NamedTuple

from payonce.errors import Problem
from payonce.providers.port import LineKind, SettlementLine

MAX_FILE_BYTES = 512 << 20
MAX_ID_CHARACTERS = 255
BLOCK_ROWS = 1000
# Adyen gives some rows no id. The id that we make for such a row has this text before its amount.
BEFORE_AMOUNT = "/net="
# The providers whose files have readers of their own.
BUILT_IN = ("stripe", "adyen", "paypal")
# Stripe's list of payouts may lack the ids of their lines. The id that we make then begins so.
STAND_IN = "listed/"
STATEMENTS = frozenset({"camt052", "camt053", "camt054", "mt940", "bai2", "bank_csv"})
# A file of one of these formats says nothing of which payments a provider has.
WITHOUT_PAYMENTS = STATEMENTS | {"stripe_payouts"}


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

    def in_file(self, file: str | None) -> "Malformed":
        return type(self)(self.cause, self.line, self.column, file)


def refuse_oversized(content: BinaryIO) -> None:
    if content.seek(0, SEEK_END) > MAX_FILE_BYTES:
        raise Malformed(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB; split it", 1)
    content.seek(0)


class BankEntry(NamedTuple):
    """A booked entry of a bank statement. A credit is positive."""

    number: int
    id: str  # a `statements.EntryId`
    account: str
    currency: str
    amount: int
    booked_on: str  # YYYY-MM-DD
    text: str  # every reference and all remittance text, joined so that no word is broken
    # Entries of one file with the same series are all different, however alike they look.
    series: int = 0


class StatementBalance(NamedTuple):
    """A statement closes if its opening balance and its booked entries make its closing one."""

    number: int
    account: str
    currency: str
    difference: int | None  # opening + entries - closing; None if it lacks either balance


class Block(NamedTuple):
    """Rows held as columns, so that a million of them need not each be an object."""

    kind: Any  # the NamedTuple class of its rows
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
    blocks: Iterator[Block]
    # False where no column names a payment. `advice` says what the file cannot prove, and why.
    can_be_matched: bool = True
    advice: str | None = None
    # True where each payout has a line of its own, so that its lines should add up to zero.
    shows_payouts: bool = False
    # Whose balance its lines move, where the format says.
    provider: str | None = None
    # True where each movement has a line, under the id that the provider's other files give it.
    # Only such lines are posted: any other could be posted again from another file.
    is_itemized: bool = True
    # The rest are complete once `blocks` has ended.
    balances: Sequence[StatementBalance] = ()  # one for each statement of a bank's file
    notes: Sequence[str] = ()  # what its rows showed that a person should know
    skipped: Mapping[str, int] = {}  # rows that move no money, by the reason
    gaps: Sequence[str] = ()  # a sentence for each statement that does not follow the one before

    @property
    def remarks(self) -> list[str]:
        return [*filter(None, [self.advice]), *self.notes, *self.gaps]

    @property
    def rows(self) -> Iterator[SettlementLine | BankEntry]:
        return chain.from_iterable(block.rows() for block in self.blocks)


class Limit(NamedTuple):
    most: int
    noun: str


TYPES = Limit(1000, "different types of row")
BATCHES = Limit(20_000, "different batches or payouts")
PAYOUT_ROWS = Limit(20_000, "rows of payouts")
UNNAMED_ROWS = Limit(100_000, "rows that only their amount identifies")
BALANCES = Limit(100_000, "statement balances")
ENTRIES = Limit(1_500_000, "bank entries")
ENTRY_TEXT = Limit(64_000_000, "bytes of text in bank entries")


class Quota:
    """Limits what the files of one run hold in memory together. Their rows go to disk."""

    def __init__(self) -> None:
        self._used: Counter[Limit] = Counter()
        self._seen: dict[Limit, set[object]] = {TYPES: set(), BATCHES: set()}

    def use(self, limit: Limit, amount: int, line: int) -> None:
        self._used[limit] += amount
        if self._used[limit] > limit.most:
            cause = f"there are over {limit.most:,} {limit.noun}; use a shorter period"
            raise Malformed(cause, line)

    def count_lines(self, blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            columns, line = block.columns, block.columns["number"][-1]
            # A format without batches has only a few fixed types.
            if "payout_id" in columns:
                batches = set(zip(columns["payout_id"], columns["currency"], strict=True))
                self._use_distinct(BATCHES, {each for each in batches if each[0]}, line)
                self._use_distinct(TYPES, set(columns["type"]), line)
                payouts = map(columns["kind"].count, (LineKind.PAYOUT, LineKind.PAYOUT_RETURN))
                self.use(PAYOUT_ROWS, sum(payouts), line)
                self.use(UNNAMED_ROWS, "".join(columns["id"]).count(BEFORE_AMOUNT), line)
            yield block

    def _use_distinct(self, limit: Limit, values: set[object], line: int) -> None:
        self.use(limit, len(values - self._seen[limit]), line)
        self._seen[limit] |= values
