"""The one place that reads the time, and the conversions at the model's edge."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TypeAlias

from payonce_model.instants import Instant

Clock: TypeAlias = Callable[[], Instant]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST, _LAST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def system_clock() -> Instant:
    return time.time_ns() // 1_000_000


# Views of one change show the same few instants again and again.
@lru_cache(maxsize=256)
def to_datetime(instant: Instant) -> datetime:
    return _EPOCH + instant * _MILLISECOND


def to_instant(moment: datetime) -> Instant:
    """An offset can carry the year 9999, which people write for "never", beyond what UTC holds."""
    return (min(max(moment, _FIRST), _LAST) - _EPOCH) // _MILLISECOND
