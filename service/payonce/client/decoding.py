"""Turning the server's JSON into typed objects, even when the server is of another version."""

from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import msgspec
from msgspec import NODEFAULT, Struct


@dataclass(frozen=True, slots=True)
class ResponseInfo:
    status: int
    request_id: str | None
    idempotency_key: str | None
    # The server repeated its first answer to this key, so the object may have changed since.
    replayed: bool


class Object(Struct, frozen=True, dict=True):
    """The base of all that the API returns."""

    @property
    def last_response(self) -> ResponseInfo | None:
        """Of the call that returned this very object. None for an item or a part of another."""
        return self.__dict__.get("last_response")


def convert(value: Any, kind: Any) -> Any:
    """Once the server has answered, the money has moved, so no surprise in a field may raise.

    An unknown field is dropped, a missing one is None, and any other value is kept as it came.
    """
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError:
        pass
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return convert(value, next(each for each in arguments if each is not NoneType))
    if origin is list and isinstance(value, list):
        return [convert(item, arguments[0]) for item in value]
    if origin is dict and isinstance(value, dict):
        return {key: convert(item, arguments[1]) for key, item in value.items()}
    if origin is None and issubclass(kind, Object) and isinstance(value, dict):
        return kind(**{each.name: _field(value, each) for each in msgspec.structs.fields(kind)})
    return value


def _field(value: dict[str, Any], field: msgspec.structs.FieldInfo) -> Any:
    if field.encode_name in value:
        return convert(value[field.encode_name], field.type)
    if field.default_factory is not NODEFAULT:
        return field.default_factory()
    return None if field.default is NODEFAULT else field.default
