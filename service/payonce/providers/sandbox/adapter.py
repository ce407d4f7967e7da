"""The sandbox as one merchant's provider."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence

from payonce.errors import Problem
from payonce.providers import signatures
from payonce.providers.port import (
    Check,
    IncompleteListing,
    ListedPage,
    Listing,
    ListQuery,
    Result,
    SettlementLine,
    WebhookEvent,
)
from payonce.providers.sandbox import balance
from payonce.providers.sandbox.charges import TRAITS, NoReply
from payonce.providers.sandbox.events import SIGNATURE_HEADER, read_event
from payonce.providers.sandbox.remote import SandboxPage
from payonce.providers.sandbox.simulator import Sandbox
from payonce.providers.sandbox.vault import SandboxVault
from payonce_model.core.calls import Answer, Done, NotProcessed, Request, Unknown
from payonce_model.core.money import Money
from payonce_model.core.time import SECOND, Duration, Instant


class SandboxProvider(SandboxVault):
    traits = TRAITS
    test_payment_method: str | None = None

    def __init__(
        self, sandbox: Sandbox, merchant_id: str, timeout: Duration, secrets: Sequence[str]
    ) -> None:
        self.sandbox = sandbox
        self._merchant_id = merchant_id
        self._timeout = timeout
        self._secrets = secrets

    async def send(self, request: Request) -> Answer:
        match reply := await self.sandbox.send(self._merchant_id, request, self._timeout):
            case NoReply.UNAVAILABLE:
                return NotProcessed("the provider is unavailable")
            case NoReply.DROPPED_CONNECTION:
                return Unknown("the connection was dropped")
            case NoReply.SILENCE:
                await asyncio.sleep(2 * self._timeout / SECOND)  # the caller gives up first
                return Unknown("no answer")
        return Done((reply,))

    async def look_up(self, payment_id: str, charge_ids: tuple[str, ...]) -> Answer:
        return Done(await self.sandbox.look_up(self._merchant_id, payment_id, charge_ids))

    async def read_webhook(
        self, body: bytes, headers: Mapping[str, str], now: Instant
    ) -> WebhookEvent:
        secrets = self._secrets or await self.sandbox.secrets(self._merchant_id)
        signatures.verify(body, headers.get(SIGNATURE_HEADER), secrets, now)
        return read_event(body)

    async def list_page(self, listing: Listing, query: ListQuery) -> ListedPage:
        if listing is Listing.CHANGES:
            return ListedPage([], None)  # its other lists hold them
        return await _listed(self.sandbox.list_page(self._merchant_id, listing, query))

    async def list_charge(self, charge_id: str) -> ListedPage:
        return await _listed(self.sandbox.list_charge(self._merchant_id, charge_id))

    async def forget(self, payment_ids: Sequence[str]) -> None:
        await self.sandbox.forget(self._merchant_id, payment_ids)

    async def inspect(self) -> list[Check]:
        try:
            await self.sandbox.charges(self._merchant_id, None, 1, None)
        except Problem as problem:
            return [Check("read_charges", Result.ERROR, problem.detail)]
        return [Check("read_charges", Result.PASSED, "the sandbox lists its charges")]

    async def count_charges(self, payment_id: str, since: Instant) -> int:
        try:
            page = await self.sandbox.charges(self._merchant_id, payment_id, 100, None)
        except Problem as problem:
            raise IncompleteListing(problem.detail) from None
        return sum(bool(charge.amount_captured) for charge in page.data)

    async def balances(self) -> list[Money]:
        try:
            return balance.totals(await self.sandbox.lines(self._merchant_id))
        except Problem as problem:
            raise IncompleteListing(problem.detail) from None

    async def settlement_lines(
        self, start: Instant | None, end: Instant
    ) -> AsyncIterator[SettlementLine]:
        try:
            lines = await self.sandbox.lines(self._merchant_id)
        except Problem as problem:
            raise IncompleteListing(problem.detail) from None
        for line in balance.in_period(lines, start, end):
            yield line


async def _listed(asking: Awaitable[SandboxPage]) -> ListedPage:
    try:
        page = await asking
    except Problem as problem:
        raise IncompleteListing(problem.detail.rstrip(".")) from None
    return ListedPage([*page.charges, *page.others], page.next)
