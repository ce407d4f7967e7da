"""The console's form for a layout, which is built from the header of a file.

The server keeps no copy of that file. Its first rows travel in the form, to be shown and tried.
"""

import asyncio
import csv
from base64 import b64decode, b64encode
from codecs import BOM_UTF16_BE, BOM_UTF16_LE, getincrementaldecoder
from collections.abc import Mapping, Sequence
from contextlib import suppress
from io import BytesIO, StringIO
from itertools import islice
from typing import Any, BinaryIO, NamedTuple, cast

import msgspec
from litestar import Response, Router, get, post
from litestar.datastructures import UploadFile
from litestar.params import FromPath, MultipartBody
from litestar.response import Redirect, Template
from msgspec.structs import replace

from payonce.card_data import refuse_card_number
from payonce.errors import Problem, invalid_request
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.merchants import Merchant
from payonce.settlement import layouts
from payonce.settlement.inspection import Inspection, inspect_reading
from payonce.settlement.readers import Described, open_reading
from payonce.settlement.readers.files import MAX_FILE_BYTES, MAX_ID_CHARACTERS, Malformed
from payonce.settlement.readers.layouts import BANK_TYPES, PROVIDER_TYPES, Columns, CustomLayout
from payonce.settlement.readers.table import DELIMITERS, MAX_HEADER_LINE, NoHeader, column_key
from payonce.web.console.formats import saved_as
from payonce.web.console.forms import Form, Notice, checked, record_action
from payonce.web.console.handlers import ConsoleRequest, Injected, link, see_other
from payonce.web.console.sessions import requires
from payonce_model.settlement.layouts import SavedLayout

# In base 64 it must leave room for the other fields of the form.
SAMPLE_BYTES = 24 << 10
MAX_FORM_COLUMNS = 200
ENCODINGS = {
    "utf-8": "UTF-8",
    "cp1252": "Western European (Windows, Latin-1)",
    "cp1250": "Central European (Windows)",
    "cp1251": "Cyrillic (Windows)",
    "cp932": "Japanese (Shift JIS)",
    "gb18030": "Chinese (GB)",
    "utf-16": "UTF-16 (Unicode Text)",
}
_SETTINGS = (
    *("kind", "provider", "account", "currency", "encoding"),
    *("date_order", "decimal_mark", "units", "amounts", "fees"),
)


class FileForm(Form):
    files: list[UploadFile] = msgspec.field(default_factory=list)


