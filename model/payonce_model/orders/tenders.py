"""How an order's money is divided between its wallets and its card, on the way in and back."""

from collections.abc import Sequence

from payonce_model.core.amount_limits import AmountLimits
from payonce_model.core.draft import Draft
from payonce_model.core.records import evolve
from payonce_model.orders import wallets
from payonce_model.orders.allocation import allocate, fill_from_last, share, value_of_units
from payonce_model.orders.records import AdjustmentKind, Order, Repayment, Tender


def divide(total: int, offers: Sequence[Tender], limits: AmountLimits) -> tuple[Tender, ...]:
    """The card pays what the wallets leave. The last wallets pay less if it cannot take that."""
    if not (rest := total - sum(offer.amount for offer in offers)):
        return tuple(offers)
    by_card = min(total, limits.round_up(max(rest, limits.minimum_charge)))
    spared = fill_from_last(by_card - rest, [offer.amount for offer in offers])
    drawn = (Tender(o.wallet_id, o.amount - less) for o, less in zip(offers, spared, strict=True))
    return (*(tender for tender in drawn if tender.amount), Tender(None, by_card))


def repay(draft: Draft, order: Order, limits: AmountLimits) -> tuple[Order, tuple[Repayment, ...]]:
    """Share out what the returned units cost, less what earlier returns shared out.

    Wallets get their shares here, and the card's becomes due. The caller stores the order.
    """
    amount = max(0, _value_returned(order) - sum(tender.returned for tender in order.tenders))
    tenders = tuple(
        evolve(t, returned=t.returned + part, withheld=t.withheld + (part if t.wallet_id else 0))
        for t, part in zip(order.tenders, _shares(order, amount, limits), strict=True)
    )
    shared, repayments = release_withheld(draft, evolve(order, tenders=tenders))
    to_card = shared.due_to_card - order.due_to_card
    return shared, (*repayments, Repayment(None, to_card)) if to_card else repayments


def _value_returned(order: Order) -> int:
    """Tax goes back with its goods. The order's shipping goes back only with the last of them."""
    if all(line.returned == line.quantity for line in order.lines):
        return order.total
    lines = {line.sku: line for line in order.lines}
    value = goods = sum(value_of_units(n.total, n.quantity, 0, n.returned) for n in order.lines)
    for each in order.adjustments:
        if line := lines.get(each.sku or ""):
            value += share(each.amount, line.returned, line.quantity)
        elif each.kind is AdjustmentKind.TAX:
            value += share(each.amount, goods, order.subtotal - order.discount)
    return value


def _shares(order: Order, amount: int, limits: AmountLimits) -> list[int]:
    """In proportion to what each tender has yet to get back, but the card's must be refundable.

    It is rounded down, and the wallets take the difference. If they have too little left for
    that, it is rounded up, and a later return repays that much less.
    """
    left = [tender.amount - tender.returned for tender in order.tenders]
    parts = allocate(amount, left)
    if not order.card_amount or not (odd := (order.due_to_card + parts[-1]) % limits.step):
        return parts
    *wallets_left, card_left = left
    to_card = parts[-1] - odd
    if to_card < max(0, amount - sum(wallets_left)):
        to_card = min(card_left, to_card + limits.step)
    return [*allocate(max(0, amount - to_card), wallets_left), to_card]


def release_withheld(draft: Draft, order: Order) -> tuple[Order, tuple[Repayment, ...]]:
    """Repay the wallets, as far as the customer then has no more back than they paid.

    A card can get back more than it paid, as when a refunded payment is charged back too.
    """
    if not order.amount_withheld:
        return order, ()
    to_card = order.card.paid_back + order.card.undecided if order.card else 0
    room = max(0, order.total - max(to_card, order.card_amount) - order.given_to_wallets)
    tenders, repayments = [], []
    parts = fill_from_last(room, [tender.withheld for tender in order.tenders])
    for tender, part in zip(order.tenders, parts, strict=True):
        tenders.append(evolve(tender, withheld=tender.withheld - part))
        if tender.wallet_id and part:
            to = wallets.give_back(draft, tender.wallet_id, part, order.id)
            repayments.append(Repayment(to, part))
    return evolve(order, tenders=tuple(tenders)), tuple(repayments)
