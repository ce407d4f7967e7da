"""The plain format: one row a charge, with its amount in minor units."""

import re
from collections.abc import Iterator
from typing import BinaryIO
from zoneinfo import ZoneInfo

from payonce.reconciliation.lines import CAPTURED, REFUNDED, Line, Malformed
from payonce.reconciliation.readers.cells import currency, identifier, minor_units, unexpected
from payonce.reconciliation.readers.delimited import read_columns
from payonce.reconciliation.readers.table import Layout, Table
from payonce.reconciliation.settlement import LineKind, Reading, SettlementLine
from payonce_model.money import currency_code

COLUMNS = ("charge_id", "payment_id", "amount", "currency", "status")
MAX_ID_CHARACTERS = 255
MAX_QUOTED_CHARACTERS = 40

# No separator is taken: 10.00 may be in major units, and 1.000 is one or a thousand.
_AMOUNT = re.compile(r"[0-9]{1,18}")
_AN_ID = f"an id of 1 to {MAX_ID_CHARACTERS} printable characters in UTF-8"


def read_plain(content: BinaryIO) -> Iterator[Line]:
    for number, cells in read_columns(content, COLUMNS):
        yield _line(number, *cells)


def _line(
    number: int, charge_id: str, payment_id: str, amount: str, currency: str, status: str
) -> Line:
    if not _is_id(charge_id):
        raise _unexpected(number, "charge_id", charge_id, _AN_ID)
    if payment_id and not _is_id(payment_id):
        raise _unexpected(number, "payment_id", payment_id, _AN_ID)
    if not _AMOUNT.fullmatch(amount):
        raise _unexpected(number, "amount", amount, "minor units in digits alone (1050 for 10.50)")
    try:
        code = currency_code(currency)
    except ValueError:
        raise _unexpected(number, "currency", currency, "an ISO 4217 code") from None
    if status.lower() not in (CAPTURED, REFUNDED):
        raise _unexpected(number, "status", status, f"{CAPTURED} or {REFUNDED}")
    return Line(number, charge_id, payment_id or None, int(amount), code, status.lower())


def _is_id(text: str) -> bool:
    return 0 < len(text) <= MAX_ID_CHARACTERS and text.isprintable()


def _unexpected(number: int, column: str, cell: str, expected: str) -> Malformed:
    found = repr(cell[:MAX_QUOTED_CHARACTERS]) if cell else "an empty cell"
    return Malformed(f"expected {expected}, found {found}", number, column)


LAYOUT = Layout("plain", COLUMNS)

_KINDS = {CAPTURED: LineKind.CAPTURE, REFUNDED: LineKind.REFUNDED_CAPTURE}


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
