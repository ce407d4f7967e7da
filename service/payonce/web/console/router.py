"""The console's router: what happens around every page, from its limits to its problem page."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from time import perf_counter
from typing import Any
from urllib.parse import parse_qsl, urlencode

import structlog
from litestar import Request, Response, Router
from litestar.datastructures import CacheControlHeader
from litestar.di import Provide
from litestar.exceptions import (
    HTTPException,
    NotAuthorizedException,
    PermissionDeniedException,
    ValidationException,
)
from litestar.response import Template
from litestar.static_files import create_static_files_router
from litestar.types import ASGIApp, ExceptionHandlersMap, Message, Receive, Scope, Send

from payonce.db.port import Unavailable
from payonce.errors import Problem, not_found
from payonce.kernel.api_keys import list_keys
from payonce.logs import log_request
from payonce.web.admission import Traffic
from payonce.web.console import confirming, forms, handlers, records, sessions
from payonce.web.console.handlers import ROOT, ConsoleRequest, link, see_other

SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
PAGE_HEADERS = SECURITY_HEADERS | {"Cache-Control": "no-store"}

log = structlog.get_logger()


def console_routers(
    pages: Sequence[Router],
    actions: Mapping[str, type[confirming.Action]],
    dependencies: dict[str, Provide],
    errors: ExceptionHandlersMap,
) -> list[Router]:
    """`errors` are the app's handlers. Each is overridden, or Litestar could prefer it to ours."""
    exception_handlers: ExceptionHandlersMap = dict.fromkeys([Exception, *errors], show_problem)
    console = Router(
        ROOT,
        route_handlers=[*pages, *map(confirming.handler_of, actions.values())],
        opt={"actions": actions},
        middleware=[
            _log_forms,
            _keep_forms,
            sessions.SessionAuthentication,
            _admit,
            sessions.csrf_protection,
        ],
        guards=[_printable_ids],
        before_request=_prepare,
        dependencies={
            "kernel": Provide(handlers.provide_kernel),
            "merchant": Provide(handlers.provide_merchant),
            "window": Provide(handlers.provide_window),
            "listing": Provide(records.RecordListing, sync_to_thread=False),
            **dependencies,
        },
        exception_handlers=exception_handlers,
        response_headers=PAGE_HEADERS,
        request_max_body_size=forms.MAX_FORM_BYTES,
        include_in_schema=False,
    )
    static = create_static_files_router(
        f"{ROOT}/static",
        [Path(__file__).with_name("static")],
        cache_control=CacheControlHeader(max_age=300),
        after_request=_secure_file,
        # Litestar fails on a name that no file could have, such as one with a NUL.
        exception_handlers={**exception_handlers, 500: _no_file, ValueError: _no_file},
    )
    return [console, static]


