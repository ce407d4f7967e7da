"""What `payonce provider check` does, through a merchant's adapter and without its database."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory

from payonce.cli.journey import Journey
from payonce.clock import Clock, random_ids
from payonce.db.opening import parse_url
from payonce.features import new_kernel
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.merchants import Merchants
from payonce.providers.port import Check, Inspectable, Provider, Result
from payonce.settings import Settings
from payonce.wiring import open_store
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.core.pools import Balance
from payonce_model.lifecycles.order import PAID
from payonce_model.orders import checkout, pricing, products
from payonce_model.orders.records import Order, Units


@dataclass(frozen=True, slots=True)
class Preflight:
    merchant_id: str
    provider: str
    mode: str
    checks: list[Check]
    ok: bool


async def check_provider(
    settings: Settings, merchant_id: str, provider: Provider, clock: Clock, *, journey: bool
) -> list[Check]:
    if not isinstance(provider, Inspectable):
        return [Check("inspect", Result.UNSUPPORTED, "the adapter offers nothing to inspect")]
    checks = await provider.inspect()
    if not journey:
        return checks
    # The provider may be in live mode whatever the key says.
    if any(check.name in ("credentials", "mode") and not passed(check) for check in checks):
        reason = "not run, since the credentials and the mode must pass first"
        return [*checks, Check("journey", Result.UNSUPPORTED, reason)]
    timeout = settings.merchant(merchant_id).call_timeout
    checks += await Journey(provider, provider, timeout, random_ids(clock), clock()).run()
    if not any(check.name == "charge" and passed(check) for check in checks):
        reason = "not run, since the charge did not succeed"
        return [*checks, Check("stock", Result.UNSUPPORTED, reason)]
    method = provider.test_payment_method
    return [*checks, await check_stock(settings, merchant_id, provider, method, clock)]


def passed(check: Check) -> bool:
    return check.result is Result.PASSED


NAME = "provider-check"
PRICE = Money(500, "USD")
STOCKED, BOUGHT = 5, 2


async def check_stock(
    settings: Settings, merchant_id: str, provider: Provider, method: str | None, clock: Clock
) -> Check:
    async with _scratch_engine(settings, clock) as kernel:
        merchants = Merchants(settings, kernel.database, clock, lambda *_: provider)
        context = CommandContext(await merchants.get(merchant_id), NAME)
        ids = (kernel.new_id(prefix) for prefix in ("ord", "appr", "pay"))
        command = checkout.Checkout(next(ids), next(ids), next(ids), payment_method=method)
        product = await kernel.execute(context, lambda draft: _prepare(draft, command))
        before = await kernel.find(merchant_id, Balance, product.id)
        await kernel.execute(context, lambda draft: checkout.check_out(draft, command))
        after = await kernel.find(merchant_id, Balance, product.id)
        order = await kernel.load(merchant_id, Order, command.order_id)
    return _judge(order, before or Balance(), after or Balance())


@asynccontextmanager
async def _scratch_engine(settings: Settings, clock: Clock) -> AsyncIterator[Kernel]:
    with TemporaryDirectory() as folder:
        scratch = replace(settings, database_url=parse_url(f"sqlite:///{folder}/shop.db"))
        async with open_store(scratch) as database:
            yield new_kernel(database, clock)


def _prepare(draft: Draft, command: checkout.Checkout) -> products.Product:
    product = products.create(
        draft, sku=NAME, price=PRICE.amount, currency=PRICE.currency, stock=STOCKED, cost=None
    )
    order = pricing.create(draft, command.order_id, NAME, [Units(NAME, BOUGHT)], None)
    pricing.approve(draft, order.id, command.approval_id, NAME, order.revision, order.total)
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
