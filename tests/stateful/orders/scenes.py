"""Set pieces: two requests that have each checked and not yet acted, and orders in mid-life."""

from functools import partial

from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState
from payonce_spec import provider
from tests.stateful.orders.shop import LIFETIME_SECONDS


def _two_buyers(shop, stock=9, cap=None, money=None, customer_id=None):
    mug = shop.product(333, stock)
    promotion, wallets = cap and shop.promotion(cap), [shop.wallet(money)] if money else []
    for via in "AB":
        order = shop.order({mug.sku: 1}, promotion, customer_id)
        shop.check_out(via, shop.approve(order), wallets)


def _one_order_twice(shop, approvals):
    order = shop.order({shop.product(333, 9).sku: 1}, shop.promotion(1))
    given = [shop.approve(order) for _ in range(approvals)]
    shop.check_out("A", given[0])
    shop.check_out("B", given[-1])


def _overtaken(shop, by):
    """Something changes between a checkout's checks and its commit."""
    mug, promotion, wallet = shop.product(333, 9), shop.promotion(9), shop.wallet(100)
    order = shop.order({mug.sku: 1}, promotion)
    shop.check_out("B", shop.approve(order), [wallet])
    match by:
        case "edit":
            shop.ask(f"/orders/{order.id}/edit", lines=[{"sku": mug.sku, "quantity": 2}])
        case "price":
            shop.ask(f"/products/{mug.id}/prices", list_price=350)
        case "promotion_ended":
            shop.ask(f"/promotions/{promotion.id}/end")
        case "wallet_spent":
            shop.ask(f"/wallets/{wallet.id}/entries", type="spend", amount=100)
        case "cancellation":
            shop.ask(f"/orders/{order.id}/cancellations")
        case "expiry":
            shop.advance(LIFETIME_SECONDS)
            shop.poll("A")


RACES = {
    "last_stock": partial(_two_buyers, stock=1),
    "last_use": partial(_two_buyers, cap=1),
    "customers_last_use": partial(_two_buyers, cap=9, customer_id="regular"),
    "one_wallet": partial(_two_buyers, money=200),
    "one_approval": partial(_one_order_twice, approvals=1),
    "two_approvals": partial(_one_order_twice, approvals=2),
    **{
        by: partial(_overtaken, by=by)
        for by in ("edit", "price", "promotion_ended", "wallet_spent", "cancellation", "expiry")
    },
}


def _buy(shop, fate="ok", money=101, currency="USD"):
    shop.open_all()
    quantities = {shop.product(333, 3, currency).sku: 2, shop.product(105, 9, currency).sku: 1}
    added = [{"kind": "tax", "amount": 70}, {"kind": "shipping", "amount": 50}]
    order = shop.order(quantities, shop.promotion(2), adjustments=added * (currency == "USD"))
    shop.check_out("A", shop.approve(order), [shop.wallet(money, currency)])
    if shop.network.traits.two_step:
        shop.run_to_call(0, "ok")
    shop.run_to_call(0, fate)
    shop.open_all()
    return shop.shelves.records[order.id]


def _try_again(shop):
    shop.check_out("B", shop.approve(_buy(shop, "declined")), shop.shelves.all("wallet")[-1:])


def _accept(shop, order):
    asked = shop.ask(f"/orders/{order.id}/cancellations")
    shop.begin("A", f"/cancellations/{asked.id}/accept")


def _cancel(shop, charge, afterwards):
    _accept(shop, _buy(shop, charge))
    shop.open_all(afterwards)


def _charge_wins(shop):
    """The customer passes 3-D Secure just before the cancel reaches the provider."""
    order, network = _buy(shop, "challenged"), shop.network
    _accept(shop, order)
    (charge,) = network.books_of(order.card.payment_id).charges
    network.change(charge, provider.conclude_charge, provider.Verdict.APPROVE, network.traits)


def _return_one(shop, fate="ok", then=None, **buying):
    order = _buy(shop, **buying)
    shop.begin(
        "A", f"/orders/{order.id}/returns", lines=[{"sku": order.lines[0].sku, "quantity": 1}]
    )
    shop.open_all(fate)
    if then:
        then(shop, order)


def _return_the_rest(shop, order):
    lines = [{"sku": line.sku, "quantity": 1} for line in order.lines]
    shop.begin("B", f"/orders/{order.id}/returns", lines=lines)


def _return_too_much(shop, order):
    shop.ask(f"/orders/{order.id}/returns", lines=[{"sku": order.lines[0].sku, "quantity": 2}])


def _return_all(shop):
    order = _buy(shop)
    lines = [{"sku": line.sku, "quantity": line.quantity} for line in order.lines]
    shop.begin("A", f"/orders/{order.id}/returns", lines=lines)


def _after_buying(shop, *verbs):
    order = _buy(shop)
    for verb in verbs:
        shop.ask(f"/orders/{order.id}/{verb}")


def _hear(shop, seen, happening, *arguments):
    shop.network.change(seen, happening, *arguments)
    shop.deliver("A", len(shop.network.events) - 1)
    shop.open_all()


