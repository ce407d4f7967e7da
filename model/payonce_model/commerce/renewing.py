"""What time and payments do to a subscription.

Periods begin whether or not they can be charged, and only the one that holds this instant is
charged unasked. A backlog therefore cannot become a burst: it is set aside for a person.
"""

from dataclasses import replace

from payonce_model.commerce.draft import Draft
from payonce_model.commerce.subscription_records import (
    Attempt,
    Calendar,
    Prompt,
    Renewal,
    Subscription,
    UnpaidReason,
)
from payonce_model.effects import CaseKind
from payonce_model.identifiers import derived_id
from payonce_model.instants import DAY, HOUR
from payonce_model.lifecycles.renewal import DUE
from payonce_model.lifecycles.subscription import SUBSCRIPTION
from payonce_model.money import Money
from payonce_model.payments.records import PROVIDER_UNAVAILABLE, Payment, Terms

# After each decline. They span a week, and so a payday; one more decline ends the subscription.
RETRY_PAUSES = (DAY, 2 * DAY, 4 * DAY)
# The request never reached the customer's bank.
OUTAGES = (PROVIDER_UNAVAILABLE, "written_off")
OUTAGE_PAUSE = HOUR
# Keeps a commit small. With more to begin, the subscription stays due.
PERIODS_AT_ONCE = 40


def tick(draft: Draft, subscription: Subscription, calendar: Calendar) -> Subscription:
    subscription = catch_up(draft, subscription, calendar)
    renewal_id, attempt_at = subscription.due_renewal_id, subscription.next_attempt_at
    if renewal_id and attempt_at and attempt_at <= draft.now < subscription.period_ends_at:
        is_early = draft.now < (subscription.retry_at or 0)
        prompt = Prompt.NEW_METHOD if is_early else Prompt.SCHEDULE
        subscription = replace(subscription, is_method_untried=False)
        return charge(draft, subscription, draft.read(Renewal, renewal_id), prompt)
    return save(draft, subscription, f"it is in period {subscription.period}")


def catch_up(draft: Draft, subscription: Subscription, calendar: Calendar) -> Subscription:
    """Begin the periods that should have begun, and end it if that is due. The caller saves."""
    if subscription.ended_at:
        return subscription
    cancel_at = subscription.cancel_at
    for _ in range(PERIODS_AT_ONCE):
        boundary = subscription.period_ends_at
        if cancel_at and cancel_at <= min(boundary, draft.now):
            return _end(draft, subscription, "cancel", UnpaidReason.CANCELED, "as was asked")
        if draft.now < boundary:
            break
        subscription = _begin_period(draft, subscription, calendar)
    return subscription


def save(draft: Draft, subscription: Subscription, reason: str) -> Subscription:
    subscription = replace(subscription, due_at=subscription.next_due_at)
    is_saved = subscription == draft.read(Subscription, subscription.id)
    return subscription if is_saved else draft.revise(subscription, reason)


def _begin_period(draft: Draft, subscription: Subscription, calendar: Calendar) -> Subscription:
    plan, period = subscription.plan, subscription.period + 1
    subscription = _set_aside(draft, subscription, UnpaidReason.MISSED)
    renewal = Renewal(
        # A commit writes records in the order of their ids, and lists show that order.
        id=f"{derived_id('ren', subscription.id)}{period:06}",
        parent_id=subscription.id,
        customer_id=subscription.customer_id,
        period=period,
        starts_at=subscription.period_ends_at,
        ends_at=calendar(plan, subscription.anchor_at, period),
        amount=plan.amount,
        currency=plan.currency,
    )
    draft.add(renewal, f"period {period} began")
    return replace(
        subscription,
        period=period,
        period_starts_at=renewal.starts_at,
        period_ends_at=renewal.ends_at,
        due_renewal_id=renewal.id,
        # The retry schedule runs on, or a daily plan would never lapse.
        retry_at=max(subscription.retry_at or 0, renewal.starts_at),
    )


def _set_aside(draft: Draft, subscription: Subscription, why: UnpaidReason) -> Subscription:
    if not subscription.due_renewal_id:
        return subscription
    renewal, case_id = draft.read(Renewal, subscription.due_renewal_id), None
    if why is UnpaidReason.CANCELED and renewal.ends_at == subscription.cancel_at:
        why = UnpaidReason.MISSED
    if why is not UnpaidReason.CANCELED:
        ended = "lapsed" if why is UnpaidReason.LAPSED else "ended"
        summary = (
            f"Period {renewal.period} of {subscription.id} {ended} with "
            f"{Money(renewal.amount, renewal.currency)} unpaid. "
            f"POST /renewals/{renewal.id}/collect charges it, and /waive forgives it."
        )
        case_id = draft.open_case(renewal, CaseKind.RENEWAL_MISSED, summary)
    renewal = draft.fire(renewal, "set_aside", why, unpaid_reason=why, case_id=case_id)
    unpaid_periods = subscription.unpaid_periods + 1
    subscription = replace(subscription, due_renewal_id=None, unpaid_periods=unpaid_periods)
    return _waive_if_stopped(draft, subscription, renewal)


