"""What a call does, without any I/O: its request, its retries and its pages.

A call is a generator of steps. It yields a `Request` and is sent the `Response`, or yields a
`Pause`, or an `Item` for the caller's loop. A *driver* (`drivers.py`) carries the steps out, by
blocking or by awaiting. So both clients run this same code.
"""

import logging
import os
import random
import re
import time
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import date
from email.utils import mktime_tz, parsedate_tz
from io import BytesIO
from typing import IO, Any, Generic, TypeAlias, TypeVar, get_args, get_origin
from urllib.parse import quote, urlencode

import msgspec

from payonce.client import errors
from payonce.client.decoding import Object, ResponseInfo, convert
from payonce.client.errors import ApiError, NoAnswer, OutcomeUnknown, PayonceError
from payonce.client.types import EVENTS, Event, UnknownEvent

T = TypeVar("T")

log = logging.getLogger("payonce.client")

FIRST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 5.0
CHUNK_BYTES = 1 << 18

# The default of an optional field. None is sent as null, which in an edit removes the value.
OMIT: Any = msgspec.UNSET

File: TypeAlias = bytes | os.PathLike[str] | IO[bytes]

_KEY = re.compile(r"[!-~]{1,255}")
# These are about the request itself, or come after its key was looked up. So they hold for every
# attempt. Any other refusal, such as of an API key revoked meanwhile, is only about the last.
_FINAL_STATUSES = frozenset({400, 404, 405, 409, 413, 422, 431})
_NOTHING_DONE = (errors.RateLimited, errors.Overloaded, errors.RequestTimeout)


class Upload:
    """A file that is read from its start for each attempt, and a piece at a time."""

    def __init__(self, file: File) -> None:
        self._open: Callable[[], Any]
        if isinstance(file, os.PathLike):
            self._open = lambda: open(file, "rb")  # noqa: SIM115
        elif isinstance(file, bytes):
            self._open = lambda: BytesIO(file)
        elif isinstance(file, str) or not isinstance(file.read(0), bytes):
            raise TypeError("Pass the file as a Path, as bytes, or opened with 'rb'.")
        else:
            rewindable = file if file.seekable() else BytesIO(file.read())
            self._open = lambda: nullcontext(rewindable)
        with self._open() as opened:
            self._start = opened.tell()
            self.size = opened.seek(0, os.SEEK_END) - self._start
            opened.seek(self._start)

    def __iter__(self) -> Iterator[bytes]:
        with self._open() as opened:
            for offset in range(0, self.size, CHUNK_BYTES):
                opened.seek(self._start + offset)
                chunk = opened.read(min(self.size - offset, CHUNK_BYTES))
                # An open file is left where it was, so that the caller can make the call again.
                opened.seek(self._start)
                yield chunk


@dataclass(slots=True)
class Request:
    method: str
    # The path and the query, encoded.
    target: str
    body: bytes | Upload | None = field(repr=False)
    idempotency_key: str | None
    # For work whose time grows with the books, such as a reconciliation.
    is_slow: bool


@dataclass(slots=True)
class Response:
    status: int
    # Its names are in any case.
    headers: Mapping[str, str]
    body: bytes


@dataclass(slots=True)
class Pause:
    seconds: float


@dataclass(slots=True)
class Item(Generic[T]):
    value: T


Steps: TypeAlias = Generator[Request | Pause, Any, T]
Items: TypeAlias = Generator[Request | Pause | Item[T], Any, None]


def build(
    route: str, arguments: Mapping[str, Any], query: Sequence[str] = (), *, is_slow: bool = False
) -> Request:
    """Sorts a method's arguments into the route's path, its query, its key and its body."""
    method, template = route.split(" ", 1)
    # A field that is a Python keyword, such as `from`, is passed with an underscore.
    given = {name.removesuffix("_"): value for name, value in arguments.items() if name != "self"}
    target = re.sub(r"{(\w+)}", lambda name: _segment(name[1], given.pop(name[1])), template)
    key, body = None, None
    if method == "POST":
        key = _key(given.pop("idempotency_key", None))
        fields = {name: given.pop(name) for name in [*given] if name not in query}
        body = Upload(fields["file"]) if "file" in fields else _json(fields)
    values = {name: _text(value) for name, value in given.items() if value is not None}
    target += f"?{urlencode(values, quote_via=quote)}" if values else ""
    return Request(method, target, body, key, is_slow)


def _segment(name: str, value: object) -> str:
    """A server decodes a slash before it routes, and a proxy resolves dots. Either would let an
    id that came from a user reach another route."""
    parts = value.split("/") if isinstance(value, str) else [""]
    # Only a customer's id is the merchant's own text, which may well hold a slash.
    if {"", ".", ".."} & set(parts) or (len(parts) > 1 and name != "customer_id"):
        raise ValueError(f"`{name}` is not an id: {value!r:.80}")
    return quote("/".join(parts), safe="")


def _key(given: object) -> str:
    if given is None:
        return str(uuid.uuid4())
    if not isinstance(given, str) or not _KEY.fullmatch(given):
        raise ValueError("`idempotency_key` is a string of 1 to 255 visible ASCII characters.")
    return given


def _json(fields: Mapping[str, Any]) -> bytes:
    return msgspec.json.encode({name: value for name, value in fields.items() if value is not OMIT})


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return value.isoformat() if isinstance(value, date) else str(value)


