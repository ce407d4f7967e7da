"""What the service tells its callers when it cannot do as asked."""

from typing import Any, TypeVar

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


class CannotRun(Exception):
    """A setting or the database stops a command from running. The message names the fix."""


def too_large(limit_bytes: int) -> Problem:
    return Problem(413, "request_too_large", f"The body is over the limit of {limit_bytes} bytes.")
