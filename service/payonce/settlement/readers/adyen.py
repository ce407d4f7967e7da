"""Adyen's settlement details report."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import tzinfo
from fractions import Fraction

from payonce.providers.adyen import SECOND_CHARGEBACK
from payonce.providers.port import LineKind, SettlementLine
from payonce.settlement.readers.cells import NamedRow, Times, named_rows
from payonce.settlement.readers.files import BEFORE_AMOUNT, Malformed, Reading, in_blocks
from payonce.settlement.readers.table import Layout, Table, column_key
from payonce_model.core.money import EXPONENTS
from payonce_model.settlement.matching import OF_PAYMENTS

_FEES = ("Commission (NC)", "Markup (NC)", "Scheme Fees (NC)", "Interchange (NC)")
_FEES_IN_ONE = "Payment Fees (NC)"

LAYOUT = Layout(
    "adyen",
    "Adyen's settlement details report",
    (
        "Merchant Account",
        "Psp Reference",
        "Modification Reference",
        "Type",
        "Batch Number",
        "Gross Currency",
        "Gross Debit (GC)",
        "Gross Credit (GC)",
        "Net Currency",
        "Net Debit (NC)",
        "Net Credit (NC)",
    ),
    currency="Net Currency",
)
_COLUMNS = (
    *LAYOUT.required,
    *_FEES,
    _FEES_IN_ONE,
    "Merchant Reference",
    "Exchange Rate",
    "Creation Date",
    "TimeZone",
)

KINDS = {
    "settled": LineKind.CAPTURE,
    "refunded": LineKind.REFUND,
    "refundedreversed": LineKind.REFUND_RETURN,
    **dict.fromkeys(("chargeback", "secondchargeback"), LineKind.CHARGEBACK),
    "chargebackreversed": LineKind.CHARGEBACK_REVERSAL,
    **dict.fromkeys(("fee", "invoicededuction", "misccosts", "paymentcost"), LineKind.FEE),
    **dict.fromkeys(("depositcorrection", "reserveadjustment"), LineKind.RESERVE),
    "balancetransfer": LineKind.TRANSFER,
    "merchantpayout": LineKind.PAYOUT,
}

_RATE = re.compile(r"[0-9]{0,12}[.,]?[0-9]{1,30}(?:[Ee]-[0-9]{1,2})?")


def read(table: Table, zone: tzinfo | None) -> Reading:
    if not any(map(table.header.has, (*_FEES, _FEES_IN_ONE))):
        cause = "the header has no fee column; export the report with its fees"
        raise Malformed(cause, table.header.line, _FEES[0])
    return Reading(
        LAYOUT.format, in_blocks(_lines(table, zone)), shows_payouts=True, provider="adyen"
    )


def _lines(table: Table, zone: tzinfo | None) -> Iterator[SettlementLine]:
    times = Times(table, "Creation Date", zone)
    seen: Counter[str] = Counter()
    for row in named_rows(table, _COLUMNS, ("Net Credit (NC)", "Net Debit (NC)", *_FEES)):
        line = _line(row, times)
        if line.charge_id is None:
            # Two equal fees in one batch are two fees. Two equal captures are a duplicate.
            seen[line.id] += 1
            line = line._replace(id=f"{line.id}/{seen[line.id]}")
        yield line


def _line(row: NamedRow, times: Times) -> SettlementLine:
    code, word = row.currency("Net Currency"), row.id("Type")
    kind = KINDS.get(column_key(word), LineKind.UNKNOWN)
    net = row.amount_or_zero("Net Credit (NC)", code) - row.amount_or_zero("Net Debit (NC)", code)
    fees = [column for column in _FEES if row.texts[column]] or [_FEES_IN_ONE]
    fee = sum(row.amount_or_zero(column, code) for column in fees)
    paid, paid_code = _paid(row)
    if paid is None or paid_code is None:
        adds_up = kind not in (LineKind.CAPTURE, LineKind.REFUND)
    else:
        adds_up = _converts(row, paid, paid_code, abs(net + fee), code)
    batch = f"{row.id('Merchant Account')}/{row.id('Batch Number')}/{code}"
    payment = row.optional_id("Psp Reference")
    modification = row.text("Modification Reference")
    earliest, latest = times.read_in(row.texts["Creation Date"], row.number, row.texts["TimeZone"])
    names = f"{batch}/{word.lower()}/{payment or ''}/{modification or ''}"
    is_named = payment and modification and kind in OF_PAYMENTS
    source = modification if payment else None
    if source and column_key(word) == "secondchargeback":
        source += SECOND_CHARGEBACK
    return SettlementLine(
        row.number,
        names if is_named else f"{names}{BEFORE_AMOUNT}{net}",
        kind,
        word,
        code,
        net + fee,
        fee,
        net,
        paid,
        paid_code,
        charge_id=payment,
        source_id=source,
        reference=row.text("Merchant Reference"),
        payout_id=batch,
        bank_text=modification if kind is LineKind.PAYOUT else None,
        earliest_at=earliest,
        latest_at=latest,
        adds_up=adds_up,
        account=row.id("Merchant Account"),
    )


def _paid(row: NamedRow) -> tuple[int | None, str | None]:
    """Unsigned, because some files put settled gross under Debit."""
    if not (row.texts["Gross Credit (GC)"] or row.texts["Gross Debit (GC)"]):
        return None, None
    code = row.currency("Gross Currency")
    return abs(
        row.amount_or_zero("Gross Credit (GC)", code) - row.amount_or_zero("Gross Debit (GC)", code)
    ), code


def _converts(row: NamedRow, paid: int, paid_code: str, gross: int, code: str) -> bool:
    """Whether what was paid, at the row's rate, is its net and fees, give or take one unit."""
    rate = row.texts["Exchange Rate"]
    if rate in ("", "1") and paid_code == code:
        return abs(paid - gross) <= 1
    if not _RATE.fullmatch(rate):
        raise row.unexpected("Exchange Rate", "a rate such as 1.0825")
    scale = Fraction(10) ** (EXPONENTS[code] - EXPONENTS[paid_code])
    return abs(paid * Fraction(rate.replace(",", ".")) * scale - gross) <= 1
