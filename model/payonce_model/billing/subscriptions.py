"""What a merchant can ask of a subscription."""

from dataclasses import dataclass

from payonce_model.billing import periods, renewing, reversals
from payonce_model.billing.records import (
    RETRY_DAYS,
    SHORTEST_TRIAL,
    TRIAL_NOTICE,
    Calendar,
    Interval,
    Plan,
    Prompt,
    Renewal,
    Subscription,
    SubscriptionReference,
    reference_id_of,
    subscription_id_of,
)
from payonce_model.core import recovery
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.core.records import evolve
from payonce_model.core.refusals import Invalid, ReferenceInUse, Refusal, RefusalCode, illegal
from payonce_model.core.time import DAY, Instant
from payonce_model.lifecycles.order import PAID
from payonce_model.lifecycles.renewal import DUE, UNPAID
from payonce_model.orders.records import Order
from payonce_model.payments import methods
from payonce_model.payments.records import Payment, PaymentParams

FURTHEST_ANCHOR_DAYS = 3660


@dataclass(frozen=True)
class Subscribe:
    id: str
    customer_id: str
    plan: Plan
    payment_method: str | None
    provider_customer_id: str | None = None
    # With none of these, `trial_days` or `paid_through_at`, the first period begins now.
    anchor_at: Instant | None = None
    order_id: str | None = None
    reference: str | None = None
    trial_days: int | None = None
    # With it, `anchor_at` gives only the billing day.
    paid_through_at: Instant | None = None
    retry_days: tuple[int, ...] = RETRY_DAYS
    metadata: tuple[tuple[str, str], ...] = ()
    provider_account: str | None = None


def create(draft: Draft, command: Subscribe, calendar: Calendar) -> Subscription:
    check_amount(draft, command.plan)
    account = _account_of(
        draft, command.payment_method, command.customer_id, command.provider_account
    )
    order = _first_order(draft, command.order_id, command.customer_id) if command.order_id else None
    anchor_at = _first_period_at(draft, command, order, calendar)
    counts_from_at = anchor_at if command.anchor_at is None else command.anchor_at
    if max(abs(at - draft.now) for at in (anchor_at, counts_from_at)) > FURTHEST_ANCHOR_DAYS * DAY:
        raise Invalid(f"A subscription begins within {FURTHEST_ANCHOR_DAYS} days of now.")
    last_start, start, first_end = (
        periods.boundary(command.plan, counts_from_at, anchor_at, n, calendar) for n in (-1, 0, 1)
    )
    if abs(start - anchor_at) >= DAY:
        raise Invalid("`paid_through_at` must fall on a billing day, as `anchor_at` gives them.")
    if first_end <= draft.now:
        raise Invalid("Its first period would be over already. Begin it later.")
    has_trial = anchor_at >= draft.now + SHORTEST_TRIAL and not command.paid_through_at
    if not command.payment_method and not has_trial:
        raise Invalid("Only a trial can begin without a `payment_method`.")
    is_noticed = has_trial and (command.trial_days or anchor_at - TRIAL_NOTICE > draft.now)
    subscription = Subscription(
        id=subscription_id_of(order.id) if order else command.id,
        parent_id=command.order_id,
        customer_id=command.customer_id,
        reference=command.reference,
        plan=command.plan,
        anchor_at=anchor_at,
        payment_method=command.payment_method,
        provider_customer_id=command.provider_customer_id,
        provider_account=account or draft.policy.account.name,
        period_ends_at=anchor_at,
        due_at=anchor_at,
        reviewed_at=draft.now,
        metadata=command.metadata,
        retry_days=command.retry_days,
        paid_through_at=command.paid_through_at,
        prepaid_until_at=command.paid_through_at,
        billing_anchor_at=None if counts_from_at == anchor_at else counts_from_at,
        trial_notice_at=anchor_at - TRIAL_NOTICE if is_noticed else None,
    )
    if command.reference:
        _take_reference(draft, command.reference, subscription.id)
    subscription = draft.add(subscription, "it was created")
    if command.paid_through_at:
        prepaid = evolve(subscription, period_starts_at=last_start)
        subscription = renewing.move(draft, prepaid, "pay", "it was paid for elsewhere")
    if order is None:
        return renewing.tick(draft, subscription, calendar)
    # A rival that is undoing the order found no subscription. This makes it decide again.
    draft.revise(order, f"it started {subscription.id}")
    begun = evolve(subscription, period=1, period_starts_at=anchor_at, period_ends_at=first_end)
    covered = evolve(begun, paid_through_at=first_end)
    covered = renewing.move(draft, covered, "pay", f"{order.id} paid for period 1")
    # Its payment may be disputed already.
    return renewing.review(draft, covered, [1])


