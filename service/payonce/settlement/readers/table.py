"""A table: rows under a header that says which format they are in. `open_text` reads CSV."""

import csv
import re
from codecs import lookup
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from io import StringIO, TextIOWrapper
from itertools import chain, islice
from operator import itemgetter
from typing import BinaryIO, Literal, NamedTuple, TypeAlias, TypeVar
from unicodedata import normalize

from payonce.settlement.readers.files import BLOCK_ROWS, MAX_ID_CHARACTERS, Malformed

MAX_HEADER_LINE = 100
MAX_COLUMNS = 1000
# A block of long rows ends early, so that it stays small.
BLOCK_BYTES = 4 << 20
MAX_LINE_CHARACTERS = 100_000
DELIMITERS = ",;\t|"

_CHUNK_CHARACTERS = 1 << 15
_ROWS_PER_CHECK = 50
_TOTAL_LABELS = frozenset({"Total", "TOTAL", "total", "Totals", "Grand Total", "Sum"})

Clue = TypeVar("Clue")
Row: TypeAlias = tuple[int, Sequence[str]]
# The line numbers of some rows, and then each column's cells.
Columns: TypeAlias = tuple[list[int], list[list[str]]]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]


class Style(NamedTuple):
    """What the user has said of how a file is written."""

    encoding: str = "utf-8"
    date_order: DateOrder | None = None
    decimal_mark: str | None = None


class Layout(NamedTuple):
    """A format's header. `synonyms` gives other names for a column, the most trusted first."""

    format: str
    title: str  # what a person calls such a file
    required: Sequence[str]
    synonyms: Mapping[str, Sequence[str]] = {}
    currency: str = "currency"  # the column that every row of data fills

    def find(self, column: str, names: Sequence[str]) -> int | None:
        spellings = map(column_key, [column, *self.synonyms.get(column, ())])
        return next((names.index(name) for name in spellings if name in names), None)


def column_key(title: str) -> str:
    """`Created (UTC)`, `created_utc` and `CreatedUtc` are one name."""
    # NUL is kept, or a header in UTF-16 would pass for one in UTF-8.
    return re.sub(r"[^\w\x00]+|_+", "", normalize("NFC", title).lower())


def legible(text: str) -> str:
    """With a replacement character for each byte that was not in the file's encoding."""
    return re.sub("[\ud800-\udfff]", "\ufffd", text)


class Header:
    def __init__(self, line: int, titles: list[str], names: list[str], layout: Layout) -> None:
        self.line, self.layout = line, layout
        self._titles, self.names = titles, names
        self.absent = [column for column in layout.required if not self.has(column)]
        self.likeness = 1 - len(self.absent) / len(layout.required)

    def has(self, column: str) -> bool:
        return self.layout.find(column, self.names) is not None

    def title(self, column: str) -> str:
        """The column as this file spells it."""
        return self._titles[self.place(column)] if self.has(column) else column

    def place(self, column: str) -> int:
        """The column's index, or -1 if the file lacks it."""
        place = self.layout.find(column, self.names)
        if place is None:
            return -1
        if self.names.count(self.names[place]) > 1:
            raise Malformed("the header has this column twice", self.line, column)
        return place

    def fitted(self, number: int, cells: Sequence[str], required: list[int]) -> list[str]:
        """Spreadsheets add and drop empty cells at the end of a row."""
        width = len(self.names)
        if "".join(cells[width:]).strip():
            cause = f"the row has {len(cells)} cells and the header has {width}"
            raise Malformed(cause, number, str(width + 1))
        for place in required:
            if place >= len(cells):
                raise Malformed("the row ends before this column", number, self._titles[place])
        return [*cells[:width], *[""] * (width - len(cells))]


class Table(NamedTuple):
    header: Header
    rows: Iterator[Row]
    rows_again: Callable[[], Generator[Row, None, None]]  # leaves `rows` where it is
    position: Callable[[], int]  # how far the file has been read, in bytes
    style: Style = Style()

    def where(self, keep: Callable[[Row], bool]) -> "Table":
        """Without the rows that are not data, which need not fit the header."""

        def again() -> Generator[Row, None, None]:
            with closing(self.rows_again()) as rows:
                yield from filter(keep, rows)

        return self._replace(rows=filter(keep, self.rows), rows_again=again)

    def search(self, columns: Sequence[str], clue: Callable[[str], Clue | None]) -> Clue | None:
        """Searches the whole file for the first cell of which `clue` gives an answer."""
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
        """Each row but blanks and totals, cut to `columns`. One that the file lacks is empty."""
        header = self.header
        width, currency = len(header.names), header.place(header.layout.currency)
        places = [header.place(column) for column in columns]
        required = sorted(map(header.place, header.layout.required))
        pick = itemgetter(*places, currency)  # with one more, it always gives a tuple
        numbers: list[int] = []
        kept: list[Sequence[str]] = []
        start, number, last = self.position(), 0, -1
        while number != last:
            last = number
            for number, cells in islice(self.rows, min(_ROWS_PER_CHECK, BLOCK_ROWS - len(kept))):
                if len(cells) != width:
                    if not "".join(cells).strip():
                        continue
                    cells = header.fitted(number, cells, required)
                if not (currency and cells[currency].strip()) and _is_blank_or_total(cells):
                    continue
                numbers.append(number)
                kept.append(pick(cells))
            if kept and (
                len(kept) == BLOCK_ROWS or number == last or self.position() - start > BLOCK_BYTES
            ):
                start = self.position()
                yield numbers, _as_columns(kept, places)
                numbers, kept = [], []


