"""What the service tells its callers when it cannot do as asked."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from payonce_model.core.refusals import Refusal

T = TypeVar("T")


class Problem(Exception):
    """Becomes an RFC 9457 response. `code` is stable; `detail` is for people."""

    def __init__(self, status: int, code: str, detail: str, **members: Any) -> None:
        super().__init__(detail)
        self.status = status
        self.code = code
        self.detail = detail
        self.members = members


def not_found(noun: str) -> Problem:
    return Problem(404, "not_found", f"There is no such {noun}.")


def found(value: T | None, noun: str) -> T:
    if value is None:
        raise not_found(noun)
    return value


def invalid_request(detail: str) -> Problem:
    return Problem(400, "invalid_request", detail)


def illegal_transition(detail: str) -> Problem:
    return Problem(409, "illegal_transition", detail)


@contextmanager
def refusals_as_problems() -> Iterator[None]:
    """For work that a route, the console and a command share. They all report a Problem."""
    try:
        yield
    except Refusal as refusal:
        raise Problem(409, refusal.code, refusal.detail) from None


class CannotRun(Exception):
    """A setting or the database stops a command from running. The message names the fix."""


def too_large(limit_bytes: int) -> Problem:
    return Problem(413, "request_too_large", f"The body is over the limit of {limit_bytes} bytes.")
