"""A reconciliation run: how a line gets from a file to the ledger.

1. `readers` turn each file into lines, and `loading` puts them all in the run's `worksheet`, a
   temporary SQLite file. A broken file stops the run here, before anything is stored.
2. `matching` finds our record of each line by its ids, and gives the line a verdict.
3. Each verdict but `matched` is an exception, and `cases` raises a case for it.
4. `posting` stores the lines, and posts those that no payment has posted: fees, reserves and
   payouts. `fee_differences` posts what a matched line cost beyond the fee that its payment booked.
5. `payouts` and `batches` check that each payout's lines add up, and that the bank credited it.
6. Cases that this run explains are closed, and `missing` finds what we have and no line lists.

A run is safe to repeat, after a crash or beside another run: each write is keyed by its subject.
A run against the merchant's own books reads and judges in the same way, and stores nothing.
"""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import datetime
from tempfile import TemporaryFile
from typing import Any

from payonce.clock import to_datetime, to_instant
from payonce.codec import decode, encode
from payonce.db.port import Unavailable
from payonce.errors import Problem, invalid_request
from payonce.kernel.execute import Kernel
from payonce.providers.port import IncompleteListing, Provider, SettlementLine, Settling
from payonce.settlement import batches, cases, history, matching, missing, payouts, posting, proofs
from payonce.settlement.fees import post_differences
from payonce.settlement.loading import Listing, load, load_books
from payonce.settlement.payout_queries import BankEntryView, Tally
from payonce.settlement.queries import refuse_backwards
from payonce.settlement.readers.files import Reading, Source, in_blocks
from payonce.settlement.results import Discrepancy, OnProgress, Progress, Run
from payonce.settlement.worksheet import IS_STORED, Worksheet, open_worksheet
from payonce_model.core.draft import Draft
from payonce_model.core.refusals import Refusal
from payonce_model.core.time import SECOND, Instant
from payonce_model.settlement.matching import Verdict
from payonce_model.settlement.payouts import Payout, observe

# Long enough for a capture on Friday night to be listed on Monday.
DEFAULT_LAG_HOURS = 72
MAX_LAG_HOURS = 9999

Watcher = Callable[[Run], None]

_TALLIES = f"""SELECT payout_id, currency, l.kind, coalesce(e.kind, 'matched'), count(*), sum(net)
    FROM lines l LEFT JOIN exceptions e USING (line) WHERE payout_id NOT NULL
    AND {IS_STORED} GROUP BY 1, 2, 3, 4"""
_ENTRIES = """SELECT id, account, amount, currency, booked_on, text FROM entries
    WHERE amount < 0 OR amount = ? OR amount > 0 AND booked_on BETWEEN ? AND ? GROUP BY id"""


async def reconcile(
    kernel: Kernel,
    merchant_id: str,
    listings: Sequence[Listing],
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    lag_hours: int = DEFAULT_LAG_HOURS,
    watch: Watcher = lambda run: None,
    on_start: Callable[[str], Awaitable[None]] | None = None,
) -> Run:
    """`on_start` gets the run's id first. `watch` gets the run once it is saved, and as it goes."""
    refuse_backwards(start, end)
    database, clock = kernel.database, kernel.clock
    began, run_id = to_datetime(clock()), kernel.new_id("run")
    run = Run(run_id, start, end, lag_hours, began, began)

    async def on_progress(progress: Progress | None) -> None:
        run.progress = progress
        watch(run)
        if clock() >= to_instant(run.updated_at) + SECOND:
            await history.save(database, merchant_id, run, clock)

    if on_start:
        await on_start(run_id)
    await history.save(database, merchant_id, run, clock)
    watch(run)
    try:
        with open_worksheet() as sheet:
            run.files = await load(sheet, listings, on_progress, (database, merchant_id))
            await _reconcile_lines(sheet, kernel, merchant_id, run, on_progress)
    except Exception as error:
        run.fire("fail")
        run.error = error.detail if isinstance(error, Problem) else "It stopped. Run it again."
        with suppress(Unavailable):
            await history.save(database, merchant_id, run, clock)
        raise
    await history.save_exceptions(database, merchant_id, run)
    run.progress = None
    run.fire("finish")
    await history.save(database, merchant_id, run, clock)
    return run


