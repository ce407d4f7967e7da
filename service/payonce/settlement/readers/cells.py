"""Reading one cell: an id, a text, a currency, an amount or a time.

Providers write these in many ways, and spreadsheets save them in more. A cell that could mean two
things is refused, unless another cell of its file shows which is meant.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from itertools import repeat
from string import ascii_uppercase
from typing import Any, NamedTuple, TypeAlias
from unicodedata import normalize
from zoneinfo import ZoneInfo, available_timezones

from payonce.clock import to_instant
from payonce.settlement.readers.files import MAX_ID_CHARACTERS, Malformed
from payonce.settlement.readers.table import Table
from payonce_model.core.money import EXPONENTS, doubtful_mark, is_ambiguous
from payonce_model.core.time import DAY, HOUR, MINUTE, Duration, Instant

MAX_DIGITS = 18
MAX_QUOTED_CHARACTERS = 40

_SCIENTIFIC = re.compile(r"[0-9](?:[.,][0-9]+)?[Ee]\+[0-9]+|[0-9][.,][0-9]+[Ee][0-9]+")
_FORMATTED = re.compile(r"[0-9]+[.,]0+|[0-9]{1,3}(?:[.,' ][0-9]{3})+")
_NOT_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_PIECE_CHARACTERS = 1000
# A piece ends before an ASCII character if one is near, so that no letter loses its accent.
_PIECES = re.compile(rf"(?s).{{1,{_PIECE_CHARACTERS}}}[^\x00-\x7f]{{0,{_PIECE_CHARACTERS}}}")
_SPACES = re.compile(r"\s+")
_AGAIN = "download the file again and use it as it comes"


def unexpected(cell: str, line: int, column: str, expected: str) -> Malformed:
    found = repr(cell[:MAX_QUOTED_CHARACTERS]) if cell else "an empty cell"
    return Malformed(f"expected {expected}, found {found}", line, column)


def identifier(cell: str, line: int, column: str) -> str:
    if not (0 < len(cell) <= MAX_ID_CHARACTERS and cell.isprintable()):
        raise unexpected(
            cell, line, column, f"1 to {MAX_ID_CHARACTERS} printable characters in UTF-8"
        )
    if cell[0] <= "9":
        _refuse_rounded(cell, line, column)
        if _FORMATTED.fullmatch(cell):
            raise Malformed(f"this id has been saved as a number ({cell}); {_AGAIN}", line, column)
    return cell


def free_text(cell: str, line: int, column: str) -> str | None:
    """A reference or a description, which reads the same whatever has saved it."""
    text = tidy(cell)
    if len(text) > MAX_ID_CHARACTERS or _NOT_TEXT.search(text):
        raise unexpected(
            cell, line, column, f"up to {MAX_ID_CHARACTERS} characters of text in UTF-8"
        )
    _refuse_rounded(text, line, column)
    return text or None


def tidy(text: str) -> str:
    if len(text) <= _PIECE_CHARACTERS:
        return " ".join(normalize("NFC", text).split())
    # A long run of accents takes quadratic time to normalize, and a list of all the words would
    # be many times the size of the text.
    pieces = (_SPACES.sub(" ", normalize("NFC", piece[0])) for piece in _PIECES.finditer(text))
    return re.sub("  +", " ", "".join(pieces)).strip()


def _refuse_rounded(cell: str, line: int, column: str) -> None:
    if _SCIENTIFIC.fullmatch(cell):
        cause = f"a spreadsheet has rounded this id to scientific notation ({cell}); {_AGAIN}"
        raise Malformed(cause, line, column)


def optional_identifier(cell: str, line: int, column: str) -> str | None:
    return identifier(cell, line, column) if cell else None


def currency(cell: str, line: int, column: str) -> str:
    code = cell.upper()
    if code in EXPONENTS and cell.isascii():
        return code
    raise unexpected(cell, line, column, "an ISO 4217 code")


def all_ids(
    read: Callable[[str, int, str], str | None], texts: list[str], lines: list[int], column: str
) -> list[Any]:
    """A column at once, which is much quicker than a cell at a time."""
    # An id that begins with a digit may have been saved as a number.
    is_short, begins_with_letter = max(map(len, texts)) <= MAX_ID_CHARACTERS, min(texts)[:1] > "9"
    if is_short and begins_with_letter and "".join(texts).isprintable():
        return texts
    return list(map(read, texts, lines, repeat(column)))


def all_words(
    read: Callable[[str, int, str], str], texts: list[str], lines: list[int], column: str
) -> list[str]:
    """For a column with few different cells, each of which is read once."""
    known = {text: read(text, lines[texts.index(text)], column) for text in dict.fromkeys(texts)}
    return [known[text] for text in texts]


def minor_units(cell: str, line: int, column: str) -> int:
    # No separator is taken: 10.00 may be in major units, and 1.000 is one or a thousand.
    if cell.isdigit() and cell.isascii() and len(cell) <= MAX_DIGITS:
        return int(cell)
    raise unexpected(cell, line, column, "minor units in digits alone (1050 for 10.50)")


MAX_WHOLE_DIGITS = 15
MAX_AMOUNT_CHARACTERS = 60

_AN_AMOUNT = "an amount such as -1234.50"
_OTHER_MARK = {".": ",", ",": "."}
_SYMBOLS = {"EUR": "€", "GBP": "£", "JPY": "¥", "CNY": "¥"} | dict.fromkeys(
    ("USD", "CAD", "AUD", "NZD", "SGD", "HKD", "MXN"), "$"
)
_SPACERS = " '\u00a0\u202f\u2019"
_SIGNED = re.compile(
    r"\((?P<bracketed>.+)\)|[-\u2212](?P<led>.+)|(?P<trailed>.+)-|\+?(?P<positive>.+)"
)


def _number_pattern(mark: str) -> re.Pattern[str]:
    """Digits, grouped in threes or in the Indian way, and then the decimals."""
    group = f"[{_OTHER_MARK[mark]}{_SPACERS}]"
    grouped = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}"
    return re.compile(f"(?=.?[0-9])([0-9]*|{grouped})(?:[{mark}]([0-9]+))?")


_STANDARD = re.compile(rf"\+?(?=\.?[0-9])([0-9]{{0,{MAX_WHOLE_DIGITS}}})(?:\.([0-9]{{0,18}}))?")
_NUMBERS = {mark: _number_pattern(mark) for mark in _OTHER_MARK}
_CENTS = {
    mark: re.compile(f"-?[0-9]{{1,{MAX_WHOLE_DIGITS}}}[{mark}][0-9][0-9]") for mark in _OTHER_MARK
}


def decimal_mark(cell: str) -> str | None:
    """The mark in this amount, if it cannot be one between thousands."""
    digits = cell.strip("()+-\u2212 \u00a0$€£¥" + ascii_uppercase)
    if len(digits) <= MAX_AMOUNT_CHARACTERS and not doubtful_mark(digits):
        for mark, pattern in _NUMBERS.items():
            if (number := pattern.fullmatch(digits)) and number[2]:
                return mark
    return None


def _without_unit(cell: str, currency: str) -> str:
    """Only the row's own currency is taken off: another's symbol is a fault."""
    unit = re.escape(_SYMBOLS.get(currency, currency))
    return re.sub(rf"^([-(]?)(?:{currency}|{unit})\s?|\s?(?:{currency}|{unit})$", r"\1", cell)


def _in_minor_units(whole: str, fraction: str, code: str, cell: str, line: int, column: str) -> int:
    exponent = EXPONENTS[code]
    if fraction[exponent:].strip("0"):
        raise unexpected(cell, line, column, f"at most {exponent} decimals in {code}")
    return int("0" + whole + fraction[:exponent].ljust(exponent, "0"))


def standard_amount(cell: str, code: str, line: int, column: str) -> int:
    """An amount in a bank's format, whose standard allows no sign and no mark between thousands."""
    number = _STANDARD.fullmatch(cell)
    if number is None:
        raise unexpected(cell, line, column, "an unsigned amount such as 1234.50")
    return _in_minor_units(number[1], number[2] or "", code, cell, line, column)


