"""What happens around every handler: admission, parsing, the key, the log and the response.

Litestar routes a request, and from there it is plain ASGI. A route's declaration
already says how to read the request, so working that out again from a signature would only cost.
"""

from contextlib import nullcontext
from functools import partial
from time import perf_counter

from litestar.handlers import HTTPRouteHandler
from litestar.types import Receive, Scope, Send

from payonce.codec import encode
from payonce.kernel.idempotency import Reply, run_once
from payonce.logs import log_request
from payonce.web.admission import Traffic
from payonce.web.bodies import Body
from payonce.web.exchange import Exchange
from payonce.web.operations import KeyUse, Operation, Route
from payonce.web.problems import PROBLEM_JSON, answer_for


def to_litestar(route: Route) -> HTTPRouteHandler:
    # As middleware that answers by itself, since Litestar 2 gives an ASGI handler no parameters.
    async def answered_already() -> None:
        raise AssertionError

    return HTTPRouteHandler(
        route.operation.path.replace("}", ":str}"),
        http_method=["GET", "HEAD"] if route.operation.method == "GET" else route.operation.method,
        middleware=[lambda app: partial(_serve, route)],
    )(answered_already)


async def _serve(route: Route, scope: Scope, receive: Receive, send: Send) -> None:
    exchange = Exchange(scope, Body(scope, receive, route.operation.max_body_bytes))
    operation, started = route.operation, perf_counter()
    headers = []
    try:
        reply = await _admit(route, exchange)
    except Exception as error:
        reply, advice = answer_for(exchange.request, error)
        headers += [(name.lower().encode(), value.encode()) for name, value in advice.items()]
    if reply.replayed:
        headers.append((b"idempotent-replayed", b"true"))
    content_type = PROBLEM_JSON if reply.status >= 400 else operation.content_type
    headers += (
        (b"content-type", content_type.encode()),
        (b"content-length", b"%d" % len(reply.body)),
    )
    _measure_and_log(operation, exchange, reply, perf_counter() - started)
    await send({"type": "http.response.start", "status": reply.status, "headers": headers})
    await send({"type": "http.response.body", "body": reply.body, "more_body": False})


async def _admit(route: Route, exchange: Exchange) -> Reply:
    operation = route.operation
    if not operation.role:
        await exchange.parse(operation.body, operation.query)
        return await _answer_once(route, exchange)
    admission = exchange.service.admission
    with admission.place(Traffic.ANONYMOUS):
        await exchange.authenticate(operation.role)
        if exchange.caller.merchant.rate_limit:
            await admission.spend(exchange.kernel, exchange.caller.merchant)
    await exchange.parse(operation.body, operation.query)
    async with exchange.receive_upload() if operation.is_upload else nullcontext():
        with admission.place(Traffic.of(operation.method), exchange.merchant_id):
            return await _answer_once(route, exchange)


async def _answer_once(route: Route, exchange: Exchange) -> Reply:
    key = route.operation.key
    if key:
        exchange.read_key(required=key is KeyUse.REQUIRED)
    if key is KeyUse.AROUND:
        return await run_once(exchange.kernel, exchange.caller, partial(_answer, route, exchange))
    return await _answer(route, exchange)


async def _answer(route: Route, exchange: Exchange) -> Reply:
    result = await route.handler(exchange)
    if isinstance(result, Reply):
        return result
    body = result.encode() if isinstance(result, str) else encode(result)
    return Reply(route.operation.status, body)


def _measure_and_log(
    operation: Operation, exchange: Exchange, reply: Reply, seconds: float
) -> None:
    caller = getattr(exchange, "caller", None)
    if caller:
        labels = caller.merchant.id, operation.method, operation.path, reply.status
        exchange.state["latency"].observe(*labels, seconds)
    if operation.method != "GET" and not reply.replayed:
        who = (caller.merchant.id, caller.actor) if caller else (None, None)
        log_request(operation.method, operation.path, reply.status, seconds, *who)
