"""What it means for a subscription when the money that paid a period is disputed or goes back.

A period is paid for as long as any of its money is kept. A chargeback of all of it stops billing,
and so does the undoing of the order that paid the first period. A refund of a renewal is the
merchant's own decision, so billing goes on.
"""

from collections.abc import Sequence

from payonce_model.billing.records import (
    EndReason,
    Renewal,
    RenewalKind,
    ReversalReason,
    Subscription,
)
from payonce_model.core.cases import CaseKind
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.core.records import Record, evolve
from payonce_model.core.time import Instant
from payonce_model.lifecycles.order import CANCELED, RETURNED
from payonce_model.lifecycles.renewal import PAID, REVERSED
from payonce_model.orders.records import Order
from payonce_model.payments.records import Payment

_WORDS = {
    ReversalReason.CHARGED_BACK: "was charged back",
    ReversalReason.REFUNDED: "was refunded in full",
    ReversalReason.ORDER_CANCELED: "was canceled",
    ReversalReason.ORDER_RETURNED: "was returned in full",
}


def review(draft: Draft, subscription: Subscription, periods: Sequence[int]) -> Subscription:
    """Look again at what paid these periods. The caller saves it, and ends it if it is to end."""
    ids = [subscription.renewal_id(each) for each in periods if each >= subscription.first_billed]
    draft.need(Record, ids)
    renewals = [draft.read(Renewal, each) for each in ids]
    charged = {r.payment_id: r for r in renewals if r.payment_id and r.state in (PAID, REVERSED)}
    draft.need(Payment, charged)
    if subscription.parent_id and 1 in periods:
        subscription = _review_order(draft, subscription, draft.read(Order, subscription.parent_id))
    for payment_id, each in charged.items():
        subscription = _review_renewal(draft, subscription, each, _payment(draft, payment_id))
    subscription = limit_credit(draft, subscription)
    return evolve(subscription, paid_through_at=paid_through_at(draft, subscription))


def reversal_of_order(draft: Draft, order: Order) -> ReversalReason | None:
    if order.state is CANCELED:
        return ReversalReason.ORDER_CANCELED
    if order.state is RETURNED:
        return ReversalReason.ORDER_RETURNED
    reason = _reversal_of(_payment(draft, order.card.payment_id)) if order.card else None
    # A refund of the card's part leaves what the wallets paid.
    is_partly_kept = any(each.wallet_id and each.returned < each.amount for each in order.tenders)
    return None if reason is ReversalReason.REFUNDED and is_partly_kept else reason


def _reversal_of(payment: Payment) -> ReversalReason | None:
    if payment.amount_earned > 0:
        return None
    return ReversalReason.CHARGED_BACK if payment.amount_charged_back else ReversalReason.REFUNDED


def _payment(draft: Draft, payment_id: str) -> Payment:
    """As it will be after this commit."""
    payment = draft.get(Payment, payment_id)
    assert payment
    return payment


def _review_order(draft: Draft, subscription: Subscription, order: Order) -> Subscription:
    reason = reversal_of_order(draft, order)
    subscription = evolve(subscription, order_reversal_reason=reason)
    payment = _payment(draft, order.card.payment_id) if order.card else None
    if reason:
        cause = f"{order.id}, which paid period 1, {_WORDS[reason]}"
        subscription = _stop(draft, subscription, subscription, cause, payment)
    return _note_disputes(draft, subscription, subscription, payment) if payment else subscription


def _review_renewal(
    draft: Draft, subscription: Subscription, renewal: Renewal, payment: Payment
) -> Subscription:
    if reason := _reversal_of(payment):
        cause = f"{payment.id}, which paid period {renewal.period}, {_WORDS[reason]}"
        case_id = renewal.case_id
        if reason is ReversalReason.CHARGED_BACK and _is_billing(subscription):
            subscription = _stop(draft, subscription, renewal, cause, payment)
            case_id = subscription.case_id
        now = evolve(renewal, reversal_reason=reason, reinstated_at=None, case_id=case_id)
        if renewal.state is PAID:
            draft.fire(now, "reverse", cause)
            subscription = evolve(subscription, reversed_periods=subscription.reversed_periods + 1)
        elif now != renewal:
            draft.revise(now, cause)
    elif not renewal.is_paid:
        draft.revise(renewal, "some of its money is kept again", reinstated_at=draft.now)
    return _note_disputes(draft, subscription, renewal, payment)


