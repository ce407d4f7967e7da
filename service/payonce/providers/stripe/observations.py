"""Reading Stripe's intents, refunds and disputes as the model's observations.

An object with a status or an amount that we cannot read becomes `Unrecognized`, which opens a case.
"""

from collections.abc import Sequence

from payonce.providers.port import UnfitAmount
from payonce.providers.stripe.amounts import from_stripe
from payonce.providers.stripe.classification import (
    ACCOUNT_FAULTS,
    DISPUTE_STATUSES,
    INTENT_STATUSES,
    REFUND_STATUSES,
)
from payonce.providers.stripe.methods import advice_of, method_of
from payonce.providers.stripe.objects import (
    PAYMENT_ID,
    REFUND_ID,
    Action,
    Charge,
    Cost,
    Dated,
    Dispute,
    Failure,
    Intent,
    Refund,
)
from payonce.providers.stripe.provenance import provenance_of
from payonce.providers.stripe.transport import Transport, path_of
from payonce_model.core.calls import (
    ChargeSeen,
    ChargeStatus,
    DisputeSeen,
    NextAction,
    RefundSeen,
    Report,
    Unrecognized,
)
from payonce_model.core.money import Money
from payonce_model.core.time import SECOND, Instant
from payonce_model.payments.records import PROVIDER_UNAVAILABLE

WITH_FEE = ["latest_charge.balance_transaction"]
# Stripe cancels an intent by itself only when its hold lapses.
_LAPSED = ("automatic", "expired")
_FAILED_AUTHENTICATION = (
    "payment_intent_authentication_failure",
    "setup_intent_authentication_failure",
)


async def read_intent(transport: Transport, intent_id: str | None, *, urgent: bool) -> Intent:
    path = path_of("payment_intents", intent_id)
    return await transport.get(path, Intent, urgent=urgent, expand=WITH_FEE)


async def with_refunds_and_disputes(transport: Transport, intent: Intent) -> list[Report]:
    seen = of_intent(intent)
    found = [seen]
    if isinstance(seen, ChargeSeen) and not seen.is_captured:
        return found
    refunds = transport.each("refunds", Refund, payment_intent=intent.id)
    # Oldest first, as they happened.
    found += reversed(
        [await _observe_refund(transport, refund, intent.id) async for refund in refunds]
    )
    disputes = transport.each("disputes", Dispute, payment_intent=intent.id)
    found += reversed([of_dispute(dispute, intent.id) async for dispute in disputes])
    return found


async def _observe_refund(transport: Transport, refund: Refund, intent_id: str) -> Report:
    """Only the transaction that brought a failed refund's money back says when it failed."""
    if refund.failure_balance_transaction is None:
        return of_refund(refund, intent_id)
    path = path_of("balance_transactions", refund.failure_balance_transaction)
    return of_refund(refund, intent_id, (await transport.get(path, Dated)).created)


def of_intent(intent: Intent) -> Report:
    payment_id = intent.tag(PAYMENT_ID)
    if (status := INTENT_STATUSES.get(intent.status)) is None:
        return _unrecognized(intent, intent.id, f"is {intent.status!r}")
    charge = intent.latest_charge
    if status is ChargeStatus.DECLINED and not charge and not intent.last_payment_error:
        status = ChargeStatus.CREATED  # it is waiting for its ConfirmationToken
    is_challenged = status is ChargeStatus.REQUIRES_ACTION
    expanded = charge if isinstance(charge, Charge) else None
    taken = intent.amount_received
    if taken is None and expanded:
        taken = expanded.amount_captured
    try:
        money = from_stripe(intent.amount, intent.currency)
        received = from_stripe(taken or 0, intent.currency)
        refunded = from_stripe(expanded.amount_refunded if expanded else 0, intent.currency)
    except UnfitAmount:
        return _unreadable_amount(intent, intent.id)
    is_captured = status is ChargeStatus.CAPTURED
    cost = expanded.balance_transaction if expanded and is_captured else None
    return ChargeSeen(
        payment_id,
        intent.id,
        status,
        money.amount,
        money.currency,
        None if taken is None else received.amount,
        # Stripe counts the release of a hold as a refund.
        refunded.amount if is_captured else 0,
        _failure_reason(intent, status),
        next_action_of(intent.next_action, intent.client_secret) if is_challenged else None,
        _fee([cost] if isinstance(cost, Cost) else []),
        (charge.id if isinstance(charge, Charge) else charge) if is_captured else None,
        _latest([cost] if isinstance(cost, Cost) else []),
        method_of(intent),
        advice_of(intent.last_payment_error),
    )


