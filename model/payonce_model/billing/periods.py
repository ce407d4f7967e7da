"""Where a subscription's periods end, and what each one costs."""

from fractions import Fraction

from payonce_model.billing.records import (
    Calendar,
    Interval,
    Plan,
    Renewal,
    RenewalKind,
    Subscription,
)
from payonce_model.core.amount_limits import AmountLimits
from payonce_model.core.records import evolve
from payonce_model.core.time import DAY, Instant

# The Gregorian calendar has 4,800 months in 146,097 days.
_MEAN_LENGTHS = {Interval.DAY: DAY, Interval.WEEK: 7 * DAY, Interval.MONTH: 146_097 * DAY // 4_800}


def _unit_of(plan: Plan) -> Interval:
    """A year is twelve months, so that monthly and yearly plans share their billing day."""
    return Interval.MONTH if plan.interval is Interval.YEAR else plan.interval


def boundary(
    plan: Plan, anchor_at: Instant, near: Instant, periods: int, calendar: Calendar
) -> Instant:
    """So many periods after the billing day that is nearest to `near`."""
    unit = _unit_of(plan)
    elapsed = round(Fraction(near - anchor_at, _MEAN_LENGTHS[unit]))
    length = plan.interval_count * (12 if plan.interval is Interval.YEAR else 1)
    single = evolve(plan, interval=unit, interval_count=1)
    return calendar(single, anchor_at, elapsed + periods * length)


def end_from(subscription: Subscription, starts_at: Instant, calendar: Calendar) -> Instant:
    return boundary(subscription.plan, subscription.counts_from_at, starts_at, 1, calendar)


def with_plan(subscription: Subscription, plan: Plan, starts_at: Instant) -> Subscription:
    """Days, weeks and months have no billing day in common, so a move between them counts anew."""
    if _unit_of(plan) is not _unit_of(subscription.plan):
        subscription = evolve(subscription, billing_anchor_at=starts_at)
    return evolve(subscription, plan=plan, next_plan=None)


def following(subscription: Subscription, starts_at: Instant, calendar: Calendar) -> Subscription:
    """As it is in its next period, for which a change may have been waiting."""
    subscription = with_plan(subscription, subscription.next_plan or subscription.plan, starts_at)
    return evolve(
        subscription,
        period=subscription.period + 1,
        period_starts_at=starts_at,
        period_ends_at=end_from(subscription, starts_at, calendar),
        cycle_starts_at=None,
    )


def changed_at(
    subscription: Subscription, plan: Plan, at: Instant, calendar: Calendar
) -> Subscription:
    """In a period from `at` to the new plan's next billing day, counted from the last one."""
    starts_at, ends_at = _cycle_of(subscription)
    changed = with_plan(subscription, plan, starts_at)
    if evolve(plan, amount=subscription.plan.amount) != subscription.plan:
        ends_at = end_from(changed, starts_at, calendar)
        while ends_at <= at:
            starts_at, ends_at = ends_at, end_from(changed, ends_at, calendar)
    return evolve(
        changed,
        period=subscription.period + 1,
        period_starts_at=at,
        period_ends_at=ends_at,
        cycle_starts_at=starts_at,
    )


def value_left(subscription: Subscription, at: Instant) -> Fraction:
    """What the rest of its period is worth, at its plan's price."""
    starts_at, ends_at = _cycle_of(subscription)
    return Fraction(subscription.plan.amount * (ends_at - at), ends_at - starts_at)


def _cycle_of(subscription: Subscription) -> tuple[Instant, Instant]:
    starts_at = subscription.cycle_starts_at or subscription.period_starts_at
    assert starts_at
    return starts_at, subscription.period_ends_at


def amount_due(subscription: Subscription, price: int) -> int:
    """The price less its credit. What the provider cannot charge is left for a later period."""
    due, limits = price - subscription.credit, subscription.limits
    due -= due % limits.step
    return due if due >= limits.minimum_charge else 0


def describe(subscription: Subscription, renewal: Renewal) -> str:
    """For a charge's provenance: its period's number, and all that a change has made of it."""
    if not subscription.is_changed:
        return str(renewal.period)
    plan, limits = subscription.plan, subscription.limits
    words = (
        *(renewal.period, renewal.kind, plan.interval, plan.interval_count, plan.amount),
        *(renewal.starts_at, renewal.ends_at, renewal.amount, renewal.unused),
        *(subscription.counts_from_at, subscription.cycle_starts_at or 0, subscription.credit),
        *(limits.minimum_charge, limits.step),
    )
    return "/".join(map(str, words))


def as_described(subscription: Subscription, description: str) -> tuple[Subscription, Renewal]:
    """The inverse of `describe`, for a subscription that was changed."""
    period, kind, interval, *numbers = description.split("/")
    count, price, starts_at, ends_at, amount, unused, *rest = map(int, numbers)
    anchor_at, cycle_starts_at, credit, *limits = rest
    plan = evolve(
        subscription.plan, amount=price, interval=Interval(interval), interval_count=count
    )
    renewal = Renewal(
        id=subscription.renewal_id(int(period)),
        parent_id=subscription.id,
        customer_id=subscription.customer_id,
        period=int(period),
        starts_at=starts_at,
        ends_at=ends_at,
        amount=amount,
        currency=plan.currency,
        kind=RenewalKind(kind),
        credit_applied=subscription.credit - credit,
        unused=unused,
    )
    changed = evolve(
        subscription,
        plan=plan,
        next_plan=None,
        is_changed=True,
        period=renewal.period,
        period_starts_at=starts_at,
        period_ends_at=ends_at,
        billing_anchor_at=anchor_at,
        cycle_starts_at=cycle_starts_at or None,
        limits=AmountLimits(*limits),
    )
    return changed, renewal


def noting_prepaid(subscription: Subscription) -> Subscription:
    """Before a first renewal that may not start where the time that was paid ahead ends."""
    if subscription.period < subscription.first_billed and subscription.paid_through_at:
        return evolve(subscription, prepaid_until_at=subscription.period_ends_at)
    return subscription
