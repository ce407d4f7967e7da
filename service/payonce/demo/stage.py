"""The real engine and sandbox on a clock that can be wound forward, for making a past."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from payonce.clock import system_clock
from payonce.codec import decode
from payonce.engine import requests
from payonce.engine.idempotency import Caller, Ticket
from payonce.engine.recovery import Recovery
from payonce.providers.sandbox.adapter import SandboxProvider
from payonce.providers.sandbox.plays import Play
from payonce.providers.sandbox.simulator import Simulator
from payonce.settings import DEFAULT_MERCHANT, Settings
from payonce.store import accounts
from payonce.store.accounts import Role
from payonce.views import PaymentView
from payonce.wiring import Service, open_service
from payonce_model.instants import SECOND, Duration, Instant
from payonce_model.payments.inputs import Command
from payonce_model.payments.records import Payment, Terms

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
        self.engine, self.clock, self.caller, self.secret = service.engine, clock, caller, secret
        self.sandbox = provider.sandbox
        self.payment_ids: list[str] = []
        self._recovery = Recovery(service.engine, service.merchants)

    async def wait(self, length: Duration = STEP) -> None:
        """Let webhooks arrive and recovery run."""
        for _ in range(length // STEP):
            self.clock.wind_to(self.clock() + STEP)
            for worker in (self.sandbox, self._recovery):
                await worker.run_once()
                await worker.crew.drain()
        await self.engine.replays.flush(self.engine.database)

    async def pay(self, terms: Terms, key: str) -> str:
        caller = Caller(self.caller.merchant, self.caller.actor, Ticket(key, "POST /payments", key))
        reply = await requests.create_payment(self.engine, caller, terms)
        payment_id = decode(reply.body, PaymentView).id
        if not reply.replayed:
            self.payment_ids.append(payment_id)
        return payment_id

    async def load(self, payment_id: str) -> Payment:
        return await self.engine.load(self.caller.merchant, payment_id)

    async def command(self, payment_id: str, command: Command) -> None:
        await requests.run_command(self.engine, self.caller, payment_id, command)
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
        secret = await accounts.create_key(database, merchant.id, merchant.mode, Role.ADMIN, start)
        (key,) = await accounts.list_keys(database)
        yield Stage(service, clock, Caller(merchant, key.id), secret)
