"""A reconciliation run: how a line gets from a file to the ledger.

1. `readers` turn each file into lines, and `loading` puts them all in the run's `worksheet`, a
   temporary SQLite file. A broken file stops the run here, before anything is stored.
   `accounts` finds the one provider account that the lines are of.
2. `matching` finds our record of each line by its ids, and gives the line a verdict. If a file may
   be somebody else's, the run stops here until a person gives `confirmation`.
3. `look_ups` updates the payments that lines disagree with, and those lines are judged again.
   `cases` raises a case for each verdict that is still an exception.
4. `posting` stores the lines, and has the model post whatever of each line's net its payment has
   not: fees, reserves, payouts, conversions, other people's money and money in suspense.
5. `payouts` and `batches` check that each payout's lines add up, and that the bank credited it.
6. Cases that this run explains are closed, and `missing` finds what we have and no line lists.

A run is safe to repeat, after a crash or beside another run: each write is keyed by its subject.
A run against the merchant's own books reads and judges in the same way, and stores nothing.
"""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import datetime

from payonce.clock import to_datetime, to_instant
from payonce.codec import to_text
from payonce.db.port import Conflict, Database, Unavailable
from payonce.errors import Problem
from payonce.kernel.execute import CommandContext, ConflictRetry, Kernel
from payonce.periods import refuse_backwards
from payonce.settlement import (
    accounts,
    batches,
    cases,
    confirmation,
    history,
    identifying,
    matching,
    missing,
    payouts,
    posting,
    proofs,
)
from payonce.settlement.entries import count_once
from payonce.settlement.loading import Listing, load, load_books
from payonce.settlement.look_ups import Disagreements, LookUp, find_disagreements
from payonce.settlement.payout_queries import BankEntryView, Tally
from payonce.settlement.queries import Turns
from payonce.settlement.readers.files import Source
from payonce.settlement.results import Discrepancy, OnProgress, Progress, Run, Signature, Watcher
from payonce.settlement.stated_balance import review_comparisons
from payonce.settlement.worksheet import IS_STORED, Worksheet, open_worksheet
from payonce_model.core.draft import Draft
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.core.refusals import Refusal
from payonce_model.core.time import Instant
from payonce_model.lifecycles.reconciliation_run import WORKING
from payonce_model.settlement.matching import Verdict
from payonce_model.settlement.payouts import Payout, observe

# Long enough for a capture on Friday night to be listed on Monday.
DEFAULT_LAG_HOURS = 72
MAX_LAG_HOURS = 9999

_TALLIES = f"""SELECT payout_id, currency, l.kind, coalesce(e.kind, 'matched'), count(*), sum(net)
    FROM lines l LEFT JOIN exceptions e USING (line) WHERE payout_id NOT NULL
    AND {IS_STORED} GROUP BY 1, 2, 3, 4"""
_ENTRIES = """SELECT id, account, amount, currency, booked_on, text FROM entries
    WHERE (amount < 0) <> (?1 < 0) OR amount = ?1 OR amount <> 0 AND booked_on >= ?2
    GROUP BY id"""
_IN_PERIOD = """SELECT file, count(*) FROM lines
    WHERE coalesce(latest_at >= ?, true) AND coalesce(earliest_at < ?, true) GROUP BY file"""
_ENTRIES_SHOWN = """SELECT file, sum(id IN (SELECT value FROM json_each(?)))
    FROM entries GROUP BY file"""


