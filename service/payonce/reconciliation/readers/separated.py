"""A table in text, split by whichever separator makes its header readable."""

import csv
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from io import StringIO, TextIOWrapper
from itertools import chain, islice
from typing import BinaryIO

from payonce.reconciliation.readers.table import MAX_HEADER_LINE, HeaderSearch, Layout, Row, Table
from payonce.reconciliation.sources import Malformed

DELIMITERS = ",;\t|"
MAX_LINE_CHARACTERS = 100_000
_CHUNK_CHARACTERS = 1 << 15


class _BorrowedText(TextIOWrapper):
    def close(self) -> None:
        """The file is the caller's, who may read it again."""


def open_text(content: BinaryIO, layouts: Sequence[Layout]) -> Table:
    content.seek(0)
    # Bytes that are not UTF-8 are kept apart, so they matter only in a column that is used.
    text = _BorrowedText(content, encoding="utf-8-sig", errors="surrogateescape", newline="")
    lines = chain.from_iterable(_bounded_lines(text))
    search = HeaderSearch(layouts)
    for number, line in enumerate(islice(lines, MAX_HEADER_LINE), 1):
        for delimiter in DELIMITERS:
            titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if header := search.match(number, titles):
                return Table(
                    header, _rows(lines, delimiter, number), partial(_rows_again, content, layouts)
                )
    raise search.failure()


def _rows_again(content: BinaryIO, layouts: Sequence[Layout]) -> Generator[Row, None, None]:
    position = content.tell()
    try:
        yield from open_text(content, layouts).rows
    finally:
        content.seek(position)


def _bounded_lines(text: TextIOWrapper) -> Iterator[list[str]]:
    """Many at a time. Only the last of them can be longer than the chunk."""
    count = 0
    while chunk := text.read(_CHUNK_CHARACTERS):
        lines = StringIO(chunk + text.readline(MAX_LINE_CHARACTERS + 1), newline="").readlines()
        count += len(lines)
        if len(lines[-1]) > MAX_LINE_CHARACTERS:
            raise Malformed(f"the line is over {MAX_LINE_CHARACTERS} characters long", count)
        yield lines


def _rows(lines: Iterator[str], delimiter: str, header_line: int) -> Iterator[Row]:
    # Without `strict`, an unclosed quote would swallow the rows after it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = first = header_line + 1
    try:
        for cells in reader:
            yield number, cells
            number = first + reader.line_num
    except csv.Error as error:
        raise Malformed(f"a quote is unclosed or misplaced ({error})", number) from None
