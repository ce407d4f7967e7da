"""Reading a form within its limits, checking what was typed, and acting on it once."""

import re
import secrets
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, Literal, NamedTuple
from urllib.parse import parse_qsl

import msgspec
from litestar.datastructures import FormMultiDict, UploadFile
from litestar.enums import RequestEncodingType
from litestar.utils.scope.state import ScopeState
from multipart import MultipartError, MultipartSegment, PushMultipartParser

from payonce.card_data import refuse_card_number
from payonce.codec import explain
from payonce.errors import Problem, invalid_request
from payonce.fields import Name
from payonce.kernel.idempotency import Caller, IdempotencyKey
from payonce.periods import Bound, bound_of, plain_date
from payonce.web.console import actions
from payonce.web.console.handlers import ConsoleRequest, kernel_of, time_zone
from payonce_model.core.money import EXPONENTS, MAX_AMOUNT, Money, doubtful_mark

MAX_FORM_BYTES = 64 << 10
MAX_PARTS = 1000
MAX_PART_HEADERS, MAX_PART_HEADER_BYTES = 3, 1024
# Of a form's fields, those that nobody types.
CONTROL_FIELDS = frozenset({"csrf", "_csrf_token", "once", "seen", "opened", "agreed", "edit"})

# Indian groups have two digits, but for the last.
_GROUPED = re.compile(
    r"(?P<whole>[1-9][0-9]{0,2}(?P<mark>[.,'\u2019\s])(?:[0-9]{2,3}(?P=mark))*[0-9]{3})"
    r"(?:(?!(?P=mark))[.,](?P<fraction>[0-9]+))?"
)


class Form(msgspec.Struct):
    """Fields are plain text, checked by the handler, so that it can show a mistake on its page."""

    once: str = ""  # the idempotency key


class Notice(NamedTuple):
    """What came of a form, shown at the top of its page."""

    tone: Literal["good", "warn", "bad"]
    text: str


def checked(name: str, typed: str, kind: Any = Name) -> str:
    # A browser counts a line break as one character against `maxlength`, and then sends two.
    text = typed.strip().replace("\r\n", "\n")
    if not text:
        raise invalid_request(f"The field “{name}” is needed.")
    try:
        msgspec.convert(text, kind)
    except msgspec.ValidationError as error:
        raise invalid_field(name, str(error)) from None
    refuse_card_number(name, text)
    return text


def typed_amount(text: str, currency: str) -> int:
    """In minor units. Either mark may stand before the decimals, and another between thousands."""
    grouped = None
    if is_doubtful := bool(doubtful_mark(text)):
        digits = text
    elif grouped := _GROUPED.fullmatch(text):
        digits = f"{grouped['whole'].replace(grouped['mark'], '')}.{grouped['fraction'] or 0}"
    else:
        digits = re.sub(r"^([0-9]*)[.,]([0-9]+)$", lambda m: f"{m[1] or 0}.{m[2]}", text)
    try:
        amount = Money.from_major(digits, currency, is_typed=is_doubtful).amount
    except ValueError as error:
        raise invalid_request(f"{error}.") from None
    # Even zeros: 10,00 yen or 1,0000 dollars is a slip in a larger amount.
    decimals = grouped["fraction"] if grouped else digits.partition(".")[2]
    places = EXPONENTS[currency]
    if len(decimals or "") > (max(places, 3) if places else 0):
        raise invalid_request(f"{text} has more decimals than {currency}, which has {places}.")
    if not 0 < amount <= MAX_AMOUNT:
        most = Money(MAX_AMOUNT, currency)
        raise invalid_request(f"The amount must be above zero, and {most} at most.")
    return amount


def invalid_field(name: str, message: str) -> Problem:
    cause = explain(msgspec.ValidationError(message))
    return invalid_request(f"The field “{name}” cannot be used: {cause}.")


def read_period(
    request: ConsoleRequest, start: str, end: str
) -> tuple[datetime | None, datetime | None]:
    """From two days, both included. A link may give times in their place, in UTC."""

    def read(text: str, bound: Bound) -> datetime | None:
        if day := plain_date(text):
            return bound_of(day, bound, time_zone(request))
        return datetime.strptime(text, "%Y-%m-%dT%H:%M").replace(tzinfo=UTC) if text else None

    try:
        first, last = read(start, "from"), read(end, "to")
    except ValueError:
        raise invalid_request("Give each day like 2027-01-15.") from None
    if first and last and first >= last:
        raise invalid_request("The period must end after it begins.")
    return first, last


