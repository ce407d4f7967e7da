"""A small shop's week, for `payonce demo --stay`.

The real kernel and sandbox write every row, on a clock that starts a week ago and skips ahead.
"""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from random import Random
from typing import Any

from payonce.clock import system_clock, to_datetime
from payonce.codec import decode
from payonce.kernel.api_keys import Role, create_key, list_keys
from payonce.kernel.idempotency import Caller, IdempotencyKey
from payonce.kernel.scheduler import DUE_PAYMENTS, Scheduler
from payonce.payments.commands import create_payment, run_command
from payonce.payments.schemas import PaymentView
from payonce.providers.sandbox import actions, balance, exports
from payonce.providers.sandbox.adapter import SandboxProvider
from payonce.providers.sandbox.simulator import Simulator
from payonce.settings import DEFAULT_MERCHANT, load_settings
from payonce.settlement.loading import open_files
from payonce.settlement.readers.files import Source
from payonce.settlement.run import reconcile
from payonce.wiring import Service, open_service
from payonce_model.core.calls import CaptureMode, OperationKind, Request
from payonce_model.core.time import DAY, HOUR, MINUTE, SECOND, Duration, Instant
from payonce_model.payments.inputs import Command, Confirm, RequestRefund
from payonce_model.payments.records import Payment, PaymentParams

RETRIED, PAID_TWICE, ON_HOLD = "cus_retried", "cus_paid_twice", "cus_on_hold"

_SALES_BY_DAY = (11, 15, 13, 18, 22, 14, 16)
_GOODS = {
    "Coffee beans, 1 kg": 3200,
    "Hand grinder": 8900,
    "Pour-over kettle": 6450,
    "Filter papers": 850,
    "Espresso cups": 4200,
    "Tasting box": 2750,
}
# The sandbox reads an amount's last two digits: these are declined, retried, slow and dropped.
_ENDINGS = (0,) * 20 + (2, 2, 4, 6, 8)
_CURRENCIES = ("USD",) * 6 + ("EUR",) * 3 + ("JPY",)
# A charge that payonce never asked for. The sandbox sends no webhook for this payment method.
_BY_PHONE = Request(
    OperationKind.CHARGE, "phone", "pay_by_phone", 4900, "USD", payment_method="pm_sandbox_dropped"
)
_TICK = SECOND // 2


@dataclass(frozen=True, slots=True)
class Week:
    key: str
    # The last night's, which nobody has reconciled yet.
    files: list[Path]


