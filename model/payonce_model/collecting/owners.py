"""What a link is for: a plain amount, an order, a renewal, or a method for a subscription.

Looking at an owner uses `get`. An owner that a decision has `read` does not follow its payment.
"""

from dataclasses import dataclass

from payonce_model.billing import periods, subscriptions
from payonce_model.billing.records import Calendar, Renewal, Subscription
from payonce_model.collecting.records import PaymentLink, Purpose
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.core.records import Record, evolve
from payonce_model.core.refusals import Invalid, illegal
from payonce_model.lifecycles.order import OPEN
from payonce_model.lifecycles.renewal import DUE, UNPAID, WAIVED
from payonce_model.orders import pricing
from payonce_model.orders.checkout import Checkout, check_out
from payonce_model.orders.records import AdjustmentKind, Order
from payonce_model.payments.decide import create_payment
from payonce_model.payments.records import Payment, PaymentParams


@dataclass(frozen=True)
class ShownLine:
    label: str
    amount: int
    quantity: int = 1


@dataclass(frozen=True)
class ShownCharge:
    amount: int
    is_paid: bool


def for_order(draft: Draft, link: PaymentLink, order_id: str) -> PaymentLink:
    order = draft.read(Order, order_id)
    if order.state is not OPEN:
        raise illegal(f"An order that is {order.state} cannot be paid.")
    if not order.total:
        raise Invalid("This order costs nothing. Check it out without a link.")
    return evolve(
        link,
        purpose=Purpose.ORDER,
        parent_id=order.id,
        customer_id=order.customer_id,
        amount=order.total,
        currency=order.currency,
        order_revision=order.revision,
    )


def for_renewal(draft: Draft, link: PaymentLink, renewal_id: str) -> PaymentLink:
    renewal = draft.read(Renewal, renewal_id)
    if renewal.state not in (DUE, UNPAID):
        raise illegal(f"A renewal that is {renewal.state} cannot be paid.")
    subscription = draft.read(Subscription, renewal.parent_id)
    return evolve(
        link,
        purpose=Purpose.RENEWAL,
        parent_id=renewal.id,
        subscription_id=subscription.id,
        customer_id=subscription.customer_id,
        amount=renewal.amount,
        currency=renewal.currency,
        description=link.description or subscription.plan.description,
    )


def for_subscription(draft: Draft, link: PaymentLink, subscription_id: str) -> PaymentLink:
    subscription = draft.read(Subscription, subscription_id)
    if subscription.ended_at:
        raise illegal(f"A subscription that is {subscription.state} needs no method.")
    return evolve(
        link,
        parent_id=subscription.id,
        subscription_id=subscription.id,
        customer_id=subscription.customer_id,
        currency=subscription.plan.currency,
        description=link.description or subscription.plan.description,
    )


def _owner(draft: Draft, link: PaymentLink) -> Record | None:
    return draft.get(Record, link.parent_id) if link.parent_id else None


def is_payable(draft: Draft, link: PaymentLink) -> bool:
    """Once false, it stays so."""
    match _owner(draft, link):
        case Order() as order:
            return order.state is OPEN and order.revision == link.order_revision
        case Renewal() as renewal:
            return renewal.state in (DUE, UNPAID) and renewal.amount == link.amount
        case Subscription() as subscription:
            return not subscription.ended_at
    return True


def price_of(draft: Draft, link: PaymentLink) -> Money | None:
    """What the method that is given here has to pay, at once or at each renewal."""
    owner = _owner(draft, link)
    amount = owner.plan.amount if isinstance(owner, Subscription) else link.amount
    return Money(amount, link.currency) if amount and link.currency else None


def is_being_paid(draft: Draft, link: PaymentLink) -> bool:
    """By a checkout, a renewal's own retry, or another link."""
    match _owner(draft, link):
        case Order(card=card):
            return bool(card and card.is_open)
        case Renewal(parent_id=subscription_id):
            subscription = draft.get(Record, subscription_id)
            return isinstance(subscription, Subscription) and subscription.attempt is not None
    return False