def of_refund(refund: Refund, intent_id: str, came_back_at: int | None = None) -> Report:
    if (status := REFUND_STATUSES.get(refund.status or "")) is None:
        return _unrecognized(refund, intent_id, f"is {refund.status!r}")
    try:
        money = from_stripe(refund.amount, refund.currency)
    except UnfitAmount:
        return _unreadable_amount(refund, intent_id)
    return RefundSeen(
        refund.tag(PAYMENT_ID),
        intent_id,
        refund.id,
        refund.tag(REFUND_ID),
        status,
        money.amount,
        money.currency,
        refund.failure_reason,
        came_back_at or refund.created,
        (came_back_at or refund.created) * SECOND or None,
        provenance_of(refund),
    )


def of_dispute(dispute: Dispute, intent_id: str) -> Report:
    if (states := DISPUTE_STATUSES.get(dispute.status)) is None:
        return _unrecognized(dispute, intent_id, f"is {dispute.status!r}")
    try:
        money = from_stripe(dispute.amount, dispute.currency)
    except UnfitAmount:
        return _unreadable_amount(dispute, intent_id)
    has_taken_money = sum(cost.amount for cost in dispute.balance_transactions) < 0
    due_by = dispute.evidence_details.due_by if dispute.evidence_details else None
    return DisputeSeen(
        None,
        intent_id,
        dispute.id,
        states[has_taken_money],
        money.amount,
        money.currency,
        dispute.reason,
        _fee(dispute.balance_transactions),
        # A loss moves no money at Stripe, so it has no time of its own.
        None if dispute.status == "lost" else _latest(dispute.balance_transactions),
        # It is 0 where the bank takes no evidence.
        due_by * SECOND if due_by else None,
    )


def _unrecognized(item: Intent | Refund | Dispute, intent_id: str, finding: str) -> Unrecognized:
    noun = type(item).__name__.lower()
    return Unrecognized(item.tag(PAYMENT_ID), intent_id, item.id, f"{noun} {item.id} {finding}")


def _unreadable_amount(item: Intent | Refund | Dispute, intent_id: str) -> Unrecognized:
    return _unrecognized(item, intent_id, f"is for {item.amount} in {item.currency!r}")


def _failure_reason(intent: Intent, status: ChargeStatus) -> str | None:
    if status is ChargeStatus.CANCELED and intent.cancellation_reason in _LAPSED:
        return "authorization_expired"
    return failure_of(intent.last_payment_error) if status is ChargeStatus.DECLINED else None


def failure_of(error: Failure | None) -> str | None:
    if error is None:
        return None
    if error.code in ACCOUNT_FAULTS:
        return PROVIDER_UNAVAILABLE
    if error.code in _FAILED_AUTHENTICATION:
        return "authentication_failed"
    return error.decline_code or error.code


def next_action_of(action: Action | None, client_secret: str | None) -> NextAction:
    url = action.redirect_to_url.url if action and action.redirect_to_url else None
    return NextAction(action.type if action else "use_stripe_sdk", url, client_secret)


def _latest(costs: Sequence[Cost]) -> Instant | None:
    return max((cost.created * SECOND for cost in costs if cost.created), default=None)


def _fee(costs: Sequence[Cost]) -> Money | None:
    """None unless the fees are known, in one currency, and exact in our minor units."""
    if len({cost.currency for cost in costs}) != 1:
        return None
    try:
        fee = from_stripe(sum(cost.fee for cost in costs), costs[0].currency)
    except UnfitAmount:
        return None
    return fee if fee.amount >= 0 else None