class Amounts:
    """Reads the amounts of one file. Any clear decimal mark in `columns` says what 1,234 means."""

    def __init__(self, table: Table, columns: Sequence[str]) -> None:
        self._search = cache(lambda: table.search(columns, decimal_mark))
        self._mark = table.style.decimal_mark or ""

    def read(self, cell: str, currency: str, line: int, column: str) -> int:
        exponent, mark = EXPONENTS[currency], self._mark
        if exponent == 2 and mark and _CENTS[mark].fullmatch(cell):
            return int(cell.replace(mark, ""))
        if len(cell) > MAX_AMOUNT_CHARACTERS:
            raise unexpected(cell, line, column, _AN_AMOUNT)
        signed = _SIGNED.fullmatch(_without_unit(cell, currency))
        digits = signed[signed.lastindex or 0] if signed else ""
        whole, fraction = self._split(digits, exponent, line, column) or ("", "")
        if signed is None or not (whole or fraction) or len(whole) > MAX_WHOLE_DIGITS:
            raise unexpected(cell, line, column, _AN_AMOUNT)
        units = _in_minor_units(whole, fraction, currency, cell, line, column)
        return units if signed.lastgroup == "positive" else -units

    def read_all(
        self, cells: list[str], currencies: list[str], lines: list[int], column: str
    ) -> list[int]:
        mark, has_cents = self._mark, all(EXPONENTS[each] == 2 for each in {*currencies})
        if mark and has_cents and all(map(_CENTS[mark].fullmatch, cells)):
            return list(map(int, " ".join(cells).replace(mark, "").split()))
        return list(map(self.read, cells, currencies, lines, repeat(column)))

    def _split(self, digits: str, exponent: int, line: int, column: str) -> tuple[str, str] | None:
        if doubtful := doubtful_mark(digits):
            mark = (
                self._mark or self._search() or ("" if is_ambiguous(digits, exponent) else doubtful)
            )
            if not mark:
                raise Malformed(
                    f"the mark in {digits} may stand before decimals or between thousands; "
                    "save amounts without thousands separators",
                    line,
                    column,
                )
            return (
                (digits[:-4], digits[-3:]) if mark == doubtful else (digits[:-4] + digits[-3:], "")
            )
        for mark, pattern in _NUMBERS.items():
            if number := pattern.fullmatch(digits):
                if number[2]:
                    self._remember(mark, digits, line, column)
                return re.sub("[^0-9]", "", number[1]), number[2] or ""
        return None

    def _remember(self, mark: str, digits: str, line: int, column: str) -> None:
        if self._mark not in ("", mark):
            expected = f"the decimal mark {self._mark!r}, as in the layout or the amounts before it"
            raise unexpected(digits, line, column, expected)
        self._mark = mark


