"""The sandbox's webhooks, written and read."""

from typing import Any

import structlog
from msgspec import Struct, ValidationError, convert

from payonce.codec import decode_request, encode, explain
from payonce.fields import Name, Total
from payonce.providers.port import WebhookEvent
from payonce_model.core.calls import (
    ChargeSeen,
    ChargeStatus,
    DisputeSeen,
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

CHARGE_TYPES = {
    "charge.created": ChargeStatus.CREATED,
    "charge.pending": ChargeStatus.PENDING,
    "charge.requires_action": ChargeStatus.REQUIRES_ACTION,
    "charge.authorized": ChargeStatus.AUTHORIZED,
    "charge.succeeded": ChargeStatus.CAPTURED,
    "charge.refunded": ChargeStatus.REFUNDED,
    "charge.failed": ChargeStatus.DECLINED,
    "charge.canceled": ChargeStatus.CANCELED,
}
REFUND_TYPES = {f"refund.{state}": state for state in RefundState}
DISPUTE_TYPES = {f"dispute.{state}": state for state in DisputeState}
_TYPES = {*CHARGE_TYPES, *REFUND_TYPES, *DISPUTE_TYPES}
_TYPE_OF_CHARGE = {status: name for name, status in CHARGE_TYPES.items()}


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


def write_event(event_id: str, seen: Observation, now: Instant) -> bytes:
    fields: dict[str, Any] = {name: getattr(seen, name, None) for name in _Data.__struct_fields__}
    fields["fee"] = fields["fee"] and fields["fee"].amount
    if isinstance(seen, ChargeSeen):
        event_type = _TYPE_OF_CHARGE[seen.status]
    else:
        event_type = f"{'refund' if isinstance(seen, RefundSeen) else 'dispute'}.{seen.status}"
    body = {"id": event_id, "type": event_type, "created": now // SECOND, "data": _Data(**fields)}
    return encode(body)


def read_event(body: bytes) -> WebhookEvent:
    event = decode_request(body, _Event)
    if event.type not in _TYPES:
        return WebhookEvent(event.id, None)
    try:
        seen = _observation(event.type, convert(event.data, _Data))
    except ValidationError as error:
        # Sending it again would not mend it. Look-ups learn whatever it was about.
        structlog.get_logger().warning("webhook_unreadable", id=event.id, cause=explain(error))
        return WebhookEvent(event.id, None)
    has_time = type(event.created) is int and 0 < event.created <= _LAST_SECOND
    return WebhookEvent(event.id, seen, created_at=event.created * SECOND if has_time else None)


def _observation(event_type: str, data: _Data) -> Observation:
    currency = data.currency.upper()
    common: dict[str, Any] = {
        "payment_id": data.payment_id,
        "charge_id": data.charge_id,
        "amount": data.amount,
        "currency": currency,
    }
    fee = None if data.fee is None else Money(data.fee, currency)
    if event_type in CHARGE_TYPES:
        return ChargeSeen(
            status=CHARGE_TYPES[event_type],
            amount_captured=data.amount_captured,
            failure_reason=data.failure_reason,
            next_action=data.next_action,
            fee=fee,
            **common,
        )
    if event_type in REFUND_TYPES and data.provider_refund_id:
        return RefundSeen(
            provider_refund_id=data.provider_refund_id,
            refund_id=data.refund_id,
            status=REFUND_TYPES[event_type],
            failure_reason=data.failure_reason,
            **common,
        )
    if event_type in DISPUTE_TYPES and data.provider_dispute_id:
        status = DISPUTE_TYPES[event_type]
        return DisputeSeen(
            provider_dispute_id=data.provider_dispute_id, status=status, fee=fee, **common
        )
    raise ValidationError(f"A {event_type} event needs `provider_{event_type.split('.')[0]}_id`.")
