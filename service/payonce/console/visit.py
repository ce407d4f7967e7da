"""One request to the console: who made it, what it says, and the ways to answer."""

import hmac
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, TypeAlias
from urllib.parse import urlencode

import msgspec
from jinja2 import Environment
from litestar import Request, Response
from litestar.datastructures import FormMultiDict

from payonce.card_data import refuse_card_number
from payonce.clock import to_datetime
from payonce.codec import explain
from payonce.console.forms import read_form
from payonce.database.port import Database
from payonce.engine.admission import Heavy
from payonce.engine.idempotency import Caller, Ticket
from payonce.engine.loop import Engine
from payonce.errors import Problem, invalid_request, not_found
from payonce.fields import Name
from payonce.store import actions, sessions
from payonce.store.accounts import ApiKey, Role
from payonce.store.paging import Window
from payonce.store.tally import Tally
from payonce.wiring import Service

Answer: TypeAlias = Response[Any]

ROOT = "/console"
SESSION_COOKIE = "payonce_session"
# Before there is a session, this is what the sign-in form's token is tied to.
SIGN_IN_COOKIE = "payonce_sign_in"
PAGE_ROWS = 50
# Of a table that has no pager.
MAX_ROWS = 500


@dataclass(frozen=True, slots=True)
class Site:
    """What one process keeps between visits."""

    templates: Environment
    tallies: dict[str, Tally] = field(default_factory=dict)


def link(path: str = "", **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value})
    return f"{ROOT}{path}?{given}" if given else f"{ROOT}{path}"


def redirect(address: str) -> Answer:
    return Response(b"", status_code=303, media_type="text/plain", headers={"Location": address})


def form_token(cookie: str) -> str:
    return hmac.new(cookie.encode(), b"form", "sha256").hexdigest()


class Visit:
    caller: Caller
    form: FormMultiDict

    def __init__(self, site: Site, request: Request[Any, Any, Any]) -> None:
        self.site = site
        self.request = request
        self.service: Service = request.app.state["service"]
        self.key: ApiKey | None = None

    @property
    def engine(self) -> Engine:
        return self.service.engine

    @property
    def database(self) -> Database:
        return self.service.database

    @property
    def merchant_id(self) -> str:
        return self.caller.merchant.id

    @property
    def held(self) -> AsyncExitStack:
        """Closed once the response has been sent and its background work has ended."""
        held: AsyncExitStack = self.request.state.held
        return held

    def may(self, needed: str) -> bool:
        return self.key is not None and self.key.role.covers(Role(needed))

    def cookie(self, name: str) -> str:
        return self.request.cookies.get(name, "")

    async def admit(self, key: ApiKey | None) -> bool:
        if key is None or key.revoked_at is not None:
            return False
        merchant = await self.service.merchants.get(key.merchant_id)
        if key.mode is not merchant.mode:
            return False
        self.key, self.caller = key, Caller(merchant, f"console:{key.id}")
        return True

    async def resume_session(self) -> bool:
        token, now = self.cookie(SESSION_COOKIE), self.engine.clock()
        return await self.admit(await sessions.session_key(self.database, token, now))

    async def take_turn(self, kind: Heavy) -> None:
        await self.held.enter_async_context(self.service.admission.turn(kind, self.merchant_id))

    async def read_form(self, tied_to: str) -> None:
        self.form = await read_form(self.request)
        cookie, sent = self.cookie(tied_to), str(self.form.get("csrf", ""))
        is_right = cookie and hmac.compare_digest(sent.encode(), form_token(cookie).encode())
        # A neighbouring subdomain can plant a cookie, but the browser says where a form was.
        if not is_right or self.request.headers.get("sec-fetch-site", "").endswith("-site"):
            detail = "This form is out of date, or came from another site. Nothing was done."
            raise Problem(403, "forbidden", f"{detail} Open the page again.")

    def path(self, name: str) -> str:
        value: str = self.request.path_params[name]
        if not value.isprintable():
            raise not_found(name.removesuffix("_id"))
        return value

    def query(self, name: str, kind: Any = Name) -> Any:
        value = self.request.query_params.get(name)
        return _checked(name, value, kind) if value else None

    def field(self, name: str, kind: Any = Name) -> str:
        value = self.form.get(name, "")
        text: str = _checked(name, _tidy(value) if isinstance(value, str) else None, kind)
        refuse_card_number(name, text)
        return text

    def window(self) -> Window:
        return Window(PAGE_ROWS, self.query("after"))

    def caller_once(self, *content: object) -> Caller:
        """The caller under the key in the form, so that sending the form again does nothing."""
        fingerprint = sha256(msgspec.json.encode(content)).hexdigest()
        path = "/".join(["", *filter(None, self.request.scope["path"].split("/"))])
        ticket = Ticket(self.field("once"), f"POST {path}", fingerprint)
        return Caller(self.caller.merchant, self.caller.actor, ticket)

    async def record(self, object_id: str, action: str) -> None:
        """Before the work, so that a crash cannot leave a change without its author."""
        await actions.record_action(
            self.database,
            self.merchant_id,
            object_id=object_id,
            form_key=self.field("once"),
            action=action,
            actor=self.caller.actor,
            created_at=self.engine.clock(),
        )

    async def actions_on(self, object_id: str) -> list[actions.Action]:
        return await actions.actions_on(self.database, self.merchant_id, object_id)

    def render(self, template: str, status: int = 200, **context: object) -> Answer:
        shared = {
            "visit": self,
            "now": to_datetime(self.engine.clock()),
            "csrf": form_token(self.cookie(SESSION_COOKIE)),
        }
        html = self.site.templates.get_template(f"{template}.html").render(shared | context)
        return Response(html, status_code=status, media_type="text/html")

    def set_cookie(self, answer: Answer, name: str, value: str, seconds: int | None) -> Answer:
        # Believing this header from anyone is safe: it can only make the cookie stricter.
        schemes = f"{self.request.scope['scheme']} {self.request.headers.get('x-forwarded-proto')}"
        is_https = "https" in schemes.lower()
        # Lax, so that a link in a ticket opens signed in. No GET changes anything.
        answer.set_cookie(
            name, value, seconds, path=ROOT, secure=is_https, httponly=True, samesite="lax"
        )
        return answer


def _tidy(typed: str) -> str:
    # A browser counts a line break as one character against `maxlength`, and then sends two.
    return typed.strip().replace("\r\n", "\n")


def _checked(name: str, value: object, kind: Any) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        cause = "is needed" if value == "" else f"cannot be used: {explain(error)}"
        raise invalid_request(f"The field “{name}” {cause}.") from None
