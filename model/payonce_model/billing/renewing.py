"""What time and payments do to a subscription.

Periods begin whether or not they can be charged, and only the one that holds this instant is
charged unasked. A backlog therefore cannot become a burst: it is set aside for a person.

A signup's charge is never retried unasked. The customer saw it fail, and may have paid some other
way since.
"""

from collections.abc import Sequence
from contextlib import suppress

from payonce_model.billing import periods, reversals
from payonce_model.billing.records import (
    SIGNUP_WAIT,
    Calendar,
    EndReason,
    Prompt,
    Renewal,
    RenewalAttempt,
    RenewalKind,
    Subscription,
    UnpaidReason,
    reference_id_of,
    subscription_id_of,
)
from payonce_model.core import recovery
from payonce_model.core.calls import CaptureMode
from payonce_model.core.cases import Case, CaseKind
from payonce_model.core.draft import Draft, Work
from payonce_model.core.money import Money
from payonce_model.core.records import Record, evolve
from payonce_model.core.refusals import Refusal
from payonce_model.core.time import DAY, HOUR, Duration
from payonce_model.lifecycles.case import OPEN
from payonce_model.lifecycles.renewal import DUE, UNPAID
from payonce_model.lifecycles.subscription import PAST_DUE, PENDING, SUBSCRIPTION
from payonce_model.orders.records import Order
from payonce_model.payments.decide import decide, open_payment
from payonce_model.payments.declines import advice_on
from payonce_model.payments.inputs import Cancel
from payonce_model.payments.methods import at_other_accounts, for_charging
from payonce_model.payments.records import PROVIDER_UNAVAILABLE, Payment, PaymentParams

# These need the customer, but the same method may work once they have acted.
CURABLE_DECLINES = ("authentication_required", "expired_card")
# The merchant's own limit or its provider refuses the amount, until a person does something.
REFUSED_AMOUNTS = (
    "risk_declined:amount_limit",
    "amount_not_supported",
    "amount_too_small",
    "amount_too_large",
)
# These failures are not on the customer's side, and so are no declines. Each has its pause.
OUTAGE_PAUSES: dict[str | None, Duration] = {
    **dict.fromkeys((PROVIDER_UNAVAILABLE, "written_off", *REFUSED_AMOUNTS), HOUR),
    # A person stopped the payment or has a case about it, and needs time to act.
    **dict.fromkeys(
        ("canceled_by_merchant", "canceled_at_provider", "provider_amount_mismatch"), DAY
    ),
}
ENDINGS = {
    EndReason.REQUESTED: ("cancel", UnpaidReason.CANCELED),
    EndReason.REVERSED: ("cancel", UnpaidReason.CANCELED),
    EndReason.DECLINED: ("lapse", UnpaidReason.LAPSED),
    EndReason.SIGNUP_FAILED: ("lapse", UnpaidReason.SIGNUP_FAILED),
    EndReason.NOT_RETRYABLE: ("lapse", UnpaidReason.LAPSED),
    EndReason.NO_PAYMENT_METHOD: ("lapse", UnpaidReason.NO_PAYMENT_METHOD),
}
NOT_OWED = {
    UnpaidReason.CANCELED: "its subscription was canceled",
    UnpaidReason.SIGNUP_FAILED: "its signup was not paid",
    UnpaidReason.NO_PAYMENT_METHOD: "no payment method was given",
}
# Keeps a commit small. With more to begin, the subscription stays due.
PERIODS_AT_ONCE = 40


def on_time(draft: Draft, subscription: Subscription, calendar: Calendar) -> Subscription:
    """`tick`, but for a signup. After a restore it may have been canceled, so its charges wait."""
    if recovery.is_holding(draft):
        return save(draft, subscription, "what is due waits for the hold to end")
    return tick(draft, subscription, calendar)