class NamedRow(NamedTuple):
    """A row whose cells are read by the names of their columns."""

    number: int
    texts: Mapping[str, str]
    titles: Mapping[str, str]  # as the file spells them
    amounts: Amounts

    def id(self, column: str) -> str:
        return identifier(self.texts[column], self.number, self.titles[column])

    def optional_id(self, column: str) -> str | None:
        return self.id(column) if self.texts[column] else None

    def text(self, column: str) -> str | None:
        return free_text(self.texts[column], self.number, self.titles[column])

    def currency(self, column: str) -> str:
        return currency(self.texts[column], self.number, self.titles[column])

    def amount(self, column: str, code: str) -> int:
        return self.amounts.read(self.texts[column], code, self.number, self.titles[column])

    def amount_or_zero(self, column: str, code: str) -> int:
        return self.amount(column, code) if self.texts[column] else 0

    def unexpected(self, column: str, expected: str) -> Malformed:
        return unexpected(self.texts[column], self.number, self.titles[column], expected)


def named_rows(table: Table, columns: Sequence[str], money: Sequence[str]) -> Iterator[NamedRow]:
    """`money` are the columns that may show which decimal mark the file has."""
    amounts = Amounts(table, money)
    titles = {column: table.header.title(column) for column in columns}
    for number, texts in table.select(*columns):
        yield NamedRow(number, dict(zip(columns, texts, strict=True)), titles, amounts)


