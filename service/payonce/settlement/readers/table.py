"""Rows under a header that says which format they are in."""

import re
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from operator import itemgetter
from typing import NamedTuple, TypeAlias, TypeVar

from payonce.settlement.readers.cells import MAX_ID_CHARACTERS
from payonce.settlement.readers.files import BLOCK_ROWS, Malformed

MAX_HEADER_LINE = 100
MAX_COLUMNS = 1000
# A block of long rows ends early, so that it stays small.
BLOCK_BYTES = 4 << 20
_ROWS_PER_CHECK = 50

_TOTAL_LABELS = frozenset({"Total", "TOTAL", "total", "Totals", "Grand Total", "Sum"})

Clue = TypeVar("Clue")
Row: TypeAlias = tuple[int, Sequence[str]]
# Some rows on their side: their line numbers, and then each column's cells.
Columns: TypeAlias = tuple[list[int], list[list[str]]]


class Layout(NamedTuple):
    """A format's header. `synonyms` gives other names for a column, the most trusted first."""

    format: str
    required: Sequence[str]
    synonyms: Mapping[str, Sequence[str]] = {}
    currency: str = "currency"  # the column that every row of data fills

    def find(self, column: str, names: Sequence[str]) -> int | None:
        spellings = map(column_key, [column, *self.synonyms.get(column, ())])
        return next((names.index(name) for name in spellings if name in names), None)


def column_key(title: str) -> str:
    """`Created (UTC)`, `created_utc` and `CreatedUtc` are one name."""
    # NUL is kept, or a header in UTF-16 would pass for one in UTF-8.
    return re.sub(r"[^\w\x00]+|_+", "", title.lower())


class Header:
    def __init__(self, line: int, titles: list[str], names: list[str], layout: Layout) -> None:
        self.line, self.layout = line, layout
        self._titles, self._names = titles, names
        self.absent = [column for column in layout.required if not self.has(column)]

    def has(self, column: str) -> bool:
        return self.layout.find(column, self._names) is not None

    def title(self, column: str) -> str:
        """The column as this file spells it."""
        return self._titles[self._place(column)] if self.has(column) else column

    def columns(
        self, rows: Iterator[Row], columns: Sequence[str], position: Callable[[], int]
    ) -> Iterator[Columns]:
        """Each row but blanks and totals, cut to `columns`. One that the file lacks is empty."""
        width, currency = len(self._names), self._place(self.layout.currency)
        places = [self._place(column) for column in columns]
        required = sorted(map(self._place, self.layout.required))
        pick = itemgetter(*places, currency)  # with one more, it always gives a tuple
        numbers: list[int] = []
        kept: list[Sequence[str]] = []
        start, number, last = position(), 0, -1
        while number != last:
            last = number
            for number, cells in islice(rows, min(_ROWS_PER_CHECK, BLOCK_ROWS - len(kept))):
                if len(cells) != width:
                    if not "".join(cells).strip():
                        continue
                    cells = self._fitted(number, cells, required)
                if not cells[currency].strip() and _is_blank_or_total(cells):
                    continue
                numbers.append(number)
                kept.append(pick(cells))
            if kept and (
                len(kept) == BLOCK_ROWS or number == last or position() - start > BLOCK_BYTES
            ):
                start = position()
                yield numbers, _on_their_side(kept, places)
                numbers, kept = [], []

    def _place(self, column: str) -> int:
        place = self.layout.find(column, self._names)
        if place is None:
            return -1
        if self._names.count(self._names[place]) > 1:
            raise Malformed("the header has this column twice", self.line, column)
        return place

    def _fitted(self, number: int, cells: Sequence[str], required: list[int]) -> list[str]:
        """Spreadsheets add and drop empty cells at the end of a row."""
        width = len(self._names)
        if "".join(cells[width:]).strip():
            cause = f"the row has {len(cells)} cells and the header has {width}"
            raise Malformed(cause, number, str(width + 1))
        for place in required:
            if place >= len(cells):
                raise Malformed("the row ends before this column", number, self._titles[place])
        return [*cells[:width], *[""] * (width - len(cells))]


def _is_blank_or_total(cells: Sequence[str]) -> bool:
    return cells[0] in _TOTAL_LABELS or not "".join(cells).strip()


def _on_their_side(rows: Sequence[Sequence[str]], places: Sequence[int]) -> list[list[str]]:
    return [
        list(map(str.strip, cells)) if place >= 0 else [""] * len(rows)
        for place, cells in zip(places, zip(*rows, strict=True), strict=False)
    ]


class Table(NamedTuple):
    header: Header
    rows: Iterator[Row]
    rows_again: Callable[[], Generator[Row, None, None]]  # leaves `rows` where it is
    position: Callable[[], int]  # how far the file has been read, in bytes

    def search(self, columns: Sequence[str], clue: Callable[[str], Clue | None]) -> Clue | None:
        """What the first cell that gives a clue says, wherever in the file it is."""
        with closing(self.rows_again()) as rows:
            for _, cells in self._replace(rows=rows).select(*columns):
                for found in map(clue, cells):
                    if found is not None:
                        return found
        return None

    def select(self, *columns: str) -> Iterator[Row]:
        for numbers, cells in self.columns(*columns):
            yield from zip(numbers, zip(*cells, strict=True), strict=True)

    def columns(self, *columns: str) -> Iterator[Columns]:
        return self.header.columns(self.rows, columns, self.position)


class HeaderSearch:
    """Tries rows as the header, and remembers the nearest miss to explain a failure."""

    def __init__(self, layouts: Sequence[Layout]) -> None:
        self._layouts = layouts
        self._nearest: Header | None = None

    def match(self, line: int, titles: Sequence[str]) -> Header | None:
        if any(titles[MAX_COLUMNS:]):
            raise Malformed(f"the line has over {MAX_COLUMNS} columns", line)
        titles = [title.strip()[:MAX_ID_CHARACTERS] for title in titles[:MAX_COLUMNS]]
        names = [column_key(title) for title in titles]
        for layout in self._layouts:
            header = Header(line, titles, names, layout)
            if not header.absent:
                return header
            if _likeness(header) > (_likeness(self._nearest) if self._nearest else 0.49):
                self._nearest = header
        return None

    def failure(self) -> Malformed:
        if self._nearest is None:
            formats = ", ".join(layout.format for layout in self._layouts)
            cause = f"there is no header of a known format ({formats}); save text as CSV in UTF-8"
            return Malformed(cause, 1)
        layout = self._nearest.layout
        cause = f"the header lacks this column; {layout.format} needs {', '.join(layout.required)}"
        return Malformed(cause, self._nearest.line, self._nearest.absent[0])


def _likeness(header: Header) -> float:
    return 1 - len(header.absent) / len(header.layout.required)