def tick(draft: Draft, subscription: Subscription, calendar: Calendar) -> Subscription:
    subscription = catch_up(draft, subscription, calendar)
    if subscription.attempt and subscription.attempt.is_to_be_canceled:
        return cancel_attempt(draft, subscription, subscription.attempt)
    if subscription.trial_notice_at and subscription.trial_notice_at <= draft.now:
        subscription = evolve(subscription, trial_notice_at=None)
        if subscription.is_in_trial and not subscription.ended_at:
            subscription = save(draft, subscription, "its trial ends soon", "trial_ending")
    renewal_id, attempt_at = subscription.due_renewal_id, subscription.next_attempt_at
    if renewal_id and attempt_at and attempt_at <= draft.now < subscription.period_ends_at:
        is_early = draft.now < (subscription.retry_at or 0)
        is_asked = subscription.is_signup and subscription.is_method_untried
        prompt = Prompt.NEW_METHOD if is_early or is_asked else Prompt.SCHEDULE
        subscription = evolve(subscription, is_method_untried=False)
        renewal = draft.read(Renewal, renewal_id)
        if prompt is Prompt.SCHEDULE and _has_lost_decline(renewal):
            subscription = _heed_lost_decline(draft, subscription, renewal)
            if subscription.is_signup:
                return _fail_signup(draft, subscription, "its charge failed before a restore")
        if not subscription.can_charge:
            return _leave_to_customer(draft, subscription, "it has no method that may be charged")
        return charge(draft, subscription, renewal, prompt)
    return save(draft, subscription, f"it is in period {subscription.period}")


def catch_up(draft: Draft, subscription: Subscription, calendar: Calendar) -> Subscription:
    """Begin the periods that should have begun, and end it if that is due. The caller saves."""
    subscription = review(draft, subscription)
    if subscription.ended_at:
        return subscription
    cancel_at = subscription.cancel_at
    for _ in range(PERIODS_AT_ONCE):
        # No period begins during a pause.
        boundary = draft.now + 1 if subscription.paused_at else subscription.period_ends_at
        if cancel_at and cancel_at <= min(boundary, draft.now):
            return _end(draft, subscription, EndReason.REQUESTED, "as was asked")
        if subscription.lapse_at and subscription.lapse_at <= min(boundary, draft.now):
            return end_signup(draft, subscription, "its signup failed, and no new method came")
        if subscription.give_up_at and subscription.give_up_at <= min(boundary, draft.now):
            has_method = subscription.payment_method
            why = EndReason.NOT_RETRYABLE if has_method else EndReason.NO_PAYMENT_METHOD
            return _end(draft, subscription, why, "its customer did not pay in time")
        # Under a clock that may be wrong, only a signup's own period begins.
        if draft.now < boundary or (
            Work.DEADLINES in draft.paused and boundary > subscription.created_at
        ):
            break
        subscription = begin_period(draft, subscription, calendar)
    return subscription


def review(draft: Draft, subscription: Subscription, numbers: Sequence[int] = ()) -> Subscription:
    """Take in what became of the money for these periods, or for all if that was never done."""
    if subscription.reviewed_at is None:
        subscription = evolve(subscription, reviewed_at=draft.now)
        numbers = range(1, subscription.period + 1)
    if not numbers:
        return subscription
    before, subscription = subscription, reversals.review(draft, subscription, numbers)
    if subscription.ended_at or not subscription.end_reason:
        return save(draft, subscription, _what_changed(before, subscription))
    attempt = subscription.attempt
    if attempt and not attempt.prompt.is_collection:
        attempt = evolve(attempt, is_to_be_canceled=True)
    cancel_at = min(draft.now, subscription.cancel_at or draft.now)
    subscription = evolve(subscription, attempt=attempt, cancel_at=cancel_at)
    return _end(draft, subscription, EndReason.REVERSED, "what paid for a period went back")


def _what_changed(before: Subscription, after: Subscription) -> str:
    if after.disputed_payment_ids != before.disputed_payment_ids:
        disputed = ", ".join(after.disputed_payment_ids)
        return f"a dispute of {disputed} is open" if disputed else "its disputes are decided"
    return "refunds and chargebacks of its periods were counted"


