"""Stripe's events, in both of its formats.

A snapshot event holds its object, in the API version of its endpoint. If that is of another release
than ours, we take only the object's id. A thin event has only the id. In both cases the object is
read afresh.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import structlog
from msgspec import Struct

from payonce.codec import decode_request
from payonce.fields import Name, Time, Total
from payonce.providers.port import EventUnread, WebhookEvent
from payonce.providers.stripe import observations
from payonce.providers.stripe.account import Account
from payonce.providers.stripe.classification import DISPUTE_STATUSES, describe, is_missing
from payonce.providers.stripe.objects import MERCHANT_ID, Dispute, Id, Intent, Object, Refund
from payonce.providers.stripe.observations import read_intent
from payonce.providers.stripe.transport import API_VERSION, Transport, path_of
from payonce_model.core.calls import ChargeSeen, Report
from payonce_model.core.time import SECOND, Instant

T = TypeVar("T")

SIGNATURE_HEADER = "stripe-signature"


class _ChargeMention(Object):
    payment_intent: Id | None = None


_Item = Intent | Refund | Dispute | _ChargeMention
_COLLECTIONS: dict[type, str] = {Refund: "refunds", Dispute: "disputes", _ChargeMention: "charges"}

SNAPSHOT_TYPES: dict[str, type[_Item]] = {
    "payment_intent.amount_capturable_updated": Intent,
    "payment_intent.canceled": Intent,
    "payment_intent.payment_failed": Intent,
    "payment_intent.processing": Intent,
    "payment_intent.requires_action": Intent,
    "payment_intent.succeeded": Intent,
    "charge.updated": _ChargeMention,  # the fee has arrived
    "charge.refund.updated": Refund,
    "refund.created": Refund,
    "refund.failed": Refund,
    "refund.updated": Refund,
    "charge.dispute.closed": Dispute,
    "charge.dispute.created": Dispute,
    "charge.dispute.funds_reinstated": Dispute,
    "charge.dispute.funds_withdrawn": Dispute,
    "charge.dispute.updated": Dispute,
}
# Thin events have all of those types, and finer ones that an endpoint may choose in their place.
_ONLY_THIN_TYPES: dict[str, type[_Item]] = {
    "payment_intent.requires_capture": Intent,
    "charge.balance_transaction_created": _ChargeMention,
    "refund.canceled": Refund,
    "refund.pending": Refund,
    "refund.requires_action": Refund,
    "refund.succeeded": Refund,
    **{f"charge.dispute.{status}": Dispute for status in DISPUTE_STATUSES},
}
THIN_TYPES = {f"v1.{name}": kind for name, kind in (SNAPSHOT_TYPES | _ONLY_THIN_TYPES).items()}


class _Envelope(Struct):
    """All that we read of an event type that we do not use, so that it may have any shape."""

    id: Name
    type: Name


class _Event(_Envelope, kw_only=True):
    livemode: bool | None = None
    account: str | None = None  # set only for a connected account
    context: str | None = None  # a path of account ids, which ends with the event's own


class _Data(Struct):
    object: dict[str, Any] = {}


class _SnapshotEvent(_Event):
    data: _Data = msgspec.field(default_factory=_Data)
    created: Total | None = None
    api_version: str | None = None

    @property
    def created_at(self) -> Instant | None:
        return self.created and self.created * SECOND


class _ThinEvent(_Event):
    related_object: Object
    created: Time | None = None

    @property
    def created_at(self) -> Instant | None:
        return round(self.created.timestamp() * SECOND) if self.created else None


async def read_event(
    body: bytes, account: Account, transport: Transport, with_fee: Mapping[str, ChargeSeen] = {}
) -> WebhookEvent:
    """`with_fee` holds intents that were read with their fee, and so need not be read for it."""
    envelope = _decode(body, _Envelope)
    event: _SnapshotEvent | _ThinEvent
    if envelope.type in SNAPSHOT_TYPES:
        event = _decode(body, _SnapshotEvent)
    elif envelope.type in THIN_TYPES:
        event = _decode(body, _ThinEvent)
    else:
        return WebhookEvent(envelope.id, None)
    seen = None
    if await _is_of_our_account(event, account, transport):
        try:
            seen = await _observe(event, account.merchant_id, transport, with_fee)
        except Exception as error:
            if not is_missing(error):
                cause = describe(error)
                structlog.get_logger().warning("webhook_unread", id=event.id, cause=cause)
                # Stripe sends it again for three days.
                detail = f"The event's object could not be read: {cause}."
                raise EventUnread(event.id, detail, _with_only_ids(event)) from None
    return WebhookEvent(event.id, seen, seen is None, event.created_at)


def _with_only_ids(event: _SnapshotEvent | _ThinEvent) -> bytes:
    """With no `api_version`, its object will be read from Stripe."""
    if isinstance(event, _SnapshotEvent):
        named = {name: event.data.object.get(name) for name in ("id", "payment_intent")}
        event = msgspec.structs.replace(event, data=_Data(named), api_version=None)
    return msgspec.json.encode(event)


def _decode(body: bytes, kind: type[T]) -> T:
    """Stripe has signed it, and looking for repeated names would cost more than reading it."""
    return decode_request(body, kind, refuses_repeats=False)


async def _is_of_our_account(event: _Event, account: Account, transport: Transport) -> bool:
    """True when unsure. That is safe, since our key and ids find no other account's object."""
    if event.livemode not in (None, account.is_live) or event.account is not None:
        return False
    named = (event.context or "").rpartition("/")[2]
    return not named.startswith("acct_") or await transport.account_id() in (None, named)


async def _observe(
    event: _SnapshotEvent | _ThinEvent,
    merchant_id: str,
    transport: Transport,
    with_fee: Mapping[str, ChargeSeen],
) -> Report | None:
    if isinstance(event, _ThinEvent):
        item = await _read(THIN_TYPES[event.type], event.related_object.id, transport)
    else:
        about = msgspec.convert(event.data.object, Object)
        if _is_another_merchants(about, merchant_id):
            return None
        item = _from_payload(event) or await _read(SNAPSHOT_TYPES[event.type], about.id, transport)
    if _is_another_merchants(item, merchant_id):
        return None
    if isinstance(item, Intent):
        return observations.of_intent(item)
    if item.payment_intent is None:
        return None
    if isinstance(item, Refund):
        return observations.of_refund(item, item.payment_intent)
    if isinstance(item, Dispute):
        return observations.of_dispute(item, item.payment_intent)
    if item.payment_intent in with_fee:
        return with_fee[item.payment_intent]
    return observations.of_intent(await read_intent(transport, item.payment_intent, urgent=False))


def _is_another_merchants(item: Object, merchant_id: str) -> bool:
    return item.tag(MERCHANT_ID) not in (None, merchant_id)


def _from_payload(event: _SnapshotEvent) -> _Item | None:
    kind = SNAPSHOT_TYPES[event.type]
    # Versions within one named release only add to each other. A charge always names its intent.
    is_our_release = (event.api_version or "").partition(".")[2] == API_VERSION.partition(".")[2]
    if not is_our_release and kind is not _ChargeMention:
        return None
    try:
        item: _Item = msgspec.convert(event.data.object, kind)
    except msgspec.ValidationError:
        return None
    return item


async def _read(kind: type[_Item], object_id: str, transport: Transport) -> _Item:
    if kind is Intent:
        return await read_intent(transport, object_id, urgent=False)
    return await transport.get(path_of(_COLLECTIONS[kind], object_id), kind)
