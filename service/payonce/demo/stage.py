"""The real kernel and sandbox on a clock that can be wound forward, for making a past."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

from payonce.clock import system_clock, to_datetime
from payonce.codec import decode
from payonce.kernel.api_keys import Role, create_key, list_keys
from payonce.kernel.idempotency import Caller, IdempotencyKey
from payonce.kernel.scheduler import DUE_PAYMENTS, Scheduler
from payonce.payments.commands import create_payment, run_command
from payonce.payments.schemas import PaymentView
from payonce.providers.sandbox.actions import Play
from payonce.providers.sandbox.adapter import SandboxProvider
from payonce.providers.sandbox.simulator import Simulator
from payonce.settings import DEFAULT_MERCHANT, Settings
from payonce.wiring import Service, open_service
from payonce_model.core.calls import ChargeSeen, DisputeSeen, Observation, RefundSeen
from payonce_model.core.money import Money
from payonce_model.core.time import SECOND, Duration, Instant
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments.inputs import Command
from payonce_model.payments.records import Payment, PaymentParams

STEP = SECOND // 2


class WoundClock:
    """It runs as time does, since a request waits in real time for its retries."""

    def __init__(self, start: Instant) -> None:
        self._offset = start - system_clock()

    def __call__(self) -> Instant:
        return system_clock() + self._offset

    def wind_to(self, instant: Instant) -> None:
        self._offset += max(0, instant - self())


class Stage:
    def __init__(self, service: Service, clock: WoundClock, caller: Caller, secret: str) -> None:
        provider = caller.merchant.provider
        assert isinstance(provider, SandboxProvider)
        assert isinstance(provider.sandbox, Simulator)
        self.kernel, self.clock, self.caller, self.secret = service.kernel, clock, caller, secret
        self.sandbox = provider.sandbox
        self.payment_ids: list[str] = []
        self._recovery = Scheduler(service.kernel, service.merchants, DUE_PAYMENTS)

    async def wait(self, length: Duration = STEP) -> None:
        """Let webhooks arrive and recovery run."""
        for _ in range(length // STEP):
            self.clock.wind_to(self.clock() + STEP)
            for worker in (self.sandbox, self._recovery):
                await worker.run_once()
                await worker.pool.drain()
        await self.kernel.replays.flush(self.kernel.database)

    async def pay(self, terms: PaymentParams, key: str) -> str:
        caller = Caller(
            self.caller.merchant, self.caller.actor, IdempotencyKey(key, "POST /payments", key)
        )
        reply = await create_payment(self.kernel, caller, terms)
        payment_id = decode(reply.body, PaymentView).id
        if not reply.replayed:
            self.payment_ids.append(payment_id)
        return payment_id

    async def load(self, payment_id: str) -> Payment:
        return await self.kernel.load(self.caller.merchant.id, Payment, payment_id)

    async def command(self, payment_id: str, command: Command) -> None:
        await run_command(self.kernel, self.caller, payment_id, command)
        await self.wait()

    async def play(self, provider_id: Any, play: Play) -> str:
        made = await self.sandbox.play(DEFAULT_MERCHANT, provider_id, play)
        await self.wait(2 * STEP)
        return made.id


@asynccontextmanager
async def open_stage(settings: Settings, start: Instant) -> AsyncIterator[Stage]:
    clock = WoundClock(start)
    async with open_service(settings, background=False, clock=clock) as service:
        database, merchant = service.database, await service.merchants.get(DEFAULT_MERCHANT)
        secret = await create_key(database, merchant.id, merchant.mode, Role.ADMIN, start)
        (key,) = await list_keys(database)
        yield Stage(service, clock, Caller(merchant, key.id), secret)


# A night's files, written from the sandbox's own books: its payout report, and the bank's.


_HEADER = (
    "balance_transaction_id,created_utc,reporting_category,currency,gross,fee,net,"
    "payment_intent_id,source_id,automatic_payout_id"
)


class Movement(NamedTuple):
    category: str
    currency: str
    gross: int
    fee: int
    charge_id: str
    source_id: str


class Statements:
    def __init__(self, stage: Stage, folder: Path) -> None:
        self._stage, self._folder = stage, folder
        self._listed: dict[tuple[str, str, str], Movement] = {}

    async def write(self, *planted: Movement, quotes_reference: bool = True) -> list[Path]:
        """All that has moved since the last files, paid out in one payout for each currency."""
        movements = [*await self._unlisted(), *planted]
        now = to_datetime(self._stage.clock())
        totals: Counter[str] = Counter()
        for each in movements:
            totals[each.currency] += each.gross - each.fee
        payouts = {code: f"po_{now:%Y%m%d}_{code.lower()}" for code in totals if totals[code] > 0}
        movements += [Movement("payout", c, -totals[c], 0, "", name) for c, name in payouts.items()]
        rows, entries = [_HEADER], []
        for number, (category, code, gross, fee, *ids) in enumerate(movements):
            amounts = (Money(amount, code).major for amount in (gross, fee, gross - fee))
            line = f"txn_{now:%Y%m%d}_{number}", f"{now:%Y-%m-%d %H:%M:%S}", category, code
            rows.append(",".join([*line, *amounts, *ids, payouts.get(code, "")]))
        for code, name in payouts.items():
            text = f"SANDBOX PAYOUT {name}" if quotes_reference else "SANDBOX PAYOUT"
            entries.append(_entry(Money(totals[code], code), f"{now:%Y-%m-%d}", text))
        report = self._folder / f"payouts-{now:%Y-%m-%d}.csv"
        statement = self._folder / f"bank-{now:%Y-%m-%d}.xml"
        report.write_text("\n".join(rows) + "\n")
        statement.write_text(_statement(entries))
        return [report, statement]

    async def _unlisted(self) -> list[Movement]:
        known = len(self._listed)
        for payment_id in self._stage.payment_ids:
            for seen in await self._stage.sandbox.look_up(DEFAULT_MERCHANT, payment_id, ()):
                for each in _movements(seen):
                    self._listed.setdefault((each.category, each.charge_id, each.source_id), each)
        return list(self._listed.values())[known:]


def _movements(seen: Observation) -> Iterator[Movement]:
    def moved(category: str, gross: int, fee: Money | None = None) -> Movement:
        source = "" if isinstance(seen, ChargeSeen) else seen.subject
        cost = fee.amount if fee else 0
        return Movement(category, seen.currency, gross, cost, seen.charge_id or "", source)

    match seen:
        case ChargeSeen(amount_captured=int(captured)) if captured:
            yield moved("charge", captured, seen.fee)
        case RefundSeen(status=RefundState.SUCCEEDED | RefundState.RETURNED):
            yield moved("refund", -seen.amount)
            if seen.status is RefundState.RETURNED:
                yield moved("refund_failure", seen.amount)
        case DisputeSeen(status=DisputeState.OPEN | DisputeState.LOST):
            yield moved("dispute", -seen.amount, seen.fee)


def _entry(money: Money, day: str, text: str) -> str:
    return (
        f'<Ntry><Amt Ccy="{money.currency}">{money.major}</Amt><CdtDbtInd>CRDT</CdtDbtInd>'
        f"<Sts>BOOK</Sts><BookgDt><Dt>{day}</Dt></BookgDt>"
        f"<AddtlNtryInf>{text}</AddtlNtryInf></Ntry>\n"
    )


def _statement(entries: list[str]) -> str:
    return (
        '<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.02"><BkToCstmrStmt><Stmt>\n'
        f"<Acct><Id><Othr><Id>DEMO-0001</Id></Othr></Id></Acct>\n{''.join(entries)}"
        "</Stmt></BkToCstmrStmt></Document>\n"
    )