def send(request: Request, kind: Any, retry_for: float) -> Steps[Any]:
    """Repeats the very same request until the server answers it, or the time for that is up."""
    route = f"{request.method} {request.target.partition('?')[0]}"
    may_have_acted, deadline, backoff = False, None, pauses()
    while True:
        try:
            return _result(request, (yield request), kind)
        except (ApiError, NoAnswer) as raised:
            error = raised
        if not is_transient(error):
            if not may_have_acted or _holds_for_every_attempt(error):
                raise error
            raise OutcomeUnknown(route, request.idempotency_key, error) from error
        may_have_acted |= request.method != "GET" and not isinstance(error, _NOTHING_DONE)
        now = time.monotonic()
        deadline = now + retry_for if deadline is None else deadline
        asked = asked_pause(error)
        if now + asked >= deadline:
            if request.method == "GET":
                raise error
            # Even if no attempt got through: the caller's key may have been sent before.
            raise OutcomeUnknown(route, request.idempotency_key, error) from error
        pause = min(asked + next(backoff), deadline - now)
        log.info("Sending %s again in %.2f s, after: %s", route, pause, error)
        yield Pause(pause)


def is_transient(error: PayonceError) -> bool:
    if not isinstance(error, ApiError):
        return True
    if error.status == 409:
        return error.code in (None, errors.RequestInProgress.code) or error.retry_after is not None
    return error.status in (408, 429) or error.status >= 500


def asked_pause(error: PayonceError | None) -> float:
    return getattr(error, "retry_after", None) or 0


def _holds_for_every_attempt(error: PayonceError) -> bool:
    return (
        isinstance(error, ApiError)
        and error.code in ApiError.by_code
        and error.status in _FINAL_STATUSES
        and not isinstance(error, errors.RecoveryHold)
    )


def pauses(
    first: float = FIRST_PAUSE_SECONDS, longest: float = LONGEST_PAUSE_SECONDS
) -> Iterator[float]:
    """They double, and vary so that clients which failed together do not return together."""
    while True:
        yield first * random.uniform(0.5, 1)
        first = min(2 * first, longest)


def _result(request: Request, response: Response | NoAnswer, kind: Any) -> Any:
    if isinstance(response, NoAnswer):
        raise response
    request_id = response.headers.get("x-request-id")
    if not 200 <= response.status < 300:
        problem = _problem(response)
        raise ApiError.by_code.get(problem.get("code", ""), ApiError)(
            response.status,
            problem,
            request_id=request_id,
            idempotency_key=request.idempotency_key,
            retry_after=_retry_after(response.headers.get("retry-after", "")),
        )
    if kind is str and (text := _file_in(response)) is not None:
        return text
    fields = _object_in(response.body)
    if kind is str or fields is None or not _is_shaped_like(fields, kind):
        raise NoAnswer(f"A {response.status} came with a body that is not payonce's answer.")
    result = read(fields, kind)
    if isinstance(result, Object):
        replayed = response.headers.get("idempotent-replayed") == "true"
        info = ResponseInfo(response.status, request_id, request.idempotency_key, replayed)
        result.__dict__["last_response"] = info
    return result


def _file_in(response: Response) -> str | None:
    """A gateway's sign-in page must not be saved as the journal."""
    if response.headers.get("content-type", "").startswith(("text/html", "application/json")):
        return None
    try:
        return response.body.decode()
    except UnicodeDecodeError:
        return None


def _object_in(body: bytes) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(body, type=dict)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def _is_shaped_like(fields: dict[str, Any], kind: Any) -> bool:
    """Any other field may be missing, but a gateway's `{"status": "ok"}` is no payment."""
    if kind is Page or get_origin(kind) is list:
        return isinstance(fields.get("data"), list)
    return "id" in fields or not (kind is Event or "id" in getattr(kind, "__struct_fields__", ()))


def _problem(response: Response) -> dict[str, Any]:
    problem = _object_in(response.body) or {}
    if isinstance(problem.get("code"), str) and "detail" in problem:
        return problem
    if 300 <= response.status < 400:
        # The API key would go to wherever it leads, and a POST might arrive as a GET.
        place = response.headers.get("location")
        return {"detail": f"A redirect to {place} was not followed. Correct `base_url`."}
    # Its body is left out, since some proxies repeat the request's headers there.
    return {"detail": "The body is not one of payonce's errors."}


def _retry_after(text: str) -> float | None:
    """It is given in seconds, or as a date."""
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", text):
        return float(text)
    try:
        when = parsedate_tz(text)
        return None if when is None else max(mktime_tz(when) - time.time(), 0)
    except (ValueError, OverflowError):
        return None


def read(fields: dict[str, Any], kind: Any) -> Any:
    if get_origin(kind) is list:
        return [read(item, *get_args(kind)) for item in fields["data"]]
    if kind is Event:
        kind = EVENTS.get(str(fields.get("type")).partition(".")[0], UnknownEvent)
    return convert(fields, kind)


class Page(msgspec.Struct):
    data: list[dict[str, Any]]
    has_more: bool = False


def paged(route: str, kind: Any, arguments: Mapping[str, Any], retry_for: float) -> Items[Any]:
    """A page is asked for only once the caller's loop needs it."""
    while True:
        page = yield from send(build(route, arguments), Page, retry_for)
        for fields in page.data:
            yield Item(read(fields, kind))
        if not (page.has_more and page.data):
            return
        arguments = {**arguments, "starting_after": page.data[-1]["id"]}
