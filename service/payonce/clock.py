"""The one place that reads the time, the conversions at the model's edge, and new ids."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from random import Random
from typing import TypeAlias

from payonce_model.core.time import Duration, Instant

Clock: TypeAlias = Callable[[], Instant]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST, _LAST = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def system_clock() -> Instant:
    return time.time_ns() // 1_000_000


class ShiftedClock:
    """The real time, and however far `POST /sandbox/clock` has moved it."""

    def __init__(self, real: Clock, offset: Duration = 0) -> None:
        self.real, self.offset = real, offset

    def __call__(self) -> Instant:
        return self.real() + self.offset

    def raise_offset(self, offset: Duration) -> None:
        self.offset = max(self.offset, offset)


def shiftable(clock: Clock) -> ShiftedClock:
    """Its `real` time is for signatures, which the other side checks by a clock of its own."""
    return clock if isinstance(clock, ShiftedClock) else ShiftedClock(clock)


# Views of one change show the same few instants again and again.
@lru_cache(maxsize=256)
def to_datetime(instant: Instant) -> datetime:
    return _EPOCH + instant * _MILLISECOND


def to_instant(moment: datetime) -> Instant:
    """An offset can carry the year 9999, which people write for "never", beyond what UTC holds."""
    return (min(max(moment, _FIRST), _LAST) - _EPOCH) // _MILLISECOND


NewId: TypeAlias = Callable[[str], str]


def random_ids(clock: Clock) -> NewId:
    """Ids that begin with the time, so that new rows land together in an index."""
    # An id must be unique and need not be secret, so one seed from the system is enough.
    chance = Random()
    return lambda prefix: f"{prefix}_{clock():011x}{chance.getrandbits(64):016x}"
