"""Subscriptions and renewals as merchants see them, in responses and in events."""

from dataclasses import asdict
from datetime import datetime

from payonce.commerce.kind import RecordView, shaped
from payonce_model.commerce.pools import Balance
from payonce_model.commerce.subscription_records import (
    Interval,
    Renewal,
    Subscription,
    UnpaidReason,
)
from payonce_model.lifecycles.renewal import RenewalState
from payonce_model.lifecycles.subscription import SubscriptionState


class SubscriptionView(RecordView):
    state: SubscriptionState
    customer_id: str
    order_id: str | None
    description: str | None
    amount: int
    currency: str
    interval: Interval
    interval_count: int
    time_zone: str
    anchor_at: datetime
    payment_method: str
    provider_customer_id: str | None
    period: int
    period_starts_at: datetime | None
    period_ends_at: datetime
    paid_through_at: datetime | None
    unpaid_periods: int
    open_payment_id: str | None
    declines: int
    next_attempt_at: datetime | None
    cancel_at: datetime | None
    ended_at: datetime | None


class RenewalView(RecordView):
    state: RenewalState
    subscription_id: str
    customer_id: str
    period: int
    starts_at: datetime
    ends_at: datetime
    amount: int
    currency: str
    reference: str
    attempts: int
    payment_id: str | None
    failure_reason: str | None
    unpaid_reason: UnpaidReason | None
    case_id: str | None


def subscription_view(subscription: Subscription, balance: Balance) -> SubscriptionView:
    attempt = subscription.attempt
    return shaped(
        SubscriptionView,
        subscription,
        order_id=subscription.parent_id,
        open_payment_id=attempt.payment_id if attempt else None,
        **asdict(subscription.plan),
    )


def renewal_view(renewal: Renewal, balance: Balance) -> RenewalView:
    return shaped(RenewalView, renewal, subscription_id=renewal.parent_id)
