"""The named columns of a table that may have been through a spreadsheet."""

import csv
import re
from collections.abc import Iterator, Sequence
from io import TextIOWrapper
from itertools import count, islice
from typing import BinaryIO

from payonce.reconciliation.lines import Malformed

DELIMITERS = ",;\t|"
MAX_HEADER_LINE = 100
MAX_LINE_CHARACTERS = 100_000


def read_columns(content: BinaryIO, columns: Sequence[str]) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number, and its cells in the order of `columns`."""
    # Bytes that are not UTF-8 are kept apart, so they matter only in a column that is used.
    text = TextIOWrapper(content, encoding="utf-8-sig", errors="surrogateescape", newline="")
    lines = _bounded_lines(text)
    header_line, delimiter, header = _find_header(lines, columns)
    places = [header.index(column) for column in columns]
    needed = max(places) + 1
    for number, cells in _rows(lines, delimiter, header_line):
        if len(cells) < needed:
            absent = next(name for name in header[len(cells) :] if name in columns)
            raise Malformed("the row ends before this column", number, absent)
        if any(cell.strip() for cell in cells[len(header) :]):
            cause = f"the row has {len(cells)} cells and the header has {len(header)}"
            raise Malformed(cause, number, str(len(header) + 1))
        yield number, [cells[place].strip() for place in places]


def _bounded_lines(text: TextIOWrapper) -> Iterator[str]:
    for number in count(1):
        line = text.readline(MAX_LINE_CHARACTERS + 1)
        if len(line) > MAX_LINE_CHARACTERS:
            raise Malformed(f"the line is over {MAX_LINE_CHARACTERS} characters long", number)
        if not line:
            return
        yield line


def _find_header(lines: Iterator[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line that names every column. The delimiter is the one under which it does."""
    nearest_line, fewest_absent = 1, list(columns)
    for number, line in enumerate(islice(lines, MAX_HEADER_LINE), 1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            names = [re.sub(r"[\s_-]+", "_", cell.strip().lower()) for cell in cells]
            absent = [column for column in columns if column not in names]
            if not absent:
                if repeated := [column for column in columns if names.count(column) > 1]:
                    raise Malformed("the header has this column twice", number, repeated[0])
                return number, delimiter, names
            if len(absent) < len(fewest_absent):
                nearest_line, fewest_absent = number, absent
    expected = f"expected CSV in UTF-8 with the columns {', '.join(columns)}"
    if len(fewest_absent) == len(columns):
        raise Malformed(f"there is no header; {expected}", 1)
    raise Malformed(f"the header lacks this column; {expected}", nearest_line, fewest_absent[0])


def _rows(
    lines: Iterator[str], delimiter: str, header_line: int
) -> Iterator[tuple[int, list[str]]]:
    # Without `strict`, an unclosed quote would swallow the rows after it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = header_line + 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield number, cells
            number = header_line + reader.line_num + 1
    except csv.Error as error:
        raise Malformed(f"a quote is unclosed or misplaced ({error})", number) from None
