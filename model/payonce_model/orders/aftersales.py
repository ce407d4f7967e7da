"""What can follow a checkout: fulfilment, returns and cancellation."""

from collections.abc import Mapping, Sequence

from payonce_model.core.amount_limits import AmountLimits
from payonce_model.core.draft import Draft
from payonce_model.core.pools import Flow, Portion
from payonce_model.core.records import evolve
from payonce_model.core.refusals import Invalid, Refusal, RefusalCode, illegal
from payonce_model.lifecycles.fulfilment import UNFULFILLED
from payonce_model.lifecycles.order import ORDER
from payonce_model.orders import following, repaying, tenders
from payonce_model.orders.pricing import require_no_cancellation
from payonce_model.orders.products import ITEM
from payonce_model.orders.records import (
    Cancellation,
    Fulfilment,
    Order,
    Repayment,
    Return,
    Units,
    card_part,
)
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Cancel
from payonce_model.payments.records import Payment


def ship(draft: Draft, order_id: str, tracking: str | None) -> Fulfilment:
    order = draft.read(Order, order_id)
    require_no_cancellation(draft, order)
    fulfilment = _fulfilment(draft, order)
    if fulfilment.state is UNFULFILLED and (reason := why_not_to_ship(order)):
        raise illegal(reason)
    return draft.fire(fulfilment, "ship", "on request", tracking=tracking, shipped_at=draft.now)


def why_not_to_ship(order: Order) -> str | None:
    """A partial refund is goodwill, and no reason."""
    if order.is_payment_reversed:
        return (
            "This order cannot ship: its whole payment was refunded or charged back, or is being "
            "refunded. Cancel it to give back its stock and repay any wallets."
        )
    if order.card and order.card.is_disputed:
        return "This order cannot ship while its payment is disputed."
    return None


def deliver(draft: Draft, order_id: str) -> Fulfilment:
    fulfilment = _fulfilment(draft, draft.read(Order, order_id))
    return draft.fire(fulfilment, "deliver", "on request", delivered_at=draft.now)


def _fulfilment(draft: Draft, order: Order) -> Fulfilment:
    if not order.fulfilment_id:
        raise illegal("This order has not been paid.")
    return draft.read(Fulfilment, order.fulfilment_id)


def _refund_limits(draft: Draft, order: Order) -> AmountLimits:
    """A refund goes to the account that took the money."""
    payment = draft.get(Payment, order.card.payment_id) if order.card else None
    policy = draft.policy.at(payment.account.name) if payment else draft.policy
    return policy.limits_of(order.currency)


def take_back(
    draft: Draft, order_id: str, id: str, lines: Sequence[Units], *, restock: bool
) -> Return:
    order = draft.read(Order, order_id)
    if not ORDER.allows("return_all", order.state):
        raise illegal(f"An order that is {order.state} has nothing to return.")
    require_no_cancellation(draft, order)
    kept = _kept(order)
    for units in lines:
        if units.sku not in kept:
            raise Invalid(f"This order has no line for {units.sku}.")
        if units.quantity > kept[units.sku]:
            detail = f"{kept[units.sku]} of {units.sku} can still be returned."
            raise Refusal(RefusalCode.RETURN_EXCEEDS_ORDER, detail)
    order = _return_units(draft, order, {u.sku: u.quantity for u in lines}, restock=restock)
    order, repayments = tenders.repay(draft, order, _refund_limits(draft, order))
    taken_back = Return(
        id=id,
        parent_id=order.id,
        customer_id=order.customer_id,
        lines=tuple(lines),
        restock=restock,
        repayments=repayments,
        amount_owed=card_part(repayments),
        payment_id=order.card.payment_id if order.card else None,
    )
    draft.add(taken_back, "on request")
    order = _awaiting(order, id)
    if not any(_kept(order).values()):
        order = draft.fire(order, "return_all", f"by {id}")
        if (fulfilment := _fulfilment(draft, order)).state is UNFULFILLED:
            draft.fire(fulfilment, "cancel", "nothing is left to ship")
    elif ORDER.allows("return_part", order.state):
        order = draft.fire(order, "return_part", f"by {id}")
    else:
        order = draft.revise(order, f"more was returned, by {id}")
    repaying.pursue(draft, order)
    return draft.read(Return, id)


def _awaiting(order: Order, id: str) -> Order:
    repaying_ids, waiting_ids = (*order.repaying_ids, id), (*order.waiting_ids, id)
    return evolve(order, repaying_ids=repaying_ids, waiting_ids=waiting_ids)


def _kept(order: Order) -> dict[str, int]:
    return {line.sku: line.quantity - line.returned for line in order.lines}


def _return_units(
    draft: Draft, order: Order, quantities: Mapping[str, int], *, restock: bool
) -> Order:
    """The caller repays them, and stores the order."""
    lines = []
    for line in order.lines:
        units = quantities.get(line.sku, 0)
        restocked = units if restock else 0
        if line.stock_pool_id:
            draft.move(Flow.RESTORE, Portion(line.stock_pool_id, ITEM, restocked), order.id)
        lines.append(
            evolve(line, returned=line.returned + units, restocked=line.restocked + restocked)
        )
    return evolve(order, lines=tuple(lines))


def request_cancellation(draft: Draft, order_id: str, id: str, reason: str | None) -> Cancellation:
    order = draft.read(Order, order_id)
    if not ORDER.allows("cancel", order.state):
        raise illegal(f"An order that is {order.state} cannot be canceled.")
    require_no_cancellation(draft, order)
    if order.fulfilment_id and _fulfilment(draft, order).state is not UNFULFILLED:
        raise illegal("This order has shipped. Take it back with a return.")
    draft.revise(order, f"{id} asks to cancel it", cancellation_id=id)
    asked = Cancellation(id=id, parent_id=order.id, customer_id=order.customer_id, reason=reason)
    return draft.add(asked, "on request")


def reject_cancellation(draft: Draft, id: str) -> Cancellation:
    return draft.fire(draft.read(Cancellation, id), "reject", "on request", rejected_at=draft.now)


def accept_cancellation(draft: Draft, id: str) -> Cancellation:
    """While it was requested, nothing could be shipped or returned."""
    cancellation = draft.read(Cancellation, id)
    if cancellation.accepted_at or cancellation.rejected_at:
        raise illegal(f"This cancellation is {cancellation.state} already.")
    order = draft.read(Order, cancellation.parent_id)
    repayments: tuple[Repayment, ...] = ()
    if order.fulfilment_id:
        draft.fire(_fulfilment(draft, order), "cancel", f"by {id}")
        order = _return_units(draft, order, _kept(order), restock=True)
        # Each tender gets all that it has left, so nothing needs rounding.
        order, repayments = tenders.repay(draft, order, AmountLimits())
        for use in order.uses:
            draft.move(Flow.RESTORE, use, order.id)
        order = evolve(order, uses=())
    draft.fire(
        cancellation,
        "accept",
        "on request",
        accepted_at=draft.now,
        repayments=repayments,
        amount_owed=card_part(repayments),
        payment_id=order.card.payment_id if order.card and order.tenders else None,
    )
    order = draft.fire(_awaiting(order, id), "cancel", f"by {id}")
    if order.card and order.card.is_open:
        # The holds stay until the payment ends, or succeeds all the same and is refunded.
        following.follow(draft, order, decide(draft, order.card.payment_id, Cancel()))
    else:
        repaying.pursue(draft, order)
    return draft.read(Cancellation, id)
