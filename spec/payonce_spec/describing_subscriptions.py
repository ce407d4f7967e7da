"""A subscription's records, as the plain ones that its invariants read."""

from collections.abc import Container, Iterable, Sequence

from payonce_model.commerce.order_records import Order
from payonce_model.commerce.subscription_records import Renewal, Subscription, SubscriptionReference
from payonce_model.instants import MINUTE
from payonce_model.payments.records import Payment
from payonce_spec.invariants.subscriptions import Billed, FirstOrder, Period, Proceeds, Try


def describe_subscription(
    subscription: Subscription,
    renewals: Iterable[tuple[Renewal, Sequence[Payment]]],
    case_ids: Container[str | None],
    order: Order | None,
    order_payment: Payment | None,
    reference: SubscriptionReference | None,
) -> Billed:
    attempt, holder_id = subscription.attempt, reference and reference.subscription_id
    has_trial = subscription.anchor_at - subscription.created_at >= MINUTE
    periods = sorted(
        (_period(subscription, *pair, case_ids) for pair in renewals), key=lambda p: p.number
    )
    billed_from_at = subscription.anchor_at
    if subscription.parent_id:
        billed_from_at = periods[0].starts_at if periods else subscription.period_ends_at
    return Billed(
        subscription.id,
        subscription.state,
        (subscription.plan.amount, subscription.plan.currency),
        billed_from_at,
        2 if subscription.parent_id else 1,
        subscription.period,
        subscription.paid_through_at,
        subscription.unpaid_periods,
        subscription.declines,
        is_waiting=attempt is not None,
        is_scheduled=subscription.due_at is not None,
        periods=tuple(periods),
        order=_order(subscription, order, order_payment) if order else None,
        began_as_signup=not (subscription.parent_id or has_trial),
        end_reason=subscription.end_reason,
        has_case=subscription.case_id in case_ids,
        is_stopping_a_charge=attempt is not None and attempt.is_to_be_canceled,
        disputed_payment_ids=subscription.disputed_payment_ids,
        is_reviewed=subscription.reviewed_at is not None,
        holds_its_reference=holder_id == subscription.id if subscription.reference else None,
    )


def _order(subscription: Subscription, order: Order, payment: Payment | None) -> FirstOrder:
    return FirstOrder(
        order.state,
        _proceeds(payment) if payment else None,
        sum(each.amount - each.returned for each in order.tenders if each.wallet_id),
        counts_as_paid=subscription.order_reversal_reason is None,
    )


def _period(
    subscription: Subscription,
    renewal: Renewal,
    payments: Sequence[Payment],
    case_ids: Container[str | None],
) -> Period:
    return Period(
        renewal.period,
        renewal.state,
        renewal.starts_at,
        renewal.ends_at,
        renewal.unpaid_reason,
        renewal.case_id in case_ids,
        renewal.reinstated_at is not None,
        tuple(_try(subscription, each) for each in payments),
    )


def _try(subscription: Subscription, payment: Payment) -> Try:
    since = subscription.reviewed_at
    return Try(
        payment.created_at,
        (payment.amount, payment.currency),
        payment.is_paid,
        payment.is_open,
        payment.failure_reason,
        dict(payment.terms.metadata).get("prompt"),
        _proceeds(payment),
        is_before_upgrade=since is None
        or (since != subscription.created_at and payment.created_at < since),
    )


def _proceeds(payment: Payment) -> Proceeds:
    return Proceeds(
        payment.id,
        payment.amount_captured,
        payment.amount_refunded + payment.refunded_elsewhere - payment.amount_recovered,
        payment.amount_charged_back,
        payment.amount_disputed,
    )