def follow_order(draft: Draft, order: Order) -> None:
    # One that is paid in this commit has started nothing, so a checkout is spared the read.
    before = draft.loaded.get((Record, order.id))
    if (
        before
        and before.paid_at
        and (found := draft.find(Subscription, subscription_id_of(order.id)))
    ):
        review(draft, found, [1])


def save(
    draft: Draft, subscription: Subscription, reason: str, what: str = "updated"
) -> Subscription:
    subscription = evolve(subscription, due_at=subscription.next_due_at)
    is_saved = subscription == draft.read(Subscription, subscription.id)
    return subscription if is_saved else draft.revise(subscription, reason, what)


def begin_period(draft: Draft, subscription: Subscription, calendar: Calendar) -> Subscription:
    subscription = periods.following(subscription, subscription.period_ends_at, calendar)
    return bill(draft, subscription, RenewalKind.REGULAR, subscription.plan.amount)


def bill(
    draft: Draft, subscription: Subscription, kind: RenewalKind, price: int, unused: int = 0
) -> Subscription:
    """Make the renewal of the period that it has just entered. The caller saves."""
    assert subscription.period_starts_at
    amount = periods.amount_due(subscription, price)
    renewal = Renewal(
        id=subscription.renewal_id(subscription.period),
        parent_id=subscription.id,
        customer_id=subscription.customer_id,
        period=subscription.period,
        starts_at=subscription.period_starts_at,
        ends_at=subscription.period_ends_at,
        amount=amount,
        currency=subscription.plan.currency,
        kind=kind,
        credit_applied=price - amount,
        unused=unused,
    )
    return add_renewal(draft, subscription, renewal)


def add_renewal(draft: Draft, subscription: Subscription, renewal: Renewal) -> Subscription:
    subscription = _set_aside(draft, subscription, UnpaidReason.MISSED)
    renewal = draft.add(renewal, f"period {renewal.period} began")
    subscription = evolve(subscription, credit=subscription.credit - renewal.credit_applied)
    if not renewal.amount:
        draft.fire(renewal, "pay", "there is nothing to charge")
        return evolve(subscription, paid_through_at=reversals.paid_through_at(draft, subscription))
    # The retry schedule runs on, or a daily plan would never lapse.
    retry_at = max(subscription.retry_at or 0, renewal.starts_at)
    return evolve(subscription, due_renewal_id=renewal.id, retry_at=retry_at)


def _set_aside(draft: Draft, subscription: Subscription, why: UnpaidReason) -> Subscription:
    if not subscription.due_renewal_id:
        return subscription
    renewal, case_id = draft.read(Renewal, subscription.due_renewal_id), None
    if why is UnpaidReason.CANCELED and renewal.ends_at == subscription.cancel_at:
        why = UnpaidReason.MISSED
    # While an earlier period's charge is open, the signup has not failed.
    is_undecided = subscription.attempt and subscription.attempt.renewal_id != renewal.id
    if why is UnpaidReason.MISSED and subscription.is_signup and not is_undecided:
        why = UnpaidReason.SIGNUP_FAILED
    if why is UnpaidReason.MISSED and not subscription.payment_method:
        why = UnpaidReason.NO_PAYMENT_METHOD
    if renewal.case_id:
        draft.close_case(renewal.case_id, "The period is not being charged any more.")
    if why not in NOT_OWED:
        ended = "lapsed" if why is UnpaidReason.LAPSED else "ended"
        summary = (
            f"Period {renewal.period} of {subscription.id} {ended} with "
            f"{Money(renewal.amount, renewal.currency)} unpaid. "
            "Collect or waive it on the subscription's page, "
            f"or by POST /renewals/{renewal.id}/collect or /waive."
        )
        case_id = draft.open_case(renewal, CaseKind.RENEWAL_MISSED, summary)
    renewal = draft.fire(renewal, "set_aside", why, unpaid_reason=why, case_id=case_id)
    unpaid_periods = subscription.unpaid_periods + 1
    subscription = evolve(subscription, due_renewal_id=None, unpaid_periods=unpaid_periods)
    return _waive_if_stopped(draft, subscription, renewal)


