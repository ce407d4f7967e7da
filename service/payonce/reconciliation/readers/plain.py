"""The plain format: one row a charge, with its amount in minor units."""

from collections.abc import Iterator
from zoneinfo import ZoneInfo

from payonce.reconciliation.readers.cells import currency, identifier, minor_units, unexpected
from payonce.reconciliation.readers.table import Layout, Table
from payonce.reconciliation.settlement import LineKind, Reading, SettlementLine

LAYOUT = Layout("plain", ("charge_id", "payment_id", "amount", "currency", "status"))

_KINDS = {"captured": LineKind.CAPTURE, "refunded": LineKind.REFUNDED_CAPTURE}


def read(table: Table, zone: ZoneInfo | None) -> Reading:
    return Reading(LAYOUT.format, True, None, _lines(table))


def _lines(table: Table) -> Iterator[SettlementLine]:
    for number, (charge_id, payment_id, units, code, status) in table.select(*LAYOUT.required):
        identifier(charge_id, number, "charge_id")
        ours = identifier(payment_id, number, "payment_id") if payment_id else None
        amount = minor_units(units, number, "amount")
        code = currency(code, number, "currency")
        word = status.lower()
        kind = _KINDS.get(word)
        if kind is None:
            raise unexpected(status, number, "status", " or ".join(_KINDS))
        net = amount if word == "captured" else 0
        yield SettlementLine(
            number,
            charge_id,
            kind,
            word,
            code,
            net,
            0,
            net,
            amount,
            code,
            charge_id,
            None,
            None,
            ours,
        )
