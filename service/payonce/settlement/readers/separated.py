"""A table in text, split by whichever separator makes its header readable."""

import csv
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from io import StringIO, TextIOWrapper
from itertools import chain, islice
from typing import BinaryIO

from payonce.settlement.readers.files import Malformed
from payonce.settlement.readers.table import MAX_HEADER_LINE, HeaderSearch, Layout, Row, Table

DELIMITERS = ",;\t|"
MAX_LINE_CHARACTERS = 100_000
_CHUNK_CHARACTERS = 1 << 15


class _BorrowedText(TextIOWrapper):
    def close(self) -> None:
        """The file is the caller's, who may read it again."""


@dataclass(slots=True)
class _RowStart:
    """The line where the row that is being read begins, or 0 above the header."""

    line: int = 0


def open_text(content: BinaryIO, layouts: Sequence[Layout]) -> Table:
    content.seek(0)
    # Bytes that are not UTF-8 are kept apart, so they matter only in a column that is used.
    text = _BorrowedText(content, encoding="utf-8-sig", errors="surrogateescape", newline="")
    row_start = _RowStart()
    lines = chain.from_iterable(_bounded_lines(text, row_start))
    search = HeaderSearch(layouts)
    for number, line in enumerate(islice(lines, MAX_HEADER_LINE), 1):
        for delimiter in DELIMITERS:
            titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if header := search.match(number, titles):
                rows = _rows(lines, delimiter, number, row_start)
                return Table(header, rows, partial(_rows_again, content, layouts), content.tell)
    raise search.failure()


def _rows_again(content: BinaryIO, layouts: Sequence[Layout]) -> Generator[Row, None, None]:
    position = content.tell()
    try:
        yield from open_text(content, layouts).rows
    finally:
        content.seek(position)


def _bounded_lines(text: TextIOWrapper, row_start: _RowStart) -> Iterator[list[str]]:
    """Many at a time. Only the last of them can be longer than the chunk."""
    count = unfinished = 0
    while chunk := text.read(_CHUNK_CHARACTERS):
        lines = StringIO(chunk + text.readline(MAX_LINE_CHARACTERS + 1), newline="").readlines()
        first, count = count + 1, count + len(lines)
        if len(lines[-1]) > MAX_LINE_CHARACTERS:
            raise Malformed(f"the line is over {MAX_LINE_CHARACTERS} characters long", count)
        yield lines
        # Quotes can carry one row over any number of lines.
        start = row_start.line or count + 1
        earlier = unfinished if start < first else 0
        unfinished = earlier + sum(map(len, lines[max(start - first, 0) :]))
        if unfinished > MAX_LINE_CHARACTERS:
            cause = f"a quote is unclosed, or the row is over {MAX_LINE_CHARACTERS} characters"
            raise Malformed(cause, start)


def _rows(
    lines: Iterator[str], delimiter: str, header_line: int, row_start: _RowStart
) -> Iterator[Row]:
    # Without `strict`, an unclosed quote would swallow the rows after it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    row_start.line = first = header_line + 1
    try:
        for cells in reader:
            yield row_start.line, cells
            row_start.line = first + reader.line_num
    except csv.Error as error:
        raise Malformed(f"a quote is unclosed or misplaced ({error})", row_start.line) from None
