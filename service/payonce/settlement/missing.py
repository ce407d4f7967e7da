"""Our captures, refunds and chargebacks that no line lists, in the times that a run answers for."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from payonce.clock import to_instant
from payonce.codec import decode
from payonce.db.port import Database
from payonce.errors import invalid_request
from payonce.settlement import queries
from payonce.settlement.history import finished_periods
from payonce.settlement.queries import Unlisted, unlisted_parts
from payonce.settlement.readers import camt053
from payonce.settlement.results import FOUND_AT_ONCE, Discrepancy, FileRead, Kind, Run, Side
from payonce.settlement.worksheet import Worksheet, in_batches
from payonce_model.core.time import HOUR, Instant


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
    for row in await finished_periods(database, merchant_id):
        record, began, ended = decode(row["record"], _Record), row["start_at"] or 0, row["end_at"]
        since = min(since, max(began, start - lag))
        if ended <= start and lists_payments(record.files):
            # That run judged what was due by its end, and left its own last stretch waiting.
            due = ended - record.lag_hours * HOUR
            waiting = [(max(first, due), last) for first, last in waiting if last > due]
            waiting.append((max(began, due), ended))
    return Reach(since, waiting)


async def find(
    sheet: Worksheet, database: Database, merchant_id: str, run: Run
) -> AsyncIterator[list[Discrepancy]]:
    """Those that are due. The rest are counted on the run."""
    ours, lag = (database, merchant_id), run.lag_hours * HOUR
    reach = run.start and await reach_of(*ours, to_instant(run.start), lag)
    start = reach.earliest if reach else None
    searches = [(queries.captures(*ours, start, run.cut), run.cut)]
    ((itemized, last_at),) = await sheet.query("SELECT count(*), max(earliest_at) FROM itemized")
    # Without `to`, the files were cut no earlier than their last line.
    if itemized and (last := run.cut or last_at):
        searches.append((unlisted_parts(*ours, start, last), last))
    for found, cut in searches:
        async for batch in in_batches(found, FOUND_AT_ONCE):
            covered = [each for each in batch if not reach or reach.covers(each.at)]
            due = [_missing(each) for each in covered if cut is None or each.at < cut - lag]
            run.not_yet_due += len(covered) - len(due)
            yield due


def _missing(each: Unlisted) -> Discrepancy:
    ours = Side(each.payment_id, each.charge_id, each.amount, each.currency, each.status)
    ids = each.payment_id, each.charge_id
    return Discrepancy(Kind.MISSING_AT_PROVIDER, *ids, ours, None, None, None, each.subject)
