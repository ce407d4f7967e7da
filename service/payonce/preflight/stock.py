"""One real checkout on a scratch database, judged by the stock before and after it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from tempfile import TemporaryDirectory

from payonce.clock import Clock
from payonce.commerce.loop import apply, follow_payment
from payonce.commerce.reading import load_balance
from payonce.commerce.requests import load
from payonce.database.opening import parse_url
from payonce.engine.loop import Engine, Errand
from payonce.engine.merchants import Merchants
from payonce.identifiers import random_ids
from payonce.providers.port import Check, Provider, Result
from payonce.settings import Settings
from payonce.wiring import open_store
from payonce_model.commerce import checkout, orders, products
from payonce_model.commerce.draft import Draft
from payonce_model.commerce.order_records import Order, Units
from payonce_model.commerce.pools import Balance
from payonce_model.lifecycles.order import PAID
from payonce_model.money import Money

NAME = "provider-check"
PRICE = Money(500, "USD")
STOCKED, BOUGHT = 5, 2


async def check_stock(
    settings: Settings, merchant_id: str, provider: Provider, method: str | None, clock: Clock
) -> Check:
    async with _scratch_engine(settings, clock) as engine:
        merchants = Merchants(settings, engine.database, clock, lambda *_: provider)
        errand = Errand(await merchants.get(merchant_id), NAME)
        ids = (engine.new_id(prefix) for prefix in ("ord", "appr", "pay"))
        command = checkout.Checkout(next(ids), next(ids), next(ids), payment_method=method)
        product = await apply(engine, errand, lambda draft: _prepare(draft, command))
        before = await load_balance(engine.database, merchant_id, product.id)
        await apply(engine, errand, lambda draft: checkout.check_out(draft, command))
        after = await load_balance(engine.database, merchant_id, product.id)
        order = await load(engine, errand.merchant, Order, command.order_id)
    return _judge(order, before or Balance(), after or Balance())


@asynccontextmanager
async def _scratch_engine(settings: Settings, clock: Clock) -> AsyncIterator[Engine]:
    with TemporaryDirectory() as folder:
        scratch = replace(settings, database_url=parse_url(f"sqlite:///{folder}/shop.db"))
        async with open_store(scratch) as database:
            yield Engine(database, clock, random_ids(clock), follower=follow_payment)


def _prepare(draft: Draft, command: checkout.Checkout) -> products.Product:
    product = products.create(
        draft, sku=NAME, price=PRICE.amount, currency=PRICE.currency, stock=STOCKED, cost=None
    )
    order = orders.create(draft, command.order_id, NAME, [Units(NAME, BOUGHT)], None)
    orders.approve(draft, order.id, command.approval_id, NAME, order.revision, order.total)
    return product


def _judge(order: Order, before: Balance, after: Balance) -> Check:
    card = order.card
    assert card, "no wallet was named"
    is_paid = order.state is PAID
    sold, held = BOUGHT if is_paid else 0, BOUGHT if card.is_open else 0
    expected = Balance(STOCKED - sold - held, held, sold)
    finding = f"{before.available} in stock before a checkout of {BOUGHT}; after it, {_told(after)}"
    if (before, after) != (Balance(STOCKED), expected):
        return Check("stock", Result.ERROR, f"{finding}, and there should be {_told(expected)}")
    if not is_paid:
        cause = f" ({card.failure_reason})" if card.failure_reason else ""
        unseen = f"no sale was seen, since {card.payment_id} is {card.state}{cause}"
        return Check("stock", Result.UNSUPPORTED, f"{unseen}: {finding}")
    return Check("stock", Result.PASSED, finding)


def _told(stock: Balance) -> str:
    return f"{stock.available} available, {stock.held} held and {stock.spent} sold"
