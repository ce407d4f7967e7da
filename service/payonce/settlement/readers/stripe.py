"""Stripe's balance transactions, from an itemized report or from the Dashboard's export.

The two have the same columns under different names, and different words for a row's type.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import tzinfo
from functools import cache

from payonce.providers.port import LineKind, SettlementLine
from payonce.providers.stripe.objects import KINDS, PAYMENT_ID
from payonce.settlement.readers.cells import (
    ANYWHERE,
    IN_UTC,
    Amounts,
    Times,
    currency,
    identifier,
    optional_identifier,
)
from payonce.settlement.readers.files import MAX_ID_CHARACTERS, Reading, in_blocks
from payonce.settlement.readers.table import Layout, Table
from payonce_model.settlement.matching import OF_PAYMENTS

_OUR_ID = f"payment_metadata[{PAYMENT_ID}]"
_PROVIDER_IDS = ("payment_intent_id", "charge_id", "source_id")
_PAID = ("customer_facing_amount", "customer_facing_currency")
_COLUMNS = (
    "balance_transaction_id",
    "reporting_category",
    "currency",
    "gross",
    "fee",
    "net",
    "created",
    *_PAID,
    "automatic_payout_id",
    *_PROVIDER_IDS,
    _OUR_ID,
    "description",
)
CHARGES = ("ch_", "py_")
_DISPUTES = ("dp_", "du_")
_OF_DISPUTE = re.compile("chargeback|dispute", re.IGNORECASE)
_OF_PAYOUT = re.compile(r"stripe\s(transfer|payout)", re.IGNORECASE)
# Until 2017 a payout was called a transfer. The same words now mean money sent to another account.
_TRANSFERS = {
    "transfer": LineKind.PAYOUT,
    **dict.fromkeys(("transfer_failure", "transfer_cancel"), LineKind.PAYOUT_RETURN),
}

REPORT = Layout(
    "stripe_report",
    "Stripe's itemized report",
    ("balance_transaction_id", "currency", "gross", "fee", "net", "reporting_category"),
)
DASHBOARD = Layout(
    "stripe_dashboard",
    "Stripe's balance history",
    ("id", "type", "source", "amount", "fee", "net", "currency"),
    {
        "balance_transaction_id": ("id",),
        "reporting_category": ("type",),
        "source_id": ("source",),
        "gross": ("amount",),
        "automatic_payout_id": ("transfer",),
        _OUR_ID: (f"{PAYMENT_ID} (metadata)",),
    },
)

# The Dashboard's types are those of the API. A report has reporting categories.
_DASHBOARD_KINDS = {
    **dict.fromkeys(("charge", "payment"), LineKind.CAPTURE),
    **dict.fromkeys(("refund", "payment_refund"), LineKind.REFUND),
    "payment_failure_refund": LineKind.CAPTURE_FAILURE,
    "refund_failure": LineKind.REFUND_RETURN,
    "payout": LineKind.PAYOUT,
    **dict.fromkeys(("payout_failure", "payout_cancel"), LineKind.PAYOUT_RETURN),
    **dict.fromkeys(("stripe_fee", "stripe_fx_fee", "tax_fee"), LineKind.FEE),
    **dict.fromkeys(
        (
            "reserved_funds",
            "reserve_transaction",
            "payout_minimum_balance_hold",
            "payout_minimum_balance_release",
        ),
        LineKind.RESERVE,
    ),
    **dict.fromkeys(
        ("topup", "topup_reversal", "advance", "advance_funding", "contribution"),
        LineKind.ADJUSTMENT,
    ),
}


def read_report(table: Table, zone: tzinfo | None) -> Reading:
    has = table.header.has
    can_be_matched, advice = any(map(has, (*_PROVIDER_IDS, _OUR_ID))), None
    if absent := [column for column in (*_PROVIDER_IDS, *_PAID) if not has(column)]:
        purpose = (
            "For exact matching" if can_be_matched else "No column names a payment. To reconcile"
        )
        absent += [] if has(_OUR_ID) else [_OUR_ID]
        advice = f"{purpose}, export the report again with {', '.join(absent)}."
    blocks = in_blocks(_lines(table, KINDS, zone))
    return Reading(REPORT.format, blocks, can_be_matched, advice, provider="stripe")


def read_dashboard(table: Table, zone: tzinfo | None) -> Reading:
    shows_payouts = table.header.has("transfer")
    advice = None if shows_payouts else "To check payouts, export again with the Transfer column."
    blocks = in_blocks(_lines(table, _DASHBOARD_KINDS, zone))
    return Reading(
        DASHBOARD.format, blocks, advice=advice, shows_payouts=shows_payouts, provider="stripe"
    )


def _lines(
    table: Table, kinds: Mapping[str, LineKind], zone: tzinfo | None
) -> Iterator[SettlementLine]:
    """One flat loop, because it runs a million times a file."""
    # A report may have both `created` and `created_utc`. Only the second states its zone.
    created_column = "created_utc" if table.header.has("created_utc") else "created"
    columns = [created_column if name == "created" else name for name in _COLUMNS]
    title = dict(zip(_COLUMNS, map(table.header.title, columns), strict=True))
    amounts, times = Amounts(table, ("gross", "fee", "net")), Times(table, created_column, zone)
    offsets = IN_UTC if created_column == "created_utc" else ANYWHERE
    # Without the column, a converted payment cannot be told from one in the settlement currency.
    states_conversion = table.header.has("customer_facing_amount")
    has_old_payouts = cache(
        lambda: table.search(["automatic_payout_id"], lambda cell: cell.startswith("tr_") or None)
    )
    for number, cells in table.select(*columns):
        row_id, word, code, gross_cell, fee_cell, net_cell, created, paid, paid_code = cells[:9]
        payout, intent, charge, source, ours = ids = cells[9:14]
        joined = "".join(ids)
        if len(joined) > MAX_ID_CHARACTERS or not joined.isprintable():
            for column, cell in zip(_COLUMNS[9:14], ids, strict=True):
                optional_identifier(cell, number, title[column])
        code = currency(code, number, title["currency"])
        gross = amounts.read(gross_cell, code, number, title["gross"])
        fee = amounts.read(fee_cell, code, number, title["fee"])
        net = amounts.read(net_cell, code, number, title["net"])
        if (kind := kinds.get(word)) is None:
            identifier(word, number, title["reporting_category"])
            # Where other rows name a transfer as their payout, one that names none is a payout.
            is_alone = not payout and word.lower() in _TRANSFERS and has_old_payouts()
            kind = kind_of(word, source, gross, cells[14], source if is_alone else payout, kinds)
        amount = amount_currency = None
        if paid:
            amount_currency = currency(paid_code, number, title["customer_facing_currency"])
            amount = abs(
                amounts.read(paid, amount_currency, number, title["customer_facing_amount"])
            )
        elif kind in OF_PAYMENTS and states_conversion:
            amount, amount_currency = abs(gross), code
        if source.startswith(CHARGES):
            charge, source = charge or source, ""
        earliest, latest = times.read(created, number, offsets)
        yield SettlementLine(
            number,
            identifier(row_id, number, title["balance_transaction_id"]),
            kind,
            word.lower(),
            code,
            gross,
            fee,
            net,
            amount,
            amount_currency,
            intent or None,
            charge or None,
            source or None,
            ours or None,
            None,
            payout or None,
            None,
            earliest,
            latest,
            gross - fee == net,
        )


def kind_of(
    word: str,
    source: str,
    gross: int,
    description: str,
    payout: str = "",
    kinds: Mapping[str, LineKind] = _DASHBOARD_KINDS,
) -> LineKind:
    word = word.lower().replace(" ", "_")
    if word in _TRANSFERS:
        is_payout = source.startswith("po_") or source == payout != ""
        return _TRANSFERS[word] if is_payout or _OF_PAYOUT.match(description) else LineKind.UNKNOWN
    if word != "adjustment":
        return kinds.get(word) or KINDS.get(word, LineKind.UNKNOWN)
    # The Dashboard has no type for disputes. Their source is the dispute, or in older rows the
    # charge.
    is_on_charge = source.startswith(CHARGES) and (
        not description or _OF_DISPUTE.search(description)
    )
    if not (is_on_charge or source.startswith(_DISPUTES)):
        return LineKind.ADJUSTMENT
    return LineKind.CHARGEBACK if gross < 0 else LineKind.CHARGEBACK_REVERSAL