def new_key() -> str:
    return f"console-{secrets.token_hex(12)}"


def caller_once(request: ConsoleRequest, form: Form, *content: object) -> Caller:
    """The caller under the form's idempotency key, so that sending it again does nothing."""
    fingerprint = sha256(msgspec.json.encode(content)).hexdigest()
    key = IdempotencyKey(checked("once", form.once), f"POST {request.scope['path']}", fingerprint)
    return Caller(request.user.merchant, request.user.actor, key)


async def record_action(request: ConsoleRequest, form: Form, object_id: str, action: str) -> None:
    """Call it before the work, so that a crash cannot leave a change without its author."""
    kernel = kernel_of(request)
    await actions.record_action(
        kernel.database,
        request.user.merchant.id,
        object_id=object_id,
        form_key=checked("once", form.once),
        action=action,
        actor=request.user.actor,
        created_at=kernel.clock(),
    )


@asynccontextmanager
async def read_form(request: ConsoleRequest) -> AsyncIterator[None]:
    """Leaves the form where Litestar looks for one that it has already parsed.

    Litestar's parser keeps every field in memory, and the first megabyte of every file. Its one
    limit is on the whole body, which must be gigabytes for an upload. Here files go straight to
    disk, and all else has a small limit.
    """
    fields: dict[str, Any] = {}
    ScopeState.from_scope(request.scope).form = fields
    try:
        if request.method == "POST":
            is_multipart = request.content_type[0] == RequestEncodingType.MULTI_PART
            await (_read_parts if is_multipart else _read_encoded)(request, fields)
        fields["_csrf_token"] = fields.get("csrf")  # Litestar's name for it is fixed
        yield
    finally:
        await FormMultiDict.from_form_data(fields).close()


async def worth_keeping(request: ConsoleRequest) -> list[tuple[str, str]]:
    """Of a form that its session can no longer send: all but its token and its confirmation.

    So it is reviewed again. An upload is not kept, and neither is a form from another site.
    """
    if request.content_type[0] != RequestEncodingType.URL_ENCODED or is_foreign(request):
        return []
    fields = ScopeState.from_scope(request.scope).form
    if not isinstance(fields, dict):
        await _read_encoded(request, fields := {})
    return without_consent(fields.items())


def without_consent(fields: Iterable[tuple[str, Any]]) -> list[tuple[str, str]]:
    return [(name, text) for name, text in fields if name not in ("csrf", "_csrf_token", "agreed")]


def is_foreign(request: ConsoleRequest) -> bool:
    """A neighbouring subdomain can plant cookies, but the browser says where a form was."""
    return request.headers.get("sec-fetch-site", "").endswith("-site")


async def _read_encoded(request: ConsoleRequest, fields: dict[str, Any]) -> None:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        _refuse_oversized(len(body))
    fields.update(parse_qsl(body.decode(errors="replace")))


async def _read_parts(request: ConsoleRequest, fields: dict[str, Any]) -> None:
    name, file, text, text_bytes = "", None, bytearray(), 0
    try:
        with PushMultipartParser(
            request.content_type[1].get("boundary", ""),
            max_header_size=MAX_PART_HEADER_BYTES,
            max_header_count=MAX_PART_HEADERS,
            max_segment_count=MAX_PARTS,
        ) as parser:
            async for chunk in request.stream():
                for event in parser.parse(chunk) if chunk else ():
                    if isinstance(event, MultipartSegment):
                        name, file, text = event.name, None, bytearray()
                        if event.filename and name == "files":
                            file = UploadFile("", event.filename, max_spool_size=1)
                            fields.setdefault("files", []).append(file)
                    elif file:
                        await (file.write(event) if event else file.seek(0))
                    elif event:
                        _refuse_oversized(text_bytes := text_bytes + len(event))
                        text += event
                    elif name != "files":  # as text, it is a file input that was left empty
                        fields[name] = text.decode(errors="replace")
    except MultipartError:
        detail = f"The form is broken, or has over {MAX_PARTS} parts. Nothing was done."
        raise invalid_request(detail) from None


def _refuse_oversized(size: int) -> None:
    if size > MAX_FORM_BYTES:
        raise over_limit(MAX_FORM_BYTES)


def over_limit(limit_bytes: int) -> Problem:
    detail = f"That is over the limit of {limit_bytes:,} bytes. Nothing was done."
    return Problem(413, "request_too_large", detail)