# The greatest and the least offset from UTC that a clock may have had.
Offsets: TypeAlias = tuple[Duration, Duration]

ANYWHERE: Offsets = (14 * HOUR, -12 * HOUR)
IN_UTC: Offsets = (0, 0)

# CST, IST and others that name several zones are left out, and so may be anywhere.
_ZONES_BY_HOURS = {
    -8: ("PST",),
    -7: ("MST", "PDT"),
    -6: ("MDT",),
    -5: ("EST", "CDT"),
    -4: ("EDT",),
    -3: ("BRT",),
    0: ("UTC", "GMT", "WET"),
    1: ("WEST", "BST", "CET"),
    2: ("CEST", "EET"),
    3: ("EEST",),
    8: ("SGT", "HKT"),
    9: ("JST",),
    10: ("AEST",),
    11: ("AEDT",),
    12: ("NZST",),
    13: ("NZDT",),
}
OFFSETS = {zone: (h * HOUR, h * HOUR) for h, zones in _ZONES_BY_HOURS.items() for zone in zones}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC).replace(tzinfo=None)
_MILLISECOND = timedelta(milliseconds=1)
_MONTHS = "january february march april may june july august september october november december"
_WRITTEN = re.compile(
    r"(?P<first>\d{1,4}|[a-z]{3,9})(?P<mark>[-/. ]) ?(?P<second>\d{1,2}|[a-z]{3,9})"
    r"[-/., ] ?(?P<third>\d{1,4})"
    r"(?:(?:,?\s+|t)(?P<hours>\d{1,2}):(?P<minutes>\d\d)(?::(?P<seconds>\d\d)(?:\.\d+)?)?"
    r"\s?(?P<half>[ap]m)?\s?(?P<offset>z|utc|[+-]\d\d(?::?\d\d)?)?)?"
)


class DoubtfulDate(Malformed):
    """Nothing in the file shows whether the day or the month comes first."""


@cache
def _zone_names() -> frozenset[str]:
    return frozenset(available_timezones())


_TO_THE_SECOND = re.compile("2[0-9]{3}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}:[0-9]{2}")