async def _reconcile_lines(
    sheet: Worksheet, kernel: Kernel, merchant_id: str, run: Run, on_progress: OnProgress
) -> None:
    ours = kernel.database, merchant_id

    async def raise_cases(exceptions: AsyncIterator[list[Discrepancy]]) -> None:
        async for found in exceptions:
            await cases.raise_cases(kernel, merchant_id, run, found)
            await on_progress(run.progress)

    await matching.find_records(sheet, *ours, on_progress)
    await matching.judge(sheet, *ours, run.cut_at)
    # Cases come first: a crash must not leave a wrong line stored with no case about it.
    await raise_cases(matching.new_exceptions(sheet, run))

    await posting.keep(sheet, *ours, kernel.clock(), await sheet.count("lines"), on_progress)
    await posting.post_due(kernel, merchant_id, on_progress)
    run.fee_differences = await post_differences(sheet, kernel, merchant_id)
    await matching.judge_posted(sheet, *ours)
    await raise_cases(matching.new_exceptions(sheet, run))
    await matching.count_agreeing(sheet, run)

    await posting.add_bank_texts(sheet, kernel, merchant_id)
    found = await _list_payouts(run, payouts.review(sheet, kernel, merchant_id))
    stored = [await batches.as_stored(*ours, each) for each in await batches.in_files(sheet, run)]
    found += batches.review(run, stored)
    reviewed = {payout.id for payout in run.payouts} | {batch.id for batch in stored}
    await cases.review_payouts(kernel, merchant_id, run, reviewed, found)

    await cases.close_explained(sheet, kernel, merchant_id)
    await raise_cases(missing.in_database(sheet, *ours, run))


async def _list_payouts(run: Run, proven: AsyncIterator[proofs.PayoutDetail]) -> list[Discrepancy]:
    """Lists each payout on the run, and gives what is wrong with them."""
    found = []
    async for payout in proven:
        found += payouts.discrepancies(payout)
        run.payouts.append(proofs.brief(payout))
    return found


async def reconcile_with_provider(
    kernel: Kernel,
    merchant_id: str,
    provider: Provider,
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    **options: Any,
) -> Run:
    """Pulls the whole listing from the provider's API, and only then begins the run."""
    if not isinstance(provider, Settling):
        raise invalid_request("This provider's API lists no settlement lines. Use its files.")
    now = to_datetime(kernel.clock())
    end = end or now
    # The closing report takes the period as completely listed.
    if end > now:
        raise invalid_request("`to` is in the future, which the provider cannot list yet.")
    refuse_backwards(start, end)
    lines = provider.settlement_lines(to_instant(start) if start else None, to_instant(end))
    with TemporaryFile() as spool:
        number = 0
        try:
            async for line in lines:
                number += 1
                spool.write(encode(line._replace(number=number)) + b"\n")
        except IncompleteListing as error:
            raise Problem(503, "unavailable", f"{error} Nothing was imported.") from None
        spool.seek(0)
        reading = Reading("provider_api", in_blocks(decode(row, SettlementLine) for row in spool))
        listing = Listing("the provider's listing", reading, is_complete=True)
        return await reconcile(kernel, merchant_id, [listing], start=start, end=end, **options)


async def reconcile_with_books(
    books: Source, listings: Sequence[Listing], now: Instant, watch: Watcher
) -> Run:
    run = Run(None, None, None, 0, to_datetime(now), to_datetime(now))

    async def on_progress(progress: Progress | None) -> None:
        run.progress = progress
        watch(run)

    with open_worksheet() as sheet:
        await load_books(sheet, books)
        run.files = await load(sheet, listings, on_progress)
        await matching.judge_against_books(sheet)
        of_payouts = await _list_payouts(run, _prove_from_files(sheet, now))
        await matching.count_agreeing(sheet, run)
        async for found in matching.new_exceptions(sheet, run):
            for each in found:
                run.add(each)
        for each in of_payouts + batches.review(run, await batches.in_files(sheet, run)):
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
        rows = await sheet.query(_ENTRIES, payout.money.amount, *proofs.bank_days(payout))
        free = [BankEntryView(*row) for row in rows if row[0] not in taken]
        texts = proofs.references(payout, has_own_text=uses[payout.bank_text] == 1)
        bank = proofs.bank_proof(payout, texts, free)
        if bank.status == "proven":
            taken.add(bank.entries[0].id)
        own = tallies.get((payout.batch, payout.money.currency), [])
        yield proofs.detail(payout, own, bank)
