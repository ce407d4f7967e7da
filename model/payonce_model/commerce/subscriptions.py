"""What a merchant can ask of a subscription."""

from contextlib import suppress
from dataclasses import dataclass, replace

from payonce_model.commerce import renewing
from payonce_model.commerce.draft import Draft
from payonce_model.commerce.order_records import Order
from payonce_model.commerce.records import Invalid
from payonce_model.commerce.subscription_records import (
    Calendar,
    Plan,
    Prompt,
    Renewal,
    Subscription,
)
from payonce_model.effects import Refusal, RefusalCode, illegal
from payonce_model.identifiers import derived_id
from payonce_model.instants import DAY, Instant
from payonce_model.lifecycles.order import PAID
from payonce_model.lifecycles.renewal import UNPAID
from payonce_model.money import Money
from payonce_model.payments.inputs import Cancel

FURTHEST_ANCHOR_DAYS = 3660


@dataclass(frozen=True, slots=True)
class Subscribe:
    id: str
    customer_id: str
    plan: Plan
    payment_method: str
    provider_customer_id: str | None = None
    # At most one of these. With neither, the first period begins now.
    anchor_at: Instant | None = None
    order_id: str | None = None


def create(draft: Draft, command: Subscribe, calendar: Calendar) -> Subscription:
    _check_amount(draft, command.plan)
    order = _first_order(draft, command.order_id, command.customer_id) if command.order_id else None
    given = order.paid_at if order else command.anchor_at
    anchor_at = draft.now if given is None else given
    if abs(anchor_at - draft.now) > FURTHEST_ANCHOR_DAYS * DAY:
        raise Invalid(f"A subscription begins within {FURTHEST_ANCHOR_DAYS} days of now.")
    if (first_end := calendar(command.plan, anchor_at, 1)) <= draft.now:
        raise Invalid("Its first period would be over already. Begin it later.")
    subscription = Subscription(
        id=_id_for(order.id) if order else command.id,
        parent_id=command.order_id,
        customer_id=command.customer_id,
        plan=command.plan,
        anchor_at=anchor_at,
        payment_method=command.payment_method,
        provider_customer_id=command.provider_customer_id,
        period_ends_at=anchor_at,
        due_at=anchor_at,
    )
    subscription = draft.add(subscription, "it was created")
    if order is None:
        return renewing.tick(draft, subscription, calendar)
    begun = replace(subscription, period=1, period_starts_at=anchor_at, period_ends_at=first_end)
    covered = replace(begun, paid_through_at=first_end)
    return renewing.move(draft, covered, "pay", f"{order.id} paid for period 1")


def _check_amount(draft: Draft, plan: Plan) -> None:
    """Or every renewal would be refused, and it would lapse as if its customer had declined."""
    limit = draft.risk.amount_limits.get(plan.currency)
    if limit is not None and plan.amount > limit:
        raise Invalid(
            f"The amount is over this merchant's limit of {Money(limit, plan.currency)} "
            "for one payment, which PAYONCE_RISK_AMOUNT_LIMITS sets."
        )


def _id_for(order_id: str) -> str:
    return derived_id("sub", order_id)


def _first_order(draft: Draft, order_id: str, customer_id: str) -> Order:
    order = draft.read(Order, order_id)
    if order.customer_id != customer_id:
        raise Invalid(f"{order.id} is another customer's.")
    if started := draft.find(Subscription, _id_for(order.id)):
        raise Refusal(RefusalCode.ALREADY_EXISTS, f"{order.id} has started {started.id}.")
    if order.state is not PAID:
        raise illegal(f"Only a paid order starts a subscription, and this one is {order.state}.")
    return order


def replace_method(
    draft: Draft, id: str, payment_method: str, provider_customer_id: str | None, calendar: Calendar
) -> Subscription:
    """Also once it has ended, so that what it left unpaid can be collected."""
    subscription = draft.read(Subscription, id)
    subscription = replace(
        subscription,
        payment_method=payment_method,
        provider_customer_id=provider_customer_id or subscription.provider_customer_id,
        is_method_untried=True,
    )
    subscription = renewing.save(draft, subscription, "its payment method was replaced")
    return renewing.tick(draft, subscription, calendar)


def cancel(draft: Draft, id: str, calendar: Calendar, *, at_period_end: bool) -> Subscription:
    subscription = draft.read(Subscription, id)
    if subscription.ended_at:
        raise illegal(f"This subscription is {subscription.state} already.")
    at = _end_of_present_period(draft, subscription, calendar) if at_period_end else draft.now
    subscription = replace(subscription, cancel_at=min(at, subscription.cancel_at or at))
    subscription = renewing.catch_up(draft, subscription, calendar)
    subscription = renewing.save(draft, subscription, "it is to be canceled")
    attempt = subscription.attempt
    if attempt and attempt.prompt is not Prompt.COLLECTION and not at_period_end:
        # The charge may get there first, and then it is a case.
        with suppress(Refusal):
            payment = draft.command(attempt.payment_id, Cancel())
            return renewing.follow(draft, draft.read(Renewal, attempt.renewal_id), payment)
    return subscription


def _end_of_present_period(draft: Draft, subscription: Subscription, calendar: Calendar) -> Instant:
    """By the clock, so that the answer does not depend on whether the worker is behind."""
    period, ends_at = subscription.period, subscription.period_ends_at
    while ends_at <= draft.now:
        period += 1
        ends_at = calendar(subscription.plan, subscription.anchor_at, period)
    return ends_at


def collect(draft: Draft, renewal_id: str) -> Renewal:
    renewal, subscription = _unpaid(draft, renewal_id, "collected")
    if subscription.attempt:
        raise illegal(f"{subscription.attempt.payment_id} has no outcome yet.")
    renewing.charge(draft, subscription, renewal, Prompt.COLLECTION)
    return renewal


def waive(draft: Draft, renewal_id: str) -> Renewal:
    renewal, subscription = _unpaid(draft, renewal_id, "waived")
    if subscription.attempt and subscription.attempt.renewal_id == renewal.id:
        raise illegal(f"{subscription.attempt.payment_id} may still pay for this period.")
    if renewal.case_id:
        draft.close_case(renewal.case_id, "The period was waived.")
    subscription = replace(subscription, unpaid_periods=subscription.unpaid_periods - 1)
    renewing.save(draft, subscription, f"period {renewal.period} was waived")
    return draft.fire(renewal, "waive", "on request", case_id=None)


def _unpaid(draft: Draft, renewal_id: str, participle: str) -> tuple[Renewal, Subscription]:
    renewal = draft.read(Renewal, renewal_id)
    if renewal.state is not UNPAID:
        raise illegal(f"A renewal that is {renewal.state} cannot be {participle}.")
    return renewal, draft.read(Subscription, renewal.parent_id)
