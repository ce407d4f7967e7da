"""A table in an XLSX workbook: the sheet that has a known header."""

import re
import zlib
from collections.abc import Generator, Iterator, Sequence
from decimal import Decimal
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, BinaryIO
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from payonce.reconciliation.readers.table import MAX_HEADER_LINE, HeaderSearch, Layout, Row, Table
from payonce.reconciliation.sources import Malformed

MAX_UNPACKED_BYTES = 256 << 20
MAX_PARTS = 1000
MAX_CELLS = 10_000_000

_CHUNK_BYTES = 1 << 20
_CELL_WITH_VALUE = re.compile(
    rb"""\sr\s*=\s*["']([A-Za-z]{1,7})([0-9]{1,10})["'][^<>]{0,200}(?<!/)>"""
)
_INSTEAD = "download the report as CSV"


def open_workbook(content: BinaryIO, layouts: Sequence[Layout]) -> Table:
    try:
        with TemporaryDirectory() as folder:
            path = Path(folder, "checked.xlsx")
            _copy_within_limits(content, path)
            with CalamineWorkbook.from_path(path) as workbook:
                return _find_table(workbook, layouts)
    except (BadZipFile, CalamineError, EOFError, RuntimeError, zlib.error):
        raise Malformed(
            f"the file is damaged, locked or not an XLSX workbook; {_INSTEAD}", 1
        ) from None


def _copy_within_limits(content: BinaryIO, path: Path) -> None:
    """An archive can understate its sizes. `zipfile` stops at them, so the copy cannot."""
    with ZipFile(content) as archive, ZipFile(path, "w") as copy:
        parts = archive.infolist()
        if len(parts) > MAX_PARTS or sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            limit = f"{MAX_UNPACKED_BYTES >> 20} MiB or {MAX_PARTS} parts"
            raise Malformed(f"the workbook unpacks to over {limit}; {_INSTEAD}", 1)
        for part in parts:
            with archive.open(part) as source, copy.open(part.filename, "w") as target:
                for chunk in _chunks_within_limits(source):
                    target.write(chunk)


def _chunks_within_limits(part: IO[bytes]) -> Iterator[bytes]:
    """A sheet is loaded as one rectangle, so a single far cell could take all memory."""
    height, width, overlap = 0, 0, b""
    while chunk := part.read(_CHUNK_BYTES):
        if cells := _CELL_WITH_VALUE.findall(overlap + chunk):
            columns, rows = map(set, zip(*cells, strict=True))
            height, width = max(height, *map(int, rows)), max(width, *map(_column_number, columns))
        if height * width > MAX_CELLS:
            raise Malformed(f"the sheet spans over {MAX_CELLS} cells; {_INSTEAD}", height)
        overlap = chunk[-256:]
        yield chunk


def _column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: number * 26 + letter - ord("A") + 1, letters.upper(), 0)


def _find_table(workbook: CalamineWorkbook, layouts: Sequence[Layout]) -> Table:
    search, found = HeaderSearch(layouts), None
    for name in workbook.sheet_names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        rows = _rows(sheet)
        headers = (search.match(number, titles) for number, titles in islice(rows, MAX_HEADER_LINE))
        if header := next(filter(None, headers), None):
            if found:
                raise Malformed("two sheets hold a report; save each as its own file", header.line)
            found = Table(header, rows, partial(_rows, sheet, header.line))
    if found is None:
        raise search.failure()
    return found


def _rows(sheet: CalamineSheet, skipped: int = 0) -> Generator[Row, None, None]:
    if sheet.height:
        for number, cells in islice(enumerate(sheet.iter_rows(), 1), skipped, None):
            yield number, [_text(cell) for cell in cells]


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    # The shortest text that gives this number is the one that was written. Past 15 digits a
    # spreadsheet has lost some, and the exponent says so.
    return format(Decimal(repr(cell)).normalize(), "f" if abs(cell) < 10**15 else "E")
