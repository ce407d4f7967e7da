"""A small shop's week. Every row is written by the kernel, as it would have been at the time."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from random import Random

from payonce.clock import system_clock, to_datetime
from payonce.demo.stage import Movement, Stage, Statements, open_stage
from payonce.providers.sandbox import actions
from payonce.settings import DEFAULT_MERCHANT, load_settings
from payonce.settlement.loading import open_files
from payonce.settlement.readers.files import Source
from payonce.settlement.run import reconcile
from payonce_model.core.calls import CaptureMode
from payonce_model.core.time import DAY, HOUR, MINUTE, SECOND, Instant
from payonce_model.payments.inputs import Confirm, RequestRefund
from payonce_model.payments.records import PaymentParams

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
    async with open_stage(load_settings(environ), start) as stage:
        shop, statements = _Shop(stage), Statements(stage, folder)
        for day, sales in enumerate(_SALES_BY_DAY):
            await shop.trade(day, start + day * DAY, sales)
            stage.clock.wind_to(start + day * DAY + 21 * HOUR)
            planted = [Movement("charge", "USD", 4900, 147, "ch_by_phone", "")] if day == 4 else []
            files = await statements.write(*planted, quotes_reference=day != 5)
            if day + 1 < len(_SALES_BY_DAY):
                await _reconcile(stage, files, start + day * DAY)
        return Week(stage.secret, files)


async def _reconcile(stage: Stage, files: list[Path], midnight: Instant) -> None:
    with ExitStack() as stack:
        sources = [Source(path.name, stack.enter_context(path.open("rb"))) for path in files]
        await reconcile(
            stage.kernel,
            DEFAULT_MERCHANT,
            await open_files(sources),
            start=to_datetime(midnight),
            end=to_datetime(midnight + DAY),
        )


class _Shop:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._random, self._orders = stage, Random(7), count(1001)
        self._returnable: list[str] = []
        self._dispute_id = ""

    async def trade(self, day: int, midnight: Instant, sales: int) -> None:
        stage = self._stage
        for offset in sorted(self._random.sample(range(8 * HOUR, 19 * HOUR), sales)):
            stage.clock.wind_to(midnight + offset)
            await self._sell()
        stage.clock.wind_to(midnight + 19 * HOUR + self._random.randrange(30 * MINUTE))
        if day:
            await self._refund(self._returnable.pop(0), None if day % 2 else 500)
        if story := {2: self._dispute, 3: self._bounce, 5: self._lose, 6: self._worry}.get(day):
            await story()

    async def _sell(self) -> None:
        choose = self._random.choice
        (goods, price), ending = choose(list(_GOODS.items())), choose(_ENDINGS)
        amount = price // 100 * 100 + ending if ending else price * choose((1, 1, 1, 2))
        customer = f"cus_{self._random.randrange(2000, 2070)}"
        terms = PaymentParams(amount, choose(_CURRENCIES), customer, description=goods)
        payment_id = await self._order(terms)
        await self._stage.wait(3 * SECOND if ending else SECOND // 2)
        if not ending and terms.currency == "USD":
            self._returnable.append(payment_id)

    async def _order(self, terms: PaymentParams, sends: int = 1) -> str:
        number = next(self._orders)
        for _ in range(sends):
            ordered = replace(terms, reference=f"order-{number}")
            payment_id = await self._stage.pay(ordered, f"checkout-{number}")
        return payment_id

    async def _refund(self, payment_id: str, amount: int | None) -> None:
        await self._stage.command(
            payment_id, RequestRefund(self._stage.kernel.new_id("ref"), amount)
        )

    async def _dispute(self) -> None:
        payment = await self._stage.load(self._returnable.pop(0))
        self._dispute_id = await self._stage.play(payment.provider_charge_id, actions.OpenDispute())

    async def _lose(self) -> None:
        await self._stage.play(self._dispute_id, actions.DecideDispute("lost"))
        await self._dispute()

    async def _bounce(self) -> None:
        await self._refund(payment_id := self._returnable.pop(0), None)
        (refund,) = (await self._stage.load(payment_id)).refunds
        await self._stage.play(refund.provider_refund_id, actions.ReturnRefund())

    async def _worry(self) -> None:
        """The customers who write in."""
        stage = self._stage
        await self._order(
            PaymentParams(12905, "USD", RETRIED, description="Espresso machine"), sends=3
        )
        await stage.wait(3 * SECOND)
        for _ in range(2):
            await self._order(PaymentParams(8900, "USD", PAID_TWICE, description="Hand grinder"))
            await stage.wait()
            stage.clock.wind_to(stage.clock() + 2 * MINUTE)
        challenged = await stage.load(await self._order(PaymentParams(21403, "EUR", "cus_2071")))
        await stage.play(challenged.provider_charge_id, actions.Authenticate())
        await stage.command(challenged.id, Confirm())
        for goods, amount in (("Roaster, to order", 64000), ("Barista course", 18000)):
            held = PaymentParams(
                amount, "USD", ON_HOLD, description=goods, capture=CaptureMode.MANUAL
            )
            await self._order(held)
            await stage.wait()