def due_renewal_id(draft: Draft, subscription: Subscription) -> str | None:
    """The renewal that a new method is charged for. The worker may not have begun it yet."""
    is_stopping = subscription.cancel_at and subscription.cancel_at <= draft.now
    if subscription.ended_at or subscription.paused_at or is_stopping:
        return None
    if subscription.period_ends_at <= draft.now:
        return subscription.renewal_id(subscription.period + 1)
    return subscription.due_renewal_id


def charge_of(draft: Draft, link: PaymentLink) -> ShownCharge | None:
    """What saving a subscription's method will charge, or did."""
    subscription = _owner(draft, link)
    if not isinstance(subscription, Subscription):
        return None
    due_id = link.due_renewal_id if link.saved_method_id else due_renewal_id(draft, subscription)
    if not due_id:
        return None
    if isinstance(renewal := draft.get(Record, due_id), Renewal):
        if not renewal.amount or renewal.state is WAIVED:
            return None
        return ShownCharge(renewal.amount, is_paid=renewal.state not in (DUE, UNPAID))
    amount = periods.amount_due(subscription, (subscription.next_plan or subscription.plan).amount)
    return ShownCharge(amount, is_paid=False) if amount and not subscription.ended_at else None


def is_paid(draft: Draft, link: PaymentLink) -> bool:
    """Its renewal is, by whatever means."""
    renewal = _owner(draft, link)
    return isinstance(renewal, Renewal) and renewal.is_paid


def lines_of(draft: Draft, link: PaymentLink) -> list[ShownLine]:
    order = _owner(draft, link)
    if not isinstance(order, Order) or order.revision != link.order_revision:
        return []
    lines = [ShownLine(n.sku, n.unit_price * n.quantity, n.quantity) for n in order.lines]
    if order.discount:
        lines.append(ShownLine("Discount", -order.discount))
    for kind in AdjustmentKind:
        if amount := sum(each.amount for each in order.adjustments if each.kind is kind):
            lines.append(ShownLine(kind.capitalize(), amount))
    return lines


def params_of(link: PaymentLink) -> PaymentParams:
    assert link.amount
    assert link.currency
    return PaymentParams(
        link.amount,
        link.currency,
        link.customer_id,
        link.reference,
        link.description,
        link.metadata,
        capture=link.capture,
        save_method=link.save_method,
        link_id=link.id,
    )


def pay(
    draft: Draft,
    link: PaymentLink,
    payment_id: str,
    token: str,
    return_url: str,
    calendar: Calendar,
) -> Payment:
    """Refuses while the owner has another payment that is open."""
    params = evolve(params_of(link), payment_method=token, return_url=return_url)
    if link.purpose is Purpose.ORDER:
        return _check_out(draft, link, payment_id, params)
    if link.purpose is Purpose.RENEWAL:
        assert link.parent_id
        # A renewal numbers its own payments, so that its retries and its links share one count.
        return subscriptions.pay_renewal(draft, link.parent_id, params, calendar)
    return create_payment(draft, payment_id, params)


def _check_out(draft: Draft, link: PaymentLink, payment_id: str, params: PaymentParams) -> Payment:
    """By paying, the customer approves the revision and the total that the page shows."""
    assert link.parent_id
    assert link.order_revision
    approval_id = link.attempt_id("appr", link.attempts + 1)
    agreed = link.customer_id, link.order_revision, params.amount
    pricing.approve(draft, link.parent_id, approval_id, *agreed)
    command = Checkout(
        link.parent_id,
        approval_id,
        payment_id,
        payment_method=params.payment_method,
        return_url=params.return_url,
        save_method=link.save_method,
        link_id=link.id,
    )
    check_out(draft, command)
    return draft.read(Payment, payment_id)
