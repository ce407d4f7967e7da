"""Signing in and out, and the session, role and CSRF token that protect every other page."""

import re
from typing import Any
from urllib.parse import parse_qsl, urlencode

from litestar import Request, Router, get, post
from litestar.config.csrf import CSRFConfig
from litestar.connection import ASGIConnection
from litestar.datastructures import Cookie
from litestar.exceptions import NotAuthorizedException, PermissionDeniedException
from litestar.middleware import AbstractAuthenticationMiddleware, AuthenticationResult
from litestar.middleware.csrf import CSRFMiddleware, generate_csrf_token
from litestar.params import FromQuery, URLEncodedBody
from litestar.response import Redirect, Template
from litestar.types import ASGIApp, Guard, Receive, Scope, Send
from msgspec import Struct

from payonce.errors import Problem
from payonce.kernel import api_keys
from payonce.kernel.api_keys import SESSION_LIFETIME, ApiKey, Role
from payonce.kernel.execute import Kernel
from payonce.kernel.idempotency import Caller
from payonce.web.admission import Traffic
from payonce.web.console import forms
from payonce.web.console.handlers import ROOT, ConsoleRequest, Injected, link, see_other
from payonce_model.core.time import SECOND

SESSION_COOKIE = "payonce_session"
CSRF_COOKIE = "payonce_csrf"
SIGN_IN_CSRF_COOKIE = "payonce_sign_in_csrf"

_OWN_PAGE = re.compile(rf"{ROOT}(/[\w-]+)*(\?[\w%&=+.~*:-]*)?", re.ASCII)

Connection = ASGIConnection[Any, Any, Any, Any]


class SessionAuthentication(AbstractAuthenticationMiddleware):
    async def authenticate_request(self, connection: Connection) -> AuthenticationResult:
        return await resume_session(connection)


async def resume_session(connection: Connection) -> AuthenticationResult:
    service = connection.app.state.service
    database, now = service.kernel.database, service.kernel.clock()
    with service.admission.place(Traffic.ANONYMOUS):
        key = await api_keys.session_key(database, _session_token(connection), now)
        if caller := await _caller_for(connection, key):
            return AuthenticationResult(caller, key)
    raise NotAuthorizedException


async def _caller_for(connection: Connection, key: ApiKey | None) -> Caller | None:
    if key is None or key.revoked_at is not None:
        return None
    merchant = await connection.app.state.service.merchants.get(key.merchant_id)
    return Caller(merchant, f"console:{key.id}") if key.mode is merchant.mode else None


def _session_token(connection: Connection) -> str:
    return connection.cookies.get(SESSION_COOKIE, "")


def requires(role: Role) -> Guard:
    """Any session has the support role, so only the others need a guard."""

    async def guard(connection: Connection, _: object) -> None:
        if not connection.auth.role.covers(role):
            raise Problem(403, "forbidden", f"This needs the {role} role. Nothing was done.")

    return guard


def csrf_protection(app: ASGIApp) -> ASGIApp:
    """Litestar's middleware, with the session's token as its secret.

    So every worker knows the secret, and a CSRF token is good in one session only. The sign-in
    form has no secret, which would add nothing: anybody can get a token by opening it.
    """

    async def protect(scope: Scope, receive: Receive, send: Send) -> None:
        request: ConsoleRequest = Request(scope)
        has_session = "user" in scope
        config = CSRFConfig(
            secret=_session_token(request) if has_session else "",
            cookie_name=CSRF_COOKIE if has_session else SIGN_IN_CSRF_COOKIE,
            cookie_path=ROOT,
            cookie_secure=_is_https(request),
            cookie_httponly=True,
            header_name="",  # only forms are sent here
        )
        if request.method == "POST":
            # Litestar's comparison raises TypeError unless both tokens are ASCII text.
            tokens = (await request.form()).get("csrf"), request.cookies.get(config.cookie_name)
            are_text = all(isinstance(each, str) and each.isascii() for each in tokens)
            if forms.is_foreign(request) or not are_text:
                raise PermissionDeniedException
        await CSRFMiddleware(app, config)(scope, receive, send)

    return protect


