"""Signing in and out, and the files that need no session."""

import re
import secrets
from importlib.resources import files

from litestar import Response

from payonce.errors import not_found
from payonce.kernel.api_keys import SESSION_LIFETIME, end_session, find_key, start_session
from payonce.web.console.routing import page
from payonce.web.console.visit import (
    ROOT,
    SESSION_COOKIE,
    SIGN_IN_COOKIE,
    Answer,
    Visit,
    form_token,
    link,
    redirect,
)
from payonce_model.core.time import SECOND

_OWN_PAGE = re.compile(rf"{ROOT}(/[\w-]+)*(\?[\w%&=+.~*:-]*)?", re.ASCII)
_STATIC = {"console.css": "text/css", "icon.svg": "image/svg+xml"}


def _form(visit: Visit, destination: object, status: int, complaint: str | None) -> Answer:
    cookie = visit.cookie(SIGN_IN_COOKIE) or secrets.token_urlsafe(32)
    context = {"csrf": form_token(cookie), "next": _own_page(destination), "complaint": complaint}
    answer = visit.render("sign_in", status, **context)
    return visit.set_cookie(answer, SIGN_IN_COOKIE, cookie, None)


def _own_page(address: object) -> str:
    return address if isinstance(address, str) and _OWN_PAGE.fullmatch(address) else ROOT


@page("GET", "/sign-in", role=None)
async def show_sign_in(visit: Visit) -> Answer:
    asked = visit.request.query_params
    complaint = "Your session had ended, so nothing was done." if "ended" in asked else None
    return _form(visit, asked.get("next"), 200, complaint)


@page("POST", "/sign-in", role=None)
async def sign_in(visit: Visit) -> Answer:
    key = await find_key(visit.database, str(visit.form.get("key", "")).strip())
    if key is None or not await visit.admit(key):
        complaint = "That key is unknown, revoked, or for another mode."
        return _form(visit, visit.form.get("next"), 401, complaint)
    await end_session(visit.database, visit.cookie(SESSION_COOKIE))
    token = await start_session(visit.database, key, visit.kernel.clock())
    answer = redirect(_own_page(visit.form.get("next")))
    return visit.set_cookie(answer, SESSION_COOKIE, token, SESSION_LIFETIME // SECOND)


@page("POST", "/sign-out", is_rate_limited=False)
async def sign_out(visit: Visit) -> Answer:
    await end_session(visit.database, visit.cookie(SESSION_COOKIE))
    return visit.set_cookie(redirect(link("/sign-in")), SESSION_COOKIE, "", 0)


@page("GET", "/static/{file_id}", role=None)
async def get_static(visit: Visit) -> Answer:
    if (name := visit.path("file_id")) not in _STATIC:
        raise not_found("file")
    content = (files("payonce.web.console") / "static" / name).read_bytes()
    return Response(content, media_type=_STATIC[name], headers={"Cache-Control": "max-age=300"})
