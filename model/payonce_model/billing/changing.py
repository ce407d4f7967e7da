"""Changing a subscription's plan, pausing it and resuming it.

A change in mid-period begins a short period, whose renewal is the *proration*. So it is charged
once, retried, paid by its customer and rebuilt after a restore, all as any other renewal is.
"""

from dataclasses import dataclass

from payonce_model.billing import periods, renewing, reversals
from payonce_model.billing.records import Calendar, Interval, Plan, RenewalKind, Subscription
from payonce_model.billing.subscriptions import check_amount
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.core.records import evolve
from payonce_model.core.refusals import Invalid, illegal
from payonce_model.lifecycles.subscription import ACTIVE, PAUSED


@dataclass(frozen=True)
class PlanChange:
    subscription_id: str
    at_period_end: bool
    amount: int | None = None
    interval: Interval | None = None
    interval_count: int | None = None

    def applied_to(self, plan: Plan) -> Plan:
        count = self.interval_count or (1 if self.interval else plan.interval_count)
        amount, interval = self.amount or plan.amount, self.interval or plan.interval
        return evolve(plan, amount=amount, interval=interval, interval_count=count)


def change(draft: Draft, command: PlanChange, calendar: Calendar) -> Subscription:
    subscription = _present(draft, command.subscription_id, calendar)
    plan = command.applied_to(subscription.plan)
    check_amount(draft, plan)
    if subscription.cancel_at:
        raise illegal("This subscription is to be canceled. Resume it first.")
    if plan == subscription.plan:
        return renewing.save(draft, evolve(subscription, next_plan=None), "it keeps its plan")
    limits = draft.policy.at(subscription.provider_account).limits_of(plan.currency)
    subscription = evolve(subscription, limits=limits, is_changed=True)
    price = f"{Money(plan.amount, plan.currency)} every {plan.interval_count} {plan.interval}"
    if command.at_period_end:
        reason = f"its plan is to be {price}"
        return renewing.save(draft, evolve(subscription, next_plan=plan), reason)
    if subscription.is_in_trial:
        subscription = periods.with_plan(subscription, plan, subscription.anchor_at)
    else:
        subscription = _prorate(draft, subscription, plan, calendar)
    subscription = renewing.save(draft, subscription, f"its plan is {price}", "changed")
    return renewing.on_time(draft, subscription, calendar)


def _prorate(
    draft: Draft, subscription: Subscription, plan: Plan, calendar: Calendar
) -> Subscription:
    _require_paid_up(subscription, "changed in mid-period")
    if subscription.paid_through_at != subscription.period_ends_at:
        raise illegal("This period's money went back. Change the plan at the period's end.")
    if subscription.disputed_payment_ids:
        raise illegal("One of its payments is disputed. Change the plan at the period's end.")
    # Another instance, whose clock is ahead, may have begun this period.
    at = max(draft.now, subscription.period_starts_at or 0)
    if not subscription.period and at > draft.now:
        raise Invalid("It is paid for more than a period ahead. Change it at the period's end.")
    subscription = periods.noting_prepaid(subscription)
    changed = periods.changed_at(subscription, plan, at, calendar)
    unused = periods.value_left(subscription, at)
    price = round(periods.value_left(changed, at) - unused)
    billed = renewing.bill(draft, changed, RenewalKind.PRORATION, price, unused=round(unused))
    return reversals.limit_credit(draft, billed)


def pause(draft: Draft, id: str, calendar: Calendar) -> Subscription:
    subscription = _present(draft, id, calendar)
    _require_paid_up(subscription, "paused")
    return renewing.move(draft, evolve(subscription, paused_at=draft.now), "pause", "on request")


def resume(draft: Draft, id: str, calendar: Calendar) -> Subscription:
    """Ends a pause, and undoes a cancellation that has not taken effect."""
    subscription = _present(draft, id, calendar)
    if subscription.state is not PAUSED:
        if not subscription.cancel_at:
            raise illegal("This subscription is neither paused nor to be canceled.")
        kept = evolve(subscription, cancel_at=None)
        return renewing.save(draft, kept, "its cancellation was undone")
    subscription = evolve(subscription, cancel_at=None, paused_at=None)
    if subscription.period_ends_at <= draft.now:
        # The time between is not billed, and the customer gets a whole period for a whole price.
        anew = periods.noting_prepaid(subscription)
        anew = evolve(anew, billing_anchor_at=draft.now, is_changed=True)
        anew = periods.following(anew, draft.now, calendar)
        subscription = renewing.bill(draft, anew, RenewalKind.RESUMPTION, anew.plan.amount)
    subscription = renewing.move(draft, subscription, "resume", "on request")
    return renewing.on_time(draft, subscription, calendar)


def _present(draft: Draft, id: str, calendar: Calendar) -> Subscription:
    """By the clock, so that the answer does not depend on whether the worker is behind."""
    subscription = renewing.catch_up(draft, draft.read(Subscription, id), calendar)
    if subscription.ended_at:
        raise illegal(f"This subscription is {subscription.state}.")
    if subscription.period_ends_at <= draft.now and subscription.state is not PAUSED:
        raise illegal("This subscription has periods to catch up on. Try again shortly.")
    return subscription


def _require_paid_up(subscription: Subscription, participle: str) -> None:
    if subscription.attempt:
        raise illegal(f"{subscription.attempt.payment_id} has no outcome yet.")
    if subscription.state is not ACTIVE:
        raise illegal(f"A subscription that is {subscription.state} cannot be {participle}.")
    if subscription.due_renewal_id:
        raise illegal(f"It cannot be {participle} until {subscription.due_renewal_id} is paid.")
