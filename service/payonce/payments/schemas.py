"""Objects as merchants see them, in responses and in events."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from payonce.clock import to_datetime
from payonce_model.core.calls import CaptureMode, NextAction, OperationKind, RefundReason
from payonce_model.core.money import Money
from payonce_model.lifecycles.charge_attempt import AttemptState
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments.records import (
    ChargeAttempt,
    Dispute,
    Payment,
    PaymentOrigin,
    Refund,
    RefundOrigin,
)

PendingAction = Literal["capture", "cancel"]
_PENDING_ACTIONS: dict[OperationKind | None, PendingAction] = {
    OperationKind.CAPTURE: "capture",
    OperationKind.CANCEL: "cancel",
}


class RefundSummary(Struct):
    id: str
    state: RefundState
    amount: int
    failure_reason: str | None


class MethodSummary(Struct):
    type: str
    brand: str | None
    last4: str | None


class AttemptView(Struct):
    provider: str
    provider_account: str
    state: AttemptState
    provider_charge_id: str | None
    failure_reason: str | None


class PaymentView(Struct):
    id: str
    state: PaymentState
    amount: int
    currency: str
    customer_id: str
    reference: str | None
    description: str | None
    metadata: dict[str, str]
    capture: CaptureMode
    provider_charge_id: str | None
    settlement_id: str | None
    failure_reason: str | None
    next_action: NextAction | None
    pending_action: PendingAction | None
    amount_captured: int
    amount_refunded: int
    amount_refundable: int
    amount_owed: int
    amount_disputed: int
    amount_charged_back: int
    net: int
    fee: Money | None
    latest_refund: RefundSummary | None
    version: int
    created_at: datetime
    updated_at: datetime
    provider: str
    provider_account: str
    livemode: bool
    amount_paid_elsewhere: int
    origin: PaymentOrigin
    amount_cleared: int
    method: MethodSummary | None
    saved_method_id: str | None
    payment_link_id: str | None
    attempts: list[AttemptView]


class RefundView(Struct):
    id: str
    payment_id: str
    state: RefundState
    amount: int
    currency: str
    origin: RefundOrigin
    reissue_of: str | None
    provider_refund_id: str | None
    failure_reason: str | None
    version: int
    created_at: datetime
    updated_at: datetime
    reason: RefundReason | None


class DisputeView(Struct):
    id: str
    payment_id: str
    state: DisputeState
    amount: int
    currency: str
    provider_dispute_id: str
    reason: str | None
    fee: Money | None
    version: int
    created_at: datetime
    updated_at: datetime
    evidence_due_at: datetime | None


def payment_view(payment: Payment, *, with_secret: bool = False) -> PaymentView:
    """By position, since msgspec takes as long to match 36 keywords as all the rest takes."""
    params, method, attempt = payment.params, payment.method, payment.attempts[-1]
    action, account = payment.next_action, attempt.account
    return PaymentView(
        payment.id,
        payment.state,
        params.amount,
        params.currency,
        params.customer_id,
        params.reference,
        params.description,
        dict(params.metadata),
        params.capture,
        attempt.charge_id,
        attempt.settlement_id,
        payment.failure_reason,
        action if with_secret or not action else without_secret(action),
        _PENDING_ACTIONS.get(payment.pending_action),
        payment.amount_captured,
        payment.amount_refunded,
        payment.amount_refundable,
        payment.debt,
        payment.amount_disputed,
        payment.amount_charged_back,
        payment.net,
        payment.fee,
        _summary(payment.refunds[-1]) if payment.refunds else None,
        payment.version,
        to_datetime(payment.created_at),
        to_datetime(payment.updated_at),
        account.provider,
        account.name,
        account.livemode,
        payment.amount_paid_elsewhere,
        payment.origin or PaymentOrigin.API,
        payment.amount_cleared,
        MethodSummary(method.type, method.brand, method.last4) if method else None,
        payment.saved_method_id,
        params.link_id,
        [_attempt_view(payment, each) for each in payment.attempts],
    )


def _attempt_view(payment: Payment, attempt: ChargeAttempt) -> AttemptView:
    """The last is shown to end with its payment, and for the same reason."""
    state, reason, account = attempt.state, attempt.failure_reason, attempt.account
    if attempt is payment.attempts[-1] and not payment.amount_captured:
        state = AttemptState.OPEN if payment.is_open else state
        reason = payment.failure_reason if payment.is_ended else None
    return AttemptView(account.provider, account.name, state, attempt.charge_id, reason)


def only_attempt(get: Callable[[str], Any]) -> AttemptView:
    """Of a payment that has had no other, from the rest of its view."""
    state = AttemptState.CAPTURED if get("amount_captured") else AttemptState.OPEN
    if has_ended := get("state") in (PaymentState.FAILED, PaymentState.CANCELED):
        state = AttemptState.ENDED
    reason = get("failure_reason") if has_ended else None
    where = get("provider"), get("provider_account")
    return AttemptView(*where, state, get("provider_charge_id"), reason)


def without_secret(action: NextAction | None) -> NextAction | None:
    """Whoever holds a client secret can pay with it, and Stripe's URL holds it too."""
    return NextAction(action.type) if action and action.client_secret else action


def _summary(refund: Refund) -> RefundSummary:
    return RefundSummary(refund.id, refund.state, refund.amount, refund.failure_reason)


def refund_view(refund: Refund) -> RefundView:
    return RefundView(**_fields_of(refund, RefundView))


def dispute_view(dispute: Dispute) -> DisputeView:
    return DisputeView(**_fields_of(dispute, DisputeView))


def _fields_of(record: Refund | Dispute, view: type[Struct]) -> dict[str, Any]:
    fields = {name: getattr(record, name) for name in view.__struct_fields__}
    times = (name for name in fields if name.endswith("_at") and fields[name] is not None)
    return fields | {name: to_datetime(fields[name]) for name in times}


def view_of(record: Payment | Refund | Dispute) -> Struct:
    if isinstance(record, Payment):
        return payment_view(record)
    return refund_view(record) if isinstance(record, Refund) else dispute_view(record)