def _waive_if_stopped(draft: Draft, subscription: Subscription, renewal: Renewal) -> Subscription:
    """A period that is not owed is waived, once no payment can still pay it."""
    is_being_charged = subscription.attempt and subscription.attempt.renewal_id == renewal.id
    if renewal.unpaid_reason not in NOT_OWED or is_being_charged:
        return subscription
    return waive(draft, subscription, renewal, NOT_OWED[renewal.unpaid_reason])


def waive(draft: Draft, subscription: Subscription, renewal: Renewal, reason: str) -> Subscription:
    """The caller saves."""
    if renewal.case_id:
        draft.close_case(renewal.case_id, "The period was waived.")
    draft.fire(renewal, "waive", reason, case_id=None)
    return evolve(subscription, unpaid_periods=subscription.unpaid_periods - 1)


def end_signup(draft: Draft, subscription: Subscription, reason: str) -> Subscription:
    """It ends owing nothing."""
    # An earlier version left a signup pending after an outage, and let its periods be missed.
    if subscription.state is PENDING:
        subscription = move(draft, subscription, "decline", "its first charge failed")
    return _end(draft, _waive_signup(draft, subscription), EndReason.SIGNUP_FAILED, reason)


def _waive_signup(draft: Draft, subscription: Subscription) -> Subscription:
    for period in range(1, subscription.period + 1):
        if (renewal := draft.read(Renewal, subscription.renewal_id(period))).state is UNPAID:
            subscription = waive(draft, subscription, renewal, NOT_OWED[UnpaidReason.SIGNUP_FAILED])
    return subscription


def _end(draft: Draft, subscription: Subscription, why: EndReason, reason: str) -> Subscription:
    trigger, unpaid_reason = ENDINGS[why]
    subscription = _set_aside(draft, subscription, unpaid_reason)
    ended = evolve(subscription, ended_at=draft.now, end_reason=why, retry_at=None)
    ended = evolve(ended, paused_at=None, next_plan=None)
    return draft.fire(ended, trigger, reason, due_at=ended.next_due_at)


def cancel_attempt(
    draft: Draft, subscription: Subscription, attempt: RenewalAttempt
) -> Subscription:
    """The charge may get there first, and then it is a case."""
    subscription = evolve(subscription, attempt=evolve(attempt, is_to_be_canceled=False))
    subscription = save(draft, subscription, f"{attempt.payment_id} is being canceled")
    with suppress(Refusal):
        payment = decide(draft, attempt.payment_id, Cancel())
        return follow(draft, draft.read(Renewal, attempt.renewal_id), payment)
    return subscription


def charge(
    draft: Draft,
    subscription: Subscription,
    renewal: Renewal,
    prompt: Prompt,
    given: PaymentParams | None = None,
) -> Subscription:
    """The attempt and its payment are one commit. `given` says how a customer is paying."""
    number = renewal.attempts + 1
    way = given or _own_way(draft, subscription, renewal)
    params = evolve(
        way,
        reference=renewal.reference,
        description=subscription.plan.description,
        metadata=(("subscription_id", subscription.id), ("prompt", prompt)),
        capture=CaptureMode.AUTOMATIC,
        owner_id=renewal.id,
        off_session=prompt.is_off_session,
    )
    period = periods.describe(subscription, renewal)
    terms: tuple[str, ...] = subscription.id, period, str(number), prompt
    if subscription.reference:
        terms += (reference_id_of(subscription.reference),)
    payment = open_payment(draft, renewal.next_payment_id, params, terms)
    reason = f"{payment.id} is attempt {number} at period {renewal.period}, by {prompt}"
    renewal = draft.revise(
        renewal, reason, attempts=number, payment_id=payment.id, failure_reason=None
    )
    method = None if given else subscription.payment_method
    attempt = RenewalAttempt(payment.id, renewal.id, prompt, payment_method=method)
    save(draft, evolve(subscription, attempt=attempt), reason)
    return follow(draft, renewal, payment)


