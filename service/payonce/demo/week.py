"""A small shop's week, for `payonce demo --stay`.

The real kernel and sandbox write every row, on a clock that starts a week ago and skips ahead.
The shop is paid in dollars at its first provider account, and in euros at its second. Finance has
closed each day but the last.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date
from itertools import count
from pathlib import Path
from random import Random
from typing import Any

from payonce.billing.calendar import period_end
from payonce.books.locks import lock_period
from payonce.clock import system_clock, to_datetime
from payonce.codec import decode
from payonce.demo.shop import EU, SECOND_ACCOUNT
from payonce.kernel.api_keys import Role, create_key, list_keys
from payonce.kernel.execute import CommandContext
from payonce.kernel.idempotency import Caller, IdempotencyKey
from payonce.kernel.scheduler import DUE_PAYMENTS, DUE_RECORDS, Scheduler
from payonce.payments.commands import create_payment, run_command
from payonce.payments.schemas import PaymentView
from payonce.providers.sandbox import actions, balance
from payonce.providers.sandbox.adapter import SandboxProvider
from payonce.providers.sandbox.holders import account_in, holder_of
from payonce.providers.sandbox.simulator import Simulator
from payonce.settings import DEFAULT_MERCHANT, load_settings
from payonce.settlement.loading import open_files
from payonce.settlement.pulling import reconcile_with_provider
from payonce.settlement.readers.files import Source
from payonce.settlement.run import reconcile
from payonce.wiring import Service, open_service
from payonce_model.billing import changing, subscriptions
from payonce_model.billing.records import Interval, Plan
from payonce_model.core.calls import CaptureMode
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.core.time import DAY, HOUR, MINUTE, SECOND, Duration, Instant
from payonce_model.orders import aftersales, pricing, products, promotions, wallets
from payonce_model.orders.checkout import Checkout, check_out
from payonce_model.orders.records import Adjustment, AdjustmentKind, Order, Units
from payonce_model.payments.inputs import Command, Confirm, RequestRefund
from payonce_model.payments.records import Fallback, Payment, PaymentParams

RETRIED, PAID_TWICE, ON_HOLD = "cus_retried", "cus_paid_twice", "cus_on_hold"

_SALES_BY_DAY = (9, 13, 11, 15, 18, 12, 14)
_GOODS = {
    "Coffee beans, 1 kg": 3200,
    "Hand grinder": 8900,
    "Pour-over kettle": 6450,
    "Filter papers": 850,
    "Espresso cups": 4200,
    "Tasting box": 2750,
}
_PRODUCTS = {"beans-1kg": 3200, "grinder": 8900, "filters": 850, "cups": 4200}
_SHIPPING = Adjustment(AdjustmentKind.SHIPPING, 600)
_NAME = "Demo"
_PROMOTION = "WELCOME"
_PAYS = "pm_sandbox_normal"
# Each account settles in one currency.
_CONVERSIONS = {
    DEFAULT_ACCOUNT: balance.Conversion("JPY", "USD", "0.0067"),
    EU: balance.Conversion("USD", "EUR", "0.92"),
}
# The sandbox reads an amount's last two digits: these are declined, retried, slow and dropped.
_ENDINGS = (0,) * 20 + (2, 2, 4, 6, 8)
_CURRENCIES = ("USD",) * 6 + ("EUR",) * 3 + ("JPY",)
# A charge that payonce never asked for, which is the last day's case.
_BY_PHONE = balance.OtherActivity("capture", 4900, "USD")
_TICK = SECOND // 2


@dataclass(frozen=True, slots=True)
class Week:
    key: str
    # The one that is left to close, and the bank's statements for it.
    last_day: date
    files: list[Path]


async def fill_week(folder: Path) -> Week:
    """Makes the database that `payonce serve` opens in `folder`."""
    (config := folder / "payonce.toml").write_text(SECOND_ACCOUNT)
    environ = {
        "PAYONCE_DATABASE_URL": f"sqlite:///{folder / 'payonce.db'}",
        "PAYONCE_CONFIG": str(config),
        "PAYONCE_PROVIDER_TIMEOUT": "0.5",
    }
    start = (system_clock() // DAY - len(_SALES_BY_DAY)) * DAY
    clock = _Clock(start)
    async with open_service(load_settings(environ), background=False, clock=clock) as service:
        database, merchant = service.database, await service.merchants.get(DEFAULT_MERCHANT)
        secret = await create_key(
            database, merchant.id, merchant.mode, Role.ADMIN, start, name=_NAME
        )
        (key,) = await list_keys(database)
        shop = _Shop(service, clock, Caller(merchant, key.id))
        await shop.open()
        for day, sales in enumerate(_SALES_BY_DAY):
            midnight, is_last = start + day * DAY, day + 1 == len(_SALES_BY_DAY)
            await shop.trade(day, midnight, sales)
            clock.skip_to(midnight + 21 * HOUR)
            if is_last:
                await shop.sandbox.carry(DEFAULT_MERCHANT, _BY_PHONE)
            files = await shop.pay_out(folder, quoted=not is_last)
            if not is_last:
                await shop.close_day(midnight, files)
    return Week(secret, to_datetime(midnight).date(), files)


class _Clock:
    """It can skip ahead. Otherwise it keeps time, since a request really waits for its retries."""

    def __init__(self, start: Instant) -> None:
        self._offset = start - system_clock()

    def __call__(self) -> Instant:
        return system_clock() + self._offset

    def skip_to(self, instant: Instant) -> None:
        self._offset += max(0, instant - self())


class _Simulation:
    """The service without its background work, which `wait` runs by hand."""

    def __init__(self, service: Service, clock: _Clock, caller: Caller) -> None:
        provider = caller.merchant.provider
        assert isinstance(provider, SandboxProvider)
        assert isinstance(provider.sandbox, Simulator)
        self.kernel, self.clock, self.caller = service.kernel, clock, caller
        self.sandbox = provider.sandbox
        due = DUE_PAYMENTS, DUE_RECORDS
        self._workers: list[Simulator | Scheduler] = [self.sandbox]
        self._workers += (Scheduler(service.kernel, service.merchants, each) for each in due)

    async def wait(self, length: Duration = _TICK) -> None:
        """Let webhooks arrive, and whatever is due be done."""
        for _ in range(length // _TICK):
            self.clock.skip_to(self.clock() + _TICK)
            for worker in self._workers:
                await worker.run_once()
                await worker.pool.drain()
        await self.kernel.replays.flush(self.kernel.database)

    async def pay(self, params: PaymentParams, key: str) -> str:
        caller = Caller(
            self.caller.merchant, self.caller.actor, IdempotencyKey(key, "POST /payments", key)
        )
        reply = await create_payment(self.kernel, caller, params)
        return decode(reply.body, PaymentView).id

    async def decide(self, decision: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        context = CommandContext(self.caller.merchant, self.caller.actor)
        return await self.kernel.execute(context, lambda d: decision(d, *arguments, **options))

    async def load(self, payment_id: str) -> Payment:
        return await self.kernel.load(self.caller.merchant.id, Payment, payment_id)

    async def command(self, payment_id: str, command: Command) -> None:
        await run_command(self.kernel, self.caller, payment_id, command)
        await self.wait()

    async def at_provider(self, provider_id: Any, action: actions.SandboxAction) -> str:
        holder = holder_of(DEFAULT_MERCHANT, account_in(provider_id))
        made = await self.sandbox.perform(holder, provider_id, action)
        await self.wait(2 * _TICK)
        return made.id

    async def pay_out(self, folder: Path, *, quoted: bool) -> list[Path]:
        """Has each account pay out, and saves the bank's statements."""
        files = []
        for account, conversion in _CONVERSIONS.items():
            holder = holder_of(DEFAULT_MERCHANT, account)
            await self.sandbox.pay_out(holder, balance.PayoutTerms(quoted=quoted or account == EU))
            files.append(folder / f"bank-{conversion.settlement_currency}.xml")
            files[-1].write_text(await self.sandbox.bank_statement(holder))
        return files

    async def close_day(self, midnight: Instant, statements: list[Path]) -> None:
        """As finance does, the next morning."""
        self.clock.skip_to(midnight + DAY + 7 * HOUR)
        merchant, start, end = self.caller.merchant, *map(to_datetime, (midnight, midnight + DAY))
        for account in merchant.accounts.values():
            await reconcile_with_provider(self.kernel, account, start=start, end=end)
        with ExitStack() as stack:
            sources = [
                Source(path.name, stack.enter_context(path.open("rb"))) for path in statements
            ]
            await reconcile(
                self.kernel, merchant.id, await open_files(sources), start=start, end=end
            )
        await lock_period(
            self.kernel, CommandContext(merchant, self.caller.actor), start.date(), _NAME
        )


