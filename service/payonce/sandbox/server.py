"""`payonce sandbox`: the simulated provider as a server of its own. It asks for no key."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, TypeAlias

from litestar import Litestar, MediaType, Response, get, post
from litestar.di import Provide
from litestar.handlers import BaseRouteHandler
from litestar.params import JSONBody
from litestar.response.base import ASGIResponse
from litestar.types import Receive, Send

from payonce.codec import encode
from payonce.errors import invalid_request
from payonce.providers.sandbox.charges import NoReply
from payonce.providers.sandbox.events import SIGNATURE_HEADER
from payonce.providers.sandbox.remote import (
    MERCHANT_HEADER,
    NOT_PROCESSED_HEADER,
    ChargeBody,
    ClockBody,
    ForgetBody,
    ListBody,
    LookUpBody,
    SendBody,
)
from payonce.providers.sandbox.simulator import Simulator
from payonce.sandbox.clock import FURTHEST_AHEAD
from payonce.sandbox.routes import Holder, SandboxController
from payonce.settings import DEFAULT_MERCHANT
from payonce.web.app import assemble
from payonce.web.controller import Provided
from payonce.web.request import ApiRequest
from payonce_model.core.time import SECOND

if TYPE_CHECKING:
    import aiohttp

WEBHOOK_TIMEOUT_SECONDS = 8

SimulatorDep: TypeAlias = Provided[Simulator]


class _HangUp(ASGIResponse):
    """A response that is begun and never finished, so the server closes the connection."""

    async def send_body(self, send: Send, receive: Receive) -> None:
        pass


def _is_not_a_hang_up(record: logging.LogRecord) -> bool:
    return "without completing response" not in record.getMessage()


async def _provide_holder(request: ApiRequest) -> str:
    return request.headers.get(MERCHANT_HEADER, DEFAULT_MERCHANT)


async def _provide_holders(holder: Holder) -> list[str]:
    return [holder]


async def _provide_simulator(request: ApiRequest, holder: Holder) -> Any:
    return request.app.state["simulator"]


async def _provide_params(request: ApiRequest) -> Any:
    return request.params


async def _run(work: Callable[..., Awaitable[Any]], *arguments: object) -> Response[Any]:
    """Stands in for `once`, since this server keeps no Idempotency-Keys."""
    return Response(await work(*arguments))


async def _provide_once() -> Any:
    return _run


_DEPENDENCIES = {
    "holders": Provide(_provide_holders),
    "holder": Provide(_provide_holder),
    "sandbox": Provide(_provide_simulator),
    "params": Provide(_provide_params),
    "once": Provide(_provide_once),
}


class ProviderController(SandboxController):
    """The /sandbox routes without their guards, and the calls that the service makes."""

    dependencies = _DEPENDENCIES

    def get_route_handlers(self) -> list[BaseRouteHandler]:
        handlers = super().get_route_handlers()
        for handler in handlers:
            handler.guards = None
        return handlers

    @post("/provider/send", status_code=200)
    async def send(
        self, data: JSONBody[SendBody], sandbox: SimulatorDep, holder: Holder
    ) -> ASGIResponse:
        reply = await sandbox.send(holder, data.request, data.timeout)
        if reply is NoReply.UNAVAILABLE:
            return ASGIResponse(status_code=503, headers={NOT_PROCESSED_HEADER: "true"})
        if reply is NoReply.SILENCE:
            await asyncio.sleep(data.timeout / SECOND + 0.5)
        if isinstance(reply, NoReply):
            return _HangUp(content_length=1)
        return ASGIResponse(body=encode([reply]), media_type=MediaType.JSON)

    @post("/provider/look-up", status_code=200)
    async def look_up(
        self, data: JSONBody[LookUpBody], sandbox: SimulatorDep, holder: Holder
    ) -> Any:
        return await sandbox.look_up(holder, data.payment_id, data.charge_ids)

    @post("/provider/list", status_code=200)
    async def list_page(
        self, data: JSONBody[ListBody], sandbox: SimulatorDep, holder: Holder
    ) -> Any:
        return await sandbox.list_page(holder, data.listing, data.query)

    @post("/provider/charge", status_code=200)
    async def list_charge(
        self, data: JSONBody[ChargeBody], sandbox: SimulatorDep, holder: Holder
    ) -> Any:
        return await sandbox.list_charge(holder, data.charge_id)

    @post("/provider/forget", status_code=204)
    async def forget(
        self, data: JSONBody[ForgetBody], sandbox: SimulatorDep, holder: Holder
    ) -> None:
        await sandbox.forget(holder, data.payment_ids)

    @post("/provider/clock", status_code=200)
    async def set_clock(self, data: JSONBody[ClockBody], sandbox: SimulatorDep) -> Any:
        if data.offset > FURTHEST_AHEAD:
            raise invalid_request("No clock can be so far ahead.")
        return ClockBody(await sandbox.set_clock(data.offset))

    @post("/provider/timers", status_code=200)
    async def run_timers(self, sandbox: SimulatorDep) -> Any:
        return await sandbox.run_timers()

    @get("/provider/secrets")
    async def secrets(self, sandbox: SimulatorDep, holder: Holder) -> Any:
        return await sandbox.secrets(holder)

    @get("/provider/lines")
    async def lines(self, sandbox: SimulatorDep, holder: Holder) -> Any:
        return await sandbox.lines(holder)

    @get("/health")
    async def health(self) -> dict[str, str]:
        return {"status": "ok"}


def sandbox_app(opening: Callable[[], AbstractAsyncContextManager[Simulator]]) -> Litestar:
    # Hanging up is this server's job, and no error.
    logging.getLogger("uvicorn.error").addFilter(_is_not_a_hang_up)
    return assemble([ProviderController], "simulator", opening, openapi_config=None)


async def post_webhook(
    client: "aiohttp.ClientSession", url: str, holder: str, body: bytes, signature: str
) -> bool:
    import aiohttp  # here, so that `payonce --help` does not wait for it

    try:
        async with client.post(
            url if holder == DEFAULT_MERCHANT else f"{url}/{holder}",
            data=body,
            headers={SIGNATURE_HEADER: signature},
            timeout=aiohttp.ClientTimeout(total=WEBHOOK_TIMEOUT_SECONDS),
            allow_redirects=False,
        ) as response:
            await response.read()  # so that the connection can be used again
    except (aiohttp.ClientError, TimeoutError):
        return False
    return 200 <= response.status < 300