async def fill_week(folder: Path) -> Week:
    """Makes the database that `payonce serve` opens in `folder`."""
    (config := folder / "payonce.toml").touch()
    environ = {
        "PAYONCE_DATABASE_URL": f"sqlite:///{folder / 'payonce.db'}",
        "PAYONCE_CONFIG": str(config),
        "PAYONCE_PROVIDER_TIMEOUT": "0.5",
    }
    # Each day's trade runs from 08:00 to 20:00, and the last has ended before now.
    start = ((system_clock() + 2 * HOUR) // DAY - len(_SALES_BY_DAY)) * DAY
    clock = _Clock(start)
    async with open_service(load_settings(environ), background=False, clock=clock) as service:
        database, merchant = service.database, await service.merchants.get(DEFAULT_MERCHANT)
        secret = await create_key(database, merchant.id, merchant.mode, Role.ADMIN, start)
        (key,) = await list_keys(database)
        shop = _Shop(service, clock, Caller(merchant, key.id))
        for day, sales in enumerate(_SALES_BY_DAY):
            midnight = start + day * DAY
            await shop.trade(day, midnight, sales)
            clock.skip_to(midnight + 21 * HOUR)
            if day == 4:
                await shop.sandbox.send(DEFAULT_MERCHANT, _BY_PHONE, 0)
            files = await shop.pay_out(folder, midnight, quoted=day != 5)
            if day + 1 < len(_SALES_BY_DAY):
                await shop.reconcile(files, midnight)
    return Week(secret, files)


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
        self._recovery = Scheduler(service.kernel, service.merchants, DUE_PAYMENTS)

    async def wait(self, length: Duration = _TICK) -> None:
        """Let webhooks arrive and recovery run."""
        for _ in range(length // _TICK):
            self.clock.skip_to(self.clock() + _TICK)
            for worker in (self.sandbox, self._recovery):
                await worker.run_once()
                await worker.pool.drain()
        await self.kernel.replays.flush(self.kernel.database)

    async def pay(self, params: PaymentParams, key: str) -> str:
        caller = Caller(
            self.caller.merchant, self.caller.actor, IdempotencyKey(key, "POST /payments", key)
        )
        reply = await create_payment(self.kernel, caller, params)
        return decode(reply.body, PaymentView).id

    async def load(self, payment_id: str) -> Payment:
        return await self.kernel.load(self.caller.merchant.id, Payment, payment_id)

    async def command(self, payment_id: str, command: Command) -> None:
        await run_command(self.kernel, self.caller, payment_id, command)
        await self.wait()

    async def at_provider(self, provider_id: Any, action: actions.SandboxAction) -> str:
        made = await self.sandbox.perform(DEFAULT_MERCHANT, provider_id, action)
        await self.wait(2 * _TICK)
        return made.id

    async def pay_out(self, folder: Path, midnight: Instant, *, quoted: bool) -> list[Path]:
        """Has the sandbox pay out, and saves the day's balance history and the bank's statement."""
        await self.sandbox.pay_out(DEFAULT_MERCHANT, balance.PayoutTerms(quoted=quoted))
        lines = await self.sandbox.lines(DEFAULT_MERCHANT)
        day = to_datetime(midnight).date()
        history, statement = folder / f"payouts-{day}.csv", folder / f"bank-{day}.xml"
        history.write_text(
            exports.balance_history(balance.in_period(lines, midnight, midnight + DAY))
        )
        statement.write_text(await self.sandbox.bank_statement(DEFAULT_MERCHANT))
        return [history, statement]

    async def reconcile(self, files: list[Path], midnight: Instant) -> None:
        with ExitStack() as stack:
            sources = [Source(path.name, stack.enter_context(path.open("rb"))) for path in files]
            await reconcile(
                self.kernel,
                DEFAULT_MERCHANT,
                await open_files(sources),
                start=to_datetime(midnight),
                end=to_datetime(midnight + DAY),
            )


class _Shop(_Simulation):
    def __init__(self, service: Service, clock: _Clock, caller: Caller) -> None:
        super().__init__(service, clock, caller)
        self._random, self._orders = Random(7), count(1001)
        self._refundable: list[str] = []
        self._dispute_id = ""

    async def trade(self, day: int, midnight: Instant, sales: int) -> None:
        for offset in sorted(self._random.sample(range(8 * HOUR, 19 * HOUR), sales)):
            self.clock.skip_to(midnight + offset)
            await self._sell()
        self.clock.skip_to(midnight + 19 * HOUR + self._random.randrange(30 * MINUTE))
        if day:
            await self._refund(self._refundable.pop(0), None if day % 2 else 500)
        incidents = {
            2: self._dispute,
            3: self._return_refund,
            5: self._lose_dispute,
            6: self._support_cases,
        }
        if day in incidents:
            await incidents[day]()

    async def _sell(self) -> None:
        choose = self._random.choice
        (goods, price), ending = choose(list(_GOODS.items())), choose(_ENDINGS)
        amount = price // 100 * 100 + ending if ending else price * choose((1, 1, 1, 2))
        customer = f"cus_{self._random.randrange(2000, 2070)}"
        params = PaymentParams(amount, choose(_CURRENCIES), customer, description=goods)
        payment_id = await self._order(params)
        await self.wait(3 * SECOND if ending else SECOND // 2)
        if not ending and params.currency == "USD":
            self._refundable.append(payment_id)

    async def _order(self, params: PaymentParams, sends: int = 1) -> str:
        number = next(self._orders)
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