def _waive_if_stopped(draft: Draft, subscription: Subscription, renewal: Renewal) -> Subscription:
    """A period that a cancellation cut short is not owed, once no payment can still pay it."""
    is_being_charged = subscription.attempt and subscription.attempt.renewal_id == renewal.id
    if renewal.unpaid_reason is not UnpaidReason.CANCELED or is_being_charged:
        return subscription
    draft.fire(renewal, "waive", "its subscription was canceled")
    return replace(subscription, unpaid_periods=subscription.unpaid_periods - 1)


def _end(
    draft: Draft, subscription: Subscription, trigger: str, why: UnpaidReason, reason: str
) -> Subscription:
    subscription = _set_aside(draft, subscription, why)
    return draft.fire(subscription, trigger, reason, ended_at=draft.now, retry_at=None, due_at=None)


def charge(
    draft: Draft, subscription: Subscription, renewal: Renewal, prompt: Prompt
) -> Subscription:
    """The attempt and its payment are one commit."""
    number = renewal.attempts + 1
    terms = Terms(
        renewal.amount,
        renewal.currency,
        subscription.customer_id,
        reference=renewal.reference,
        description=subscription.plan.description,
        metadata=(("subscription_id", subscription.id), ("prompt", prompt)),
        payment_method=subscription.payment_method,
        owner_id=renewal.id,
        off_session=True,
        provider_customer_id=subscription.provider_customer_id,
    )
    payment = draft.charge(derived_id("pay", renewal.id, number), terms)
    reason = f"{payment.id} is attempt {number} at period {renewal.period}, by {prompt}"
    renewal = draft.revise(
        renewal, reason, attempts=number, payment_id=payment.id, failure_reason=None
    )
    save(draft, replace(subscription, attempt=Attempt(payment.id, renewal.id, prompt)), reason)
    return follow(draft, renewal, payment)


def follow(draft: Draft, renewal: Renewal, payment: Payment) -> Subscription:
    subscription = draft.read(Subscription, renewal.parent_id)
    attempt = subscription.attempt
    if payment.is_open or attempt is None or attempt.payment_id != payment.id:
        return subscription
    subscription, reason = replace(subscription, attempt=None), f"{payment.id} is {payment.state}"
    if payment.is_paid:
        return _paid(draft, subscription, renewal, attempt.prompt, reason)
    reason += f": {payment.failure_reason}"
    renewal = draft.revise(renewal, reason, "attempt_failed", failure_reason=payment.failure_reason)
    subscription = _waive_if_stopped(draft, subscription, renewal)
    if attempt.prompt is Prompt.COLLECTION or subscription.ended_at:
        return save(draft, subscription, reason)
    if payment.failure_reason in OUTAGES:
        return save(draft, replace(subscription, retry_at=draft.now + OUTAGE_PAUSE), reason)
    return _declined(draft, subscription, attempt.prompt, reason)


def _paid(
    draft: Draft, subscription: Subscription, renewal: Renewal, prompt: Prompt, reason: str
) -> Subscription:
    case_id = None
    if renewal.case_id:
        draft.close_case(renewal.case_id, "The period was paid.")
    if renewal.unpaid_reason is UnpaidReason.CANCELED:
        summary = (
            f"{renewal.payment_id} took {Money(renewal.amount, renewal.currency)} for period "
            f"{renewal.period}, though {subscription.id} was canceled while it was under way. "
            "Refund that payment, or honour the period."
        )
        case_id = draft.open_case(
            renewal, CaseKind.CHARGED_AFTER_CANCEL, summary, renewal.payment_id
        )
    draft.fire(renewal, "pay", reason, case_id=case_id)
    if renewal.state is DUE:
        subscription = replace(subscription, due_renewal_id=None, retry_at=None)
    else:
        subscription = replace(subscription, unpaid_periods=subscription.unpaid_periods - 1)
    paid_through_at = max(subscription.paid_through_at or 0, renewal.ends_at)
    subscription = replace(subscription, paid_through_at=paid_through_at)
    # Collecting an old period does not put right the present one.
    if prompt is Prompt.COLLECTION:
        return save(draft, subscription, reason)
    return move(draft, replace(subscription, declines=0), "pay", reason)


def _declined(
    draft: Draft, subscription: Subscription, prompt: Prompt, reason: str
) -> Subscription:
    # The schedule counts neither an extra attempt, nor one on a method since replaced.
    if prompt is Prompt.SCHEDULE and not subscription.is_method_untried:
        earlier = subscription.declines
        subscription = replace(subscription, declines=earlier + 1)
        if earlier == len(RETRY_PAUSES):
            return _end(draft, subscription, "lapse", UnpaidReason.LAPSED, reason)
        subscription = replace(subscription, retry_at=draft.now + RETRY_PAUSES[earlier])
    return move(draft, subscription, "decline", reason)


def move(draft: Draft, subscription: Subscription, trigger: str, reason: str) -> Subscription:
    """Save it, along this edge unless it is there already or has ended."""
    if SUBSCRIPTION.allows(trigger, subscription.state):
        return draft.fire(subscription, trigger, reason, due_at=subscription.next_due_at)
    return save(draft, subscription, reason)
