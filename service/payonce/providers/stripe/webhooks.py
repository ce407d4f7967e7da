"""Stripe's events.

A payload is written in the API version of its endpoint, which need not be ours. One from another
release gives us only an id, and the object is read afresh.
"""

from typing import Any

import msgspec
import structlog
from msgspec import Struct

from payonce.codec import decode_request
from payonce.errors import Problem
from payonce.fields import Name, Total
from payonce.providers.port import WebhookEvent
from payonce.providers.stripe import observations
from payonce.providers.stripe.account import Account
from payonce.providers.stripe.classification import describe, is_missing
from payonce.providers.stripe.objects import MERCHANT_ID, Dispute, Id, Intent, Object, Refund
from payonce.providers.stripe.reading import path_of, read_intent
from payonce.providers.stripe.transport import API_VERSION, Transport
from payonce_model.instants import SECOND
from payonce_model.payments.observations import Report

SIGNATURE_HEADER = "stripe-signature"


class _ChargeMention(Object):
    payment_intent: Id | None = None


EVENT_TYPES: dict[str, type[Intent | Refund | Dispute | _ChargeMention]] = {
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


class _Data(Struct):
    object: dict[str, Any] = {}


class _Event(Struct):
    id: Name
    type: Name
    livemode: bool | None = None
    data: _Data = msgspec.field(default_factory=_Data)
    created: Total | None = None
    api_version: str | None = None
    account: str | None = None  # set only for a connected account


async def read_event(body: bytes, account: Account, transport: Transport) -> WebhookEvent:
    event = decode_request(body, _Event)
    if event.type not in EVENT_TYPES:
        return WebhookEvent(event.id, None)
    seen = None
    if event.livemode in (None, account.is_live) and event.account is None:
        try:
            seen = await _observe(event, account.merchant_id, transport)
        except Exception as error:
            if not is_missing(error):
                cause = describe(error)
                structlog.get_logger().warning("webhook_unread", id=event.id, cause=cause)
                # Stripe sends it again for three days.
                detail = f"The event's object could not be read: {cause}."
                raise Problem(503, "unavailable", detail) from None
    return WebhookEvent(event.id, seen, seen is None, event.created and event.created * SECOND)


async def _observe(event: _Event, merchant_id: str, transport: Transport) -> Report | None:
    if msgspec.convert(event.data.object, Object).tag(MERCHANT_ID) not in (None, merchant_id):
        return None
    item = _from_payload(event) or await _from_stripe(event, transport)
    if isinstance(item, Intent):
        return observations.of_intent(item)
    if item is None or item.payment_intent is None:
        return None
    if isinstance(item, Refund):
        return observations.of_refund(item, item.payment_intent)
    return observations.of_dispute(item, item.payment_intent)


def _from_payload(event: _Event) -> Intent | Refund | Dispute | None:
    # Versions within one named release only add to each other.
    if (event.api_version or "").partition(".")[2] != API_VERSION.partition(".")[2]:
        return None
    try:
        item = msgspec.convert(event.data.object, EVENT_TYPES[event.type])
    except msgspec.ValidationError:
        return None
    return None if isinstance(item, _ChargeMention) else item


async def _from_stripe(event: _Event, transport: Transport) -> Intent | Refund | Dispute | None:
    kind = EVENT_TYPES[event.type]
    if kind is _ChargeMention:
        intent_id = msgspec.convert(event.data.object, _ChargeMention).payment_intent
        return await read_intent(transport, intent_id, urgent=False) if intent_id else None
    object_id = msgspec.convert(event.data.object, Object).id
    if kind is Refund:
        return await transport.get(path_of("refunds", object_id), Refund)
    if kind is Dispute:
        return await transport.get(path_of("disputes", object_id), Dispute)
    return await read_intent(transport, object_id, urgent=False)