def _log_forms(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        request: ConsoleRequest = Request(scope)
        started = perf_counter()

        def log_status(status: int) -> None:
            caller = scope.get("user")
            who = (caller.merchant.id, caller.actor) if caller else (None, None)
            log_request("POST", scope["path_template"], status, perf_counter() - started, *who)

        async def send_and_log(message: Message) -> None:
            if message["type"] == "http.response.start" and request.method == "POST":
                log_status(message["status"])
            await send(message)

        try:
            await app(scope, receive, send_and_log)
        except Exception as error:  # a middleware's refusal, which is answered further out
            if request.method == "POST":
                log_status(_as_problem(request, error).status)
            raise

    return serve


def _keep_forms(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, receive, send)
        except (NotAuthorizedException, PermissionDeniedException):
            request: ConsoleRequest = Request(scope, receive)
            is_sign_in = request.route_handler.opt.get("exclude_from_auth")
            page = request.method == "POST" and not is_sign_in and await sessions.keep_form(request)
            if not page:
                raise
            page.headers.update(PAGE_HEADERS)
            await page.to_asgi_response(None, request)(scope, receive, send)

    return serve


def _admit(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        request: ConsoleRequest = Request(scope, receive)
        service, caller = request.app.state.service, scope.get("user")
        if caller:
            # Litestar runs guards after middleware, by when an upload would be on our disk.
            await request.route_handler.authorize_connection(request)
            is_excluded = request.route_handler.opt.get("exclude_from_rate_limit")
            if caller.merchant.rate_limit and not is_excluded:
                await service.admission.spend(service.kernel, caller.merchant)
        # Held until the response has been sent and its background task has ended.
        async with AsyncExitStack() as held:
            request.state.held = held
            await held.enter_async_context(forms.read_form(request))
            if caller:
                traffic = Traffic.of(request.method)
                held.enter_context(service.admission.place(traffic, caller.merchant.id))
            elif request.method == "POST":
                held.enter_context(service.admission.place(Traffic.ANONYMOUS))
            await app(scope, receive, send)

    return serve


async def _printable_ids(connection: sessions.Connection, _: object) -> None:
    for name, value in connection.path_params.items():
        if not value.isprintable():  # PostgreSQL would fail on a NUL
            raise not_found(name.removesuffix("_id"))


async def _prepare(request: ConsoleRequest) -> None:
    _drop_blank_filters(request)
    if "user" not in request.scope:
        return
    keys = await list_keys(request.app.state.service.database, request.user.merchant.id)
    request.state.key_names = {key.id: key.name for key in keys if key.name}
    if request.method == "GET":
        actions = request.route_handler.opt["actions"]
        request.state.outcome = await confirming.outcome_for(request, actions)


def _drop_blank_filters(request: ConsoleRequest) -> None:
    """A browser sends a filter that is left empty as `state=`, which means no filter."""
    if not request.route_handler.opt.get("keep_blank_query"):
        given = parse_qsl(request.scope["query_string"].decode("latin-1"))
        request.scope["query_string"] = urlencode(given).encode()


async def _secure_file(response: Any) -> Any:
    response.headers.update(SECURITY_HEADERS)
    return response


def _no_file(request: ConsoleRequest, error: Exception) -> Response[Any]:
    return show_problem(request, not_found("file"))


def show_problem(request: ConsoleRequest, error: Exception) -> Response[Any]:
    problem = _as_problem(request, error)
    response: Response[Any]
    if problem.status == 303:
        here = f"{request.url.path}?{request.url.query}".rstrip("?")
        back = {"ended": 1} if request.method == "POST" else {"next": here}
        response = see_other(link("/sign-in", **back))
    else:
        context = {"problem": problem}
        response = Template("problem.html", context=context, status_code=problem.status)
    # A router's headers are not given to its exception handlers' responses.
    response.headers.update(PAGE_HEADERS)
    if problem.status in (429, 503):
        response.set_header("Retry-After", "1")
    # A double click on a form cuts the first upload short, which is nobody's fault.
    if problem.status == 500 and "disconnected prematurely" not in str(error):
        route = request.scope.get("path_template")
        log.error("request_failed", method=request.method, route=route, exc_info=error)
    return response


def _as_problem(request: ConsoleRequest, error: Exception) -> Problem:
    match error:
        case Problem(code="rate_limited" | "overloaded"):
            # Not "nothing was done": this may be the page that follows a refund.
            detail = "There are too many requests just now. Reload: a form acts only once."
            return Problem(error.status, error.code, detail)
        case Problem():
            return error
        case Unavailable():
            detail = "The database is busy or away. Reload this page: a form acts only once."
            return Problem(503, "unavailable", detail)
        case HTTPException(status_code=401):
            return Problem(303, "unauthorized", "Sign in.")
        case HTTPException(status_code=403):  # from the CSRF check
            detail = "This form is out of date, or came from another site. Nothing was done."
            return Problem(403, "forbidden", f"{detail} Open the page again.")
        case HTTPException(status_code=404):
            return not_found("page")
        case ValidationException(extra=[{"key": name, "message": message}, *_]):
            return forms.invalid_field(name.rstrip("_"), message)
        case HTTPException(status_code=413):
            return forms.over_limit(request.route_handler.resolve_request_max_body_size() or 0)
        case HTTPException() if error.status_code < 500:
            return Problem(error.status_code, "invalid_request", error.detail)
    return Problem(500, "internal_error", "Something went wrong. Reload: a form acts only once.")


class NoSuchPage(Response[bytes]):
    """For an address that no route takes, and so no middleware sees.

    It reads the session as it is sent, because an exception handler cannot wait. A catch-all route
    would not do: Litestar's router never goes back from a path that began to match.
    """

    def to_asgi_response(self, app: Any, request: ConsoleRequest, **options: Any) -> Any:
        async def respond(scope: Scope, receive: Receive, send: Send) -> None:
            try:
                scope["auth"] = (await sessions.resume_session(request)).auth
                raise not_found("page")
            except Exception as error:
                response = show_problem(request, error)
            await response.to_asgi_response(app, request, **options)(scope, receive, send)

        return respond