def limit_credit(draft: Draft, subscription: Subscription) -> Subscription:
    """Withholds credit that no kept money stands behind, and gives it back if the money returns."""
    earned = subscription.credit + subscription.credit_withheld
    if subscription.credit < 0 or earned <= 0:
        return subscription
    left = _money_left(draft, subscription)
    credit = earned if left is None else min(earned, left)
    return evolve(subscription, credit=credit, credit_withheld=earned - credit)


def _money_left(draft: Draft, subscription: Subscription) -> int | None:
    """What remains of the kept money once each period has had its share. None if all was kept."""
    numbers = range(subscription.first_billed, subscription.period + 1)
    ids = [subscription.renewal_id(each) for each in numbers]
    draft.need(Record, ids)
    renewals = [draft.read(Renewal, each) for each in ids]
    charged = {r.id: r.payment_id for r in renewals if r.payment_id and r.state in (PAID, REVERSED)}
    draft.need(Payment, charged.values())
    # `share` is the money behind the latest period. Time paid for elsewhere counts at its price.
    left, share = 0, renewals[0].unused
    if subscription.parent_id:
        share = _kept_of_order(draft, subscription, draft.read(Order, subscription.parent_id))
    is_short = share < renewals[0].unused
    for renewal in renewals:
        kept = renewal.amount
        if renewal.id in charged:
            kept = max(0, _payment(draft, charged[renewal.id]).amount_earned)
        is_short |= kept < renewal.amount
        money = left + min(share, renewal.unused) + kept
        share = min(money, max(0, renewal.price + renewal.unused))
        left = money - share
    return left if is_short else None


def _kept_of_order(draft: Draft, subscription: Subscription, order: Order) -> int:
    if subscription.order_reversal_reason or order.currency != subscription.plan.currency:
        return 0
    card = _payment(draft, order.card.payment_id).amount_earned if order.card else 0
    return max(0, card) + sum(t.amount - t.returned for t in order.tenders if t.wallet_id)


def _is_billing(subscription: Subscription) -> bool:
    return not (subscription.ended_at or subscription.end_reason)


def _stop(
    draft: Draft, subscription: Subscription, about: Record, cause: str, payment: Payment | None
) -> Subscription:
    """One that has ended has no billing to stop, and so needs nobody."""
    if not _is_billing(subscription):
        return subscription
    summary = (
        f"{cause}. That period is not paid, and {subscription.id} was canceled. "
        "If the customer wants to go on, start another subscription."
    )
    payment_id = payment.id if payment else None
    case_id = draft.open_case(about, CaseKind.RENEWAL_REVERSED, summary, payment_id)
    return evolve(subscription, end_reason=EndReason.REVERSED, case_id=case_id)


def _note_disputes(
    draft: Draft, subscription: Subscription, about: Record, payment: Payment
) -> Subscription:
    """An open dispute holds back the next charge. One that took only a part is left to a person."""
    disputed = {*subscription.disputed_payment_ids} - {payment.id}
    if payment.amount_disputed:
        disputed.add(payment.id)
    subscription = evolve(subscription, disputed_payment_ids=tuple(sorted(disputed)))
    reported = subscription.partly_charged_back_ids
    if not payment.amount_charged_back or payment.id in reported or not _is_billing(subscription):
        return subscription
    summary = (
        f"{Money(payment.amount_charged_back, payment.currency)} of {payment.id} was charged back. "
        f"Its period stays paid, and {subscription.id} goes on billing unless you cancel it."
    )
    case_id = draft.open_case(about, CaseKind.RENEWAL_REVERSED, summary, payment.id)
    if isinstance(about, Renewal):
        draft.revise(draft.read(Renewal, about.id), "a part was charged back", case_id=case_id)
    return evolve(subscription, partly_charged_back_ids=(*reported, payment.id), case_id=case_id)


def paid_through_at(draft: Draft, subscription: Subscription) -> Instant | None:
    """A proration that charged nothing is paid only while the period before it is."""
    first_billed_at, prorated_to_at = subscription.period_ends_at, None
    for period in range(subscription.period, subscription.first_billed - 1, -1):
        renewal = draft.read(Renewal, subscription.renewal_id(period))
        if renewal.kind is RenewalKind.PRORATION and not renewal.amount:
            prorated_to_at = prorated_to_at or renewal.ends_at
        elif renewal.is_paid:
            return prorated_to_at or renewal.ends_at
        else:
            prorated_to_at = None
        first_billed_at = renewal.starts_at
    is_prepaid = subscription.parent_id or subscription.prepaid_until_at
    if not is_prepaid or subscription.order_reversal_reason:
        return None
    return prorated_to_at or subscription.prepaid_until_at or first_billed_at