def _account_of(
    draft: Draft, payment_method: str | None, customer_id: str, named: str | None
) -> str | None:
    """A saved method's own, or else the one that the request names."""
    methods.require_usable(draft, payment_method, customer_id, named)
    if payment_method and methods.is_saved_id(payment_method):
        return methods.read_own(draft, payment_method, customer_id).provider_account
    return named


def _first_period_at(
    draft: Draft, command: Subscribe, order: Order | None, calendar: Calendar
) -> Instant:
    if command.trial_days:
        daily = evolve(command.plan, interval=Interval.DAY, interval_count=1)
        return calendar(daily, draft.now, command.trial_days)
    given = order and order.paid_at, command.paid_through_at, command.anchor_at
    return next((at for at in given if isinstance(at, int)), draft.now)


def _take_reference(draft: Draft, reference: str, subscription_id: str) -> None:
    """Its last holder gives it up once that can take no more money unasked."""
    held_id, reason = reference_id_of(reference), f"{subscription_id} has the reference"
    recovery.require_not_paid_before(draft, held_id)
    held = draft.find(SubscriptionReference, held_id)
    if held is None:
        held = SubscriptionReference(
            id=held_id, reference=reference, subscription_id=subscription_id
        )
        draft.add(held, reason)
        return
    holder = draft.read(Subscription, held.subscription_id)
    if holder.lapse_at:
        # Left waiting, it could still be given a new method, and both would be charged.
        renewing.end_signup(draft, holder, f"its signup failed, and {subscription_id} replaces it")
    elif not holder.ended_at or (holder.attempt and not holder.attempt.prompt.is_collection):
        detail = f"{holder.id} has this reference, and can still charge its customer."
        raise ReferenceInUse(detail, subscription_id=holder.id)
    # It has only the digest if its last holder was erased.
    draft.revise(held, reason, reference=reference, subscription_id=subscription_id)


def check_amount(draft: Draft, plan: Plan) -> None:
    """Or every renewal would be refused."""
    limit = draft.policy.risk.amount_limits.get(plan.currency)
    if limit is not None and plan.amount > limit:
        raise Invalid(
            f"The amount is over this merchant's limit of {Money(limit, plan.currency)} "
            "for one payment, which PAYONCE_RISK_AMOUNT_LIMITS sets."
        )


def _first_order(draft: Draft, order_id: str, customer_id: str) -> Order:
    order = draft.read(Order, order_id)
    if order.customer_id != customer_id:
        raise Invalid(f"{order.id} is another customer's.")
    if started := draft.find(Subscription, subscription_id_of(order.id)):
        raise Refusal(RefusalCode.ALREADY_EXISTS, f"{order.id} has started {started.id}.")
    if order.state is not PAID:
        raise illegal(f"Only a paid order starts a subscription, and this one is {order.state}.")
    if reversals.reversal_of_order(draft, order):
        raise illegal("Only a paid order starts a subscription, and this one's money went back.")
    return order


def replace_method(
    draft: Draft,
    id: str,
    payment_method: str,
    provider_customer_id: str | None,
    calendar: Calendar,
    provider_account: str | None = None,
) -> Subscription:
    """Also once it has ended, so that what it left unpaid can be collected."""
    subscription = give_method(draft, id, payment_method, provider_customer_id, provider_account)
    return renewing.on_time(draft, subscription, calendar)


