"""Declaring a page. One declaration gives its limits, session, role, CSRF check and headers."""

from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Literal, TypeAlias

import structlog
from litestar import Request, Response
from litestar.exceptions import HTTPException
from litestar.handlers import HTTPRouteHandler
from litestar.types import ASGIApp, Receive, Scope, Send

from payonce.db.port import Unavailable
from payonce.errors import Problem
from payonce.kernel.api_keys import Role
from payonce.logs import log_request
from payonce.web.admission import Traffic
from payonce.web.console.forms import MAX_FORM_BYTES
from payonce.web.console.visit import (
    ROOT,
    SESSION_COOKIE,
    SIGN_IN_COOKIE,
    Answer,
    Site,
    Visit,
    link,
    redirect,
)

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

log = structlog.get_logger()

Handler: TypeAlias = Callable[[Visit], Awaitable[Answer]]


@dataclass(frozen=True, slots=True)
class Page:
    method: Literal["GET", "POST"]
    path: str
    role: Role | None  # None: no session is asked for
    max_body_bytes: int
    is_rate_limited: bool
    handler: Handler


def page(
    method: Literal["GET", "POST"],
    path: str,
    role: Role | None = Role.SUPPORT,
    max_body_bytes: int = MAX_FORM_BYTES,
    *,
    is_rate_limited: bool = True,
) -> Callable[[Handler], Page]:
    return lambda handler: Page(method, path, role, max_body_bytes, is_rate_limited, handler)


async def serve(page: Page, visit: Visit) -> Answer:
    started = perf_counter()
    try:
        answer = await _admit(page, visit)
    except Exception as error:
        problem = _as_problem(page, error)
        answer = visit.render("problem", problem.status, problem=problem)
        if problem.status in (429, 503):
            answer.set_header("Retry-After", "1")
    answer.headers = HEADERS | answer.headers
    if page.method == "POST":
        who = (visit.merchant_id, visit.caller.actor) if visit.key else (None, None)
        status, seconds = answer.status_code or 200, perf_counter() - started
        log_request(page.method, ROOT + page.path, status, seconds, *who)
    return answer


def to_litestar(site: Site, page: Page) -> HTTPRouteHandler:
    async def handle(request: Request[Any, Any, Any]) -> Response[Any]:
        return await serve(page, Visit(site, request))

    return HTTPRouteHandler(
        ROOT + page.path.replace("_id}", "_id:str}"),
        http_method=page.method,
        status_code=200,
        middleware=[holding],
        request_max_body_size=page.max_body_bytes,
    )(handle)


def holding(app: ASGIApp) -> ASGIApp:
    """A streamed export and a background run outlive their handler, and keep its place and turn."""

    async def serve_holding(scope: Scope, receive: Receive, send: Send) -> None:
        async with AsyncExitStack() as scope["state"]["held"]:
            await app(scope, receive, send)

    return serve_holding


async def _admit(page: Page, visit: Visit) -> Answer:
    if not page.role and page.method == "GET":
        return await page.handler(visit)  # these read nothing from the database
    admission = visit.service.admission
    with admission.place(Traffic.ANONYMOUS):
        is_let_in = not page.role or await visit.resume_session()
    if not is_let_in:
        if page.method == "POST":
            return redirect(link("/sign-in", ended=1))
        url = visit.request.url
        return redirect(link("/sign-in", next=f"{url.path}?{url.query}".rstrip("?")))
    if page.role and not visit.may(page.role):
        raise Problem(403, "forbidden", f"This needs the {page.role} role. Nothing was done.")
    if page.role and page.is_rate_limited and visit.caller.merchant.rate_limit:
        await admission.spend(visit.kernel, visit.caller.merchant)
    if page.method == "POST":
        await visit.read_form(SESSION_COOKIE if page.role else SIGN_IN_COOKIE)
    holder = (Traffic.of(page.method), visit.merchant_id) if page.role else (Traffic.ANONYMOUS, "")
    visit.held.enter_context(admission.place(*holder))
    return await page.handler(visit)


def _as_problem(page: Page, error: Exception) -> Problem:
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
        case HTTPException(status_code=413):
            detail = f"That is over the limit of {page.max_body_bytes:,} bytes. Nothing was done."
            return Problem(413, "request_too_large", detail)
        case HTTPException() if error.status_code < 500:
            return Problem(error.status_code, "invalid_request", error.detail)
    # A double click on a form cuts the first upload short, which is nobody's fault.
    if "disconnected prematurely" not in str(error):
        log.error("request_failed", method=page.method, route=ROOT + page.path, exc_info=error)
    return Problem(500, "internal_error", "Something went wrong. Reload: a form acts only once.")