async def reconcile(
    kernel: Kernel,
    merchant_id: str,
    listings: Sequence[Listing],
    *,
    provider_account: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
    lag_hours: int = DEFAULT_LAG_HOURS,
    watch: Watcher = lambda run: None,
    on_start: Callable[[str], Awaitable[None]] | None = None,
    accepted_by: str | None = None,
    look_up: LookUp | None = None,
) -> Run:
    """`on_start` gets the run's id first. `watch` gets the run once it is saved, and as it goes.

    With `accepted_by`, a file that would wait for confirmation is confirmed in that name.
    Without `provider_account`, the files must show which it is.
    """
    refuse_backwards(start, end)
    await accounts.require_account(kernel.database, merchant_id, provider_account)
    began, run_id = to_datetime(kernel.clock()), kernel.new_id("run")
    run, ours = Run(run_id, start, end, lag_hours, began, began), (kernel.database, merchant_id)
    run.provider_account = provider_account
    if on_start:
        await on_start(run_id)
    await history.add(*ours, run)
    async with _working(kernel, merchant_id, run, watch) as work:
        run.files = await load(work.sheet, listings, work.on_progress, ours, provider_account)
        is_of_bank = all(file.is_statement for file in run.files)
        run.provider_account = None if is_of_bank else work.sheet.account
        await _count_in_period(work.sheet, run)
        await work.judge()
        run.doubts = await confirmation.doubts(*work.ours, run.files)
        is_trusted = bool(accepted_by) or not run.doubts
        if await work.update_payments(look_up, is_trusted=is_trusted) and run.doubts:
            run.doubts = await confirmation.doubts(*work.ours, run.files)
        if run.doubts and accepted_by:
            run.confirmation = Signature(accepted_by, None, began)
        await (work.hold() if run.doubts and not accepted_by else work.post())
    return run


async def confirm(
    kernel: Kernel,
    merchant_id: str,
    run_id: str,
    signature: Signature,
    watch: Watcher = lambda run: None,
    look_up: LookUp | None = None,
) -> Run:
    """Judges a waiting run's lines afresh, and posts them."""
    ours = kernel.database, merchant_id
    held = await history.read_run(*ours, run_id, kernel.clock())
    period = held.start, held.end, held.lag_hours, held.created_at, held.updated_at
    run = Run(run_id, *period, held.state, files=held.files, doubts=held.doubts)
    run.confirmation, run.provider_account = signature, held.provider_account
    await history.advance(*ours, run, "confirm", kernel.clock)
    async with _working(kernel, merchant_id, run, watch) as work:
        work.sheet.account = run.provider_account or DEFAULT_ACCOUNT
        await history.discard_exceptions(*ours, run_id)
        await confirmation.resume(work.sheet, *ours, run_id)
        await batches.identify_corrections(work.sheet, run.files, ours, are_merged=True)
        await identifying.identify_payouts(work.sheet, run.files, ours)
        await count_once(work.sheet, ours)
        await work.judge()
        await work.update_payments(look_up, is_trusted=True)
        await work.post()
        await confirmation.discard(*ours, run_id)
    return run


@asynccontextmanager
async def _working(
    kernel: Kernel, merchant_id: str, run: Run, watch: Watcher
) -> AsyncIterator["_Work"]:
    """Saves the run however it ends."""
    ours, turns = (kernel.database, merchant_id), Turns(merchant_id)
    watch(run)
    try:
        await turns.read(kernel.database, await accounts.accounts_of(*ours))
        with open_worksheet() as sheet, history.heartbeat(*ours, run, kernel.clock):
            on_progress = history.reporting(*ours, run, kernel.clock, watch)
            yield _Work(kernel, merchant_id, run, sheet, turns, on_progress)
    except Exception as error:
        run.fire("fail")
        run.error = error.detail if isinstance(error, Problem) else "It stopped. Run it again."
        with suppress(Unavailable, Conflict):
            await history.save(*ours, run, kernel.clock, WORKING)
        raise
    await history.save_exceptions(*ours, run)
    run.progress = None
    run.fire("hold" if run.doubts and not run.confirmation else "finish")
    await history.save(*ours, run, kernel.clock, WORKING)


