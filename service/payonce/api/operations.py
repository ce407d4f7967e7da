"""Declaring a route. One declaration gives its guard, its parsing and its OpenAPI entry."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal, TypeAlias

from litestar import Request, Response
from litestar.handlers import HTTPRouteHandler

from payonce.api.exchange import Exchange
from payonce.engine.idempotency import Reply, run_once
from payonce.store.accounts import Role

JSON = "application/json"
PROBLEM_JSON = "application/problem+json"
# Fifty metadata values of 500 characters fit several times over, however they are escaped.
MAX_BODY_BYTES = 1 << 20


class KeyUse(Enum):
    """How a POST treats `Idempotency-Key`."""

    REQUIRED = auto()  # it moves or holds money
    OPTIONAL = auto()  # the key is committed with the payment's Change
    AROUND = auto()  # optional, and claimed before the work and finished after it


@dataclass(frozen=True, slots=True, kw_only=True)
class Operation:
    method: Literal["GET", "POST", "DELETE"]
    path: str
    role: Role | None  # None: no API key is asked for
    returns: Any
    status: int = 200
    media_type: str = JSON
    body: Any = None
    # For a body that the handler reads by itself, such as a file.
    raw_body: str | None = None
    # The raw body may be too large for memory: the handler finds it in `exchange.upload`.
    is_upload: bool = False
    max_body_bytes: int = MAX_BODY_BYTES
    query: Any = None
    key: KeyUse | None = None
    refusals: tuple[str, ...] = ()


Handler: TypeAlias = Callable[[Exchange], Awaitable[Any]]


@dataclass(frozen=True, slots=True)
class Route:
    operation: Operation
    handler: Handler


def route(
    method: Literal["GET", "POST", "DELETE"], path: str, **declaration: Any
) -> Callable[[Handler], Route]:
    """The handler returns a Reply, text, or anything that encodes as the declared type."""
    operation = Operation(method=method, path=path, **declaration)
    return lambda handler: Route(operation, handler)


def to_litestar(route: Route) -> HTTPRouteHandler:
    operation = route.operation

    async def handle(request: Request[Any, Any, Any]) -> Response[bytes]:
        exchange = Exchange(request)
        if operation.role:
            await exchange.authenticate(operation.role)
        await exchange.parse(operation.body, operation.query)
        if operation.is_upload:
            async with exchange.receive_upload():
                reply = await _answer(route, exchange)
        else:
            reply = await _answer(route, exchange)
        return Response(
            reply.body,
            status_code=reply.status,
            media_type=PROBLEM_JSON if reply.status >= 400 else operation.media_type,
            headers={"Idempotent-Replayed": "true"} if reply.replayed else None,
        )

    return HTTPRouteHandler(
        operation.path.replace("}", ":str}"),
        http_method=operation.method,
        status_code=200,
        request_max_body_size=operation.max_body_bytes,
    )(handle)


async def _answer(route: Route, exchange: Exchange) -> Reply:
    operation = route.operation
    if operation.key:
        exchange.read_ticket(required=operation.key is KeyUse.REQUIRED)

    async def work() -> Reply:
        return exchange.reply(operation.status, await route.handler(exchange))

    if operation.key is KeyUse.AROUND:
        return await run_once(exchange.engine, exchange.caller, work)
    return await work()
