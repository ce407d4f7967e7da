"""Reading a request strictly.

Litestar's own decoding takes "100" for an amount, ignores an unknown query parameter, and keeps the
last of two values. So the types that a handler gives its `data` and `params` are decoded here.
"""

import re
from functools import cache
from typing import Any, get_type_hints
from urllib.parse import unquote

import msgspec
from litestar import Request
from litestar.datastructures import State
from litestar.handlers import HTTPRouteHandler
from msgspec import Struct

from payonce.card_data import refuse_card_number
from payonce.codec import decode_request, explain, is_name
from payonce.errors import Problem, invalid_request, not_found
from payonce.kernel.api_keys import Role
from payonce.kernel.idempotency import Caller
from payonce.periods import BOUNDS, bound_of, plain_date
from payonce.web.schemas import NoFields

# Fifty metadata values of 500 characters fit several times over, however they are escaped.
MAX_BODY_BYTES = 1 << 20

_VISIBLE = re.compile(r"[\x21-\x7e]{1,255}")


class ApiRequest(Request[Caller, Role, State]):
    # The body and the query once decoded. The fingerprint of an Idempotency-Key is made of them.
    data: object = None
    params: Struct | None = None
    idempotency_key: str | None = None

    async def validate(self) -> None:
        """Runs after the guards, and before any dependency."""
        if kind := body_type(self.route_handler):
            self.data = decode_request(await self.body(), kind)
            for field in kind.__struct_fields__:
                refuse_card_number(field, getattr(self.data, field))
        if query := query_type(self.route_handler):
            self.params = self._decode_query(query)
        elif kind and self.scope["query_string"]:
            # Were `?amount=100` ignored on the full-refund route, everything would be refunded.
            name = next(iter(self.query_params), "")
            raise invalid_request(f"This route takes nothing in its query, and got `{name[:80]}`.")
        if self.method == "POST" and "user" in self.scope:
            self.idempotency_key = self._read_key()
        for name, value in self.path_params.items():
            is_text = name == "customer_id"
            if not (is_name(unquote(value)) if is_text else _VISIBLE.fullmatch(value)):
                raise not_found(name.removesuffix("_id"))

    async def json(self) -> Any:
        return self.data

    async def body(self) -> bytes:
        """A body whose fields are all optional may be left out."""
        body, kind = await super().body(), body_type(self.route_handler)
        return b"{}" if not body and kind and not needs_body(kind) else body

    @property
    def content_length(self) -> int:
        """HTTP allows any number of leading zeros, and `int` does not."""
        return int(self.headers.get("content-length", "").lstrip("0") or 0)

    def _decode_query(self, kind: type[Struct]) -> Struct:
        given = self.query_params
        for name in given:
            if len(given.getall(name)) > 1:
                raise invalid_request(f"`{name}` is given more than once.")
        # Lax conversion would also read 20300101 as a time in 1970, and "null" as no filter.
        values: dict[str, Any] = dict(given)
        for name in _integer_fields(kind) & values.keys():
            if re.fullmatch(r"-?[0-9]{1,18}", values[name]):
                values[name] = int(values[name])
        for bound in BOUNDS:
            if day := plain_date(values.get(bound, "")):
                zone = self.app.state["service"].kernel.time_zone(self.user.merchant.id)
                values[bound] = bound_of(day, bound, zone).isoformat()
        try:
            return msgspec.convert(values, kind)
        except msgspec.ValidationError as error:
            raise invalid_request(f"In the query: {explain(error)}") from None

    def _read_key(self) -> str | None:
        keys: list[str] = self.headers.getall("idempotency-key", [])
        if not any(keys):
            if self.route_handler.opt.get("needs_key"):
                detail = "Send an Idempotency-Key header, and the same one again when you retry."
                raise Problem(400, "idempotency_key_required", detail)
            return None
        key = keys[0]
        if len(key) > 1 and key[0] == key[-1] == '"':
            key = key[1:-1]
        if len(keys) > 1 or not _VISIBLE.fullmatch(key):
            raise invalid_request("Send one Idempotency-Key of 1 to 255 visible ASCII characters.")
        return key


def body_type(handler: HTTPRouteHandler) -> Any:
    """A POST that names no `data` still refuses a body with fields."""
    if "POST" not in handler.http_methods or "raw_body" in handler.opt:
        return None
    return handler.parsed_data_field.annotation if handler.parsed_data_field else NoFields


def query_type(handler: HTTPRouteHandler) -> Any:
    params = handler.parsed_fn_signature.parameters.get("params")
    return params and params.annotation


@cache
def needs_body(kind: type[Struct]) -> bool:
    return any(field.required for field in msgspec.structs.fields(kind))


@cache
def _integer_fields(kind: type[Struct]) -> set[str]:
    return {name for name, hint in get_type_hints(kind).items() if hint in (int, int | None)}
