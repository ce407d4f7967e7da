"""What PayPal can list, for catching up and for importing.

It lists no orders. Transaction Search names their authorizations, captures and refunds, but trails
by hours. The list of the webhook's events is prompt, and is used for that newest stretch. Either
only names an object, which is then read.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TypeAlias

from msgspec import Struct

from payonce.codec import decode, to_text
from payonce.providers.paypal import observations, settlement, tags, webhooks
from payonce.providers.paypal.classification import Inconsistent, listing
from payonce.providers.paypal.lines import kinds_of
from payonce.providers.paypal.objects import DisputePage, EventPage, Order, Row, instant
from payonce.providers.paypal.transport import (
    AUTHORIZATIONS,
    CAPTURES,
    DISPUTES,
    EVENTS,
    Transport,
    path_of,
    timestamp,
)
from payonce.providers.port import LineKind, ListedPage, Listing, ListQuery
from payonce_model.core.calls import CaptureMode, ChargeSeen, ListedCharge, Report
from payonce_model.core.time import HOUR, SECOND, Instant

RECENT = settlement.LAG + HOUR
# Each object takes a few reads, and a whole page has one call's time.
PAGE_SIZE = 20
READS_AT_ONCE = 5

_Item: TypeAlias = ListedCharge | Report | None


class _Place(Struct):
    """How far a listing has come. Events are read back to `until`, and searches from there on."""

    until: Instant
    events: str | None = None  # the query of their next page
    # What the last search found and no page has given yet, newest first.
    names: list[str] = []
    span: int = settlement.LONGEST_SPAN


async def list_page(transport: Transport, kind: Listing, query: ListQuery) -> ListedPage:
    with listing(kind.value):
        now = await transport.now()
        if kind in (Listing.DISPUTES, Listing.CHANGES):
            return await _disputes(transport, kind, query, now)
        since = max(query.since // SECOND * SECOND, now - settlement.REACH)
        if query.starting_after:
            place = decode(query.starting_after, _Place)
        else:
            until = now + SECOND if query.until is None else query.until + SECOND
            place = _Place(min(until, now - RECENT))
            if until > place.until:
                place.events = _events_query(kind, max(since, place.until), query.until)
        if place.events:
            names = await _next_events(transport, kind, place)
        else:
            names = await _next_transactions(transport, kind, place, since)
        reading = _charge_named if kind is Listing.CHARGES else webhooks.refund_named
        items = await _read_all(partial(reading, transport), names)
        has_more = place.events or place.names or place.until > since
        return ListedPage(items, to_text(place) if has_more else None, now)


async def list_charge(transport: Transport, order_id: str) -> ListedPage:
    with listing("orders"):
        item = _listed(await observations.find_order(transport, order_id), transport)
    return ListedPage([item] if item else [], None)


def _events_query(kind: Listing, since: Instant, until: Instant | None) -> str:
    query = f"page_size={PAGE_SIZE}&start_time={timestamp(since)}"
    query += "" if until is None else f"&end_time={timestamp(until)}"
    return query + (f"&event_type={observations.REFUNDED}" if kind is Listing.REFUNDS else "")


async def _next_events(transport: Transport, kind: Listing, place: _Place) -> list[str]:
    page = await transport.get(EVENTS, EventPage, place.events or "")
    if page.next_query == place.events:
        raise Inconsistent("its pages of events repeat")
    place.events = page.next_query
    names = []
    for event in page.events:
        object_id = webhooks.id_in(event.resource, "id")
        collection = webhooks.OF_CHARGES.get(event.event_type)
        if object_id and kind is Listing.REFUNDS and event.event_type == observations.REFUNDED:
            names.append(object_id)
        elif object_id and kind is Listing.CHARGES and collection:
            # Unlike a webhook, this came from the API, so the order that it names can be believed.
            names.append(webhooks.order_named_in(event.resource) or path_of(collection, object_id))
    return names


async def _next_transactions(
    transport: Transport, kind: Listing, place: _Place, since: Instant
) -> list[str]:
    if not place.names and place.until > since:
        if await settlement.listed_until(transport) < place.until:
            raise Inconsistent("Transaction Search is further behind than PayPal allows")
        start = max(since, place.until - place.span)
        try:
            rows = await settlement.rows(transport, start, place.until, with_holds=True)
        except settlement.Crowded:
            place.span = (place.until - start) // 2
            return []
        rows.sort(key=lambda row: -row.at)
        place.names = list(filter(None, (_name_of(row, kind) for row in rows)))
        place.until, place.span = start, min(2 * place.span, settlement.LONGEST_SPAN)
    names, place.names = place.names[:PAGE_SIZE], place.names[PAGE_SIZE:]
    return names


def _name_of(row: Row, kind: Listing) -> str | None:
    code, is_out = row.transaction_event_code, row.transaction_amount.value.startswith("-")
    line_kind = kinds_of(code)[is_out]
    if kind is Listing.REFUNDS:
        return row.transaction_id if line_kind is LineKind.REFUND else None
    if code == "T1300":
        return path_of(AUTHORIZATIONS, row.transaction_id)
    return path_of(CAPTURES, row.transaction_id) if line_kind is LineKind.CAPTURE else None


async def _charge_named(transport: Transport, name: str) -> _Item:
    """`name` is an order's id, or the path of its authorization or capture."""
    finding = observations.order_of if "/" in name else observations.find_order
    return _listed(await finding(transport, name), transport)