def _is_blank_or_total(cells: Sequence[str]) -> bool:
    return cells[0] in _TOTAL_LABELS or not "".join(cells).strip()


def _as_columns(rows: Sequence[Sequence[str]], places: Sequence[int]) -> list[list[str]]:
    return [
        list(map(str.strip, cells)) if place >= 0 else [""] * len(rows)
        for place, cells in zip(places, zip(*rows, strict=True), strict=False)
    ]


class HeaderSearch:
    """Tries rows as the header, and remembers the nearest miss to explain a failure."""

    def __init__(self, layouts: Sequence[Layout]) -> None:
        self._layouts = layouts
        # Among many formats, a few common names such as Amount and Currency point to none.
        self._least_likeness = 0.7 if len(layouts) > 1 else 0.49
        self._nearest: Header | None = None

    def match(self, line: int, titles: Sequence[str]) -> Header | None:
        if any(titles[MAX_COLUMNS:]):
            raise Malformed(f"the line has over {MAX_COLUMNS} columns", line)
        titles = [legible(title.strip()[:MAX_ID_CHARACTERS]) for title in titles[:MAX_COLUMNS]]
        names = [column_key(title) for title in titles]
        for layout in self._layouts if any(names) else ():
            header = Header(line, titles, names, layout)
            if not header.absent:
                return header
            if header.likeness > (
                self._nearest.likeness if self._nearest else self._least_likeness
            ):
                self._nearest = header
        return None

    def failure(self) -> "NoHeader":
        if self._nearest is None and len(self._layouts) > 1:
            cause = (
                "there is no header that payonce knows. Download a camt.053, MT940 or BAI2 "
                "statement from your bank, or the report from Stripe, Adyen or PayPal. "
                "To read this file as it is, describe its columns in a layout"
            )
            return NoHeader(cause, 1)
        layout = self._nearest.layout if self._nearest else self._layouts[0]
        needs = f"{layout.title} needs {', '.join(layout.required)}"
        if self._nearest is None:
            return NoHeader(f"there is no header with the columns wanted: {needs}", 1)
        cause = f"the header lacks this column; {needs}"
        return NoHeader(cause, self._nearest.line, self._nearest.absent[0])


class NoHeader(Malformed):
    """No row is the header of a format that can be read. A layout may describe one."""


class _BorrowedText(TextIOWrapper):
    def close(self) -> None:
        """The file is the caller's, who may read it again."""


@dataclass(slots=True)
class _RowStart:
    """The line where the row that is being read begins, or 0 above the header."""

    line: int = 0


def _decoded(content: BinaryIO, encoding: str, errors: str) -> TextIOWrapper:
    content.seek(0)
    encoding = "utf-8-sig" if lookup(encoding).name == "utf-8" else encoding
    return _BorrowedText(content, encoding=encoding, errors=errors, newline="")


def text_lines(content: BinaryIO, encoding: str) -> Iterator[tuple[int, str]]:
    """Each line of a file that is no table, after its number and without its ending."""
    chunks = _bounded_lines(_decoded(content, encoding, "replace"), _RowStart())
    return enumerate((line.rstrip("\r\n") for line in chain.from_iterable(chunks)), 1)


def open_text(content: BinaryIO, layouts: Sequence[Layout], style: Style | None = None) -> Table:
    """Splits the text by whichever delimiter makes a header of one of the layouts."""
    style = style or Style()
    # Bytes of another encoding are kept apart, so they matter only in a column that is used.
    text = _decoded(content, style.encoding, "surrogateescape")
    row_start = _RowStart()
    lines = chain.from_iterable(_bounded_lines(text, row_start))
    search = HeaderSearch(layouts)
    for number, line in enumerate(islice(lines, MAX_HEADER_LINE), 1):
        for delimiter in DELIMITERS:
            titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if header := search.match(number, titles):
                rows = _rows(lines, delimiter, number, row_start)
                again = partial(_rows_again, content, layouts, style)
                return Table(header, rows, again, content.tell, style)
    raise search.failure()


def _rows_again(
    content: BinaryIO, layouts: Sequence[Layout], style: Style
) -> Generator[Row, None, None]:
    position = content.tell()
    try:
        yield from open_text(content, layouts, style).rows
    finally:
        content.seek(position)


def _bounded_lines(text: TextIOWrapper, row_start: _RowStart) -> Iterator[list[str]]:
    """Gives a chunk of lines at a time. Only a chunk's last line can be too long."""
    count = unfinished = 0
    while chunk := _read_chunk(text, count + 1):
        lines = StringIO(chunk, newline="").readlines()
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


def _read_chunk(text: TextIOWrapper, line: int) -> str:
    try:
        return text.read(_CHUNK_CHARACTERS) + text.readline(MAX_LINE_CHARACTERS + 1)
    except UnicodeError:
        raise NoHeader(f"the text is not in {text.encoding}, as its layout says", line) from None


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
