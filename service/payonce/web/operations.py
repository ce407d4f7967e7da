"""Declaring a route. One declaration gives its guard, its parsing and its OpenAPI entry."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Literal, TypeAlias

from payonce.kernel.api_keys import Role
from payonce.web.bodies import MAX_BODY_BYTES
from payonce.web.exchange import Exchange

JSON = "application/json"


class KeyUse(Enum):
    """How a POST treats `Idempotency-Key`."""

    REQUIRED = auto()  # it moves or holds money
    OPTIONAL = auto()  # the handler commits the key with its change
    AROUND = auto()  # optional, and claimed before the work and finished after it


@dataclass(frozen=True, slots=True, kw_only=True)
class Operation:
    """In OpenAPI's sense: a method at a path. The model's Operation is a call to the provider."""

    method: Literal["GET", "POST", "DELETE"]
    path: str
    role: Role | None  # None: no API key is asked for
    returns: Any
    status: int = 200
    media_type: str = JSON
    body: Any = None
    # For a body that the handler reads by itself, such as a file.
    raw_body: str | None = None
    # The raw body may be too large for memory: the handler finds it in `exchange.upload`.
    is_upload: bool = False
    max_body_bytes: int = MAX_BODY_BYTES
    query: Any = None
    key: KeyUse | None = None
    refusals: tuple[str, ...] = ()

    @property
    def content_type(self) -> str:
        is_text = self.media_type.startswith("text/")
        return f"{self.media_type}; charset=utf-8" if is_text else self.media_type


Handler: TypeAlias = Callable[[Exchange], Awaitable[Any]]


@dataclass(frozen=True, slots=True)
class Route:
    operation: Operation
    handler: Handler


def route(
    method: Literal["GET", "POST", "DELETE"], path: str, **declaration: Any
) -> Callable[[Handler], Route]:
    """The handler returns a Reply, text, or anything that encodes as the declared type."""
    operation = Operation(method=method, path=path, **declaration)
    return lambda handler: Route(operation, handler)
