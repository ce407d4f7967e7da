"""A subscription's records, as the plain ones that its invariants read."""

from collections.abc import Container, Iterable, Sequence

from payonce_model.commerce.subscription_records import Prompt, Renewal, Subscription
from payonce_model.payments.records import Payment
from payonce_spec.invariants.subscriptions import Billed, Period, Try


def describe_subscription(
    subscription: Subscription,
    renewals: Iterable[tuple[Renewal, Sequence[Payment]]],
    case_ids: Container[str | None],
) -> Billed:
    periods = sorted((_period(*pair, case_ids) for pair in renewals), key=lambda p: p.number)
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
        is_waiting=subscription.attempt is not None,
        is_scheduled=subscription.due_at is not None,
        periods=tuple(periods),
    )


def _period(
    renewal: Renewal, payments: Sequence[Payment], case_ids: Container[str | None]
) -> Period:
    return Period(
        renewal.period,
        renewal.state,
        renewal.starts_at,
        renewal.ends_at,
        renewal.unpaid_reason,
        renewal.case_id in case_ids,
        tuple(map(_try, payments)),
    )


def _try(payment: Payment) -> Try:
    return Try(
        payment.created_at,
        (payment.amount, payment.currency),
        payment.is_paid,
        payment.is_open,
        payment.failure_reason,
        by_a_person=("prompt", Prompt.COLLECTION) in payment.terms.metadata,
    )
