"""Stripe's balance transactions, from an itemized report or from the Dashboard's export.

The two have the same columns under different names, and different words for a row's type.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import tzinfo
from functools import cache
from operator import eq, sub
from typing import Any

from payonce.providers.port import LineKind, SettlementLine
from payonce.providers.stripe.objects import KINDS, PAYMENT_ID
from payonce.settlement.readers.cells import (
    ANYWHERE,
    IN_UTC,
    Amounts,
    Times,
    all_ids,
    all_words,
    currency,
    identifier,
)
from payonce.settlement.readers.files import MAX_ID_CHARACTERS, Block, Reading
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
    blocks = _blocks(table, KINDS, zone)
    return Reading(REPORT.format, blocks, can_be_matched, advice, provider="stripe")


def read_dashboard(table: Table, zone: tzinfo | None) -> Reading:
    shows_payouts = table.header.has("transfer")
    advice = None if shows_payouts else "To check payouts, export again with the Transfer column."
    blocks = _blocks(table, _DASHBOARD_KINDS, zone)
    return Reading(
        DASHBOARD.format, blocks, advice=advice, shows_payouts=shows_payouts, provider="stripe"
    )


def _blocks(table: Table, kinds: Mapping[str, LineKind], zone: tzinfo | None) -> Iterator[Block]:
    """A column at a time, because a file can have a million rows."""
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

    def kind_of_row(
        number: int, word: str, source: str, gross: int, text: str, payout: str
    ) -> LineKind:
        identifier(word, number, title["reporting_category"])
        # Where other rows name a transfer as their payout, one that names none is a payout.
        is_alone = not payout and word.lower() in _TRANSFERS and has_old_payouts()
        return kind_of(word, source, gross, text, source if is_alone else payout, kinds)

    def paid_in(
        number: int, cell: str, code: str, kind: LineKind, gross: int, own_code: str
    ) -> tuple[int | None, str | None]:
        if not cell:
            return (abs(gross), own_code) if kind in OF_PAYMENTS else (None, None)
        code = currency(code, number, title["customer_facing_currency"])
        return abs(amounts.read(cell, code, number, title["customer_facing_amount"])), code

    for numbers, texts in table.columns(*columns):
        cells = dict(zip(_COLUMNS, texts, strict=True))
        ids, words, codes, *_, created, paid, paid_codes = texts[:9]
        payouts, intents, charges, sources, ours = (
            _provider_ids(cells[name], numbers, title[name]) for name in _COLUMNS[9:14]
        )
        codes = all_words(currency, codes, numbers, title["currency"])
        gross, fee, net = (
            amounts.read_all(cells[name], codes, numbers, title[name])
            for name in ("gross", "fee", "net")
        )
        line_kinds: list[Any] = list(map(kinds.get, words))
        if None in line_kinds:
            rows = zip(numbers, words, texts[12], gross, texts[14], texts[9], strict=True)
            line_kinds = [kinds.get(row[1]) or kind_of_row(*row) for row in rows]
        customers: Sequence[Sequence[Any]] = [[None] * len(numbers)] * 2
        if states_conversion:
            each_paid = map(paid_in, numbers, paid, paid_codes, line_kinds, gross, codes)
            customers = list(zip(*each_paid, strict=True))
        for place, source in enumerate(sources if any(sources) else ()):
            if source and source.startswith(CHARGES):
                charges[place], sources[place] = charges[place] or source, None
        earliest, latest = times.read_all(created, numbers, offsets)
        block: dict[str, Sequence[Any]] = {
            "number": numbers,
            "id": all_ids(identifier, ids, numbers, title["balance_transaction_id"]),
            "kind": line_kinds,
            "type": list(map(str.lower, words)),
            "currency": codes,
            "gross": gross,
            "fee": fee,
            "net": net,
            "amount": customers[0],
            "amount_currency": customers[1],
            "charge_id": intents,
            "settlement_charge_id": charges,
            "source_id": sources,
            "payment_id": ours,
            "payout_id": payouts,
            "earliest_at": earliest,
            "latest_at": latest,
            "adds_up": list(map(eq, map(sub, gross, fee), net)),
        }
        yield Block(SettlementLine, block)


def _provider_ids(texts: list[str], lines: list[int], column: str) -> list[str | None]:
    if max(map(len, texts)) > MAX_ID_CHARACTERS or not "".join(texts).isprintable():
        for text, line in zip(texts, lines, strict=True):
            if len(text) > MAX_ID_CHARACTERS or not text.isprintable():
                identifier(text, line, column)
    return [text or None for text in texts]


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