@dataclass(frozen=True, slots=True)
class _Work:
    """The steps of one run, once its lines are in its worksheet."""

    kernel: Kernel
    merchant_id: str
    run: Run
    sheet: Worksheet
    turns: Turns
    on_progress: OnProgress

    @property
    def ours(self) -> tuple[Worksheet, Database, str]:
        return self.sheet, self.kernel.database, self.merchant_id

    async def judge(self) -> None:
        is_shared = self.kernel.shares_account(self.merchant_id, self.sheet.account)
        await identifying.identify_reversals(*self.ours)
        await matching.find_records(*self.ours, self.on_progress, is_shared=is_shared)
        await identifying.expect_separate_refunds(self.sheet, self.run.files)
        await posting.compare_with_stored(*self.ours)
        await matching.judge(*self.ours, self.run.cut_at)

    async def update_payments(self, look_up: LookUp | None, *, is_trusted: bool) -> bool:
        """Those that the lines disagree with. If any has changed, judges the lines again."""
        if not (look_up and await find_disagreements(*self.ours)):
            return False
        if has_changed := await look_up(Disagreements(self.sheet, is_trusted)):
            await matching.forget_verdicts(self.sheet)
            await self.judge()
        return has_changed

    async def hold(self) -> None:
        """Lists what posting would find, so that a person can see whose the files are."""
        sheet, run = self.sheet, self.run
        assert run.id
        await confirmation.hold(*self.ours, run.id)
        await matching.count_agreeing(sheet, run)
        await _list_exceptions(run, matching.new_exceptions(sheet, run))
        # What these files match is not on record, and would seem to be missing.
        if not await sheet.count("matches"):
            await _list_exceptions(run, missing.in_database(*self.ours, run))

    async def post(self) -> None:
        sheet, kernel, merchant_id, run = self.sheet, self.kernel, self.merchant_id, self.run
        await self._store()
        context = CommandContext(merchant_id, posting.RECONCILIATION)
        await posting.post_due(
            kernel, context, lambda done: self.on_progress(Progress("closing", done, None))
        )
        if await sheet.count("lines"):
            await review_comparisons(kernel.database, merchant_id, sheet.account)
        run.fee_differences = await posting.read_back(*self.ours)
        await self._raise_cases(matching.new_exceptions(sheet, run))
        await matching.count_agreeing(sheet, run)

        found = await _list_payouts(run, payouts.review(sheet, kernel, merchant_id))
        own = await batches.in_files(sheet, run)
        at = kernel.database, merchant_id, sheet.account
        stored = [await batches.on_record(*at, each.id) for each in own]
        found += batches.review(run, sheet.account, stored)
        reviewed = {payout.id for payout in run.payouts}
        reviewed |= {sheet.id_prefix + batch.id for batch in stored}
        await cases.review_payouts(kernel, merchant_id, run, reviewed, found)
        await _count_compared(sheet, run)

        await cases.close_explained(sheet, kernel, merchant_id)
        await self._raise_cases(missing.in_database(*self.ours, run))

    async def _store(self) -> None:
        sheet, kernel, merchant_id, run = self.sheet, self.kernel, self.merchant_id, self.run
        assert run.id
        mark = await history.mark_of(kernel.database, merchant_id, run.id)
        is_live, retry = all(file.is_complete for file in run.files), ConflictRetry()
        while True:
            if await retry.wait():
                # Another run has stored lines since these were judged against the record.
                await self.turns.read(kernel.database, [sheet.account])
                await batches.identify_corrections(sheet, run.files, self.ours[1:], are_merged=True)
                await posting.compare_with_stored(*self.ours)
                await matching.judge_against_stored(*self.ours)
            if not is_live:
                await posting.set_outdated_aside(sheet, kernel, merchant_id)
            # Cases come first: a crash must not leave a wrong line stored with no case about it.
            await self._raise_cases(matching.new_exceptions(sheet, run))
            with suppress(Conflict):
                await posting.keep(sheet, kernel, self.turns, mark, self.on_progress)
                break
        await posting.restate(sheet, kernel, merchant_id, mark, is_live=is_live)

    async def _raise_cases(self, exceptions: AsyncIterator[list[Discrepancy]]) -> None:
        async for found in exceptions:
            await cases.raise_cases(self.kernel, self.merchant_id, self.run, found)
            await self.on_progress(self.run.progress)


