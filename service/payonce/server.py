"""The ASGI application."""

import asyncio
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader
from litestar import Litestar
from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from payonce.console.plugin import ConsolePlugin
from payonce.logs import begin_request, configure_logging
from payonce.monitoring.latency import SHARED_FOLDER, Latency
from payonce.monitoring.metrics import WriteProbe
from payonce.routes import ROUTES
from payonce.settings import load_settings
from payonce.web import problems
from payonce.web.admission import AT_ONCE
from payonce.web.exchange import Exchange
from payonce.web.openapi import build_document
from payonce.web.operations import route
from payonce.web.serving import to_litestar
from payonce.wiring import Service, open_service

# Heavy work at its limit could fill Python's default of five or six, and hold up every query.
THREADS = sum(AT_ONCE.values()) + 8


@cache
def _document() -> dict[str, Any]:
    return build_document(ROUTES)


@route("GET", "/schema/openapi.json", role=None, returns=dict)
async def _get_document(exchange: Exchange) -> dict[str, Any]:
    return _document()


@route("GET", "/schema", role=None, returns=str, media_type="text/html")
async def _get_reference(exchange: Exchange) -> str:
    templates = Environment(loader=PackageLoader("payonce.web"), autoescape=True, trim_blocks=True)
    return templates.get_template("reference.html").render(_document(), tags=list(ROUTES))


def _options_for(handlers: Sequence[HTTPRouteHandler]) -> list[HTTPRouteHandler]:
    """Litestar's own answer names only the methods of the first handler at each path."""
    allowed: defaultdict[str, set[str]] = defaultdict(lambda: {"OPTIONS"})
    for handler in handlers:
        for path in handler.paths:
            allowed[path] |= handler.http_methods

    def answering(path: str) -> HTTPRouteHandler:
        async def options() -> None:
            return None

        headers = {"Allow": ", ".join(sorted(allowed[path]))}
        return HTTPRouteHandler(
            path, http_method="OPTIONS", status_code=204, response_headers=headers
        )(options)

    return [answering(path) for path in allowed]


def _with_request_id(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        header = b"x-request-id", begin_request().encode()

        def send_with_id(message: Message) -> Awaitable[None]:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], header]
            return send(message)

        await app(scope, receive, send_with_id)

    return serve


def assemble(
    handlers: Sequence[HTTPRouteHandler],
    name: str,
    opening: Callable[[], AbstractAsyncContextManager[object]],
    plugins: Sequence[ConsolePlugin] = (),
) -> Litestar:
    """An app that keeps what `opening` yields in its state, under `name`, while it runs."""

    @asynccontextmanager
    async def lifespan(app: Litestar) -> AsyncIterator[None]:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
        async with opening() as app.state[name]:
            yield

    app = Litestar(
        [*_options_for(handlers), *handlers],
        lifespan=[lifespan],
        exception_handlers={Exception: problems.respond, 500: problems.respond},
        plugins=plugins,
        openapi_config=None,
        logging_config=None,
        debug=False,
    )
    # Around the router, since Litestar runs its middleware only for a request that has a route.
    app.asgi_handler = _with_request_id(app.asgi_handler)
    return app


def create_app(opening: Callable[[], AbstractAsyncContextManager[Service]]) -> Litestar:
    routes = [*(r for group in ROUTES.values() for r in group), _get_document, _get_reference]
    app = assemble([*map(to_litestar, routes)], "service", opening, [ConsolePlugin()])
    app.state.update(latency=Latency(os.environ.get(SHARED_FOLDER)), probe=WriteProbe())
    return app


def app_from_environment() -> Litestar:
    """What each server process runs."""
    configure_logging()
    settings = load_settings(os.environ)
    return create_app(lambda: open_service(settings, background=True))
