"""Transaction Search: settlement lines and balances, as far as PayPal has listed them."""

from collections.abc import AsyncIterator, Mapping
from contextlib import suppress

from msgspec import Struct

from payonce.providers.paypal import tags
from payonce.providers.paypal.amounts import Amount
from payonce.providers.paypal.classification import Inconsistent, listing
from payonce.providers.paypal.lines import BANK_REFERENCE, INVOICE, Names, kinds_of, line_of
from payonce.providers.paypal.objects import Id, Row, instant
from payonce.providers.paypal.transport import PayPalError, Transport, is_missing, timestamp
from payonce.providers.port import LineKind, SettlementLine, UnfitAmount
from payonce_model.core.money import Money
from payonce_model.core.time import DAY, HOUR, SECOND, Instant

SEARCH, BALANCES = "v1/reporting/transactions", "v1/reporting/balances"
# PayPal's limits: how far it trails and reaches back, and the span and page of one query.
LAG = 3 * HOUR
REACH = (3 * 365 - 1) * DAY
LONGEST_SPAN = 30 * DAY
PAGE_SIZE = 500
# So that one search can be read within one call's time.
MOST_ROWS = 3 * PAGE_SIZE


class Crowded(Exception):
    """The period has too many rows for one search."""


class _Detail(Struct):
    transaction_info: Row


class _Page(Struct):
    transaction_details: list[_Detail] = []
    total_items: int = 0
    total_pages: int = 0
    last_refreshed_datetime: str | None = None


class _Balance(Struct):
    total_balance: Amount


class Balances(Struct):
    balances: list[_Balance] = []
    account_id: Id | None = None


async def listed_until(transport: Transport) -> Instant:
    """Transaction Search has all that happened before this."""
    now = await transport.now()
    with listing("transactions"):
        try:
            # Only the time is wanted. A rare type keeps a busy day from being too large to list.
            page = await _page(transport, now - DAY, now, {"transaction_type": "T9900"})
        except PayPalError as error:
            # So it answers for a period that begins after all that it has.
            if not is_missing(error):
                raise
            raise Inconsistent("it has listed nothing for a day") from None
    return min(now, instant(page.last_refreshed_datetime) or now - LAG)


async def balances(transport: Transport) -> list[Money]:
    """As they were at the last line that is listed."""
    as_of = {"as_of_time": timestamp(await listed_until(transport))}
    with listing("balances"):
        stated = await transport.get(BALANCES, Balances, as_of)
    totals = []
    for balance in stated.balances:
        # The lines in such a currency are unreadable too, and each is an exception.
        with suppress(UnfitAmount):
            totals.append(balance.total_balance.money)
    return totals


async def settlement_lines(
    transport: Transport, start: Instant | None, end: Instant
) -> AsyncIterator[SettlementLine]:
    """The period includes its start and not its end."""
    with listing("transactions"):
        oldest = await transport.now() - REACH
    start, end = max(start or 0, oldest), min(end, await listed_until(transport) + SECOND)
    span = LONGEST_SPAN
    while start < end:
        with listing("transactions"):
            try:
                found = await rows(transport, start, min(start + span, end))
            except Crowded:
                span = min(span, end - start) // 2
                continue
        for row in found:
            if line := _line(row, transport.account.merchant_id):
                yield line
        start, span = start + span, min(2 * span, LONGEST_SPAN)


async def rows(
    transport: Transport, start: Instant, end: Instant, *, with_holds: bool = False
) -> list[Row]:
    """All from `start` up to `end`, in no order. They may be a `LONGEST_SPAN` apart at most."""
    query = {"page_size": PAGE_SIZE, "balance_affecting_records_only": "N" if with_holds else "Y"}
    can_narrow = end - start > SECOND
    try:
        first = await _page(transport, start, end, query)
    except PayPalError as error:
        if can_narrow and "RESULTSET_TOO_LARGE" in (error.name, error.issue):
            raise Crowded from None
        raise
    if can_narrow and first.total_items > MOST_ROWS:
        raise Crowded
    found = first.transaction_details
    for number in range(2, first.total_pages + 1):
        page = await _page(transport, start, end, query | {"page": number})
        found += page.transaction_details
        if page.total_items != first.total_items:
            raise Inconsistent("they changed while they were being read")
    if len(found) != first.total_items:
        raise Inconsistent(f"it counts {first.total_items:,}, and lists {len(found):,}")
    # PayPal includes both ends, in whole seconds.
    listed = (detail.transaction_info for detail in found)
    return [row for row in listed if start <= row.at < end]


async def _page(
    transport: Transport, start: Instant, end: Instant, query: Mapping[str, object]
) -> _Page:
    period = {"start_date": timestamp(start), "end_date": timestamp(end)}
    return await transport.get(SEARCH, _Page, {**period, **query})


def _line(row: Row, merchant_id: str) -> SettlementLine | None:
    code, amount = row.transaction_event_code, row.transaction_amount
    gross: Money | None
    fee: Money | None
    try:
        gross = amount.money
        fee = row.fee_amount.money if row.fee_amount else Money(0, gross.currency)
    except UnfitAmount:
        gross = fee = None
    if gross is None or fee is None or (fee.amount and fee.currency != gross.currency):
        listed = f"a {code} of {amount.value[:32]} in {amount.currency_code[:3]}"
        nothing = amount.currency_code[:3].upper(), 0, 0, 0, None, None
        return SettlementLine(
            0, f"{row.transaction_id}/{code}", LineKind.UNREADABLE, listed, *nothing
        )
    references = {INVOICE: row.invoice_id or None, BANK_REFERENCE: row.bank_reference_id or None}
    names = Names(row.transaction_id, row.paypal_reference_id or None, references.get)
    line = line_of(0, names, kinds_of(code), code, gross.currency, gross.amount, -fee.amount)
    line = line._replace(earliest_at=row.at, latest_at=row.at)
    if line.kind is not LineKind.CAPTURE:
        return line
    # A withdrawal moves the balance while it is pending. A pending or denied payment does not.
    if row.transaction_status in ("P", "D"):
        return None
    ours = tags.of_text(row.custom_field, merchant_id)
    return line._replace(
        payment_id=ours.payment_id if ours.merchant_id == merchant_id else None,
        install_id=ours.install_id,
        merchant_id=ours.merchant_id,
    )
