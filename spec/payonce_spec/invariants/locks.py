"""Periods that have been closed."""

from collections import Counter
from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant


@dataclass(frozen=True, slots=True)
class DatedPosting:
    id: str
    accounting_date: str
    source: str
    destination: str
    amount: int
    currency: str


@dataclass(frozen=True, slots=True)
class LockedPeriod:
    """The ledger as it was read once the lock was confirmed, and as it was read at a later time."""

    through: str
    at_the_lock: tuple[DatedPosting, ...]
    later: tuple[DatedPosting, ...]


@invariant(LockedPeriod, when=lambda period: period.later != period.at_the_lock)
def a_locked_period_never_changes(period: LockedPeriod) -> bool:
    """Once the books are closed through a day, no posting dated on or before it is added, removed
    or changed."""
    before, after = (
        Counter(posting for posting in ledger if posting.accounting_date <= period.through)
        for ledger in (period.at_the_lock, period.later)
    )
    return before == after