class Times:
    """Reads one column of one file. Any clear date in it says whether day or month comes first."""

    def __init__(self, table: Table, column: str, zone: tzinfo | None) -> None:
        self._column, self._zone = table.header.title(column), zone
        self._order = table.style.date_order
        self._is_day_first = cache(lambda: table.search([column], _shows_day_first))

    def day(self, cell: str, line: int) -> str:
        """The date as it is written, whatever its zone."""
        return self._moment(cell, line)[0].date().isoformat()

    def read_in(self, cell: str, line: int, zone: str) -> tuple[Instant | None, Instant | None]:
        """For a row that states its zone, as an abbreviation or as a name such as Europe/Berlin."""
        if "/" in zone and zone in _zone_names():
            return self.read(cell, line, ANYWHERE, ZoneInfo(zone))
        return self.read(cell, line, OFFSETS.get(zone.upper(), ANYWHERE))

    def read(
        self, cell: str, line: int, offsets: Offsets, zone: tzinfo | None = None
    ) -> tuple[Instant | None, Instant | None]:
        """The earliest and the latest instant that the cell can mean.

        `offsets` is what the file says of its zone. If that leaves doubt, the user's zone is used.
        """
        if not cell:
            return None, None
        (moment, slack), zone = self._moment(cell, line), zone or self._zone
        if moment.tzinfo:
            return to_instant(moment), to_instant(moment) + slack
        if zone and offsets[0] != offsets[1]:
            # The hour that repeats when clocks go back has two readings.
            ends = (moment, moment + slack * _MILLISECOND)
            readings = [
                to_instant(end.replace(tzinfo=zone, fold=fold)) for end in ends for fold in (0, 1)
            ]
            return min(readings), max(readings)
        local = (moment - _EPOCH) // _MILLISECOND
        return local - offsets[0], local - offsets[1] + slack

    def read_all(
        self, cells: list[str], lines: list[int], offsets: Offsets
    ) -> Sequence[Sequence[Instant | None]]:
        """The column of earliest instants, and that of the latest."""
        if offsets == IN_UTC and all(map(_TO_THE_SECOND.fullmatch, cells)):
            with suppress(ValueError):  # `read` says which cell is no time
                moments = map(datetime.fromisoformat, cells)
                return [[(each - _EPOCH) // _MILLISECOND for each in moments]] * 2
        return list(zip(*map(self.read, cells, lines, repeat(offsets)), strict=True))

    def _moment(self, cell: str, line: int) -> tuple[datetime, Duration]:
        try:
            return self._parse(cell, line)
        except ValueError:
            expected = "a time such as 2027-01-15 09:30:00"
            raise unexpected(cell, line, self._column, expected) from None

    def _parse(self, cell: str, line: int) -> tuple[datetime, Duration]:
        """The time, and how much later it may be for want of seconds or of a time of day."""
        if len(cell) == 19 and cell[16] == ":" and cell[4] == "-" and "1970" <= cell < "3":
            return datetime.fromisoformat(cell), 0
        parts = _WRITTEN.fullmatch(self._with_marks(cell).lower())
        if parts is None:
            raise ValueError(cell)
        year, month, day = self._date(parts, line)
        if not 1970 <= year < 3000:
            raise ValueError(cell)
        hours = int(parts["hours"] or 0)
        if parts["half"]:
            hours = hours % 12 + (12 if parts["half"] == "pm" else 0)
        offset = (parts["offset"] or "").upper().replace("UTC", "Z")
        clock = f"{hours:02}:{parts['minutes'] or '00'}:{parts['seconds'] or '00'}{offset}"
        precision = 1 if parts["seconds"] else MINUTE if parts["minutes"] else DAY
        return datetime.fromisoformat(f"{year}-{month:02}-{day:02}T{clock}"), precision - 1

    def _with_marks(self, cell: str) -> str:
        """20270115 has its year first, unless the user has said otherwise."""
        if len(cell) != 8 or not cell.isdigit():
            return cell
        first, second = (2, 4) if self._order in ("dmy", "mdy") else (4, 6)
        return f"{cell[:first]}-{cell[first:second]}-{cell[second:]}"

    def _date(self, parts: re.Match[str], line: int) -> tuple[int, int, int]:
        first, second, third = parts.group("first", "second", "third")
        if len(first) == 4 and first.isdigit():
            return int(first), _month(second), int(third)
        if self._order == "ymd" and len(third) <= 2:
            return 2000 + int(first), _month(second), int(third)
        year = int(third) + (2000 if len(third) == 2 else 0)
        if first.isalpha():
            return year, _month(first), int(second)
        if second.isalpha() or int(first) == int(second):
            return year, _month(second), int(first)
        if self._order in ("dmy", "mdy"):
            is_day_first: bool | None = self._order == "dmy"
        elif (is_day_first := parts["mark"] == "." or self._is_day_first()) is None:
            cause = (
                f"in {parts[0]} the day or the month may come first; save dates as 2027-01-15, "
                "or give their order in a layout"
            )
            raise DoubtfulDate(cause, line, self._column)
        day, month = (first, second) if is_day_first else (second, first)
        return year, int(month), int(day)


def _shows_day_first(cell: str) -> bool | None:
    numbers = re.match(r"(\d\d?)[-/ ](\d\d?)[-/ ]", cell)
    return int(numbers[1]) > 12 if numbers and max(map(int, numbers.groups())) > 12 else None


def _month(text: str) -> int:
    return next(
        (number for number, name in enumerate(_MONTHS.split(), 1) if name.startswith(text)), None
    ) or int(text)