def give_method(
    draft: Draft,
    id: str,
    payment_method: str,
    provider_customer_id: str | None = None,
    provider_account: str | None = None,
) -> Subscription:
    """It charges nothing in this commit. If a period is due, so is the subscription."""
    subscription = draft.read(Subscription, id)
    account = _account_of(draft, payment_method, subscription.customer_id, provider_account)
    if payment_method in subscription.barred_methods:
        raise illegal("This method was declined in a way that forbids trying it again.")
    if account and account != subscription.provider_account and subscription.is_changed:
        limits = draft.policy.at(account).limits_of(subscription.plan.currency)
        subscription = evolve(subscription, limits=limits)
    subscription = evolve(
        subscription.with_method(payment_method, provider_customer_id, account),
        is_method_stalled=False,
        is_method_untried=True,
    )
    return renewing.save(draft, subscription, "its payment method was replaced")


def cancel(draft: Draft, id: str, calendar: Calendar, *, at_period_end: bool) -> Subscription:
    subscription = draft.read(Subscription, id)
    if subscription.ended_at:
        raise illegal(f"This subscription is {subscription.state} already.")
    at = _end_of_present_period(draft, subscription, calendar) if at_period_end else draft.now
    subscription = evolve(subscription, cancel_at=min(at, subscription.cancel_at or at))
    subscription = renewing.catch_up(draft, subscription, calendar)
    subscription = renewing.save(draft, subscription, "it is to be canceled")
    attempt = subscription.attempt
    if attempt and not attempt.prompt.is_collection and not at_period_end:
        return renewing.cancel_attempt(draft, subscription, attempt)
    return subscription


def _end_of_present_period(draft: Draft, subscription: Subscription, calendar: Calendar) -> Instant:
    """By the clock, so that the answer does not depend on whether the worker is behind."""
    if subscription.paused_at:
        return max(draft.now, subscription.period_ends_at)
    while subscription.period_ends_at <= draft.now:
        subscription = periods.following(subscription, subscription.period_ends_at, calendar)
    return subscription.period_ends_at


def collect(draft: Draft, renewal_id: str) -> Renewal:
    renewal, subscription = _unpaid(draft, renewal_id, "collected")
    if subscription.attempt:
        raise illegal(f"{subscription.attempt.payment_id} has no outcome yet.")
    if (
        not subscription.payment_method
        or subscription.payment_method in subscription.barred_methods
    ):
        raise illegal(f"{subscription.id} has no method that may be charged. Give it another.")
    renewing.charge(draft, renewing.review(draft, subscription), renewal, Prompt.COLLECTION)
    return renewal


def pay_renewal(draft: Draft, renewal_id: str, given: PaymentParams, calendar: Calendar) -> Payment:
    """The customer is there. `given` has the amount that they were shown, and how they pay."""
    subscription = draft.read(Subscription, draft.read(Renewal, renewal_id).parent_id)
    if subscription.attempt:
        raise illegal(f"{subscription.attempt.payment_id} has no outcome yet.")
    # Its period may be over, though no worker has seen that yet.
    subscription = renewing.catch_up(draft, subscription, calendar)
    renewal = draft.read(Renewal, renewal_id)
    if renewal.state not in (DUE, UNPAID):
        raise illegal(f"A renewal that is {renewal.state} cannot be paid.")
    shown = given.amount, given.currency, given.customer_id
    if shown != (renewal.amount, renewal.currency, subscription.customer_id):
        raise illegal("This renewal is for another amount, or another customer.")
    methods.require_usable(draft, given.payment_method, subscription.customer_id)
    prompt = Prompt.CUSTOMER if renewal.state is DUE else Prompt.CUSTOMER_LATE
    renewing.charge(draft, subscription, renewal, prompt, given)
    return draft.read(Payment, renewal.next_payment_id)


def waive(draft: Draft, renewal_id: str) -> Renewal:
    renewal, subscription = _unpaid(draft, renewal_id, "waived")
    if subscription.attempt and subscription.attempt.renewal_id == renewal.id:
        raise illegal(f"{subscription.attempt.payment_id} may still pay for this period.")
    subscription = renewing.waive(draft, subscription, renewal, "on request")
    renewing.save(draft, subscription, f"period {renewal.period} was waived")
    return draft.read(Renewal, renewal.id)


def _unpaid(draft: Draft, renewal_id: str, participle: str) -> tuple[Renewal, Subscription]:
    renewal = draft.read(Renewal, renewal_id)
    if renewal.state is not UNPAID:
        raise illegal(f"A renewal that is {renewal.state} cannot be {participle}.")
    return renewal, draft.read(Subscription, renewal.parent_id)
