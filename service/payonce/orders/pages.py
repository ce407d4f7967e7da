"""The console's pages for orders and wallets."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from msgspec import Struct

from payonce.db.paging import Window
from payonce.features import KINDS
from payonce.kernel import records
from payonce.kernel.records import show_page
from payonce.settlement.payout_queries import payouts_of
from payonce.web.console.records import filtered_page
from payonce.web.console.routing import page
from payonce.web.console.timeline import timeline_of
from payonce.web.console.visit import MAX_ROWS, PAGE_ROWS, Answer, Visit
from payonce_model.core.records import Record
from payonce_model.lifecycles.cancellation import CancellationState
from payonce_model.lifecycles.fulfilment import UNFULFILLED
from payonce_model.lifecycles.order import OrderState
from payonce_model.lifecycles.wallet import WalletState
from payonce_model.orders.aftersales import why_not_to_ship
from payonce_model.orders.records import Approval, Cancellation, Fulfilment, Order, Return
from payonce_model.orders.wallets import Wallet
from payonce_model.payments.records import Payment


@dataclass(frozen=True, slots=True)
class Hold:
    name: str
    amount: int
    wallet_id: str | None = None


@page("GET", "/commerce/orders")
async def list_orders(visit: Visit) -> Answer:
    listed = await filtered_page(visit, Order, OrderState)
    ours, oldest = (visit.kernel, visit.caller.merchant), Window(PAGE_ROWS, oldest_first=True)
    unfinished = [
        await show_page(*ours, Cancellation, oldest, state=each)
        for each in (CancellationState.ACCEPTED, CancellationState.REQUESTED)
        if not listed["customer_id"]
    ]
    return visit.render("orders", unfinished=unfinished, **listed)


@page("GET", "/commerce/orders/{order_id}")
async def show_order(visit: Visit) -> Answer:
    database, merchant = visit.database, visit.caller.merchant
    order = await records.load(visit.kernel, merchant, Order, visit.path("order_id"))
    family: list[Record] = [order]
    for kind in (Approval, Fulfilment, Cancellation, Return):
        found = await records.list_records(
            visit.kernel, merchant.id, kind, Window(MAX_ROWS), parent_id=order.id
        )
        family += found.data[::-1]
    moments, is_cut = await timeline_of(visit, family)
    payment = (
        await visit.kernel.load(merchant.id, Payment, order.card.payment_id) if order.card else None
    )
    views: dict[str, list[Any]] = defaultdict(list)
    for record in family:
        views[record.noun].append(_view(record))
    is_unshipped = any(record.state is UNFULFILLED for record in family)
    return visit.render(
        "order",
        order=_view(order),
        cancellations=views[Cancellation.noun],
        returns=views[Return.noun],
        fulfilments=views[Fulfilment.noun],
        holds=_holds(order),
        tenders=order.tenders,
        card=order.card,
        went_back=_went_back(payment) if payment else {},
        not_to_ship=is_unshipped and why_not_to_ship(order),
        payouts=await payouts_of(database, merchant.id, payment) if payment else [],
        moments=moments,
        is_trail_cut=is_cut,
    )


def _view(record: Record) -> Struct:
    return KINDS[record.noun].view_of(record)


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


@page("GET", "/commerce/wallets")
async def list_wallets(visit: Visit) -> Answer:
    return visit.render("wallets", **await filtered_page(visit, Wallet, WalletState))


@page("GET", "/commerce/wallets/{wallet_id}")
async def show_wallet(visit: Visit) -> Answer:
    ours = visit.kernel, visit.caller.merchant
    wallet = await records.load(*ours, Wallet, visit.path("wallet_id"))
    moments, is_cut = await timeline_of(visit, [wallet])
    return visit.render(
        "wallet",
        wallet=await records.show(*ours, Wallet, wallet.id),
        postings=await records.list_transfers(
            visit.database, visit.merchant_id, wallet.id, visit.window()
        ),
        moments=moments,
        is_trail_cut=is_cut,
    )
