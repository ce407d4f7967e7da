"""Locking the books through a day. The database then dates no posting on or before that day."""

from dataclasses import dataclass

from payonce_model.core.draft import Draft
from payonce_model.core.records import Stored, evolve
from payonce_model.core.refusals import illegal
from payonce_model.core.time import Instant


@dataclass(frozen=True)
class Day:
    """One of the merchant's. Dates are written as 2027-01-31, so they compare as text."""

    date: str
    next_date: str
    ends_at: Instant


@dataclass(frozen=True)
class PeriodLock(Stored):
    """A lock is never lifted."""

    noun = "period_lock"

    # The last day that it locks.
    id: str
    open_from: str
    ends_at: Instant
    created_at: Instant
    actor: str
    name: str | None = None
    # No posting after this one is dated within the period.
    last_position: int | None = None


def lock(
    draft: Draft, through: Day, latest: PeriodLock | None, actor: str, name: str | None
) -> PeriodLock:
    """Returns the lock that covers the day, which may be somebody else's."""
    if latest and latest.id >= through.date:
        return latest
    if draft.now < through.ends_at:
        raise illegal(f"{through.date} has not ended, so it cannot be closed yet.")
    if rival := draft.find(PeriodLock, through.date):
        return rival
    new = PeriodLock(through.date, through.next_date, through.ends_at, draft.now, actor, name)
    draft.put(new)
    return new


def note_last_position(draft: Draft, id: str, position: int) -> None:
    """Once every commit that began before the lock has ended. The audit holds the period to it."""
    if (found := draft.read(PeriodLock, id)).last_position is None:
        draft.put(evolve(found, last_position=position))
