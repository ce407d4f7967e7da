"""The times that a run answers for: its own period, and what earlier ones left as not yet due."""

from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from payonce.codec import decode
from payonce.database.port import Database
from payonce.errors import invalid_request
from payonce.reconciliation.readers import camt053
from payonce.reconciliation.results import FileRead
from payonce.store import runs
from payonce_model.instants import HOUR, Instant


class Reach(NamedTuple):
    since: Instant
    # Stretches before that, each from its first instant to just before its last.
    left_over: list[tuple[Instant, Instant]]

    @property
    def earliest(self) -> Instant:
        return min([self.since, *(first for first, _ in self.left_over)])

    def covers(self, at: Instant) -> bool:
        return at >= self.since or any(first <= at < last for first, last in self.left_over)


class _Record(Struct):
    lag_hours: int
    files: list[FileRead]


def refuse_backwards(start: datetime | None, end: datetime | None) -> None:
    if start and end and start >= end:
        raise invalid_request("`from` must be earlier than `to`.")


def lists_payments(files: list[FileRead]) -> bool:
    """A bank statement alone says nothing of what the provider lists."""
    return any(file.format != camt053.FORMAT for file in files)


async def reach_of(database: Database, merchant_id: str, start: Instant, lag: int) -> Reach:
    since = start
    waiting: list[tuple[Instant, Instant]] = []
    for row in await runs.finished_periods(database, merchant_id):
        record, began, ended = decode(row["record"], _Record), row["start_at"] or 0, row["end_at"]
        since = min(since, max(began, start - lag))
        if ended <= start and lists_payments(record.files):
            # That run judged what was due by its end, and left its own last stretch waiting.
            due = ended - record.lag_hours * HOUR
            waiting = [(max(first, due), last) for first, last in waiting if last > due]
            waiting.append((max(began, due), ended))
    return Reach(since, waiting)
