"""How an order follows its payment: holds are posted, released or kept, and the card is repaid.

What the card is owed is a level, not a list of tasks. Whenever it is above what the payment has
given back or has on its way, one refund is started for the difference.
"""

from dataclasses import replace

from payonce_model.commerce import wallets
from payonce_model.commerce.draft import Draft
from payonce_model.commerce.order_records import (
    Card,
    Fulfilment,
    Order,
    Repaying,
    Repayment,
    Tender,
)
from payonce_model.commerce.pools import Flow, Portion
from payonce_model.commerce.products import ITEM
from payonce_model.effects import CaseKind, Refusal, illegal
from payonce_model.identifiers import derived_id
from payonce_model.lifecycles.order import CANCELED
from payonce_model.lifecycles.refund import FAILED
from payonce_model.money import Money
from payonce_model.payments.inputs import RequestRefund
from payonce_model.payments.records import Payment


def card_of(order: Order, payment: Payment) -> Card:
    return Card(
        payment.id,
        payment.state,
        payment.failure_reason,
        payment.is_open,
        is_disputed=payment.amount_disputed > 0,
        paid_back=payment.amount_paid_back + payment.amount_charged_back,
        covered=payment.amount_captured - payment.amount_refundable,
        failed_refunds=sum(r.state is FAILED and r.id in order.refund_ids for r in payment.refunds),
    )


def follow(draft: Draft, order: Order, payment: Payment) -> Order:
    before = order.card
    if before is None or before.payment_id != payment.id:
        return order  # an earlier checkout's, which has ended
    card = card_of(order, payment)
    seen = replace(order, card=card)
    if order.is_holding and not payment.is_open:
        order = _end_checkout(draft, seen, payment)
    elif card.failed_refunds > before.failed_refunds and seen.left_to_refund and not order.case_id:
        order = _stall(draft, seen, "the refund failed")
    elif card != before:
        order = draft.revise(seen, f"{payment.id} changed, and is {payment.state}")
    return _review(draft, order)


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
    order = replace(order, is_holding=False, uses=(), tenders=())
    if payment.is_ended:
        reason = f"{payment.id} is {payment.state}: {payment.failure_reason}"
        return draft.revise(order, reason, "checkout_failed")
    taken, reason = payment.amount_captured, f"{payment.id} succeeded after the order was canceled"
    for waiting_id in order.waiting_ids:
        waiting = draft.read(Repaying, waiting_id)
        draft.revise(waiting, reason, repayments=(Repayment(None, taken),), card_mark=taken)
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


def _review(draft: Draft, order: Order) -> Order:
    """Complete what no longer waits, and be due for as long as a refund should start."""
    paid_back, waiting_ids = order.card.paid_back if order.card else 0, []
    for waiting_id in order.waiting_ids:
        waiting = draft.read(Repaying, waiting_id)
        if order.is_holding or paid_back < waiting.card_mark:
            waiting_ids.append(waiting_id)
        else:
            draft.fire(waiting, "complete", "nothing more is owed", completed_at=draft.now)
    if order.case_id and not order.left_to_refund:
        draft.close_case(order.case_id, "Another refund covers what was owed.")
    reviewed = replace(
        order,
        waiting_ids=tuple(waiting_ids),
        case_id=order.case_id if order.left_to_refund else None,
        due_at=(order.due_at or draft.now) if _should_refund(order) else None,
    )
    return order if reviewed == order else draft.revise(reviewed, "what it waits for changed")


def _should_refund(order: Order) -> bool:
    """While a dispute holds the money it waits: losing that pays the customer back too."""
    is_disputed = order.card is not None and order.card.is_disputed
    return order.left_to_refund > 0 and not is_disputed and not order.case_id


def pursue(draft: Draft, order: Order) -> Order:
    """Start the refund that is owed. Its id is the next of the order's own, in the same commit."""
    if not order.card or not _should_refund(order):
        return _review(draft, order)
    refund_id, amount = derived_id("ref", order.id, len(order.refund_ids)), order.left_to_refund
    try:
        payment = draft.command(order.card.payment_id, RequestRefund(refund_id, amount))
    except Refusal as refusal:
        return _review(draft, _stall(draft, order, f"it was refused as {refusal.code}"))
    reason = f"{refund_id} was started, for {Money(amount, order.currency)}"
    for waiting_id in order.waiting_ids:
        if (waiting := draft.read(Repaying, waiting_id)).card_mark > order.card.covered:
            draft.revise(waiting, reason, refund_id=refund_id)
    refund_ids, card = (*order.refund_ids, refund_id), card_of(order, payment)
    return _review(
        draft, draft.revise(order, reason, refund_ids=refund_ids, card=card, due_at=None)
    )


def retry_refund(draft: Draft, order_id: str) -> Order:
    order = draft.read(Order, order_id)
    if not order.case_id:
        raise illegal(
            "This order has no failed refund to try again. "
            "One that came back from the bank is sent again by POST /refunds/{id}/reissue."
        )
    draft.close_case(order.case_id, "The refund was asked for again.")
    return pursue(draft, draft.revise(order, "its refund was asked for again", case_id=None))


def _stall(draft: Draft, order: Order, cause: str) -> Order:
    summary = (
        f"{Money(order.left_to_refund, order.currency)} is owed to the card, and {cause}. "
        f"POST /orders/{order.id}/retry-refund tries again."
    )
    payment_id = order.card.payment_id if order.card else None
    case_id = draft.open_case(order, CaseKind.ORDER_REFUND_FAILED, summary, payment_id)
    return draft.revise(order, cause, "refund_failed", case_id=case_id, due_at=None)
