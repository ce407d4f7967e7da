"""The plain format: one row a charge, with its amount in minor units.

It is checked a column at a time, for speed. Each quick check passes only what `cells` would pass,
and a column that fails it is read cell by cell.
"""

from collections.abc import Callable, Sequence
from datetime import tzinfo
from itertools import repeat, starmap
from typing import Any

from payonce.providers.port import LineKind, SettlementLine
from payonce.settlement.readers import cells
from payonce.settlement.readers.files import MAX_ID_CHARACTERS, Block, Reading
from payonce.settlement.readers.table import Layout, Table

LAYOUT = Layout(
    "plain", "a plain settlement file", ("charge_id", "payment_id", "amount", "currency", "status")
)

_KINDS = {"captured": LineKind.CAPTURE, "refunded": LineKind.REFUNDED_CAPTURE}


def read(table: Table, zone: tzinfo | None) -> Reading:
    return Reading(
        LAYOUT.format, starmap(_lines, table.columns(*LAYOUT.required)), is_itemized=False
    )


def _lines(numbers: list[int], texts: list[list[str]]) -> Block:
    charge_ids, payment_ids, units, codes, statuses = texts
    charge_ids = _ids(cells.identifier, charge_ids, numbers, "charge_id")
    payment_ids = _ids(cells.optional_identifier, payment_ids, numbers, "payment_id")
    amounts = _amounts(units, numbers, "amount")
    codes = _words(cells.currency, codes, numbers, "currency")
    statuses = _words(_status, statuses, numbers, "status")
    nets = [
        amount if status == "captured" else 0
        for amount, status in zip(amounts, statuses, strict=True)
    ]
    columns: dict[str, Sequence[object]] = {
        "number": numbers,
        "id": charge_ids,
        "kind": [_KINDS[status] for status in statuses],
        "type": statuses,
        "currency": codes,
        "gross": nets,
        "fee": [0] * len(numbers),
        "net": nets,
        "amount": amounts,
        "amount_currency": codes,
        "charge_id": charge_ids,
        "payment_id": payment_ids,
    }
    return Block(SettlementLine, columns)


def _status(cell: str, line: int, column: str) -> str:
    if cell.lower() not in _KINDS:
        raise cells.unexpected(cell, line, column, " or ".join(_KINDS))
    return cell.lower()


def _ids(
    read: Callable[[str, int, str], str | None], texts: list[str], lines: list[int], column: str
) -> list[Any]:
    # An id that begins with a digit may have been saved as a number.
    is_short, begins_with_letter = max(map(len, texts)) <= MAX_ID_CHARACTERS, min(texts)[:1] > "9"
    if is_short and begins_with_letter and "".join(texts).isprintable():
        return texts
    return list(map(read, texts, lines, repeat(column)))


def _amounts(texts: list[str], lines: list[int], column: str) -> list[int]:
    digits, is_short = "".join(texts), max(map(len, texts)) <= cells.MAX_DIGITS
    if is_short and all(texts) and digits.isdigit() and digits.isascii():
        return list(map(int, texts))
    return list(map(cells.minor_units, texts, lines, repeat(column)))


def _words(
    read: Callable[[str, int, str], str], texts: list[str], lines: list[int], column: str
) -> list[str]:
    """For a column with few different cells, each of which is read once."""
    known = {text: read(text, lines[texts.index(text)], column) for text in dict.fromkeys(texts)}
    return [known[text] for text in texts]
