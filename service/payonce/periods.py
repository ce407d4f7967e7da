"""Periods, and the merchant's days. Wherever a period is given, a plain date means that day."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Literal, TypeAlias

from payonce.clock import to_datetime, to_instant
from payonce.errors import invalid_request
from payonce_model.core.time import Instant

ONE_DAY = timedelta(days=1)
# Days outside these are taken as these, so that no zone's offset leaves the calendar.
FIRST_DAY, LAST_DAY = date.min + 2 * ONE_DAY, date.max - 2 * ONE_DAY

# `from` is a period's first instant, `to` the first after it, and `as_of` its last.
Bound: TypeAlias = Literal["from", "to", "as_of"]
BOUNDS: tuple[Bound, ...] = ("from", "to", "as_of")

_PLAIN_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def plain_date(text: str) -> date | None:
    try:
        return date.fromisoformat(text) if _PLAIN_DATE.fullmatch(text) else None
    except ValueError:
        return None


def bound_of(day: date, bound: Bound, zone: tzinfo) -> datetime:
    day = min(max(day, FIRST_DAY), LAST_DAY)
    midnight = datetime.combine(day if bound == "from" else day + ONE_DAY, time(), zone)
    return midnight.astimezone(UTC) - timedelta(milliseconds=bound == "as_of")


def start_of(day: date, zone: tzinfo) -> Instant:
    return to_instant(bound_of(day, "from", zone))


def day_of(instant: Instant, zone: tzinfo) -> date:
    return in_zone(instant, zone).date()


def local_time(instant: Instant, zone: tzinfo) -> str:
    return in_zone(instant, zone).replace(tzinfo=None).isoformat(" ", "seconds")


def local_minute(at: datetime, zone: tzinfo) -> str:
    local = in_zone(to_instant(at), zone)
    return f"{local:%Y-%m-%d %H:%M} {zone_name(local)}"


def zone_name(local: datetime) -> str:
    """As `CET` or `UTC+04`, which also tells apart the two hours when the clocks go back."""
    name = f"{local:%Z}"
    return name if name.isalpha() else f"UTC{name}"


def in_zone(instant: Instant, zone: tzinfo) -> datetime:
    within = min(max(instant, start_of(FIRST_DAY, UTC)), start_of(LAST_DAY, UTC))
    return to_datetime(within).astimezone(zone)


def refuse_backwards(start: datetime | None, end: datetime | None) -> None:
    if start and end and start >= end:
        raise invalid_request("`from` must be earlier than `to`.")


@dataclass(frozen=True, slots=True)
class Period:
    """It includes its start and not its end. Without either, it has no limit on that side."""

    start: Instant | None
    end: Instant | None
    zone: tzinfo

    @classmethod
    def between(cls, start: datetime | None, end: datetime | None, zone: tzinfo) -> "Period":
        refuse_backwards(start, end)
        first, last = (to_instant(time) if time else None for time in (start, end))
        return cls(first, last, zone)

    @classmethod
    def of_days(cls, first: date, last: date, zone: tzinfo) -> "Period":
        return cls.between(bound_of(first, "from", zone), bound_of(last, "to", zone), zone)

    @property
    def first_day(self) -> date | None:
        return None if self.start is None else day_of(self.start, self.zone)

    @property
    def last_day(self) -> date | None:
        return None if self.end is None else day_of(self.end - 1, self.zone)

    @property
    def starts_within_a_day(self) -> bool:
        return self._is_within_a_day(self.start)

    @property
    def ends_within_a_day(self) -> bool:
        return self._is_within_a_day(self.end)

    @property
    def in_a_file_name(self) -> str:
        return f"{self.first_day or 'beginning'}-to-{self.last_day or 'now'}"

    def _is_within_a_day(self, instant: Instant | None) -> bool:
        if instant is None or not FIRST_DAY < (day := day_of(instant, self.zone)) < LAST_DAY:
            return False
        return instant != start_of(day, self.zone)

    def __str__(self) -> str:
        first, last = str(self.first_day or "the beginning"), f"through {self.last_day or 'now'}"
        if self.start and self.starts_within_a_day:
            first = local_time(self.start, self.zone)
        if self.end and self.ends_within_a_day:
            last = f"until {local_time(self.end, self.zone)}"
        days = first if last == f"through {first}" else f"from {first} {last}"
        return f"{days} ({self.zone})"
