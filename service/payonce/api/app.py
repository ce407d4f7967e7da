"""The ASGI application."""

import os
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader
from litestar import Litestar, Request, Response
from litestar.types import ControllerRouterHandler

from payonce.api import problems
from payonce.api.exchange import Exchange
from payonce.api.openapi import build_document
from payonce.api.operations import route
from payonce.api.routes import ROUTES
from payonce.api.serving import to_litestar
from payonce.console.site import build_site, console_handlers
from payonce.console.unrouted import NoSuchPage
from payonce.console.visit import ROOT, Visit
from payonce.logs import configure_logging
from payonce.settings import load_settings
from payonce.wiring import Service, open_service


@cache
def _document() -> dict[str, Any]:
    return build_document(ROUTES)


@route("GET", "/schema/openapi.json", role=None, returns=dict)
async def _get_document(exchange: Exchange) -> dict[str, Any]:
    return _document()


@route("GET", "/schema", role=None, returns=str, media_type="text/html")
async def _get_reference(exchange: Exchange) -> str:
    templates = Environment(loader=PackageLoader("payonce.api"), autoescape=True, trim_blocks=True)
    return templates.get_template("reference.html").render(_document(), tags=list(ROUTES))


def assemble(
    handlers: Sequence[ControllerRouterHandler],
    name: str,
    opening: Callable[[], AbstractAsyncContextManager[object]],
    unrouted: Callable[[Request[Any, Any, Any], Exception], Response[bytes]] = problems.respond,
) -> Litestar:
    """An app that keeps what `opening` yields in its state, under `name`, while it runs."""

    @asynccontextmanager
    async def lifespan(app: Litestar) -> AsyncIterator[None]:
        async with opening() as app.state[name]:
            yield

    return Litestar(
        handlers,
        lifespan=[lifespan],
        exception_handlers={
            Exception: problems.respond,
            500: problems.respond,
            404: unrouted,
            405: unrouted,
        },
        openapi_config=None,
        logging_config=None,
        debug=False,
    )


def create_app(opening: Callable[[], AbstractAsyncContextManager[Service]]) -> Litestar:
    routes = [*(r for group in ROUTES.values() for r in group), _get_document, _get_reference]
    site = build_site()

    def unrouted(request: Request[Any, Any, Any], error: Exception) -> Response[bytes]:
        if f"{request.scope['path']}/".startswith(f"{ROOT}/"):
            return NoSuchPage(Visit(site, request))
        return problems.respond(request, error)

    handlers = [*map(to_litestar, routes), *console_handlers(site)]
    return assemble(handlers, "service", opening, unrouted)


def app_from_environment() -> Litestar:
    """What each server process runs."""
    configure_logging()
    settings = load_settings(os.environ)
    return create_app(lambda: open_service(settings, background=True))
