"""The merchant's own list of payments, under whatever names their system gives the columns."""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from payonce.settlement.readers import cells
from payonce.settlement.readers.files import Malformed, refuse_oversized
from payonce.settlement.readers.table import Layout, Table, column_key, open_text
from payonce_model.core.money import EXPONENTS

_MINOR = (
    "amount_minor",
    "amount_minor_units",
    "minor_units",
    "amount_cents",
    "amount_in_cents",
    "total_cents",
    "cents",
)
_MAJOR = ("amount_major", "amount_major_units", "major_units")
_UNSTATED = (
    "amount",
    "amount_paid",
    "payment_amount",
    "gross",
    "gross_amount",
    "total",
    "total_amount",
    "order_total",
    "value",
)
_PROVIDER_IDS = (
    "provider_charge_id",
    "psp_reference",
    "payment_intent_id",
    "payment_intent",
    "charge_id",
    "stripe_id",
    "stripe_charge_id",
    "provider_reference",
    "transaction_id",
)
_REFERENCES = (
    "merchant_reference",
    "order_reference",
    "order_id",
    "order_number",
    "order",
    "invoice_id",
    "invoice_number",
    "invoice",
    "ref",
)

# The key under which any of the names above is found; those that state their units come first.
_AMOUNT = "amount_minor"

LAYOUT = Layout(
    "books",
    "a list of your own payments",
    (_AMOUNT, "currency"),
    {
        _AMOUNT: (*_MINOR, *_MAJOR, *_UNSTATED),
        "currency": ("currency_code", "ccy"),
        "provider_id": _PROVIDER_IDS,
        "reference": _REFERENCES,
    },
)


class BookRow(NamedTuple):
    number: int
    provider_id: str | None
    reference: str | None
    amount: int
    currency: str


def read_books(content: BinaryIO) -> Iterator[BookRow]:
    refuse_oversized(content)
    is_minor = _is_in_minor_units(open_text(content, [LAYOUT]))
    table = open_text(content, [LAYOUT])
    amounts = cells.Amounts(table, [_AMOUNT])
    columns = ("provider_id", "reference", _AMOUNT, "currency")
    id_title, reference_title, amount_title, currency_title = map(table.header.title, columns)
    if not (table.header.has("provider_id") or table.header.has("reference")):
        raise Malformed("the header needs a provider_id or a reference column", table.header.line)
    for number, (provider_id, reference, cell, code) in table.select(*columns):
        if not (provider_id or reference):
            raise Malformed("the row has neither a provider's id nor a reference", number)
        code = cells.currency(code, number, currency_title)
        if is_minor:
            amount = cells.minor_units(cell, number, amount_title)
        elif (amount := amounts.read(cell, code, number, amount_title)) < 0:
            raise cells.unexpected(cell, number, amount_title, "a payment, which is not negative")
        yield BookRow(
            number,
            cells.optional_identifier(provider_id, number, id_title),
            cells.free_text(reference, number, reference_title),
            amount,
            code,
        )


def _is_in_minor_units(table: Table) -> bool:
    title = table.header.title(_AMOUNT)
    if column_key(title) in map(column_key, _MINOR + _MAJOR):
        return column_key(title) in map(column_key, _MINOR)
    refusal = None
    for number, (cell, code) in table.select(_AMOUNT, "currency"):
        exponent = EXPONENTS.get(code.upper())
        if exponent and cells.decimal_mark(cell):
            return False
        if exponent and refusal is None:
            cause = (
                f"{cell[:40]!r} may be in major or minor units, and no other amount shows which; "
                "rename the column to amount_major (10.50) or amount_minor (1050)"
            )
            refusal = Malformed(cause, number, title)
    if refusal:
        raise refusal
    return False
