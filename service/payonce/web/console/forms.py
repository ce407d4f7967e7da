"""What people type into forms: amounts and periods."""

from datetime import UTC, datetime
from typing import Any

from litestar import Request
from litestar.datastructures import FormMultiDict, UploadFile
from litestar.enums import RequestEncodingType
from litestar.utils.scope.state import ScopeState
from multipart import MultipartError, MultipartSegment, PushMultipartParser

from payonce.errors import Problem, invalid_request

# A form's body. Its files go straight to disk, and all else in it has a small limit.
#
# Litestar's own parser keeps every field in memory, and the first megabyte of every file. Its one
# limit is on the whole body, which must be gigabytes where files are uploaded.


MAX_FORM_BYTES = 64 << 10
MAX_PARTS = 1000
MAX_PART_HEADERS, MAX_PART_HEADER_BYTES = 3, 1024


async def read_form(request: Request[Any, Any, Any]) -> FormMultiDict:
    kind, options = request.content_type
    if kind == RequestEncodingType.MULTI_PART:
        # Litestar gives this as the request's form, and closes its files when the request ends.
        fields: dict[str, Any] = {}
        ScopeState.from_scope(request.scope).form = fields
        try:
            await _read_parts(request, options.get("boundary", ""), fields)
        except MultipartError:
            detail = f"The form is broken, or has over {MAX_PARTS} parts. Nothing was done."
            raise invalid_request(detail) from None
    else:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            _refuse_oversized(len(body))
        ScopeState.from_scope(request.scope).body = bytes(body)
    return await request.form()


async def _read_parts(request: Request[Any, Any, Any], boundary: str, form: dict[str, Any]) -> None:
    parser = PushMultipartParser(
        boundary,
        max_header_size=MAX_PART_HEADER_BYTES,
        max_header_count=MAX_PART_HEADERS,
        max_segment_count=MAX_PARTS,
    )
    values: list[Any] = []
    file, text, text_bytes = None, bytearray(), 0
    with parser:
        async for chunk in request.stream():
            for event in parser.parse(chunk) if chunk else ():
                if isinstance(event, MultipartSegment):
                    values, file, text = form.setdefault(event.name, []), None, bytearray()
                    if event.filename:
                        file = UploadFile("", event.filename, max_spool_size=1)
                        values.append(file)
                elif file:
                    await (file.write(event) if event else file.seek(0))
                elif event:
                    _refuse_oversized(text_bytes := text_bytes + len(event))
                    text += event
                else:
                    values.append(text.decode(errors="replace"))


def _refuse_oversized(size: int) -> None:
    if size > MAX_FORM_BYTES:
        detail = f"That is over the limit of {MAX_FORM_BYTES:,} bytes. Nothing was done."
        raise Problem(413, "request_too_large", detail)


# A period, from a form's two `datetime-local` fields. Their labels say that they are UTC.


def read_period(start: object, end: object) -> tuple[datetime | None, datetime | None]:
    first, last = _time(start), _time(end)
    if first and last and first >= last:
        raise invalid_request("The period must end after it begins.")
    return first, last


def _time(text: object) -> datetime | None:
    if not text:
        return None
    try:
        return datetime.strptime(str(text), "%Y-%m-%dT%H:%M").replace(tzinfo=UTC)
    except ValueError:
        raise invalid_request("Give each time like 2027-01-15T00:00, in UTC.") from None