def _books(shop, order):
    return shop.network.books_of(order.card.payment_id)


def _resolve(shop, order, paid_elsewhere):
    payment = shop.witness.records[order.card.payment_id]
    case_ids = [shop.shelves.records[order.id].case_id, *(c.case_id for c in payment.cases)]
    shop.resolve("A", next(filter(None, case_ids)), paid_elsewhere)
    shop.open_all()


def _resolve_and_return(shop, order, paid_elsewhere):
    _resolve(shop, order, paid_elsewhere)
    _return_the_rest(shop, order)
    shop.open_all()


def _bounce_and_resolve(shop, order, paid_elsewhere):
    _hear(shop, _books(shop, order).refunds[0], provider.move_refund, RefundState.RETURNED)
    _resolve(shop, order, paid_elsewhere)
    _reissue(shop, order)


def _reissue(shop, order):
    payment = shop.witness.records[order.card.payment_id]
    path = f"/refunds/{payment.refunds[0].id}/reissue"
    shop.request("A", "reissue", path, {}, shop.new_id("key"), payment.id)


def _bounce_and_charge_back(shop, order):
    (refund,) = _books(shop, order).refunds
    _hear(shop, refund, provider.move_refund, RefundState.RETURNED)
    _hear(shop, _books(shop, order).charges[0], provider.open_dispute, refund.amount)
    _hear(shop, _books(shop, order).disputes[0], provider.move_dispute, DisputeState.LOST)
    shop.ask(f"/orders/{order.id}/ship")


def _bounce_and_lose_everything(shop, order):
    _hear(shop, _books(shop, order).refunds[0], provider.move_refund, RefundState.RETURNED)
    _hear(shop, _books(shop, order).charges[0], provider.open_dispute, order.card_amount)
    _hear(shop, _books(shop, order).disputes[0], provider.move_dispute, DisputeState.LOST)
    _reissue(shop, order)
    shop.open_all()


def _resolve_twice(shop, order):
    for via in "AB":
        shop.resolve(via, shop.shelves.records[order.id].case_id)
    shop.open_all()


def _bounce_and_refund(shop, order):
    _hear(shop, _books(shop, order).refunds[0], provider.move_refund, RefundState.RETURNED)
    body = {"payment_id": order.card.payment_id, "amount": 100}
    shop.request("A", "refund", "/refunds", body, shop.new_id("key"), order.card.payment_id)
    shop.open_all()


def _charge_back(shop, excess=0):
    order = _buy(shop)
    _hear(shop, _books(shop, order).charges[0], provider.open_dispute, order.card_amount + excess)
    _hear(shop, _books(shop, order).disputes[0], provider.move_dispute, DisputeState.LOST)
    shop.ask(f"/orders/{order.id}/ship")
    return order


def _charged_back_and_canceled(shop):
    _accept(shop, _charge_back(shop, excess=30))
    shop.open_all()


OPENINGS = {
    "paid": _buy,
    "paid_by_wallet": partial(_buy, money=900),
    "challenged": partial(_buy, fate="challenged"),
    "declined": partial(_buy, fate="declined"),
    "tried_again": _try_again,
    "charged_unknown": partial(_buy, fate="error_after_effect"),
    "charge_on_its_way": partial(_buy, fate="lands_late"),
    "shipped": lambda shop: _after_buying(shop, "ship"),
    "delivered": lambda shop: _after_buying(shop, "ship", "deliver"),
    "asked_to_cancel": lambda shop: _after_buying(shop, "cancellations"),
    "charge_wins": _charge_wins,
    "canceled_while_unknown": partial(_cancel, charge="lands_late", afterwards="not_processed"),
    "refund_unknown": partial(_cancel, charge="ok", afterwards="error_after_effect"),
    "refund_failed": partial(_cancel, charge="ok", afterwards="declined"),
    "partly_returned": partial(_return_one, then=_return_too_much),
    "returned": _return_all,
    "repaying": partial(_return_one, fate="deferred"),
    "returned_while_repaying": partial(_return_one, fate="deferred", then=_return_the_rest),
    "canceled_while_repaying": partial(_return_one, fate="deferred", then=_accept),
    **{
        f"{name}_{ending}": partial(_return_one, fate=fate, then=partial(then, paid_elsewhere=paid))
        for name, fate, then in (
            ("failed_refund", "declined", _resolve_and_return),
            ("returned_refund", "ok", _bounce_and_resolve),
        )
        for ending, paid in (("resolved", False), ("paid_elsewhere", True))
    },
    "returned_refund_charged_back": partial(_return_one, then=_bounce_and_charge_back),
    "returned_refund_sent_directly": partial(_return_one, then=_bounce_and_refund),
    "returned_refund_overtaken": partial(_return_one, then=_bounce_and_lose_everything),
    "resolved_twice": partial(_return_one, fate="declined", then=_resolve_twice),
    "charged_back": _charge_back,
    "charged_back_and_canceled": _charged_back_and_canceled,
    "card_under_its_minimum": partial(_buy, money=690, currency="KWD"),
    "returned_in_multiples": partial(_return_one, currency="KWD"),
}
