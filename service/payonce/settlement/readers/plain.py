"""The plain format: one row a charge, with its amount in minor units.

It is checked a column at a time, for speed. Each quick check passes only what `cells` would pass,
and a column that fails it is read cell by cell.
"""

from collections.abc import Sequence
from datetime import tzinfo
from itertools import repeat, starmap

from payonce.providers.port import LineKind, SettlementLine
from payonce.settlement.readers import cells
from payonce.settlement.readers.files import Block, Reading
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
    charge_ids = cells.all_ids(cells.identifier, charge_ids, numbers, "charge_id")
    payment_ids = cells.all_ids(cells.optional_identifier, payment_ids, numbers, "payment_id")
    amounts = _amounts(units, numbers, "amount")
    codes = cells.all_words(cells.currency, codes, numbers, "currency")
    statuses = cells.all_words(_status, statuses, numbers, "status")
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


def _amounts(texts: list[str], lines: list[int], column: str) -> list[int]:
    digits, is_short = "".join(texts), max(map(len, texts)) <= cells.MAX_DIGITS
    if is_short and all(texts) and digits.isdigit() and digits.isascii():
        return list(map(int, texts))
    return list(map(cells.minor_units, texts, lines, repeat(column)))
