"""The console's pages for orders and wallets."""

from typing import Any, NamedTuple

from litestar import Router, get
from litestar.params import FromPath
from litestar.response import Template

from payonce.db.paging import Window
from payonce.kernel import records
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce.orders import actions
from payonce.orders.schemas import order_view
from payonce.settlement.payout_queries import payouts_of
from payonce.web.console.handlers import MAX_ROWS, PAGE_ROWS, Injected
from payonce.web.console.records import RecordListing, timeline_of
from payonce_model.collecting.records import PaymentLink
from payonce_model.core.pools import Balance
from payonce_model.lifecycles.cancellation import CancellationState
from payonce_model.lifecycles.fulfilment import UNFULFILLED
from payonce_model.lifecycles.order import ORDER, OrderState
from payonce_model.lifecycles.wallet import WalletState
from payonce_model.orders.aftersales import why_not_to_ship
from payonce_model.orders.records import Approval, Cancellation, Fulfilment, Order, Return
from payonce_model.orders.wallets import Wallet
from payonce_model.payments.records import Payment

RECORD_KINDS = (Order, Wallet)
ACTIONS = actions.ACTIONS

_HEADLINES = {
    ("approval", "created"): ("The customer approved the order", "plain"),
    ("fulfilment", "created"): ("The order is ready to ship", "plain"),
    ("cancellation", "created"): ("A cancellation was requested", "plain"),
    ("return", "created"): ("Goods were returned", "plain"),
    ("order", "paid"): ("The order was paid", "good"),
    ("approval", "used"): ("The approval was used", "quiet"),
    ("fulfilment", "shipped"): ("The order was shipped", "plain"),
    ("fulfilment", "delivered"): ("The order was delivered", "good"),
    ("fulfilment", "canceled"): ("Nothing will be shipped", "plain"),
    ("cancellation", "accepted"): ("The cancellation was accepted", "warn"),
    ("cancellation", "completed"): ("The cancellation is finished", "good"),
    ("return", "completed"): ("Nothing more is owed for the return", "good"),
    ("wallet", "expired"): ("The wallet expired", "warn"),
}


class Hold(NamedTuple):
    name: str
    amount: int
    wallet_id: str | None = None


@get("/orders")
async def list_orders(
    kernel: Injected[Kernel], merchant: Injected[Merchant], listing: Injected[RecordListing]
) -> Template:
    context = await listing.context(Order, OrderState)
    oldest = Window(PAGE_ROWS, oldest_first=True)
    context["unfinished"] = [
        await records.show_page(kernel, merchant, Cancellation, oldest, state=each)
        for each in (CancellationState.ACCEPTED, CancellationState.REQUESTED)
        if not listing.customer
    ]
    return Template("orders.html", context=context)


@get("/orders/{order_id:str}")
async def show_order(
    kernel: Injected[Kernel], merchant: Injected[Merchant], order_id: FromPath[str]
) -> Template:
    order = await records.load(kernel, merchant, Order, order_id)
    children: dict[str, list[Any]] = {}
    for kind in (Approval, Fulfilment, Cancellation, Return):
        found = await records.show_page(
            kernel, merchant, kind, Window(MAX_ROWS), parent_id=order.id
        )
        children[kind.noun] = found.data[::-1]
    nouns = {each.id: noun for noun, views in children.items() for each in views}
    payment = await kernel.load(merchant.id, Payment, order.card.payment_id) if order.card else None
    is_unshipped = any(each.state is UNFULFILLED for each in children[Fulfilment.noun])
    ours, latest = (kernel, merchant), Window(PAGE_ROWS)
    context = {
        "order": order_view(order, Balance()),
        "cancellations": children[Cancellation.noun],
        "returns": children[Return.noun],
        "fulfilments": children[Fulfilment.noun],
        "holds": _holds(order),
        "tenders": order.tenders,
        "card": order.card,
        "went_back": _went_back(payment) if payment else {},
        "refunds": {each.id: each for each in payment.refunds} if payment else {},
        "links": (await records.show_page(*ours, PaymentLink, latest, parent_id=order.id)).data,
        "can_return": ORDER.allows("return_all", order.state),
        "can_cancel": ORDER.allows("cancel", order.state) and (is_unshipped or not order.paid_at),
        "not_to_ship": is_unshipped and why_not_to_ship(order),
        "payouts": await payouts_of(kernel.database, merchant.id, payment) if payment else [],
        "timeline": await timeline_of(kernel, merchant, {order.id: order.noun} | nouns, _HEADLINES),
    }
    return Template("order.html", context=context)


def _went_back(payment: Payment) -> dict[str, int]:
    return {
        "Refunded": payment.amount_paid_back,
        "Charged back": payment.amount_charged_back,
        "Paid elsewhere": payment.amount_paid_elsewhere,
        "In dispute": payment.amount_disputed,
    }


def _holds(order: Order) -> list[Hold]:
    if not order.is_holding:
        return []
    code = order.promotion_code
    return [
        *(Hold(f"Stock of {n.sku}", n.quantity) for n in order.lines if n.stock_pool_id),
        *([Hold(f"Use of {code}", 1)] if code else []),
        *(
            Hold("Wallet", tender.amount, tender.wallet_id)
            for tender in order.tenders
            if tender.wallet_id
        ),
    ]


@get("/wallets")
async def list_wallets(listing: Injected[RecordListing]) -> Template:
    return Template("records.html", context=await listing.context(Wallet, WalletState))


@get("/wallets/{wallet_id:str}")
async def show_wallet(
    kernel: Injected[Kernel],
    merchant: Injected[Merchant],
    window: Injected[Window],
    wallet_id: FromPath[str],
) -> Template:
    context = {
        "wallet": await records.show(kernel, merchant, Wallet, wallet_id),
        "postings": await records.list_transfers(kernel.database, merchant.id, wallet_id, window),
        "timeline": await timeline_of(kernel, merchant, {wallet_id: Wallet.noun}, _HEADLINES),
    }
    return Template("wallet.html", context=context)


router = Router("/commerce", route_handlers=[list_orders, show_order, list_wallets, show_wallet])
