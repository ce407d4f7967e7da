"""A run: read every listing, judge its lines, keep and post them, then look for what none listed.

It is safe to repeat, after a crash or beside another run: every write is keyed by what it is about.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from payonce.clock import Clock, to_datetime, to_instant
from payonce.database.port import Database, Unavailable
from payonce.errors import Problem
from payonce.identifiers import random_ids
from payonce.reconciliation import (
    batches,
    booking,
    casework,
    fees,
    history,
    keeping,
    matching,
    missing,
    payouts,
    periods,
    proofs,
    tying,
)
from payonce.reconciliation.loading import Listing, load
from payonce.reconciliation.results import Discrepancy, Progress, Run
from payonce.reconciliation.worksheet import Worksheet, open_worksheet
from payonce_model.instants import SECOND

# Long enough for a capture on Friday night to be listed on Monday.
DEFAULT_LAG_HOURS = 72
MAX_LAG_HOURS = 9999

Watcher = Callable[[Run], None]
# Is given the id of a run before the run does anything.
OnStart = Callable[[str], Awaitable[None]]


async def reconcile(
    database: Database,
    merchant_id: str,
    listings: Sequence[Listing],
    *,
    clock: Clock,
    start: datetime | None = None,
    end: datetime | None = None,
    lag_hours: int = DEFAULT_LAG_HOURS,
    watch: Watcher = lambda run: None,
    on_start: OnStart | None = None,
) -> Run:
    """`watch` is called as the run's progress changes; the first time, as soon as it is saved."""
    periods.refuse_backwards(start, end)
    began = to_datetime(clock())
    run_id = random_ids(clock)("run")
    run = Run(run_id, start, end, lag_hours, began, began)
    if on_start:
        await on_start(run_id)
    await history.save(database, merchant_id, run, clock)
    watch(run)
    try:
        with open_worksheet() as sheet:
            await _Work(database, merchant_id, sheet, run, clock, watch).carry_out(listings)
    except Exception as error:
        run.state = "failed"
        run.error = error.detail if isinstance(error, Problem) else "It stopped. Run it again."
        with suppress(Unavailable):
            await history.save(database, merchant_id, run, clock)
        raise
    await history.save_exceptions(database, merchant_id, run)
    run.state, run.progress = "finished", None
    await history.save(database, merchant_id, run, clock)
    return run


@dataclass(frozen=True, slots=True)
class _Work:
    database: Database
    merchant_id: str
    sheet: Worksheet
    run: Run
    clock: Clock
    watch: Watcher

    async def carry_out(self, listings: Sequence[Listing]) -> None:
        sheet, run, ours = self.sheet, self.run, (self.database, self.merchant_id)
        run.files = await load(sheet, listings, self._tell, ours)
        total = await sheet.count("lines")
        await tying.tie(sheet, *ours, total, self._tell)
        await matching.judge(sheet, *ours, run.cut)
        # Cases come first: a crash must not leave a wrong line on record with no case about it.
        async for found in matching.exceptions(sheet, run):
            await self._raise(found)
        await keeping.keep(sheet, *ours, self.clock(), total, self._tell)
        await booking.post_due(*ours, self.clock(), self._tell)
        run.fee_differences = await fees.post_differences(sheet, *ours, self.clock())
        await matching.judge_posted(sheet, *ours)
        async for found in matching.exceptions(sheet, run):
            await self._raise(found)
        await matching.count_sound_lines(sheet, run)
        await self._review_payouts()
        await casework.close_explained(sheet, *ours, self.clock())
        if periods.lists_payments(run.files):
            async for found in missing.find(sheet, *ours, run):
                await self._raise(found)

    async def _review_payouts(self) -> None:
        sheet, run, ours = self.sheet, self.run, (self.database, self.merchant_id)
        await booking.add_bank_texts(sheet, *ours, self.clock())
        found = []
        async for payout in payouts.review(sheet, *ours, self.clock()):
            found += payouts.discrepancies(payout)
            run.payouts.append(proofs.brief(payout))
        named = await batches.on_record(sheet, *ours, run)
        found += batches.review(run, named)
        reviewed = {payout.id for payout in run.payouts} | {batch.id for batch in named}
        await casework.review_payouts(*ours, run, reviewed, found, self.clock())

    async def _raise(self, found: Sequence[Discrepancy]) -> None:
        await casework.raise_cases(self.database, self.merchant_id, self.run, found, self.clock())
        await self._tell(self.run.progress)

    async def _tell(self, progress: Progress | None) -> None:
        self.run.progress = progress
        self.watch(self.run)
        if self.clock() >= to_instant(self.run.updated_at) + SECOND:
            await history.save(self.database, self.merchant_id, self.run, self.clock)