def _listed(order: Order | None, transport: Transport) -> _Item:
    if order is None:
        return None
    merchant_id, unit = transport.account.merchant_id, order.unit
    seen, ours = observations.of_order(order, merchant_id), tags.of_order(unit, merchant_id)
    if not isinstance(seen, ChargeSeen):
        return seen
    is_in_part = seen.amount_captured not in (None, seen.amount)
    is_manual = ours.is_manual or is_in_part
    vaulted = (source.attributes.vault for source in order.payment_source.values())
    # Somebody else's order saved its wallet for them, and not for us.
    customer = next((v.customer.merchant_customer_id for v in vaulted if ours.provenance), None)
    # An import that is cut short goes on from this time, so it is that of the order's last row.
    dated = order.payments.authorizations + order.payments.captures
    times = (order.create_time, *(each.create_time for each in dated))
    return ListedCharge(
        seen,
        max(instant(time) or 0 for time in times),
        CaptureMode.MANUAL if is_manual else CaptureMode.AUTOMATIC,
        ours.provenance,
        reference=None if ours.payment_id else unit.invoice_id,
        description=unit.description,
        provider_customer_id=customer,
        # An order does not show its disputes.
        has_history=seen.is_captured,
        saves_method=customer is not None,
    )


async def _disputes(
    transport: Transport, kind: Listing, query: ListQuery, now: Instant
) -> ListedPage:
    bound = "start_time" if kind is Listing.DISPUTES else "update_time_after"
    first = {
        bound: timestamp(max(query.since, now - observations.DISPUTE_REACH), ".000"),
        "page_size": 10,
    }
    page = await transport.get(DISPUTES, DisputePage, query.starting_after or first)
    if page.next_query and page.next_query == query.starting_after:
        raise Inconsistent("its pages repeat")
    names = (item.dispute_id for item in page.items)
    items = await _read_all(partial(webhooks.dispute_named, transport), names)
    return ListedPage(items, page.next_query, now)


async def _read_all(
    read: Callable[[str], Awaitable[_Item]], names: Iterable[str]
) -> list[ListedCharge | Report]:
    turns = asyncio.Semaphore(READS_AT_ONCE)

    async def in_turn(name: str) -> _Item:
        async with turns:
            return await read(name)

    results = await asyncio.gather(*map(in_turn, dict.fromkeys(names)), return_exceptions=True)
    # An order is named by its authorization and by its capture.
    items: dict[str, ListedCharge | Report] = {}
    for item in results:
        if isinstance(item, BaseException):
            raise item
        if item:
            items.setdefault((item.seen if isinstance(item, ListedCharge) else item).subject, item)
    return list(items.values())
