"""Stripe's balance transactions, which its reports and its Dashboard list under other names."""

from collections.abc import Iterator, Mapping
from zoneinfo import ZoneInfo

from payonce.providers.port import LineKind, SettlementLine
from payonce.providers.stripe.objects import PAYMENT_ID
from payonce.settlement.readers.amounts import Amounts
from payonce.settlement.readers.cells import (
    MAX_ID_CHARACTERS,
    currency,
    identifier,
    optional_identifier,
)
from payonce.settlement.readers.files import OF_PAYMENTS
from payonce.settlement.readers.table import Table
from payonce.settlement.readers.times import ANYWHERE, IN_UTC, Times

OUR_ID = f"payment_metadata[{PAYMENT_ID}]"
PAYMENT_COLUMNS = ("payment_intent_id", "charge_id", "source_id", OUR_ID)

_COLUMNS = (
    "balance_transaction_id",
    "reporting_category",
    "currency",
    "gross",
    "fee",
    "net",
    "created",
    "customer_facing_amount",
    "customer_facing_currency",
    "automatic_payout_id",
    *PAYMENT_COLUMNS,
)
_CHARGES = ("ch_", "py_")
_DISPUTES = ("dp_", "du_")


def can_be_matched(table: Table) -> bool:
    return any(map(table.header.has, PAYMENT_COLUMNS))


def stripe_lines(
    table: Table, kinds: Mapping[str, LineKind], zone: ZoneInfo | None
) -> Iterator[SettlementLine]:
    # One flat loop, because it runs a million times a file.
    # A report may have both columns, and only one of them states its zone.
    created_column = "created_utc" if table.header.has("created_utc") else "created"
    columns = [created_column if name == "created" else name for name in _COLUMNS]
    title = dict(zip(_COLUMNS, map(table.header.title, columns), strict=True))
    amounts, times = Amounts(table, ("gross", "fee", "net")), Times(table, created_column, zone)
    offsets = IN_UTC if created_column == "created_utc" else ANYWHERE
    # Without the column, a converted payment cannot be told from one in the settlement currency.
    states_conversion = table.header.has("customer_facing_amount")
    for number, cells in table.select(*columns):
        row_id, word, code, gross_cell, fee_cell, net_cell, created, paid, paid_code = cells[:9]
        payout, intent, charge, source, ours = ids = cells[9:]
        joined = "".join(ids)
        if len(joined) > MAX_ID_CHARACTERS or not joined.isprintable():
            for column, cell in zip(_COLUMNS[9:], ids, strict=True):
                optional_identifier(cell, number, title[column])
        code = currency(code, number, title["currency"])
        gross = amounts.read(gross_cell, code, number, title["gross"])
        fee = amounts.read(fee_cell, code, number, title["fee"])
        net = amounts.read(net_cell, code, number, title["net"])
        kind = kinds.get(word) or _kind(
            identifier(word, number, title["reporting_category"]), source, gross, kinds
        )
        amount = amount_currency = None
        if paid:
            amount_currency = currency(paid_code, number, title["customer_facing_currency"])
            amount = abs(
                amounts.read(paid, amount_currency, number, title["customer_facing_amount"])
            )
        elif kind in OF_PAYMENTS and states_conversion:
            amount, amount_currency = abs(gross), code
        if source.startswith(_CHARGES):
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


def _kind(word: str, source: str, gross: int, kinds: Mapping[str, LineKind]) -> LineKind:
    word = word.lower().replace(" ", "_")
    if word != "adjustment":
        return kinds.get(word, LineKind.UNKNOWN)
    # The Dashboard has no type for disputes: only their source tells them from other adjustments.
    if not source.startswith(_DISPUTES):
        return LineKind.ADJUSTMENT
    return LineKind.CHARGEBACK if gross < 0 else LineKind.CHARGEBACK_REVERSAL
