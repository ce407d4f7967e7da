"""Giving a renewal the payment that a restore lost."""

from payonce_model.billing import periods, renewing
from payonce_model.billing.records import (
    Calendar,
    Prompt,
    Renewal,
    RenewalAttempt,
    RenewalKind,
    Subscription,
)
from payonce_model.core.draft import Draft
from payonce_model.core.records import evolve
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
    first, _, details = terms[1].partition("/")
    period, number = int(first), int(terms[2])
    described = periods.as_described(subscription, terms[1])[1] if details else None
    if subscription.period < period and subscription.ended_at:
        raise illegal(f"{subscription.id} has ended.")
    if subscription.period < period:
        subscription = _carried_on(draft, subscription)
    while subscription.period < period:
        if described is None:
            subscription = renewing.begin_period(draft, subscription, calendar)
        elif subscription.period + 1 < period:
            subscription = _begin_uncharged(draft, subscription, terms[1], calendar)
        else:
            subscription = renewing.add_renewal(
                draft, *periods.as_described(subscription, terms[1])
            )
    renewing.save(draft, subscription, f"it is in period {subscription.period}")
    renewal = draft.read(Renewal, subscription.renewal_id(period))
    if described and described.amount != renewal.amount:
        raise illegal(f"It was for a change of plan, and {renewal.id} is for another amount.")
    if renewal.attempts >= number:
        return renewal
    return draft.revise(renewal, f"attempt {number} was lost in a restore", attempts=number)


def _carried_on(draft: Draft, subscription: Subscription) -> Subscription:
    """A later period was charged, so any pause was over and any cancellation undone."""
    subscription = periods.noting_prepaid(subscription)
    if subscription.cancel_at and subscription.cancel_at <= subscription.period_ends_at:
        subscription = evolve(subscription, cancel_at=None)
    if not subscription.paused_at:
        return subscription
    reason = "it was resumed in the time that a restore lost"
    return renewing.move(draft, evolve(subscription, paused_at=None), "resume", reason)


def _begin_uncharged(
    draft: Draft, subscription: Subscription, description: str, calendar: Calendar
) -> Subscription:
    """A lost period that left no charge. If a whole one does not fit, it was a change of plan."""
    changed, later = periods.as_described(subscription, description)
    ends_at = subscription.period_ends_at
    if periods.following(subscription, ends_at, calendar).period_ends_at <= later.starts_at:
        return renewing.begin_period(draft, subscription, calendar)
    shortened = evolve(
        subscription,
        period=subscription.period + 1,
        period_starts_at=min(ends_at, later.starts_at),
        period_ends_at=later.starts_at if later.kind is RenewalKind.REGULAR else ends_at,
    )
    # A whole period costs its plan's price, so any difference in the later one arose here.
    price = later.price - changed.plan.amount
    if later.kind is RenewalKind.PRORATION or periods.amount_due(shortened, price):
        price = min(0, shortened.credit)
    return renewing.bill(draft, shortened, RenewalKind.PRORATION, price)


def require_payable(draft: Draft, renewal: Renewal) -> None:
    if renewal.state not in (DUE, UNPAID) or draft.read(Subscription, renewal.parent_id).attempt:
        raise illegal(f"{renewal.id} is {renewal.state}, or another payment is under way.")


def take_in(draft: Draft, renewal: Renewal, terms: tuple[str, ...], payment: Payment) -> None:
    subscription = draft.read(Subscription, renewal.parent_id)
    prompt, reason = Prompt(terms[3]), f"{payment.id} was rebuilt, for period {renewal.period}"
    attempt = RenewalAttempt(payment.id, renewal.id, prompt)
    if prompt.is_off_session:
        subscription = _with_method_of(draft, subscription, payment.params)
        attempt = evolve(attempt, payment_method=subscription.payment_method)
    renewing.save(draft, evolve(subscription, attempt=attempt), reason)
    renewal = draft.revise(renewal, reason, payment_id=payment.id, failure_reason=None)
    renewing.follow(draft, renewal, payment)


def _with_method_of(draft: Draft, subscription: Subscription, used: PaymentParams) -> Subscription:
    """It may have been replaced in the time that was lost."""
    subscription, token = (
        evolve(subscription, is_method_untried=False),
        subscription.payment_method,
    )
    account = subscription.provider_account
    if token and is_saved_id(token):
        method = draft.read(SavedMethod, token)
        token, account = method.token, method.provider_account
    # A charge at another account was a failover, which replaces nothing.
    if used.payment_method in (None, token) or account != draft.policy.account.name:
        return subscription
    return evolve(
        subscription.with_method(used.payment_method, used.provider_customer_id, account),
        is_method_stalled=False,
    )
