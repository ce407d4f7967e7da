"""The sandbox in a process of its own, reached over HTTP.

Most commands import this module, so aiohttp is imported only where a call is made.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from msgspec import Struct, field

from payonce.codec import decode, encode
from payonce.db.paging import Page
from payonce.errors import Problem
from payonce.fields import Name
from payonce.providers.port import Listing, ListQuery, SettlementLine
from payonce.providers.sandbox.actions import (
    SandboxAction,
    SandboxCalls,
    SandboxChargeView,
    SandboxObject,
)
from payonce.providers.sandbox.balance import (
    Conversion,
    OtherActivity,
    PayoutTerms,
    SandboxLine,
    SandboxPayout,
)
from payonce.providers.sandbox.charges import NoReply
from payonce_model.core.calls import ListedCharge, Observation, Request
from payonce_model.core.time import Duration, Instant

if TYPE_CHECKING:
    import aiohttp

MERCHANT_HEADER = "sandbox-merchant"
# Only the sandbox sets this, so a proxy's 503 is not taken to mean "not processed".
NOT_PROCESSED_HEADER = "sandbox-not-processed"


class SendBody(Struct):
    request: Request
    timeout: Duration = field(name="patience")


class LookUpBody(Struct):
    payment_id: Name
    charge_ids: tuple[Name, ...]


class ListBody(Struct):
    listing: Listing
    query: ListQuery


class ChargeBody(Struct):
    charge_id: Name


class ForgetBody(Struct):
    payment_ids: tuple[Name, ...]


class ClockBody(Struct):
    offset: Duration


class Timers(Struct):
    have_run: bool
    next_at: Instant | None


class SandboxPage(Struct):
    charges: list[ListedCharge] = []
    others: list[Observation] = []
    next: str | None = None


class RemoteSandbox:
    def __init__(self, client: "aiohttp.ClientSession") -> None:
        self._client = client

    async def send(
        self, merchant_id: str, request: Request, timeout: Duration
    ) -> Observation | NoReply:
        from aiohttp import ClientConnectorError

        try:
            response, content = await self._call(
                merchant_id, "/provider/send", SendBody(request, timeout)
            )
        except ClientConnectorError:
            return NoReply.UNAVAILABLE
        if NOT_PROCESSED_HEADER in response.headers:
            return NoReply.UNAVAILABLE
        response.raise_for_status()
        return decode(content, tuple[Observation])[0]

    async def look_up(
        self, merchant_id: str, payment_id: str, charge_ids: tuple[str, ...]
    ) -> tuple[Observation, ...]:
        raw = await self._ask(merchant_id, "/provider/look-up", LookUpBody(payment_id, charge_ids))
        return decode(raw, tuple[Observation, ...])

    async def list_page(self, merchant_id: str, listing: Listing, query: ListQuery) -> SandboxPage:
        raw = await self._ask(merchant_id, "/provider/list", ListBody(listing, query))
        return decode(raw, SandboxPage)

    async def list_charge(self, merchant_id: str, charge_id: str) -> SandboxPage:
        raw = await self._ask(merchant_id, "/provider/charge", ChargeBody(charge_id))
        return decode(raw, SandboxPage)

    async def forget(self, merchant_id: str, payment_ids: Sequence[str]) -> None:
        await self._ask(merchant_id, "/provider/forget", ForgetBody(tuple(payment_ids)))

    async def secrets(self, merchant_id: str) -> Sequence[str]:
        return decode(await self._ask(merchant_id, "/provider/secrets"), list[str])

    async def charges(
        self, merchant_id: str, payment_id: str | None, limit: int, starting_after: str | None
    ) -> Page[SandboxChargeView]:
        query = {"payment_id": payment_id, "limit": limit, "starting_after": starting_after}
        raw = await self._ask(merchant_id, "/sandbox/charges", query=query)
        return decode(raw, Page[SandboxChargeView])

    async def calls(self, merchant_id: str, payment_id: str) -> Page[SandboxCalls]:
        raw = await self._ask(merchant_id, "/sandbox/calls", query={"payment_id": payment_id})
        return decode(raw, Page[SandboxCalls])

    async def settlement(self, merchant_id: str) -> str:
        return (await self._ask(merchant_id, "/sandbox/settlement.csv")).decode()

    async def perform(
        self, merchant_id: str, object_id: str, action: SandboxAction
    ) -> SandboxObject:
        raw = await self._ask(merchant_id, action.path(quote(object_id, safe="")), body=action)
        return decode(raw, SandboxObject)

    async def lines(self, merchant_id: str) -> list[SettlementLine]:
        return decode(await self._ask(merchant_id, "/provider/lines"), list[SettlementLine])

    async def payouts(self, merchant_id: str) -> Page[SandboxPayout]:
        return decode(await self._ask(merchant_id, "/sandbox/payouts"), Page[SandboxPayout])

    async def pay_out(self, merchant_id: str, terms: PayoutTerms) -> Page[SandboxPayout]:
        raw = await self._ask(merchant_id, "/sandbox/payouts", body=terms)
        return decode(raw, Page[SandboxPayout])

    async def return_payout(self, merchant_id: str, payout_id: str) -> SandboxPayout:
        path = f"/sandbox/payouts/{quote(payout_id, safe='')}/return"
        return decode(await self._ask(merchant_id, path, body={}), SandboxPayout)

    async def convert(self, merchant_id: str, conversion: Conversion) -> Conversion:
        return decode(await self._ask(merchant_id, "/sandbox/conversions", conversion), Conversion)

    async def carry(self, merchant_id: str, activity: OtherActivity) -> SandboxLine:
        return decode(await self._ask(merchant_id, "/sandbox/activity", activity), SandboxLine)

    async def bank_statement(self, merchant_id: str) -> str:
        return (await self._ask(merchant_id, "/sandbox/bank-statement.xml")).decode()

    async def set_clock(self, offset: Duration) -> Duration:
        return decode(await self._ask("", "/provider/clock", ClockBody(offset)), ClockBody).offset

    async def run_timers(self) -> Timers:
        return decode(await self._ask("", "/provider/timers", body={}), Timers)

    async def _ask(
        self, merchant_id: str, path: str, body: object = None, query: dict[str, Any] | None = None
    ) -> bytes:
        from aiohttp import ClientError

        try:
            response, content = await self._call(merchant_id, path, body, query)
        except (ClientError, TimeoutError) as error:
            raise Problem(503, "unavailable", "The sandbox cannot be reached.") from error
        if response.status in (404, 409):
            problem = decode(content, dict[str, Any])
            raise Problem(response.status, problem["code"], problem["detail"])
        if response.status >= 300:
            raise Problem(503, "unavailable", f"The sandbox answered {response.status}.")
        return content

    async def _call(
        self, merchant_id: str, path: str, body: object, query: dict[str, Any] | None = None
    ) -> tuple["aiohttp.ClientResponse", bytes]:
        async with self._client.request(
            "GET" if body is None else "POST",
            path.removeprefix("/"),  # or it would replace the path of the sandbox's URL
            data=None if body is None else encode(body),
            params={name: value for name, value in (query or {}).items() if value is not None},
            headers={MERCHANT_HEADER: merchant_id},
            allow_redirects=False,
        ) as response:
            return response, await response.read()
