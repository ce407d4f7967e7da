"""Subscriptions and renewals as merchants see them, in responses and in events."""

from dataclasses import asdict
from datetime import datetime

from payonce.commerce.kind import RecordView, shaped
from payonce_model.commerce.pools import Balance
from payonce_model.commerce.subscription_records import (
    EndReason,
    Interval,
    Renewal,
    ReversalReason,
    Subscription,
    SubscriptionReference,
    UnpaidReason,
)
from payonce_model.lifecycles.renewal import RenewalState
from payonce_model.lifecycles.subscription import CANCELED, LAPSED, SubscriptionState

# For one that an earlier version ended, when each state had only one cause.
_USUAL_END_REASONS = {CANCELED: EndReason.REQUESTED, LAPSED: EndReason.DECLINED}


class SubscriptionView(RecordView):
    state: SubscriptionState
    customer_id: str
    reference: str | None
    order_id: str | None
    order_reversal_reason: ReversalReason | None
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
    reversed_periods: int
    disputed_payment_ids: tuple[str, ...]
    open_payment_id: str | None
    declines: int
    next_attempt_at: datetime | None
    lapse_at: datetime | None
    cancel_at: datetime | None
    ended_at: datetime | None
    end_reason: EndReason | None
    case_id: str | None


class ReferenceView(RecordView):
    reference: str
    subscription_id: str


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
    reversal_reason: ReversalReason | None
    reinstated_at: datetime | None
    case_id: str | None


def subscription_view(subscription: Subscription, balance: Balance) -> SubscriptionView:
    attempt = subscription.attempt
    return shaped(
        SubscriptionView,
        subscription,
        order_id=subscription.parent_id,
        open_payment_id=attempt.payment_id if attempt else None,
        end_reason=subscription.end_reason or _USUAL_END_REASONS.get(subscription.state),
        **asdict(subscription.plan),
    )


def reference_view(held: SubscriptionReference, balance: Balance) -> ReferenceView:
    return shaped(ReferenceView, held)


def renewal_view(renewal: Renewal, balance: Balance) -> RenewalView:
    return shaped(RenewalView, renewal, subscription_id=renewal.parent_id)
