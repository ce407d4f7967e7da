"""`payonce sandbox`: the simulated provider as a server of its own. It asks for no key."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from litestar import Litestar, Request, post
from litestar.response.base import ASGIResponse
from litestar.types import Receive, Send
from sqlalchemy import URL

from payonce.background import repeating
from payonce.clock import system_clock
from payonce.codec import decode_request, encode
from payonce.providers.sandbox.charges import NoReply
from payonce.providers.sandbox.events import SIGNATURE_HEADER
from payonce.providers.sandbox.remote import NOT_PROCESSED_HEADER, LookUpBody, SendBody
from payonce.providers.sandbox.simulator import Simulator
from payonce.routes import routes_in
from payonce.sandbox import routes as sandbox_routes
from payonce.sandbox.routes import sandbox_of
from payonce.server import assemble
from payonce.settings import DEFAULT_MERCHANT, Settings
from payonce.web.bodies import Body
from payonce.web.exchange import Exchange
from payonce.web.operations import JSON, Route, route
from payonce.web.serving import to_litestar
from payonce.wiring import open_simulator, sandbox_client
from payonce_model.core.time import SECOND

WEBHOOK_TIMEOUT_SECONDS = 8


class _HangUp(ASGIResponse):
    """A response that is begun and never finished, so the server closes the connection."""

    async def send_body(self, send: Send, receive: Receive) -> None:
        pass


def _is_not_a_hang_up(record: logging.LogRecord) -> bool:
    return "without completing response" not in record.getMessage()


@post("/provider/send", status_code=200)
async def _send(request: Request[Any, Any, Any]) -> ASGIResponse:
    exchange = Exchange(request.scope, Body(request.scope, request.receive))
    simulator, merchant_id = sandbox_of(exchange)
    body = decode_request(await exchange.content.read(), SendBody)
    reply = await simulator.send(merchant_id, body.request, body.timeout)
    if reply is NoReply.UNAVAILABLE:
        return ASGIResponse(status_code=503, headers={NOT_PROCESSED_HEADER: "true"})
    if reply is NoReply.SILENCE:
        await asyncio.sleep(body.timeout / SECOND + 0.5)
    if isinstance(reply, NoReply):
        return _HangUp(content_length=1)
    return ASGIResponse(body=encode([reply]), media_type=JSON)


@route("POST", "/provider/look-up", role=None, body=LookUpBody, returns=list)
async def _look_up(exchange: Exchange) -> object:
    simulator, merchant_id = sandbox_of(exchange)
    body = exchange.body(LookUpBody)
    return await simulator.look_up(merchant_id, body.payment_id, body.charge_ids)


@route("GET", "/provider/secrets", role=None, returns=list)
async def _secrets(exchange: Exchange) -> object:
    simulator, merchant_id = sandbox_of(exchange)
    return await simulator.secrets(merchant_id)


@route("GET", "/provider/lines", role=None, returns=list)
async def _lines(exchange: Exchange) -> object:
    simulator, merchant_id = sandbox_of(exchange)
    return await simulator.lines(merchant_id)


@route("GET", "/health", role=None, returns=dict)
async def _health(exchange: Exchange) -> object:
    return {"status": "ok"}


def create_sandbox_app(settings: Settings, books_url: URL, webhook_url: str | None) -> Litestar:
    import aiohttp  # here, so that `payonce --help` does not wait for it

    @asynccontextmanager
    async def opening() -> AsyncIterator[Simulator]:
        async def deliver(merchant_id: str, body: bytes, signature: str) -> bool:
            suffix = "" if merchant_id == DEFAULT_MERCHANT else f"/{merchant_id}"
            try:
                async with client.post(
                    f"{webhook_url}{suffix}",
                    data=body,
                    headers={SIGNATURE_HEADER: signature},
                    timeout=aiohttp.ClientTimeout(total=WEBHOOK_TIMEOUT_SECONDS),
                    allow_redirects=False,
                ) as response:
                    await response.read()  # so that the connection can be used again
            except (aiohttp.ClientError, TimeoutError):
                return False
            return 200 <= response.status < 300

        sender = deliver if webhook_url else None
        async with (
            sandbox_client() as client,
            open_simulator(settings, books_url, sender, system_clock) as simulator,
            repeating(simulator),
        ):
            yield simulator

    # Hanging up is this server's job, and no error.
    logging.getLogger("uvicorn.error").addFilter(_is_not_a_hang_up)
    shared = [
        Route(replace(r.operation, role=None, key=None), r.handler)
        for r in routes_in(sandbox_routes)
    ]
    routes = [_look_up, _secrets, _lines, _health, *shared]
    return assemble([_send, *map(to_litestar, routes)], "simulator", opening)
