"""The model's calendars: where periods end, on the wall clock of a time zone."""

from calendar import monthrange
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from payonce.clock import to_datetime, to_instant
from payonce_model.billing.budgets import Reset
from payonce_model.billing.records import Interval, Plan
from payonce_model.core.time import Instant

_DAYS = {Interval.DAY: 1, Interval.WEEK: 7}
_MONTHS = {Interval.MONTH: 1, Interval.YEAR: 12}


def period_end(plan: Plan, anchor_at: Instant, period: int) -> Instant:
    """Always from the anchor, so that one short month does not shorten those after it."""
    anchor = to_datetime(anchor_at).astimezone(ZoneInfo(plan.time_zone))
    intervals = period * plan.interval_count
    if plan.interval in _DAYS:
        end = anchor + timedelta(days=intervals * _DAYS[plan.interval])
    else:
        end = _months_later(anchor, intervals * _MONTHS[plan.interval])
    # A time that the clocks repeat is its first; one that they skip moves on by the gap.
    return to_instant(end.replace(fold=0))


def _months_later(moment: datetime, months: int) -> datetime:
    year, index = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    _, last_day = monthrange(year, index + 1)
    return moment.replace(year=year, month=index + 1, day=min(moment.day, last_day))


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
