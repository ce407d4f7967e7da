"""The model's commerce records, as the plain records that invariants read."""

from collections.abc import Container, Iterable, Iterator, Sequence

from payonce_model.commerce.order_records import Approval, Cancellation, Fulfilment, Order, Return
from payonce_model.commerce.products import ITEM, Price, Product
from payonce_model.commerce.records import Record
from payonce_model.payments.records import Payment
from payonce_spec.describing import describe_payment
from payonce_spec.invariants.books import Posting
from payonce_spec.invariants.orders import Approved, Claim, Repaid, Sale, SoldLine
from payonce_spec.invariants.pools import PriceHistory, PricePeriod


def describe_order(
    order: Order,
    children: Sequence[Record],
    payment: Payment | None,
    postings: Iterable[Posting],
    open_case_ids: Container[str | None],
) -> Sale:
    """`children` are the records whose parent it is; `postings` name it as their cause."""
    approvals = (c for c in children if isinstance(c, Approval) and c.id == order.approval_id)
    return Sale(
        id=order.id,
        state=order.state.value,
        customer_id=order.customer_id,
        revision=order.revision,
        currency=order.currency,
        total=order.total,
        was_paid=order.paid_at is not None,
        lines=tuple(
            SoldLine(n.quantity, n.unit_price, n.discount, n.returned) for n in order.lines
        ),
        claims=tuple(_claims(order)),
        card_amount=sum(tender.amount for tender in order.tenders if tender.wallet_id is None),
        approval=next(
            (Approved(a.customer_id, a.revision, a.total, a.state) for a in approvals), None
        ),
        payment=describe_payment(payment) if payment else None,
        own_refund_ids=order.refund_ids,
        repaid=tuple(_repaid(children)),
        fulfilment=next((c.state.value for c in children if isinstance(c, Fulfilment)), None),
        postings=tuple(postings),
        in_open_case=order.case_amount if order.case_id in open_case_ids else 0,
        is_due=order.due_at is not None,
        refunded_elsewhere=payment.refunded_elsewhere if payment else 0,
    )


def _claims(order: Order) -> Iterator[Claim]:
    if not order.is_holding and order.paid_at is None:
        return
    for line in order.lines:
        if line.stock_pool_id:
            yield Claim(line.stock_pool_id, ITEM, line.quantity, line.restocked)
    for use in order.uses:
        yield Claim(use.pool_id, use.unit, use.amount, 0)
    for tender in order.tenders:
        if tender.wallet_id:
            yield Claim(
                tender.wallet_id, order.currency, tender.amount, tender.returned - tender.withheld
            )


def _repaid(children: Sequence[Record]) -> Iterator[Repaid]:
    for child in children:
        if isinstance(child, Return) or (isinstance(child, Cancellation) and child.accepted_at):
            to_card = sum(each.amount for each in child.repayments if each.wallet_id is None)
            yield Repaid(child.state == "completed", child.amount - to_card, to_card)


def describe_prices(product: Product, children: Sequence[Record]) -> PriceHistory:
    prices = (child for child in children if isinstance(child, Price))
    periods = (PricePeriod(p.amount or 0, p.live_at, p.ended_at) for p in prices if p.live_at)
    return PriceHistory(product.price, tuple(periods))
