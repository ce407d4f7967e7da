"""When a row happened: the earliest and the latest instant that its text allows."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import TypeAlias
from zoneinfo import ZoneInfo

from payonce.clock import to_instant
from payonce.settlement.readers.cells import unexpected
from payonce.settlement.readers.files import Malformed
from payonce.settlement.readers.table import Table
from payonce_model.core.time import DAY, HOUR, MINUTE, Duration, Instant

# The greatest and the least offset from UTC that a clock may have had.
Offsets: TypeAlias = tuple[Duration, Duration]

ANYWHERE: Offsets = (14 * HOUR, -12 * HOUR)
IN_UTC: Offsets = (0, 0)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC).replace(tzinfo=None)
_MILLISECOND = timedelta(milliseconds=1)
_MONTHS = "january february march april may june july august september october november december"
_WRITTEN = re.compile(
    r"(?P<first>\d{1,4}|[a-z]{3,9})(?P<mark>[-/. ]) ?(?P<second>\d{1,2}|[a-z]{3,9})"
    r"[-/., ] ?(?P<third>\d{1,4})"
    r"(?:(?:,?\s+|t)(?P<hours>\d{1,2}):(?P<minutes>\d\d)(?::(?P<seconds>\d\d)(?:\.\d+)?)?"
    r"\s?(?P<half>[ap]m)?\s?(?P<offset>z|utc|[+-]\d\d(?::?\d\d)?)?)?"
)


class Times:
    """Reads one column of one file. Any clear date in it says whether day or month comes first."""

    def __init__(self, table: Table, column: str, zone: ZoneInfo | None) -> None:
        self._column, self._zone = table.header.title(column), zone
        self._is_day_first = cache(lambda: table.search([column], _shows_day_first))

    def read(self, cell: str, line: int, offsets: Offsets) -> tuple[Instant | None, Instant | None]:
        """`offsets` is what the file says of its zone. The user's zone settles the rest."""
        if not cell:
            return None, None
        try:
            moment, slack = self._parse(cell, line)
        except ValueError:
            raise unexpected(
                cell, line, self._column, "a time such as 2027-01-15 09:30:00"
            ) from None
        if moment.tzinfo:
            return to_instant(moment), to_instant(moment) + slack
        if self._zone and offsets[0] != offsets[1]:
            # The hour that repeats when clocks go back has two readings.
            ends = (moment, moment + slack * _MILLISECOND)
            readings = [
                to_instant(end.replace(tzinfo=self._zone, fold=fold))
                for end in ends
                for fold in (0, 1)
            ]
            return min(readings), max(readings)
        local = (moment - _EPOCH) // _MILLISECOND
        return local - offsets[0], local - offsets[1] + slack

    def _parse(self, cell: str, line: int) -> tuple[datetime, Duration]:
        """The time, and how much later it may be for want of seconds or of a time of day."""
        if len(cell) == 19 and cell[16] == ":" and cell[4] == "-" and "1970" <= cell < "3":
            return datetime.fromisoformat(cell), 0
        parts = _WRITTEN.fullmatch(cell.lower())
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

    def _date(self, parts: re.Match[str], line: int) -> tuple[int, int, int]:
        first, second, third = parts.group("first", "second", "third")
        if len(first) == 4 and first.isdigit():
            return int(first), _month(second), int(third)
        year = int(third) + (2000 if len(third) == 2 else 0)
        if first.isalpha():
            return year, _month(first), int(second)
        if second.isalpha() or parts["mark"] == "." or int(first) == int(second):
            return year, _month(second), int(first)
        if self._is_day_first() is None:
            cause = f"in {parts[0]} the day or the month may come first; save dates as 2027-01-15"
            raise Malformed(cause, line, self._column)
        day, month = (first, second) if self._is_day_first() else (second, first)
        return year, int(month), int(day)


def _shows_day_first(cell: str) -> bool | None:
    numbers = re.match(r"(\d\d?)[-/ ](\d\d?)[-/ ]", cell)
    return int(numbers[1]) > 12 if numbers and max(map(int, numbers.groups())) > 12 else None


def _month(text: str) -> int:
    return next(
        (number for number, name in enumerate(_MONTHS.split(), 1) if name.startswith(text)), None
    ) or int(text)
