"""Stripe's lists, for catching up.

Intents, refunds and disputes are listed by when they were made. What happens to an old refund or
dispute is only in the list of events. Look-ups find most of that too, so that list is optional.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Raw, Struct

from payonce.codec import decode
from payonce.providers.port import (
    IncompleteListing,
    ListedPage,
    Listing,
    ListingForbidden,
    ListQuery,
)
from payonce.providers.stripe import observations, webhooks
from payonce.providers.stripe.account import Account
from payonce.providers.stripe.classification import describe
from payonce.providers.stripe.objects import (
    MERCHANT_ID,
    REFERENCE,
    Charge,
    Dispute,
    Id,
    Intent,
    Object,
    Refund,
)
from payonce.providers.stripe.provenance import CAPTURE, provenance_of
from payonce.providers.stripe.transport import PAGE_SIZE, Transport, path_of
from payonce_model.core.calls import CaptureMode, ChargeSeen, FailedForNow, ListedCharge, Report
from payonce_model.core.time import SECOND

COLLECTIONS = {
    Listing.CHARGES: "payment_intents",
    Listing.REFUNDS: "refunds",
    Listing.DISPUTES: "disputes",
    Listing.CHANGES: "events",
}
CHANGES = (
    "charge.dispute.closed",
    "charge.dispute.funds_reinstated",
    "charge.dispute.funds_withdrawn",
    "refund.failed",
)
# Asking again soon would get the same.
REFUSALS = (400, 401, 403, 404)


class _ListedCharge(Charge):
    disputed: bool = False


class _ListedIntent(Intent):
    created: int = 0
    capture_method: str | None = None
    description: str | None = None
    customer: Id | None = None
    setup_future_usage: str | None = None
    payment_method: Id | None = None
    latest_charge: _ListedCharge | Id | None = None


class _Page(Struct):
    data: list[Raw]
    has_more: bool


async def list_page(
    account: Account, transport: Transport, listing: Listing, query: ListQuery
) -> ListedPage:
    created = {"gte": max(0, query.since // SECOND)}
    if query.until is not None:
        created["lte"] = query.until // SECOND
    params: dict[str, Any] = {"created": created, "starting_after": query.starting_after}
    if listing is Listing.CHARGES and query.with_fees:
        params["expand"] = [f"data.{path}" for path in observations.WITH_FEE]
    if listing is Listing.CHANGES:
        params["types"] = list(CHANGES)
    try:
        with _translated(COLLECTIONS[listing]):
            page = await transport.get(COLLECTIONS[listing], _Page, limit=PAGE_SIZE, **params)
            items = [await _read(account, transport, listing, bytes(raw)) for raw in page.data]
            last_id = decode(bytes(page.data[-1]), Object).id if page.has_more else None
    except ListingForbidden:
        if listing is not Listing.CHANGES:
            raise
        return ListedPage([], None)
    if last_id and last_id == query.starting_after:
        raise IncompleteListing(f"Stripe's pages of {COLLECTIONS[listing]} repeat")
    return ListedPage([item for item in items if item], last_id, transport.stripe_time)


async def list_charge(account: Account, transport: Transport, intent_id: str) -> ListedPage:
    with _translated("payment_intents"):
        path = path_of("payment_intents", intent_id)
        raw = await transport.get(path, Raw, expand=observations.WITH_FEE)
        item = await _read(account, transport, Listing.CHARGES, bytes(raw))
    return ListedPage([item] if item else [], None)


@contextmanager
def _translated(collection: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if getattr(error, "http_status", None) in REFUSALS:
            cause = f"the Stripe key may not list {collection} ({describe(error)})"
            raise ListingForbidden(cause) from None
        raise IncompleteListing(f"Stripe's {collection}: {describe(error)}") from None


async def _read(
    account: Account, transport: Transport, listing: Listing, raw: bytes
) -> ListedCharge | Report | None:
    if listing is Listing.CHANGES:
        seen = (await webhooks.read_event(raw, account, transport)).seen
        return None if isinstance(seen, FailedForNow) else seen
    if decode(raw, Object).tag(MERCHANT_ID) not in (None, account.merchant_id):
        return None
    if listing is Listing.CHARGES:
        return _charge(decode(raw, _ListedIntent))
    if listing is Listing.REFUNDS:
        refund = decode(raw, Refund)
        intent_id = refund.payment_intent
        return observations.of_refund(refund, intent_id) if intent_id else None
    dispute = decode(raw, Dispute)
    intent_id = dispute.payment_intent
    return observations.of_dispute(dispute, intent_id) if intent_id else None


def _charge(intent: _ListedIntent) -> ListedCharge | Report:
    seen, charge = observations.of_intent(intent), intent.latest_charge
    if not isinstance(seen, ChargeSeen):
        return seen
    is_partial = seen.is_captured and seen.amount_captured not in (None, seen.amount)
    is_manual = intent.capture_method == "manual" or is_partial
    provenance = provenance_of(intent)
    return ListedCharge(
        seen,
        intent.created * SECOND,
        CaptureMode.MANUAL if is_manual else CaptureMode.AUTOMATIC,
        provenance,
        provenance_of(intent, CAPTURE),
        intent.tag(REFERENCE),
        # On our own intents it may be the reference, standing in for one.
        intent.description if intent.description != intent.tag(REFERENCE) else None,
        intent.payment_method,
        intent.customer,
        seen.amount_refunded > 0 or (isinstance(charge, _ListedCharge) and charge.disputed),
        # Somebody else's charge saved its method for them, and not for us.
        bool(provenance and intent.customer and intent.setup_future_usage),
    )
