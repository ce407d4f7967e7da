"""Subscriptions, budgets and catalogs as merchants see them, in responses and events."""

from dataclasses import asdict
from datetime import datetime

from msgspec import Struct

from payonce.billing.catalogs import CatalogFile, Exact, file_of
from payonce.kernel.kinds import RecordView, shaped
from payonce_model.billing.budgets import Budget, BudgetPeriod, Exhaustion, Reset
from payonce_model.billing.catalogs import Catalog, Pricing
from payonce_model.billing.nanos import to_text, whole
from payonce_model.billing.records import (
    EndReason,
    Interval,
    Renewal,
    RenewalKind,
    ReversalReason,
    Subscription,
    SubscriptionReference,
    UnpaidReason,
)
from payonce_model.billing.reservations import Reservation
from payonce_model.core.pools import Balance
from payonce_model.lifecycles.budget import BudgetState
from payonce_model.lifecycles.catalog import CatalogState
from payonce_model.lifecycles.renewal import RenewalState
from payonce_model.lifecycles.reservation import SETTLED, ReservationState
from payonce_model.lifecycles.subscription import CANCELED, LAPSED, SubscriptionState

# For one that an earlier version ended, when each state had only one cause.
_USUAL_END_REASONS = {CANCELED: EndReason.REQUESTED, LAPSED: EndReason.DECLINED}


class NextPlanView(Struct):
    amount: int
    interval: Interval
    interval_count: int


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
    payment_method: str | None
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
    reference: str | None
    order_reversal_reason: ReversalReason | None
    reversed_periods: int
    disputed_payment_ids: tuple[str, ...]
    lapse_at: datetime | None
    end_reason: EndReason | None
    case_id: str | None
    access_until_at: datetime | None
    trial_ends_at: datetime | None
    paused_at: datetime | None
    due_renewal_id: str | None
    needs_customer: bool
    retry_days: tuple[int, ...]
    next_plan: NextPlanView | None
    credit: int
    metadata: dict[str, str]
    provider_account: str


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
    case_id: str | None
    reversal_reason: ReversalReason | None
    reinstated_at: datetime | None
    kind: RenewalKind
    price: int


def subscription_view(subscription: Subscription, balance: Balance) -> SubscriptionView:
    attempt, later = subscription.attempt, subscription.next_plan
    return shaped(
        SubscriptionView,
        subscription,
        order_id=subscription.parent_id,
        open_payment_id=attempt.payment_id if attempt else None,
        end_reason=subscription.end_reason or _USUAL_END_REASONS.get(subscription.state),
        anchor_at=subscription.counts_from_at,
        lapse_at=subscription.lapse_at or subscription.give_up_at,
        next_plan=later and NextPlanView(later.amount, later.interval, later.interval_count),
        metadata=dict(subscription.metadata),
        **asdict(subscription.plan),
    )


def reference_view(held: SubscriptionReference, balance: Balance) -> ReferenceView:
    return shaped(ReferenceView, held)


def renewal_view(renewal: Renewal, balance: Balance) -> RenewalView:
    return shaped(RenewalView, renewal, subscription_id=renewal.parent_id)


class BudgetView(RecordView):
    state: BudgetState
    customer_id: str | None
    currency: str
    limit: int
    spent: int
    reserved: int
    spent_exact: Exact
    reserved_exact: Exact
    remaining_exact: Exact
    exhausted_by: Exhaustion | None
    reset: Reset | None
    time_zone: str
    period_id: str
    period_started_at: datetime
    resets_at: datetime | None


class BudgetPeriodView(RecordView):
    budget_id: str
    currency: str
    limit: int
    spent: int
    spent_exact: Exact
    started_at: datetime
    ended_at: datetime


class ReservationView(RecordView):
    budget_id: str
    state: ReservationState
    sku: str
    currency: str
    unit_price: Exact
    catalog_id: str
    catalog_digest: str
    quantity: int
    estimate_exact: Exact
    expires_at: datetime
    reported_quantity: int | None
    charge_exact: Exact | None
    period_id: str | None
    settled_at: datetime | None


class CatalogView(RecordView):
    state: CatalogState
    digest: str
    approved_by: str
    document: CatalogFile


class PricingView(RecordView):
    catalog_id: str


def budget_view(budget: Budget, balance: Balance) -> BudgetView:
    return shaped(
        BudgetView,
        budget,
        spent=whole(budget.spent),
        reserved=whole(budget.reserved),
        spent_exact=to_text(budget.spent),
        reserved_exact=to_text(budget.reserved),
        remaining_exact=to_text(budget.remaining),
        resets_at=budget.due_at,
    )


def period_view(period: BudgetPeriod, balance: Balance) -> BudgetPeriodView:
    return shaped(
        BudgetPeriodView,
        period,
        budget_id=period.parent_id,
        spent=whole(period.spent),
        spent_exact=to_text(period.spent),
    )


def reservation_view(reservation: Reservation, balance: Balance) -> ReservationView:
    return shaped(
        ReservationView,
        reservation,
        budget_id=reservation.parent_id,
        unit_price=to_text(reservation.unit_price),
        estimate_exact=to_text(reservation.estimate),
        charge_exact=to_text(reservation.charge) if reservation.state is SETTLED else None,
    )


def catalog_view(catalog: Catalog, balance: Balance) -> CatalogView:
    return shaped(CatalogView, catalog, document=file_of(catalog.document))


def pricing_view(pricing: Pricing, balance: Balance) -> PricingView:
    return shaped(PricingView, pricing)
