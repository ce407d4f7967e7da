"""The sandbox's webhooks, written and read."""

from enum import StrEnum
from typing import Any

import structlog
from msgspec import Struct, ValidationError, convert, structs

from payonce.codec import decode, decode_request, encode, explain
from payonce.fields import Name, Total
from payonce.providers.port import WebhookEvent
from payonce_model.core.calls import (
    ChargeSeen,
    ChargeStatus,
    DisputeSeen,
    MethodDetails,
    NextAction,
    Observation,
    RefundSeen,
)
from payonce_model.core.money import Money
from payonce_model.core.time import SECOND, Instant
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState

_LAST_SECOND = 10**11
SIGNATURE_HEADER = "provider-signature"

# Each type of event, with the object that it is about and that object's status.
_TYPES: dict[str, tuple[type[Any], StrEnum]] = {
    "charge.created": (ChargeSeen, ChargeStatus.CREATED),
    "charge.pending": (ChargeSeen, ChargeStatus.PENDING),
    "charge.requires_action": (ChargeSeen, ChargeStatus.REQUIRES_ACTION),
    "charge.authorized": (ChargeSeen, ChargeStatus.AUTHORIZED),
    "charge.succeeded": (ChargeSeen, ChargeStatus.CAPTURED),
    "charge.refunded": (ChargeSeen, ChargeStatus.REFUNDED),
    "charge.failed": (ChargeSeen, ChargeStatus.DECLINED),
    "charge.canceled": (ChargeSeen, ChargeStatus.CANCELED),
    **{f"refund.{state}": (RefundSeen, state) for state in RefundState},
    **{f"dispute.{state}": (DisputeSeen, state) for state in DisputeState},
}
_TYPE_FOR = {about: name for name, about in _TYPES.items()}


class _Event(Struct):
    id: Name
    type: Name
    created: Any = None
    data: Any = None


class _Data(Struct, omit_defaults=True):
    charge_id: Name
    amount: Total
    currency: Name
    payment_id: Name | None = None
    amount_captured: Total | None = None
    fee: Total | None = None
    failure_reason: Name | None = None
    next_action: NextAction | None = None
    provider_refund_id: Name | None = None
    refund_id: Name | None = None
    provider_dispute_id: Name | None = None
    method: MethodDetails | None = None


def write_event(event_id: str, seen: Observation, now: Instant) -> bytes:
    fields: dict[str, Any] = {name: getattr(seen, name, None) for name in _Data.__struct_fields__}
    fields["fee"] = fields["fee"] and fields["fee"].amount
    event_type = _TYPE_FOR[type(seen), seen.status]
    body = {"id": event_id, "type": event_type, "created": now // SECOND, "data": _Data(**fields)}
    return encode(body)


def without_method(body: str) -> str:
    event = decode(body, dict[str, Any])
    event["data"].pop("method", None)
    return encode(event).decode()


def read_event(body: bytes) -> WebhookEvent:
    event = decode_request(body, _Event)
    if event.type not in _TYPES:
        return WebhookEvent(event.id, None)
    try:
        seen = _observation(event.type, convert(event.data, _Data))
    except ValidationError as error:
        # Sending it again would not help. A look-up will find whatever it was about.
        structlog.get_logger().warning("webhook_unreadable", id=event.id, cause=explain(error))
        return WebhookEvent(event.id, None)
    has_time = type(event.created) is int and 0 < event.created <= _LAST_SECOND
    return WebhookEvent(event.id, seen, created_at=event.created * SECOND if has_time else None)


def _observation(event_type: str, data: _Data) -> Observation:
    kind, status = _TYPES[event_type]
    own_id = f"provider_{event_type.partition('.')[0]}_id"
    if kind is not ChargeSeen and getattr(data, own_id) is None:
        raise ValidationError(f"A {event_type} event needs `{own_id}`.")
    currency = data.currency.upper()
    fee = None if data.fee is None else Money(data.fee, currency)
    fields = structs.asdict(data)
    fields.update(status=status, currency=currency, fee=fee)
    seen: Observation = kind(**{n: fields[n] for n in kind.__dataclass_fields__ if n in fields})
    return seen
