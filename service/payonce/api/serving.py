"""What happens around every handler: admission, parsing, the key, the log and the response."""

from functools import partial
from time import perf_counter
from typing import Any

from litestar import Request
from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp, Receive, Scope, Send

from payonce.api.exchange import Exchange
from payonce.api.metrics import latency_of
from payonce.api.operations import KeyUse, Operation, Route
from payonce.api.problems import PROBLEM_JSON, answer_for
from payonce.engine.idempotency import Reply, run_once
from payonce.logs import begin_request, log_request


def to_litestar(route: Route) -> HTTPRouteHandler:
    operation = route.operation

    async def handle(request: Request[Any, Any, Any]) -> ASGIApp:
        started, request_id = perf_counter(), begin_request()
        exchange = Exchange(request)
        headers: dict[str, str] = {}
        try:
            reply = await _admit(route, exchange)
        except Exception as error:
            reply, headers = answer_for(request, error)
        if reply.replayed:
            headers["idempotent-replayed"] = "true"
        headers["content-type"] = PROBLEM_JSON if reply.status >= 400 else content_type
        headers["x-request-id"] = request_id
        _record(operation, exchange, reply, perf_counter() - started)
        return partial(_send, reply, headers)

    is_text = operation.media_type.startswith("text/")
    content_type = operation.media_type + ("; charset=utf-8" if is_text else "")
    return HTTPRouteHandler(
        operation.path.replace("}", ":str}"),
        http_method=operation.method,
        status_code=200,
        request_max_body_size=operation.max_body_bytes,
    )(handle)


async def _admit(route: Route, exchange: Exchange) -> Reply:
    operation = route.operation
    if not operation.role:
        return await _parse_and_answer(route, exchange)
    admission = exchange.service.admission
    with admission:
        await exchange.authenticate(operation.role)
        if exchange.caller.merchant.rate_limit:
            await admission.spend(exchange.engine, exchange.caller.merchant)
        return await _parse_and_answer(route, exchange)


async def _parse_and_answer(route: Route, exchange: Exchange) -> Reply:
    await exchange.parse(route.operation.body, route.operation.query)
    if not route.operation.is_upload:
        return await _answer(route, exchange)
    async with exchange.receive_upload():
        return await _answer(route, exchange)


def _record(operation: Operation, exchange: Exchange, reply: Reply, seconds: float) -> None:
    caller = getattr(exchange, "caller", None)
    if caller:
        latency = latency_of(caller.merchant.id, operation.method, operation.path, reply.status)
        latency.observe(seconds)
    if operation.method != "GET" and not reply.replayed:
        who = (caller.merchant.id, caller.actor) if caller else (None, None)
        log_request(operation.method, operation.path, reply.status, seconds, *who)


async def _send(
    reply: Reply, headers: dict[str, str], scope: Scope, receive: Receive, send: Send
) -> None:
    fields = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
    fields.append((b"content-length", b"%d" % len(reply.body)))
    await send({"type": "http.response.start", "status": reply.status, "headers": fields})
    await send({"type": "http.response.body", "body": reply.body, "more_body": False})


async def _answer(route: Route, exchange: Exchange) -> Reply:
    operation = route.operation
    if operation.key:
        exchange.read_ticket(required=operation.key is KeyUse.REQUIRED)

    async def work() -> Reply:
        return exchange.reply(operation.status, await route.handler(exchange))

    if operation.key is KeyUse.AROUND:
        return await run_once(exchange.engine, exchange.caller, work)
    return await work()
