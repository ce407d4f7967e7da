"""The plain format: one row a charge, with its amount in minor units."""

from collections.abc import Sequence
from itertools import starmap
from zoneinfo import ZoneInfo

from payonce.providers.port import LineKind, SettlementLine
from payonce.settlement.readers import cells
from payonce.settlement.readers.files import Block, Reading
from payonce.settlement.readers.table import Layout, Table

LAYOUT = Layout("plain", ("charge_id", "payment_id", "amount", "currency", "status"))

_KINDS = {"captured": LineKind.CAPTURE, "refunded": LineKind.REFUNDED_CAPTURE}


def read(table: Table, zone: ZoneInfo | None) -> Reading:
    return Reading(LAYOUT.format, True, None, starmap(_lines, table.columns(*LAYOUT.required)))


def _lines(numbers: list[int], texts: list[list[str]]) -> Block:
    charge_ids, payment_ids, units, codes, statuses = texts
    charge_ids = cells.identifiers(charge_ids, numbers, "charge_id")
    ours = cells.optional_identifiers(payment_ids, numbers, "payment_id")
    amounts = cells.all_minor_units(units, numbers, "amount")
    codes = cells.words(cells.currency, codes, numbers, "currency")
    statuses = cells.words(_status, statuses, numbers, "status")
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
        "payment_id": ours,
    }
    return Block(SettlementLine, columns)


def _status(cell: str, line: int, column: str) -> str:
    if cell.lower() not in _KINDS:
        raise cells.unexpected(cell, line, column, " or ".join(_KINDS))
    return cell.lower()
