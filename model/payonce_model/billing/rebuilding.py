"""Giving a renewal the payment that a restore lost."""

from dataclasses import replace

from payonce_model.billing import renewing
from payonce_model.billing.records import Calendar, Prompt, Renewal, RenewalAttempt, Subscription
from payonce_model.core.draft import Draft
from payonce_model.core.refusals import illegal
from payonce_model.lifecycles.renewal import DUE, UNPAID
from payonce_model.payments.methods import SavedMethod, is_saved_id
from payonce_model.payments.records import Payment, PaymentParams


def open_payment_of(subscription: Subscription) -> str | None:
    return subscription.attempt.payment_id if subscription.attempt else None


def renewal_for(
    draft: Draft, subscription: Subscription, terms: tuple[str, ...], calendar: Calendar
) -> Renewal:
    """Begins the periods that were lost too, and counts the attempt, so that its id is not reused.

    It ends nothing: a signup that seems to have lapsed may be what this payment paid.
    """
    period, number = int(terms[1]), int(terms[2])
    if subscription.period < period and subscription.ended_at:
        raise illegal(f"{subscription.id} has ended.")
    while subscription.period < period:
        subscription = renewing.begin_period(draft, subscription, calendar)
    renewing.save(draft, subscription, f"it is in period {subscription.period}")
    renewal = draft.read(Renewal, subscription.renewal_id(period))
    if renewal.attempts >= number:
        return renewal
    return draft.revise(renewal, f"attempt {number} was lost in a restore", attempts=number)


def require_payable(draft: Draft, renewal: Renewal) -> None:
    if renewal.state not in (DUE, UNPAID) or draft.read(Subscription, renewal.parent_id).attempt:
        raise illegal(f"{renewal.id} is {renewal.state}, or another payment is under way.")


def take_in(draft: Draft, renewal: Renewal, terms: tuple[str, ...], payment: Payment) -> None:
    subscription = draft.read(Subscription, renewal.parent_id)
    prompt, reason = Prompt(terms[3]), f"{payment.id} was rebuilt, for period {renewal.period}"
    subscription = replace(subscription, attempt=RenewalAttempt(payment.id, renewal.id, prompt))
    if prompt.is_off_session:
        subscription = _with_method_of(draft, subscription, payment.params)
    renewing.save(draft, subscription, reason)
    renewal = draft.revise(renewal, reason, payment_id=payment.id, failure_reason=None)
    renewing.follow(draft, renewal, payment)


def _with_method_of(draft: Draft, subscription: Subscription, used: PaymentParams) -> Subscription:
    """It may have been replaced in the time that was lost."""
    subscription, token = (
        replace(subscription, is_method_untried=False),
        subscription.payment_method,
    )
    if token and is_saved_id(token):
        token = draft.read(SavedMethod, token).token
    if used.payment_method in (None, token):
        return subscription
    return replace(
        subscription,
        payment_method=used.payment_method or subscription.payment_method,
        provider_customer_id=used.provider_customer_id or subscription.provider_customer_id,
    )