class _Shop(_Simulation):
    def __init__(self, service: Service, clock: _Clock, caller: Caller) -> None:
        super().__init__(service, clock, caller)
        self._random, self._numbers = Random(7), count(1001)
        self._refundable: list[str] = []
        self._unshipped: list[str] = []
        self._shipped: list[str] = []
        self._members: list[str] = []
        self._dispute_id = ""

    async def open(self) -> None:
        for account, conversion in _CONVERSIONS.items():
            await self.sandbox.convert(holder_of(DEFAULT_MERCHANT, account), conversion)
        for sku, price in _PRODUCTS.items():
            terms = {"price": price, "currency": "USD", "stock": 40, "cost": price // 2}
            await self.decide(products.create, sku=sku, **terms)
        welcome = promotions.Promotion(
            id=promotions.promotion_id_of(_PROMOTION),
            code=_PROMOTION,
            amount_off=500,
            currency="USD",
        )
        await self.decide(promotions.create, welcome)

    async def trade(self, day: int, midnight: Instant, sales: int) -> None:
        """From 08:00 to 20:00."""
        incidents = {
            0: [self._sign_up_members],
            1: [self._sell_by_gift_card],
            2: [self._dispute],
            3: [self._upgrade_a_member, self._take_a_return],
            4: [self._outage],
            5: [self._lose_dispute, self._lose_a_member],
            6: [self._return_refund, self._support_cases, self._ask_to_cancel],
        }
        await self._ship()
        work = [self._sell] * sales + [self._sell_from_stock] * 2
        self._random.shuffle(work)
        offsets = sorted(self._random.sample(range(8 * HOUR, 19 * HOUR), len(work)))
        for offset, sell in zip(offsets, work, strict=True):
            self.clock.skip_to(midnight + offset)
            await sell()
        self.clock.skip_to(midnight + 19 * HOUR + self._random.randrange(20 * MINUTE))
        if day:
            await self._refund(self._refundable.pop(0), None if day % 2 else 500)
        for incident in incidents[day]:
            self.clock.skip_to(self.clock() + 7 * MINUTE)
            await incident()

    def _customer(self) -> str:
        return f"cus_{self._random.randrange(2000, 2070)}"

    async def _sell(self) -> None:
        choose = self._random.choice
        (goods, price), ending = choose(list(_GOODS.items())), choose(_ENDINGS)
        amount = price // 100 * 100 + ending if ending else price * choose((1, 1, 1, 2))
        params = PaymentParams(amount, choose(_CURRENCIES), self._customer(), description=goods)
        payment_id = await self._order(params)
        await self.wait(3 * SECOND if ending else SECOND // 2)
        if not ending and params.currency == "USD":
            self._refundable.append(payment_id)

    async def _order(self, params: PaymentParams, sends: int = 1) -> str:
        number = next(self._numbers)
        if params.currency == "EUR":
            params = replace(params, provider_account=EU)
        for _ in range(sends):
            ordered = replace(params, reference=f"order-{number}")
            payment_id = await self.pay(ordered, f"checkout-{number}")
        return payment_id

    async def _refund(self, payment_id: str, amount: int | None) -> None:
        await self.command(payment_id, RequestRefund(self.kernel.new_id("ref"), amount))

    async def _dispute(self) -> None:
        payment = await self.load(self._refundable.pop(0))
        self._dispute_id = await self.at_provider(payment.provider_charge_id, actions.OpenDispute())

    async def _lose_dispute(self) -> None:
        await self.at_provider(self._dispute_id, actions.DecideDispute("lost"))
        await self._dispute()

    async def _return_refund(self) -> None:
        await self._refund(payment_id := self._refundable.pop(0), None)
        (refund,) = (await self.load(payment_id)).refunds
        await self.at_provider(refund.provider_refund_id, actions.ReturnRefund())

    async def _outage(self) -> None:
        for goods, price in list(_GOODS.items())[:2]:
            params = PaymentParams(price, "USD", self._customer(), description=goods)
            fallbacks = (Fallback(EU, _PAYS),)
            await self._order(
                replace(params, payment_method="pm_sandbox_down", fallbacks=fallbacks)
            )
            await self.wait()

    # Orders.

    async def _sell_from_stock(self, *wallet_ids: str) -> None:
        new_id, skus = self.kernel.new_id, self._random.sample(list(_PRODUCTS), 2)
        wanted = [Units(sku, quantity) for quantity, sku in enumerate(skus, 1)]
        code = self._random.choice((_PROMOTION, None, None))
        buying = new_id("ord"), self._customer(), wanted, code, (_SHIPPING,)
        order = await self.decide(pricing.create, *buying)
        agreed = order.customer_id, order.revision, order.total
        approval = await self.decide(pricing.approve, order.id, new_id("appr"), *agreed)
        await self.decide(
            check_out, Checkout(order.id, approval.id, new_id("pay"), wallet_ids, _PAYS)
        )
        await self.wait()
        self._unshipped.append(order.id)

    async def _sell_by_gift_card(self) -> None:
        kind = wallets.WalletKind.GIFT_CARD
        card = wallets.Wallet(id=self.kernel.new_id("wal"), kind=kind, currency="USD")
        await self.decide(wallets.create, card, 2500)
        await self._sell_from_stock(card.id)

    async def _ship(self) -> None:
        """Yesterday's orders leave, and those of the day before arrive."""
        for order_id in self._shipped:
            await self.decide(aftersales.deliver, order_id)
        self._shipped, self._unshipped = self._unshipped, []
        for order_id in self._shipped:
            await self.decide(aftersales.ship, order_id, f"DC{next(self._numbers)}US")

    async def _take_a_return(self) -> None:
        order = await self.kernel.load(DEFAULT_MERCHANT, Order, self._shipped.pop())
        returning = order.id, self.kernel.new_id("ret"), [Units(order.lines[-1].sku, 1)]
        await self.decide(aftersales.deliver, order.id)
        await self.decide(aftersales.take_back, *returning, restock=True)
        await self.wait()

    async def _ask_to_cancel(self) -> None:
        asking = self._unshipped[-1], self.kernel.new_id("can"), "Ordered the wrong size."
        await self.decide(aftersales.request_cancellation, *asking)

    # Subscriptions.

    async def _sign_up_members(self) -> None:
        club = Plan(2400, "USD", Interval.MONTH, 1, "UTC", "Coffee club")
        for customer in ("cus_ada", "cus_grace"):
            box = PaymentParams(2750, "USD", customer, description="Tasting box", save_method=True)
            payment = await self.load(await self._order(replace(box, payment_method=_PAYS)))
            await self._subscribe(customer, club, payment.saved_method_id)
        daily = Plan(1800, "EUR", Interval.DAY, 1, "UTC", "Office delivery")
        await self._subscribe("cus_office", daily, _PAYS, provider_account=EU)
        await self._subscribe("cus_past_due", club, "pm_sandbox_decline", trial_days=3)
        await self._subscribe("cus_on_trial", club, None, trial_days=14)

    async def _subscribe(self, customer: str, plan: Plan, method: str | None, **how: Any) -> None:
        command = subscriptions.Subscribe(self.kernel.new_id("sub"), customer, plan, method, **how)
        await self.decide(subscriptions.create, command, period_end)
        await self.wait()
        self._members.append(command.id)

    async def _upgrade_a_member(self) -> None:
        change = changing.PlanChange(self._members[0], at_period_end=False, amount=3900)
        await self.decide(changing.change, change, period_end)
        await self.wait()

    async def _lose_a_member(self) -> None:
        await self.decide(subscriptions.cancel, self._members[1], period_end, at_period_end=True)

    async def _support_cases(self) -> None:
        """The payments that support is asked about in the console."""
        await self._order(
            PaymentParams(12905, "USD", RETRIED, description="Espresso machine"), sends=3
        )
        await self.wait(3 * SECOND)
        for _ in range(2):
            await self._order(PaymentParams(8900, "USD", PAID_TWICE, description="Hand grinder"))
            await self.wait()
            self.clock.skip_to(self.clock() + 2 * MINUTE)
        challenged = await self.load(await self._order(PaymentParams(21403, "EUR", "cus_2071")))
        await self.at_provider(challenged.provider_charge_id, actions.Authenticate())
        await self.command(challenged.id, Confirm())
        for goods, amount in (("Roaster, to order", 64000), ("Barista course", 18000)):
            held = PaymentParams(
                amount, "USD", ON_HOLD, description=goods, capture=CaptureMode.MANUAL
            )
            await self._order(held)
            await self.wait()