async def _list_exceptions(run: Run, exceptions: AsyncIterator[list[Discrepancy]]) -> None:
    async for found in exceptions:
        for each in found:
            run.add(each)


async def _count_in_period(sheet: Worksheet, run: Run) -> None:
    counts = dict(await sheet.query(_IN_PERIOD, run.start and to_instant(run.start), run.cut_at))
    for index, file in enumerate(run.files):
        file.lines_in_period = counts.get(index, 0)


async def _count_compared(sheet: Worksheet, run: Run) -> None:
    """A provider's line is always compared. A bank's entry is only if it may be a payout's."""
    shown = [entry.id for payout in run.payouts for entry in payout.proofs.bank.entries]
    of_statements = dict(await sheet.query(_ENTRIES_SHOWN, to_text(shown)))
    for index, file in enumerate(run.files):
        file.compared = of_statements.get(index, file.rows)


async def _list_payouts(run: Run, proven: AsyncIterator[proofs.PayoutDetail]) -> list[Discrepancy]:
    """Lists each payout on the run, and gives what is wrong with them."""
    found = []
    async for payout in proven:
        found += payouts.discrepancies(payout)
        run.payouts.append(proofs.brief(payout))
    return found


async def reconcile_with_books(
    books: Source, listings: Sequence[Listing], now: Instant, watch: Watcher
) -> Run:
    run = Run(None, None, None, 0, to_datetime(now), to_datetime(now), provider_account=None)

    async def on_progress(progress: Progress | None) -> None:
        run.progress = progress
        watch(run)

    with open_worksheet() as sheet:
        await load_books(sheet, books)
        run.files = await load(sheet, listings, on_progress)
        await matching.judge_against_books(sheet)
        of_payouts = await _list_payouts(run, _prove_from_files(sheet, now))
        await matching.count_agreeing(sheet, run)
        await _count_compared(sheet, run)
        await _list_exceptions(run, matching.new_exceptions(sheet, run))
        for each in of_payouts + batches.review(
            run, sheet.account, await batches.in_files(sheet, run)
        ):
            run.add(each)
        async for each in missing.in_books(sheet, books.name):
            run.add(each)
    run.progress = None
    run.fire("finish")
    return run


async def _prove_from_files(sheet: Worksheet, now: Instant) -> AsyncIterator[proofs.PayoutDetail]:
    """Without a database, only the run's own files can show a payout, its lines and its credit."""
    known: dict[str, Payout] = {}
    for line, seen in await posting.payouts_seen(sheet):
        name = seen.provider_payout_id
        try:
            known[name] = observe(Draft({(Payout, name): known.get(name)}, now), name, seen)
        except Refusal:
            await matching.mark(sheet, [line], Verdict.AMOUNT_MISMATCH)
    tallies: dict[tuple[str | None, str], list[Tally]] = {}
    for batch, currency, *tally in await sheet.query(_TALLIES):
        tallies.setdefault((batch, currency), []).append(Tally(*tally))
    uses = Counter(payout.bank_text for payout in known.values())
    taken: set[str] = set()
    for payout in known.values():
        rows = await sheet.query(_ENTRIES, payout.money.amount, proofs.bank_days(payout)[0])
        free = [BankEntryView(*row) for row in rows if row[0] not in taken]
        texts = proofs.references(payout, has_own_text=uses[payout.bank_text] == 1)
        bank = proofs.bank_proof(payout, texts, free)
        if bank.status == "proven":
            taken.add(bank.entries[0].id)
        own = tallies.get((payout.batch, payout.money.currency), [])
        yield proofs.detail(payout, own, bank)