def _own_way(draft: Draft, subscription: Subscription, renewal: Renewal) -> PaymentParams:
    own = PaymentParams(
        renewal.amount,
        renewal.currency,
        subscription.customer_id,
        payment_method=subscription.payment_method,
        provider_customer_id=subscription.provider_customer_id,
        provider_account=subscription.provider_account,
    )
    others = at_other_accounts(draft, own, subscription.barred_methods)
    money = Money(own.amount, own.currency)
    able = (way for way in others if draft.policy.at(way.provider_account).can_charge(money))
    return evolve(own, fallbacks=tuple(able))


def follow(draft: Draft, renewal: Renewal, payment: Payment) -> Subscription:
    subscription = draft.read(Subscription, renewal.parent_id)
    attempt = subscription.attempt
    if attempt and attempt.payment_id == payment.id and not payment.is_open:
        subscription = _conclude(draft, subscription, renewal, attempt, payment)
    if payment.refunds or payment.disputes:
        subscription = review(draft, subscription, [renewal.period])
    return subscription


def _conclude(
    draft: Draft,
    subscription: Subscription,
    renewal: Renewal,
    attempt: RenewalAttempt,
    payment: Payment,
) -> Subscription:
    subscription, reason = evolve(subscription, attempt=None), f"{payment.id} is {payment.state}"
    if payment.is_paid:
        return _paid(draft, subscription, renewal, attempt.prompt, reason)
    reason += f": {payment.failure_reason}"
    renewal = draft.revise(renewal, reason, "attempt_failed", failure_reason=payment.failure_reason)
    subscription = _heed_advice(_waive_if_stopped(draft, subscription, renewal), attempt, payment)
    if subscription.is_signup and not attempt.prompt.is_collection:
        subscription = _waive_signup(draft, subscription)
    if attempt.prompt.is_collection or subscription.ended_at:
        return save(draft, subscription, reason)
    pause = OUTAGE_PAUSES.get(payment.failure_reason)
    if subscription.is_signup:
        declines = subscription.declines if pause else max(subscription.declines, 1)
        return _fail_signup(draft, evolve(subscription, declines=declines), reason)
    if attempt.prompt is Prompt.CUSTOMER:
        # It says nothing of the subscription's own method, so the schedule stands.
        return save(draft, subscription, reason)
    if pause is None and _was_fallback_declined(attempt, payment):
        pause = max(DAY, advice_on(payment).wait)
    if pause is None:
        return _declined(draft, subscription, attempt.prompt, advice_on(payment).wait, reason)
    if payment.failure_reason in REFUSED_AMOUNTS and not _has_open_case(draft, renewal):
        _report_refused_amount(draft, renewal)
    return save(draft, evolve(subscription, retry_at=draft.now + pause), reason)


def _fail_signup(draft: Draft, subscription: Subscription, reason: str) -> Subscription:
    return move(draft, evolve(subscription, retry_at=draft.now + SIGNUP_WAIT), "decline", reason)


def _was_fallback_declined(attempt: RenewalAttempt, payment: Payment) -> bool:
    """The subscription's own method met an outage, and so has not been declined."""
    return payment.params.saved_method_id not in (None, attempt.payment_method)


def _heed_advice(
    subscription: Subscription, attempt: RenewalAttempt, payment: Payment
) -> Subscription:
    # After a failover, it is another of the customer's methods that was declined.
    method = attempt.payment_method and (payment.params.saved_method_id or attempt.payment_method)
    if method is None or not advice_on(payment).needs_customer:
        return subscription
    if payment.failure_reason in CURABLE_DECLINES:
        return evolve(subscription, is_method_stalled=method == subscription.payment_method)
    return evolve(subscription, barred_methods=(*subscription.barred_methods, method))


def _has_lost_decline(renewal: Renewal) -> bool:
    """A decline that was rebuilt after a restore is counted by its renewal, but not followed."""
    return renewal.attempts > 0 and renewal.payment_id != renewal.payment_id_of(renewal.attempts)


