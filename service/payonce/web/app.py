"""What the service's app and the sandbox's app have in common."""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any
from urllib.parse import quote

from litestar import Litestar, Request, Response
from litestar.datastructures import MutableScopeHeaders
from litestar.types import ASGIApp, ControllerRouterHandler, Message, Receive, Send

from payonce.logs import begin_request
from payonce.web import problems
from payonce.web.admission import AT_ONCE

# Heavy work at its limit could fill Python's default of five or six, and hold up every query.
THREADS = sum(AT_ONCE.values()) + 8
# The server has decoded the path, and a customer's id may hold a slash. So that it is routed as one
# segment, it is encoded again, and its handler decodes it.
_OF_A_CUSTOMER = re.compile(r"/customers/(.+)/erase/?", re.DOTALL)


def assemble(
    handlers: Sequence[ControllerRouterHandler],
    name: str,
    opening: Callable[[], AbstractAsyncContextManager[object]],
    unrouted: Callable[[Request[Any, Any, Any], Exception], Response[bytes]] = problems.respond,
    **options: Any,
) -> Litestar:
    """An app that keeps what `opening` yields in its state, under `name`, while it runs."""

    @asynccontextmanager
    async def lifespan(app: Litestar) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
        async with opening() as app.state[name]:
            yield

    app = Litestar(
        handlers,
        lifespan=[lifespan],
        exception_handlers={
            Exception: problems.respond,
            500: problems.respond,
            404: unrouted,
            405: unrouted,
        },
        logging_config=None,
        debug=False,
        include_in_schema=False,
        **options,
    )
    app.asgi_handler = _around_router(app, app.asgi_handler)
    return app


def _around_router(app: Litestar, router: ASGIApp) -> ASGIApp:
    """Adds X-Request-Id and answers HEAD. Middleware would run only once a route had been found."""
    methods = {route.path_format: route.methods for route in app.routes}

    async def serve(scope: Any, receive: Receive, send: Send) -> None:
        request_id = begin_request()
        if scope.get("method") == "HEAD":
            # A copy, since the server reads its own to leave the body out.
            scope = scope | {"method": "GET"}
        if match := _OF_A_CUSTOMER.fullmatch(scope["path"]):
            scope["path"] = f"/customers/{quote(match[1], safe='', errors='replace')}/erase"

        def send_with_headers(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                headers = MutableScopeHeaders.from_message(message)
                headers.add("x-request-id", request_id)
                if message["status"] in (204, 405) and "allow" in headers:
                    # Litestar's answer to OPTIONS names only the first handler at each path.
                    routed = methods.get(scope.get("path_template"), ())
                    allowed = {*headers["allow"].split(", "), *routed}
                    allowed |= {"HEAD"} if "GET" in allowed else set()
                    headers["allow"] = ", ".join(sorted(allowed))
            return send(message)

        await router(scope, receive, send_with_headers)

    return serve
