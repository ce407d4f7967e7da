"""A run: read every listing, judge its lines, keep and post them, then look for what none listed.

It is safe to repeat, after a crash or beside another run: every write is keyed by what it is about.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from tempfile import TemporaryFile
from typing import BinaryIO

from payonce.clock import Clock, random_ids, to_datetime, to_instant
from payonce.codec import decode, encode
from payonce.db.port import Database, Unavailable
from payonce.errors import Problem, invalid_request
from payonce.providers.port import IncompleteListing, Provider, SettlementLine, Settling
from payonce.settlement import batches, history, matching, missing, payouts, posting, proofs
from payonce.settlement.cases import close_explained, raise_cases, review_payouts
from payonce.settlement.fee_differences import post_differences
from payonce.settlement.loading import Listing, load
from payonce.settlement.missing import lists_payments, refuse_backwards
from payonce.settlement.posting import add_bank_texts, post_due
from payonce.settlement.readers.files import Reading, in_blocks
from payonce.settlement.results import Discrepancy, Progress, Run
from payonce.settlement.worksheet import Worksheet, open_worksheet
from payonce_model.core.time import SECOND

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
    refuse_backwards(start, end)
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
        await matching.tie(sheet, *ours, total, self._tell)
        await matching.judge(sheet, *ours, run.cut)
        # Cases come first: a crash must not leave a wrong line on record with no case about it.
        async for found in matching.exceptions(sheet, run):
            await self._raise(found)
        await posting.keep(sheet, *ours, self.clock(), total, self._tell)
        await post_due(*ours, self.clock(), self._tell)
        run.fee_differences = await post_differences(sheet, *ours, self.clock())
        await matching.judge_posted(sheet, *ours)
        async for found in matching.exceptions(sheet, run):
            await self._raise(found)
        await matching.count_sound_lines(sheet, run)
        await self._review_payouts()
        await close_explained(sheet, *ours, self.clock())
        if lists_payments(run.files):
            async for found in missing.find(sheet, *ours, run):
                await self._raise(found)

    async def _review_payouts(self) -> None:
        sheet, run, ours = self.sheet, self.run, (self.database, self.merchant_id)
        await add_bank_texts(sheet, *ours, self.clock())
        found = []
        async for payout in payouts.review(sheet, *ours, self.clock()):
            found += payouts.discrepancies(payout)
            run.payouts.append(proofs.brief(payout))
        named = await batches.on_record(sheet, *ours, run)
        found += batches.review(run, named)
        reviewed = {payout.id for payout in run.payouts} | {batch.id for batch in named}
        await review_payouts(*ours, run, reviewed, found, self.clock())

    async def _raise(self, found: Sequence[Discrepancy]) -> None:
        await raise_cases(self.database, self.merchant_id, self.run, found, self.clock())
        await self._tell(self.run.progress)

    async def _tell(self, progress: Progress | None) -> None:
        self.run.progress = progress
        self.watch(self.run)
        if self.clock() >= to_instant(self.run.updated_at) + SECOND:
            await history.save(self.database, self.merchant_id, self.run, self.clock)


# A run on lines from the provider's API. The whole listing is in hand before the run begins.


FORMAT = "provider_api"


async def reconcile_with_provider(
    database: Database,
    merchant_id: str,
    provider: Provider,
    *,
    clock: Clock,
    start: datetime | None = None,
    end: datetime | None = None,
    lag_hours: int = DEFAULT_LAG_HOURS,
    watch: Watcher = lambda run: None,
    on_start: OnStart | None = None,
) -> Run:
    if not isinstance(provider, Settling):
        raise invalid_request("This provider's API lists no settlement lines. Use its files.")
    now = to_datetime(clock())
    end = end or now
    # The closing report takes the period as completely listed.
    if end > now:
        raise invalid_request("`to` is in the future, which the provider cannot list yet.")
    refuse_backwards(start, end)
    with TemporaryFile() as spool:
        await _pull(provider, start, end, spool)
        reading = Reading(
            FORMAT, True, None, in_blocks(decode(row, SettlementLine) for row in spool)
        )
        return await reconcile(
            database,
            merchant_id,
            [Listing("the provider's listing", reading, is_complete=True)],
            clock=clock,
            start=start,
            end=end,
            lag_hours=lag_hours,
            watch=watch,
            on_start=on_start,
        )


async def _pull(provider: Settling, start: datetime | None, end: datetime, spool: BinaryIO) -> None:
    lines = provider.settlement_lines(to_instant(start) if start else None, to_instant(end))
    number = 0
    try:
        async for line in lines:
            number += 1
            spool.write(encode(line._replace(number=number)) + b"\n")
    except IncompleteListing as error:
        raise Problem(503, "unavailable", f"{error} Nothing was imported.") from None
    spool.seek(0)
