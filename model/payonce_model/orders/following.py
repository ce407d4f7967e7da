"""How an order follows its payment: its holds are posted, released or kept."""

from payonce_model.core.draft import Draft
from payonce_model.core.pools import Flow, Portion
from payonce_model.core.records import evolve
from payonce_model.lifecycles.order import CANCELED
from payonce_model.orders import repaying, wallets
from payonce_model.orders.products import ITEM
from payonce_model.orders.records import Card, Fulfilment, Order, Repaying, Repayment, Tender
from payonce_model.payments.records import Payment


def follow(draft: Draft, order: Order, payment: Payment) -> Order:
    before = order.card
    if before is None or before.payment_id != payment.id:
        return order  # an earlier checkout's, which has ended
    card = repaying.card_of(order, payment)
    seen = evolve(order, card=card)
    if card.paid_back < before.paid_back or card.bounced_ids != before.bounced_ids:
        # Money has been taken from the customer again, so what was completed may be owed for.
        seen = evolve(seen, waiting_ids=order.repaying_ids)
    if order.is_holding and not payment.is_open:
        order = _end_checkout(draft, seen, payment)
    elif _has_failed(before, card) and seen.left_to_refund and not order.case_id:
        order = repaying.stall(draft, seen, "the refund failed")
    elif card != before:
        order = draft.revise(seen, f"{payment.id} changed, and is {payment.state}")
    return repaying.review(draft, order)


def _has_failed(before: Card, card: Card) -> bool:
    """A refund of the order's own has failed, or a direct one that took such a refund's place."""
    is_withdrawn = card.covered < before.covered and card.paid_back >= before.paid_back
    return card.failed_refunds > before.failed_refunds or (is_withdrawn and card.failed_refunds > 0)


def be_paid(draft: Draft, order: Order) -> Order:
    _end_holds(draft, order, Flow.POST)
    order = draft.fire(order, "pay", "every tender has paid", is_holding=False, paid_at=draft.now)
    assert order.fulfilment_id
    fulfilment = Fulfilment(
        id=order.fulfilment_id, parent_id=order.id, customer_id=order.customer_id
    )
    draft.add(fulfilment, "its order was paid")
    return order


def _end_checkout(draft: Draft, order: Order, payment: Payment) -> Order:
    if payment.is_paid and order.state is not CANCELED:
        return be_paid(draft, order)
    _end_holds(draft, order, Flow.RELEASE)
    order = evolve(order, is_holding=False, uses=(), tenders=())
    if payment.is_ended:
        reason = f"{payment.id} is {payment.state}: {payment.failure_reason}"
        return draft.revise(order, reason, "checkout_failed")
    taken, reason = payment.amount_captured, f"{payment.id} succeeded after the order was canceled"
    for waiting_id in order.waiting_ids:
        waiting = draft.read(Repaying, waiting_id)
        draft.revise(waiting, reason, repayments=(Repayment(None, taken),), amount_owed=taken)
    return draft.revise(order, reason, tenders=(Tender(None, taken, returned=taken),))


def _end_holds(draft: Draft, order: Order, flow: Flow) -> None:
    for line in order.lines:
        if line.stock_pool_id:
            draft.move(flow, Portion(line.stock_pool_id, ITEM, line.quantity), order.id)
    for use in order.uses:
        draft.move(flow, use, order.id)
    for tender in order.tenders:
        if tender.wallet_id:
            wallets.move(draft, flow, tender.wallet_id, tender.amount, order.id)
