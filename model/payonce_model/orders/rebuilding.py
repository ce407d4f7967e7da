"""Giving an order the payment that a restore lost."""

from payonce_model.core.draft import Draft
from payonce_model.core.refusals import illegal
from payonce_model.lifecycles.order import OPEN
from payonce_model.orders import checkout, pricing, wallets
from payonce_model.orders.records import Approval, Order, Tender
from payonce_model.payments.records import Payment


def open_payment_of(order: Order) -> str | None:
    return order.card.payment_id if order.card and order.card.is_open else None


def hold_again(draft: Draft, order: Order, terms: tuple[str, ...], amount: int) -> Order:
    """Makes the lost checkout's holds. Refuses if the order is not the one that was paid for."""
    if order.state is not OPEN or open_payment_of(order):
        raise illegal(f"{order.id} has been paid some other way, or canceled.")
    if len(terms) < 2 or terms[1] != checkout.contents_of(order):
        raise pricing.mismatch(f"{order.id} was edited before it was paid for.")
    approval_id, _, *drawn = terms
    approval = draft.find(Approval, approval_id) or draft.add(
        Approval(
            id=approval_id,
            parent_id=order.id,
            customer_id=order.customer_id,
            revision=order.revision,
            total=order.total,
        ),
        "it was lost in a restore, and its payment names it",
    )
    paying = [Tender(each.partition("=")[0], int(each.partition("=")[2])) for each in drawn]
    for tender in paying:
        wallet = wallets.read(draft, tender.wallet_id or "")
        if draft.balance(wallet.id).free < tender.amount:
            raise wallets.insufficient(draft, wallet)
    held = checkout.hold_goods(draft, order, approval, order.lines)
    return checkout.hold_tenders(draft, held, (*paying, Tender(None, amount)))


def take_in(draft: Draft, held: Order, payment: Payment) -> None:
    checkout.start(draft, held, payment)
