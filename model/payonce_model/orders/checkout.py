"""Checkout: one commit that uses the approval, places every hold and opens the payment."""

from collections.abc import Sequence
from dataclasses import dataclass

from payonce_model.core import recovery
from payonce_model.core.amount_limits import AmountLimits, strictest
from payonce_model.core.draft import Draft
from payonce_model.core.pools import Balance, Flow, Portion
from payonce_model.core.records import Record, derived_id, evolve
from payonce_model.core.refusals import Invalid
from payonce_model.lifecycles.approval import USED
from payonce_model.orders import following, pricing, promotions, repaying, tenders, wallets
from payonce_model.orders.products import ITEM, Product, out_of_stock
from payonce_model.orders.records import Approval, Line, Order, Tender
from payonce_model.payments.decide import open_payment
from payonce_model.payments.methods import account_of, require_usable_ways
from payonce_model.payments.records import Fallback, Payment, PaymentParams


@dataclass(frozen=True)
class Checkout:
    order_id: str
    approval_id: str
    # For the payment, if the wallets leave anything for a card.
    payment_id: str
    wallet_ids: tuple[str, ...] = ()
    payment_method: str | None = None
    return_url: str | None = None
    off_session: bool = False
    save_method: bool = False
    link_id: str | None = None
    provider_account: str | None = None
    fallbacks: tuple[Fallback, ...] = ()


def check_out(draft: Draft, command: Checkout) -> Order:
    draft.need(Record, [command.order_id, command.approval_id])
    order = draft.read(Order, command.order_id)
    approval = draft.read(Approval, command.approval_id)
    if approval.parent_id != order.id:
        raise pricing.mismatch("This approval is for another order.")
    if approval.state is USED:
        raise pricing.mismatch(
            "This approval has been used. Read the order to see what came of it."
        )
    pricing.require_open(order, "checked out")
    pricing.require_no_cancellation(draft, order)
    whole = _params(order, order.total, command)
    require_usable_ways(draft, whole)
    recovery.require_not_paid_before(draft, order.id)
    if command.wallet_ids:
        recovery.require_no_hold(draft)
    held = hold_goods(draft, order, approval, pricing.approved_lines(draft, order, approval))
    offers = _offers(draft, order, command.wallet_ids)
    held = hold_tenders(draft, held, tenders.divide(order.total, offers, _limits(draft, whole)))
    if not held.card_amount:
        return start(draft, held, None)
    drawn = (f"{each.wallet_id}={each.amount}" for each in held.tenders if each.wallet_id)
    terms = approval.id, contents_of(order), *drawn
    params = evolve(whole, amount=held.card_amount)
    return start(draft, held, open_payment(draft, command.payment_id, params, terms))


def _limits(draft: Draft, params: PaymentParams) -> AmountLimits:
    """The card's part is fixed before it is known which account will take it."""
    accounts = account_of(draft, params), *(way.provider_account for way in params.fallbacks)
    return strictest([draft.policy.at(each).limits_of(params.currency) for each in accounts])


def contents_of(order: Order) -> str:
    """Changes with any edit that changes what is bought, or for how much."""
    units = ((line.sku, line.quantity) for line in order.lines)
    added = ((each.kind.value, each.amount, each.sku) for each in order.adjustments)
    return derived_id("of", order.total, order.promotion_code, *units, *added)


def hold_goods(draft: Draft, order: Order, approval: Approval, lines: tuple[Line, ...]) -> Order:
    """This and `hold_tenders` return the order as `start` will save it."""
    draft.fire(approval, "use", "for a checkout", used_at=draft.now)
    code = order.promotion_code
    uses = promotions.hold_use(draft, code, order.customer_id, order.id) if code else ()
    _hold_stock(draft, order, lines)
    return evolve(order, lines=lines, approval_id=approval.id, uses=uses, is_holding=True)


def hold_tenders(draft: Draft, order: Order, paying: tuple[Tender, ...]) -> Order:
    for tender in paying:
        if tender.wallet_id:
            wallets.move(draft, Flow.HOLD, tender.wallet_id, tender.amount, order.id)
    return evolve(order, tenders=paying)


def start(draft: Draft, held: Order, payment: Payment | None) -> Order:
    card = repaying.card_of(held, payment) if payment else None
    reason = f"a checkout began under {held.approval_id}"
    order = draft.revise(held, reason, "checkout_started", card=card)
    return following.follow(draft, order, payment) if payment else following.be_paid(draft, order)


def _hold_stock(draft: Draft, order: Order, lines: Sequence[Line]) -> None:
    wanted = [
        Portion(line.stock_pool_id, ITEM, line.quantity) for line in lines if line.stock_pool_id
    ]
    draft.need(Balance, (items.pool_id for items in wanted))
    for items in wanted:
        refusal = out_of_stock(draft, draft.read(Product, items.pool_id))
        draft.take(Flow.HOLD, items, order.id, refusal)


def _offers(draft: Draft, order: Order, wallet_ids: Sequence[str]) -> list[Tender]:
    """What each wallet can pay, in the order given."""
    offers, rest = [], order.total
    for wallet_id in wallet_ids:
        wallet = wallets.read(draft, wallet_id)
        if wallet.currency != order.currency:
            raise Invalid(f"{wallet.id} is in {wallet.currency}, the order in {order.currency}.")
        if wallet.customer_id not in (None, order.customer_id):
            raise Invalid(f"{wallet.id} is another customer's.")
        if not rest:
            continue
        # The card must not silently pay in place of a wallet that the customer counted on.
        if not (amount := min(rest, draft.balance(wallet.id).free)):
            raise wallets.insufficient(draft, wallet)
        offers.append(Tender(wallet.id, amount))
        rest -= amount
    return offers


def _params(order: Order, amount: int, command: Checkout) -> PaymentParams:
    return PaymentParams(
        amount,
        order.currency,
        order.customer_id,
        metadata=(("order_id", order.id),),
        payment_method=command.payment_method,
        return_url=command.return_url,
        owner_id=order.id,
        off_session=command.off_session,
        save_method=command.save_method,
        link_id=command.link_id,
        provider_account=command.provider_account,
        fallbacks=command.fallbacks,
    )