def _heed_lost_decline(draft: Draft, subscription: Subscription, renewal: Renewal) -> Subscription:
    if not (payment := draft.get(Payment, renewal.payment_id_of(renewal.attempts))):
        return subscription
    method = subscription.payment_method
    own = for_charging(draft, evolve(payment.params, payment_method=method))
    if not own or own.payment_method != payment.params.payment_method:
        return subscription
    attempt = RenewalAttempt(payment.id, renewal.id, Prompt.SCHEDULE, payment_method=method)
    return _heed_advice(subscription, attempt, payment)


def _has_open_case(draft: Draft, renewal: Renewal) -> bool:
    case = draft.get(Case, renewal.case_id) if renewal.case_id else None
    return case is not None and case.state is OPEN


def _report_refused_amount(draft: Draft, renewal: Renewal) -> None:
    """Waiting will not cure it, and the period's end may be a year away."""
    summary = (
        f"Period {renewal.period} of {renewal.parent_id} cannot be charged: "
        f"{Money(renewal.amount, renewal.currency)} is refused as {renewal.failure_reason}. "
        "It is tried again each hour. Change the limit that refuses it, or cancel the subscription."
    )
    case_id = draft.open_case(renewal, CaseKind.RENEWAL_MISSED, summary)
    draft.revise(renewal, "its amount is refused", case_id=case_id)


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
        subscription = evolve(subscription, due_renewal_id=None, retry_at=None)
    else:
        subscription = evolve(subscription, unpaid_periods=subscription.unpaid_periods - 1)
    paid_through_at = max(subscription.paid_through_at or 0, renewal.ends_at)
    if subscription.is_changed:
        # A change to a shorter interval turns paid time into credit.
        paid_through_at = reversals.paid_through_at(draft, subscription) or paid_through_at
    subscription = evolve(subscription, paid_through_at=paid_through_at)
    # Collecting an old period does not put right the present one.
    if prompt.is_collection:
        return save(draft, subscription, reason)
    if subscription.due_renewal_id:
        # A period that began while this payment was open has no failure to wait after.
        subscription = evolve(subscription, retry_at=subscription.period_starts_at)
    cured = evolve(subscription, declines=0, is_method_stalled=False, left_to_customer_at=None)
    return move(draft, cured, "pay", reason)


def _declined(
    draft: Draft, subscription: Subscription, prompt: Prompt, wait: Duration, reason: str
) -> Subscription:
    """`wait` is the least that the card's network allows before the next try."""
    if not subscription.can_charge:
        return _leave_to_customer(draft, subscription, reason)
    # The schedule counts neither an extra attempt, nor one on a method since replaced.
    if prompt is Prompt.SCHEDULE and not subscription.is_method_untried:
        earlier = subscription.declines
        subscription = evolve(subscription, declines=earlier + 1)
        if earlier == len(subscription.retry_days):
            # With no retries at all, it is not past due yet.
            if subscription.state is not PAST_DUE:
                subscription = move(draft, subscription, "decline", reason)
            return _end(draft, subscription, EndReason.DECLINED, reason)
        wait = max(wait, subscription.retry_days[earlier] * DAY)
    if wait:
        subscription = evolve(
            subscription, retry_at=max(subscription.retry_at or 0, draft.now + wait)
        )
    return move(draft, subscription, "decline", reason)


def _leave_to_customer(draft: Draft, subscription: Subscription, reason: str) -> Subscription:
    """They have as long as the retries would have taken, and a day at least."""
    days = max(1, sum(subscription.retry_days[subscription.declines :]))
    waiting = evolve(subscription, left_to_customer_at=draft.now, retry_at=draft.now + days * DAY)
    waiting = move(draft, waiting, "decline", reason)
    return draft.revise(waiting, "only its customer can pay it", "needs_customer")


def move(draft: Draft, subscription: Subscription, trigger: str, reason: str) -> Subscription:
    """Save it, along this edge unless it is there already or has ended."""
    if SUBSCRIPTION.allows(trigger, subscription.state):
        return draft.fire(subscription, trigger, reason, due_at=subscription.next_due_at)
    return save(draft, subscription, reason)