def _is_https(request: ConsoleRequest) -> bool:
    # Believing this header from anyone is safe: it can only make a cookie stricter.
    return (
        "https" in f"{request.scope['scheme']} {request.headers.get('x-forwarded-proto')}".lower()
    )


def _cookies(request: ConsoleRequest, token: str, seconds: int) -> list[Cookie]:
    # SameSite is left at Lax, so that a link in a ticket opens signed in. No GET changes anything.
    return [
        Cookie(name, ROOT, value, seconds, secure=_is_https(request), httponly=True)
        for name, value in ((SESSION_COOKIE, token), (CSRF_COOKIE, generate_csrf_token(token)))
    ]


class SignInForm(Struct):
    key: str = ""
    next: str = ""
    # A form that was sent after its session had ended. `next` is then its address.
    kept: str = ""


def _own_page(address: str) -> str:
    return address if _OWN_PAGE.fullmatch(address) else ROOT


def _sign_in_page(next: str, complaint: str, kept: str = "", status: int = 200) -> Template:
    context = {"next": _own_page(next), "complaint": complaint, "kept": kept}
    return Template("sign_in.html", context=context, status_code=status)


async def keep_form(request: ConsoleRequest) -> Template | None:
    """For a form whose session has ended: a page that carries it into the next session."""
    if not (kept := await forms.worth_keeping(request)):
        return None
    if "user" in request.scope:
        token = request.cookies.get(CSRF_COOKIE)
        return _resend_page(request.url.path, kept, token, 403) if token else None
    complaint = "Your session had ended, so nothing was done. Sign in, and your form is kept."
    page = _sign_in_page(request.url.path, complaint, urlencode(kept), 401)
    # The CSRF middleware is never reached without a session.
    token = page.context["token"] = generate_csrf_token("")
    page.cookies = [
        Cookie(SIGN_IN_CSRF_COOKIE, ROOT, token, secure=_is_https(request), httponly=True)
    ]
    return page


def _resend_page(path: str, kept: list[tuple[str, str]], token: str, status: int) -> Template:
    context = {"path": _own_page(path), "kept": kept, "token": token}
    return Template("resend.html", context=context, status_code=status)


@get("/sign-in", exclude_from_auth=True)
async def show_sign_in(next: FromQuery[str] = "", ended: FromQuery[str] = "") -> Template:
    complaint = ended and "Your session had ended, so nothing was done."
    return _sign_in_page(next, complaint)


@post("/sign-in", exclude_from_auth=True)
async def sign_in(
    request: ConsoleRequest, kernel: Injected[Kernel], data: URLEncodedBody[SignInForm]
) -> Template | Redirect:
    key = await api_keys.find_key(kernel.database, data.key.strip())
    if key is None or not (caller := await _caller_for(request, key)):
        complaint = "That key is unknown, revoked, or for another mode."
        return _sign_in_page(data.next, complaint, data.kept, 401)
    request.scope["user"] = caller  # for the log
    await api_keys.end_session(kernel.database, _session_token(request))
    token = await api_keys.start_session(kernel.database, key, kernel.clock())
    cookies = _cookies(request, token, SESSION_LIFETIME // SECOND)
    response: Template | Redirect = see_other(_own_page(data.next))
    if kept := forms.without_consent(parse_qsl(data.kept)):
        response = _resend_page(data.next, kept, str(cookies[-1].value), 200)
    response.cookies = cookies
    return response


@post("/sign-out", exclude_from_rate_limit=True)
async def sign_out(request: ConsoleRequest, kernel: Injected[Kernel]) -> Redirect:
    await api_keys.end_session(kernel.database, _session_token(request))
    response = see_other(link("/sign-in"))
    response.cookies = _cookies(request, "", 0)
    return response


router = Router("/", route_handlers=[show_sign_in, sign_in, sign_out])
