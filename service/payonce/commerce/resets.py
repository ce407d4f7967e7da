"""A budget's Calendar: periods from midnight to midnight, on the wall clock of its zone."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from payonce.clock import to_datetime, to_instant
from payonce_model.commerce.budgets import Reset
from payonce_model.instants import Instant


def period_around(now: Instant, reset: Reset, time_zone: str) -> tuple[Instant, Instant]:
    """A midnight that the clocks repeat is its first; one that they skip is the jump itself."""
    zone = ZoneInfo(time_zone)
    first, following = _days_around(to_datetime(now).astimezone(zone).date(), reset)
    start, end = (to_instant(datetime.combine(day, time(), zone)) for day in (first, following))
    return start, end


def _days_around(day: date, reset: Reset) -> tuple[date, date]:
    match reset:
        case Reset.DAY:
            return day, day + timedelta(days=1)
        case Reset.WEEK:
            monday = day - timedelta(days=day.weekday())
            return monday, monday + timedelta(weeks=1)
        case Reset.MONTH:
            first = day.replace(day=1)
            return first, (first + timedelta(days=31)).replace(day=1)
