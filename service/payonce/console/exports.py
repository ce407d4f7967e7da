"""CSV that a spreadsheet opens without running or rewriting anybody's text."""

import csv
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import datetime
from io import StringIO

from litestar.response import Stream

from payonce.console.visit import Answer

EXPORT_ROWS = 1000

# What begins a formula, or would be read as a number or a date and lose its zeros.
_NOT_LEFT_ALONE = re.compile(r"\s*[=+\-@'\d\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


def download(
    name: str, header: Sequence[str], batches: AsyncIterator[Iterable[Sequence[object]]]
) -> Answer:
    async def chunks() -> AsyncIterator[bytes]:
        # Without the mark, Excel does not take the file for UTF-8.
        yield _lines([header]).encode("utf-8-sig")
        async for rows in batches:
            yield _lines(rows).encode()

    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Stream(chunks(), media_type="text/csv", headers=headers)


def _lines(rows: Iterable[Sequence[object]]) -> str:
    text = StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return f"'{value}" if isinstance(value, str) and _NOT_LEFT_ALONE.match(value) else value
