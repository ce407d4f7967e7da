"""One request: who sent it, and what it says once that has been checked."""

import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import cache
from hashlib import sha256
from tempfile import TemporaryFile
from typing import Any, BinaryIO, TypeVar

import msgspec
from litestar import Request
from litestar.datastructures import State
from litestar.types import Scope

from payonce.api.bodies import Body, header_values
from payonce.card_data import refuse_card_number
from payonce.codec import decode_request, explain
from payonce.database.port import Database, Unavailable
from payonce.engine.admission import Heavy
from payonce.engine.idempotency import Caller, Ticket
from payonce.engine.loop import Engine
from payonce.errors import Problem, invalid_request, not_found
from payonce.identifiers import random_ids
from payonce.store import accounts, actions
from payonce.store.accounts import Role
from payonce.wiring import Service

T = TypeVar("T")

_FINGERPRINTED = msgspec.json.Encoder(order="sorted").encode
_VISIBLE = re.compile(r"[\x21-\x7e]{1,255}")


class Exchange:
    caller: Caller
    role: Role
    upload: BinaryIO

    def __init__(self, scope: Scope, content: Body) -> None:
        self.scope = scope
        self.content = content
        self._body: Any = None
        self._query: Any = None

    @property
    def request(self) -> Request[Any, Any, Any]:
        """For the query and the headers. The body is `content`."""
        return Request(self.scope)

    @property
    def state(self) -> State:
        return self.scope["litestar_app"].state

    @property
    def service(self) -> Service:
        service: Service = self.state["service"]
        return service

    @property
    def engine(self) -> Engine:
        return self.service.engine

    @property
    def database(self) -> Database:
        return self.service.database

    @property
    def merchant_id(self) -> str:
        return self.caller.merchant.id

    def body(self, kind: type[T]) -> T:
        assert isinstance(self._body, kind), "the route declares another body"
        return self._body

    def query(self, kind: type[T]) -> T:
        assert isinstance(self._query, kind), "the route declares another query"
        return self._query

    def path(self, name: str) -> str:
        value: str = self.scope["path_params"][name]
        if not _VISIBLE.fullmatch(value):
            raise not_found(name.removesuffix("_id"))
        return value

    async def authenticate(self, needed: Role) -> None:
        scheme, _, secret = "".join(header_values(self.scope, b"authorization")).partition(" ")
        key = None
        if scheme.lower() == "bearer":
            key = await accounts.find_key(self.database, secret.strip())
        if key is None or key.revoked_at is not None:
            raise Problem(401, "unauthorized", "Send a valid key as `Authorization: Bearer KEY`.")
        merchant = await self.service.merchants.get(key.merchant_id)
        if key.mode is not merchant.mode:
            detail = f"This is a {key.mode} key, and its merchant is in {merchant.mode} mode."
            raise Problem(401, "unauthorized", detail)
        # Before the role is checked, so that the log says whose request was refused.
        self.caller, self.role = Caller(merchant, key.id), key.role
        if not key.role.covers(needed):
            raise Problem(
                403, "forbidden", f"This needs the {needed} role; the key has {key.role}."
            )

    def turn(self, kind: Heavy) -> AbstractAsyncContextManager[None]:
        return self.service.admission.turn(kind, self.merchant_id)

    async def record_action(self, object_id: str, action: str) -> None:
        """Which API key acted. Call it before the work, so that no crash leaves that unknown."""
        await actions.record_action(
            self.database,
            self.merchant_id,
            object_id=object_id,
            form_key=random_ids(self.engine.clock)("act"),
            action=action,
            actor=self.caller.actor,
            created_at=self.engine.clock(),
        )

    async def parse(self, body: Any, query: Any) -> None:
        if body is not None:
            raw = await self.content.read()
            self._body = decode_request(raw or (b"" if needs_body(body) else b"{}"), body)
            for field in body.__struct_fields__:
                refuse_card_number(field, getattr(self._body, field))
        if query is not None:
            self._query = self._parse_query(query)
        elif body is not None and self.scope["query_string"]:
            # Were `?amount=100` ignored on the full-refund route, everything would be refunded.
            name = next(iter(self.request.query_params), "")
            raise invalid_request(f"This route takes nothing in its query, and got `{name[:80]}`.")

    @asynccontextmanager
    async def receive_upload(self) -> AsyncIterator[None]:
        """Keep the body on disk, as `upload`. Its digest stands for it in the key's fingerprint."""
        try:
            with TemporaryFile() as self.upload:
                self._body = await self.content.save(self.upload)
                self.upload.seek(0)
                yield
        except OSError as error:
            raise Unavailable(f"in the temporary directory: {error}") from error

    def _parse_query(self, kind: Any) -> Any:
        given = self.request.query_params
        for name in given:
            if len(given.getall(name)) > 1:
                raise invalid_request(f"`{name}` is given more than once.")
        # Lax conversion would also read 20300101 as a time in 1970, and "null" as no filter.
        values: dict[str, Any] = dict(given)
        for name in _integer_fields(kind) & values.keys():
            if re.fullmatch(r"-?[0-9]{1,18}", values[name]):
                values[name] = int(values[name])
        try:
            return msgspec.convert(values, kind)
        except msgspec.ValidationError as error:
            raise invalid_request(f"In the query: {explain(error)}") from None

    def read_ticket(self, *, required: bool) -> None:
        keys = header_values(self.scope, b"idempotency-key")
        if not any(keys):
            if required:
                detail = "Send an Idempotency-Key header, and the same one again when you retry."
                raise Problem(400, "idempotency_key_required", detail)
            return
        key = keys[0]
        if len(key) > 1 and key[0] == key[-1] == '"':
            key = key[1:-1]
        if len(keys) > 1 or not _VISIBLE.fullmatch(key):
            raise invalid_request("Send one Idempotency-Key of 1 to 255 visible ASCII characters.")
        for name in self.scope["path_params"]:
            self.path(name)
        # The path as routed, so that a stray slash does not make a key new.
        path = "/".join(filter(None, self.scope["path"].split("/")))
        content = _FINGERPRINTED([self._body, self._query])
        ticket = Ticket(key, f"POST /{path}", sha256(content).hexdigest())
        self.caller = Caller(self.caller.merchant, self.caller.actor, ticket)


@cache
def needs_body(kind: type[msgspec.Struct]) -> bool:
    return any(field.required for field in msgspec.structs.fields(kind))


@cache
def _integer_fields(kind: type[msgspec.Struct]) -> set[str]:
    fields = msgspec.structs.fields(kind)
    return {field.encode_name for field in fields if type(field.default) is int}