class Sample(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def _sample(start: bytes, encoding: str) -> Sample:
    """The header is taken to be the first of the fullest rows. The form shows it to be checked."""
    text = start.decode(encoding if encoding in ENCODINGS else "utf-8", "replace")
    best = Sample([], [])
    for delimiter in DELIMITERS:
        lines = StringIO(text.removeprefix("\ufeff").replace("\0", ""), newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = [[cell.strip() for cell in row] for row in islice(reader, MAX_HEADER_LINE + 1)]
        # The last row of a part of a file may be cut short.
        rows = rows[:-1] if len(start) == SAMPLE_BYTES else rows
        place = max(range(len(rows)), key=lambda each: _fullness(rows[each]), default=0)
        if rows and _fullness(rows[place]) > _fullness(best.header):
            best = Sample([title[:MAX_ID_CHARACTERS] for title in rows[place]], rows[place + 1 :])
    if not 2 <= _fullness(best.header) <= len(best.header) <= MAX_FORM_COLUMNS:
        raise invalid_request(f"The file has no header of 2 to {MAX_FORM_COLUMNS} columns.")
    return best


def _fullness(row: Sequence[str]) -> int:
    """A title has a letter, where a row of data has amounts and dates."""
    return sum(any(map(str.isalpha, cell)) for cell in row)


def _evident_encoding(start: bytes) -> str:
    """Empty where only the person can say."""
    if start.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return "utf-16"
    with suppress(UnicodeDecodeError):
        getincrementaldecoder("utf-8")().decode(start)
        return "utf-8"
    return ""


def _form(
    start: bytes,
    typed: Mapping[str, str],
    notice: Notice | None = None,
    trial: Inspection | None = None,
    status: int = 200,
) -> Template:
    context = {
        "sample": _sample(start, typed.get("encoding", "")),
        "start": b64encode(start).decode(),
        "typed": typed,
        "encodings": ENCODINGS,
        "types": [*PROVIDER_TYPES, *BANK_TYPES],
        "notice": notice,
        "trial": trial,
    }
    return Template("layout.html", context=context, status_code=status)


async def _form_for(file: UploadFile, notice: Notice | None = None, status: int = 200) -> Template:
    await file.seek(0)
    start = await file.read(SAMPLE_BYTES)
    return _form(start, {"encoding": _evident_encoding(start)}, notice, status=status)


async def _refusal_of(file: UploadFile, described: Sequence[Described] = ()) -> Malformed | None:
    try:
        await asyncio.to_thread(open_reading, cast(BinaryIO, file.file), described=described)
    except Malformed as error:
        return error
    return None


async def offer_form(
    request: ConsoleRequest, kernel: Kernel, files: Sequence[UploadFile], problem: Problem
) -> Template | None:
    """For an upload that was refused, if one of its files only wants a layout."""
    if isinstance(problem, NoHeader):
        saved = await layouts.saved_layouts(kernel, request.user.merchant.id)
        for file in files:
            if isinstance(await _refusal_of(file, saved), NoHeader):
                with suppress(Problem):
                    return await _form_for(file, Notice("bad", problem.detail), problem.status)
                break
    return None


async def _list(kernel: Kernel, merchant_id: str, notice: Notice | None, status: int) -> Template:
    saved = [layouts.layout_view(each) for each in await layouts.list_layouts(kernel, merchant_id)]
    return Template(
        "layouts.html", context={"layouts": saved, "notice": notice}, status_code=status
    )


@get("/reconciliation/layouts")
async def list_layouts(kernel: Injected[Kernel], merchant: Injected[Merchant]) -> Template:
    return await _list(kernel, merchant.id, None, 200)


@get("/reconciliation/layouts/{layout_id:str}/layout.toml")
async def download_layout(
    kernel: Injected[Kernel], merchant: Injected[Merchant], layout_id: FromPath[str]
) -> Response[str]:
    layout = await kernel.load(merchant.id, SavedLayout, layout_id)
    return Response(layout.definition, media_type="text/plain", headers=saved_as("layout.toml"))


@post(
    "/reconciliation/layouts/new",
    guards=[requires(Role.FINANCE)],
    request_max_body_size=MAX_FILE_BYTES,
)
async def begin_layout(
    request: ConsoleRequest, kernel: Injected[Kernel], data: MultipartBody[FileForm]
) -> Template:
    try:
        if not data.files:
            raise invalid_request("Choose a file.")
        refusal = await _refusal_of(data.files[0])
        if not isinstance(refusal, NoHeader):
            raise refusal or invalid_request("This file needs no layout. Reconcile it as it is.")
        return await _form_for(data.files[0])
    except Problem as problem:
        notice = Notice("bad", problem.detail)
        return await _list(kernel, request.user.merchant.id, notice, problem.status)


@post("/reconciliation/layouts", guards=[requires(Role.FINANCE)])
async def describe(request: ConsoleRequest, kernel: Injected[Kernel]) -> Template | Redirect:
    typed = {name: text for name, text in (await request.form()).items() if isinstance(text, str)}
    try:
        start = b64decode(typed.get("start", ""))[:SAMPLE_BYTES]
    except ValueError:
        raise invalid_request("The form is broken. Choose the file again.") from None
    sample = _sample(start, typed.get("encoding", ""))
    try:
        layout = _layout(typed, sample.header)
        trial = _try(layout, sample)
        if typed.get("action") != "save":
            return _form(start, typed, trial=trial)
        name, form = checked("name", typed.get("name", "")), Form(typed.get("once", ""))
        refuse_card_number("header", " | ".join(sample.header))
        await record_action(request, form, layouts.layout_id(sample.header), "Described")
        context = CommandContext(request.user.merchant, request.user.actor)
        await layouts.save_layout(kernel, context, name, sample.header, layout)
    except Problem as problem:
        return _form(start, typed, Notice("bad", problem.detail), status=problem.status)
    return see_other(link("/reconciliation/layouts"))


def _layout(typed: Mapping[str, str], header: Sequence[str]) -> CustomLayout:
    """Columns are chosen by their places, since their titles depend on the encoding."""

    def words(name: str) -> list[str]:
        return [word.strip() for word in typed.get(name, "").split(";") if word.strip()]

    if typed.get("encoding") not in ENCODINGS:
        raise invalid_request("Choose the encoding with which the file's accents look right.")
    titles = {str(place): title for place, title in enumerate(header) if column_key(title)}
    given: dict[str, Any] = {name: typed[name].strip() for name in _SETTINGS if typed.get(name)}
    chosen = {
        name: titles.get(typed.get(f"{name}_column", "")) for name in Columns.__struct_fields__
    }
    texts = [title for place, title in titles.items() if typed.get(f"text_{place}")]
    given["columns"] = chosen | {"text": texts}
    known = (*PROVIDER_TYPES, *BANK_TYPES)
    given["types"] = {name: own for name in known if (own := words(f"{name}_words"))}
    if title := titles.get(typed.get("skip_column", "")):
        given["skip"] = {title: words("skip_words") or [""]}
    try:
        if "kind" not in given:
            raise ValueError("say whether the file is a bank's or a provider's")
        return msgspec.convert(given, CustomLayout)
    except (msgspec.ValidationError, ValueError) as error:
        raise invalid_request(f"The layout is not finished: {error}.") from None


def _try(layout: CustomLayout, sample: Sample) -> Inspection:
    text = StringIO()
    csv.writer(text).writerows([sample.header, *sample.rows])
    described = [Described(replace(layout, encoding="utf-8"))]
    try:
        return inspect_reading(open_reading(BytesIO(text.getvalue().encode()), described=described))
    except Malformed as error:
        place = f"Row {error.line - 1}" if error.line > 1 else "The header"
        column = f", column {error.column}," if error.column else ""
        raise invalid_request(f"{place}{column} does not fit: {error.cause}.") from None


router = Router("/", route_handlers=[list_layouts, download_layout, begin_layout, describe])
