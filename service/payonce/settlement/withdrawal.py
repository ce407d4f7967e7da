"""Withdrawing a run: the books become what they would have been without it, by further postings.

Each line and bank entry names the runs that list it. This run's name is taken off them, and those
that no other run lists are reversed and removed. Every step is safe to repeat, and a worker
finishes a withdrawal that a crash cut short.
"""

from contextlib import suppress
from functools import partial

from sqlalchemy import (
    ColumnElement,
    Table,
    Text,
    bindparam,
    delete,
    exists,
    func,
    or_,
    select,
    update,
)

from payonce.background import TaskPool, Timer
from payonce.db.bulk import ROWS_PER_WRITE, Given
from payonce.db.paging import matching, view_row
from payonce.db.port import Conflict, Database, Statement
from payonce.db.schema import bank_entries
from payonce.db.schema import payouts as payouts_table
from payonce.db.schema import settlement_lines as lines
from payonce.kernel.binding import list_merchants
from payonce.kernel.execute import CommandContext, Kernel
from payonce.settlement import batches, cases, confirmation, history, payouts, proofs
from payonce.settlement.accounts import accounts_of, concerns
from payonce.settlement.payout_queries import BankEntryView, payouts_where, text_from
from payonce.settlement.posting import LINES_PER_COMMIT, RECONCILIATION, post_due
from payonce.settlement.queries import DUE, UNEXPLAINED, line_ids, runs_from, runs_to_text
from payonce.settlement.results import Count, OnProgress, Progress, Run, Signature, Watcher
from payonce.settlement.stated_balance import review_comparisons
from payonce_model.core.cases import WITHDRAWN, CaseKind
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.core.time import MINUTE
from payonce_model.lifecycles.reconciliation_run import WITHDRAWING, WORKING
from payonce_model.settlement import accounting
from payonce_model.settlement.matching import at_account
from payonce_model.settlement.payouts import forget_entry

LOOK_EVERY = 10 * MINUTE

_RUN, _MERCHANT = bindparam("run", type_=Text), bindparam("merchant", type_=Text)
_GIVEN = select(Given().text(0))


def _leaving(table: Table, *conditions: ColumnElement[bool]) -> Statement:
    """Takes the run off the given rows that others list too."""
    values: dict[str, object] = {"runs": func.replace(table.c.runs, _RUN, "")}
    values |= {"revision": lines.c.revision + 1} if table is lines else {}
    given = table.c.merchant_id == _MERCHANT, table.c.id.in_(_GIVEN), table.c.runs != _RUN
    return Statement(update(table).where(*given, *conditions).values(values))


# Most lines have no posting and no case, so the model has nothing to decide about them.
_PLAINLY_GOING = (
    lines.c.merchant_id == _MERCHANT,
    lines.c.id.in_(_GIVEN),
    lines.c.runs == _RUN,
    lines.c.posting.is_(None),
    lines.c.versions.is_(None),
)
# Without the line that matched, another for the same movement takes its place.
_MARK_OTHERS_DUE = Statement(
    update(lines)
    .where(lines.c.merchant_id == _MERCHANT, lines.c.posting == UNEXPLAINED)
    .where(lines.c.charge_id.in_(select(lines.c.charge_id).where(*_PLAINLY_GOING).correlate(None)))
    .values(posting=DUE, revision=lines.c.revision + 1)
)
_IN_BULK = (
    _leaving(lines, lines.c.versions.is_(None)),
    _MARK_OTHERS_DUE,
    Statement(delete(lines).where(*_PLAINLY_GOING)),
)
_OF_ENTRIES = (
    _leaving(bank_entries),
    Statement(
        delete(bank_entries).where(
            bank_entries.c.merchant_id == _MERCHANT,
            bank_entries.c.id.in_(_GIVEN),
            bank_entries.c.runs == _RUN,
            # A payout that has just taken it is untied in the next round.
            ~exists().where(
                payouts_table.c.merchant_id == _MERCHANT,
                payouts_table.c.bank_entry_id == bank_entries.c.id,
            ),
        )
    ),
)


async def withdraw(
    kernel: Kernel,
    context: CommandContext,
    run_id: str,
    signature: Signature,
    watch: Watcher = lambda run: None,
) -> Run:
    ours = kernel.database, context.merchant_id
    run = await history.read_run(*ours, run_id, kernel.clock())
    # Asking again, after a crash, carries on in the first person's name.
    if run.state is not WITHDRAWING:
        run.withdrawal = signature
        await history.advance(*ours, run, "withdraw", kernel.clock)
    watch(run)
    return await _finish(kernel, context, run, watch)


async def own_rows(
    database: Database, merchant_id: str, run_id: str
) -> tuple[dict[str, Count], int]:
    """What a withdrawal would remove: its lines and their nets by currency, and its entries."""
    name = runs_to_text([await history.mark_of(database, merchant_id, run_id)])
    sums = select(lines.c.currency, func.count(), func.sum(lines.c.net)).where(
        *matching(lines, merchant_id=merchant_id, runs=name), lines.c.versions.is_(None)
    )
    rows = await database.query(sums.group_by(lines.c.currency).order_by(lines.c.currency))
    is_own = matching(bank_entries, merchant_id=merchant_id, runs=name)
    ((entries,),) = await database.query(select(func.count()).where(*is_own))
    return {row[0]: Count(row[1], int(row[2])) for row in rows}, entries


async def _finish(kernel: Kernel, context: CommandContext, run: Run, watch: Watcher) -> Run:
    assert run.id
    ours = kernel.database, context.merchant_id
    on_progress = history.reporting(*ours, run, kernel.clock, watch)
    # Somebody else, who was doing the same, has finished first.
    with suppress(Conflict):
        mark = await history.mark_of(*ours, run.id)
        await _remove_lines(kernel, context, mark, on_progress)
        reworded = await _remove_texts(kernel, context, mark)
        await _remove_entries(kernel, context, mark)
        await post_due(kernel, context, lambda done: on_progress(Progress("closing", done, None)))
        await review_comparisons(*ours, run.provider_account or DEFAULT_ACCOUNT)
        await cases.close_withdrawn(kernel, context, run)
        await _review_payouts(kernel, context, run, reworded)
        await confirmation.discard(*ours, run.id)
        run.progress = None
        run.fire("finish")
        await history.save(*ours, run, kernel.clock, over=[WITHDRAWING])
    return await history.read_run(*ours, run.id, kernel.clock())


async def _remove_lines(
    kernel: Kernel, context: CommandContext, mark: str, on_progress: OnProgress
) -> None:
    ours, name, done = (kernel.database, context.merchant_id), runs_to_text([mark]), 0
    is_listed = or_(
        lines.c.runs.contains(name, autoescape=True),
        lines.c.versions.contains(f'"{mark}"', autoescape=True),
    )
    async for ids in line_ids(*ours, is_listed, ROWS_PER_WRITE):
        values = Given.values([ids]) | {"merchant": context.merchant_id, "run": name}
        await kernel.database.write([(statement, values) for statement in _IN_BULK])
        is_left = is_listed & (lines.c.id >= ids[0]) & (lines.c.id <= ids[-1])
        async for left in line_ids(*ours, is_left, LINES_PER_COMMIT):
            await kernel.execute(context, partial(accounting.withdraw, line_ids=left, run=mark))
        await on_progress(Progress("withdrawing", done := done + len(ids), None))


async def _remove_texts(kernel: Kernel, context: CommandContext, mark: str) -> set[str]:
    """From the entries that others list too. Gives the provider's ids of their payouts."""
    database, merchant_id, name = kernel.database, context.merchant_id, runs_to_text([mark])
    entry, touched = bank_entries.c, set()
    own = entry.merchant_id == merchant_id, entry.runs.contains(name, autoescape=True)
    shared = select(entry.id).where(*own, entry.runs != name, entry.texts.is_not(None))
    for (entry_id,) in await database.query(shared):
        is_it = *own, entry.runs != name, entry.id == entry_id
        # Another run may add its text meanwhile, and then this is done again.
        while rows := await database.query(select(bank_entries).where(*is_it)):
            left = view_row(row := rows[0], BankEntryView)
            left.text = text_from(row["texts"], {*runs_from(row["runs"])} - {mark})
            is_tied = payouts_table.c.bank_entry_id == entry_id
            for payout in await payouts_where(database, merchant_id, is_tied):
                assert payout.credit
                touched.add(payout.provider_payout_id)
                texts = proofs.references(payout, has_own_text=True)
                if not (payout.credit.confirmed_by or proofs.quotes(left, texts)):
                    untying = partial(forget_entry, id=payout.id, entry_id=entry_id)
                    await kernel.execute(context, untying)
            unchanged = update(bank_entries).where(*is_it, entry.runs == row["runs"])
            runs = row["runs"].replace(name, "")
            await database.change(unchanged.values(text=left.text, runs=runs))
    return touched


async def _remove_entries(kernel: Kernel, context: CommandContext, mark: str) -> None:
    database, merchant_id, name = kernel.database, context.merchant_id, runs_to_text([mark])
    entries = select(bank_entries.c.id).where(bank_entries.c.merchant_id == merchant_id)
    is_going = payouts_table.c.bank_entry_id.in_(entries.where(bank_entries.c.runs == name))
    listed = entries.where(bank_entries.c.runs.contains(name, autoescape=True))
    while ids := [row[0] for row in await database.query(listed.limit(ROWS_PER_WRITE))]:
        for payout in await payouts_where(database, merchant_id, is_going):
            assert payout.credit
            untying = partial(forget_entry, id=payout.id, entry_id=payout.credit.entry_id)
            await kernel.execute(context, untying)
        values = Given.values([ids]) | {"merchant": merchant_id, "run": name}
        await database.write([(statement, values) for statement in _OF_ENTRIES])


async def _review_payouts(
    kernel: Kernel, context: CommandContext, run: Run, reworded: set[str]
) -> None:
    """Those that the run touched, or that have a case: some are gone, and others lack its lines."""
    ours = kernel.database, context.merchant_id
    account = run.provider_account or DEFAULT_ACCOUNT
    is_own = concerns(account, await accounts_of(*ours))
    subjects = await cases.open_subjects(*ours, CaseKind.PAYOUT_MISMATCH)
    touched = {payout.provider_payout_id for payout in run.payouts} | reworded
    proven = [
        await payouts.tie_to_bank(kernel, context, payout)
        for payout in await payouts_where(*ours)
        if payout.id in subjects or payout.provider_payout_id in touched
    ]
    found = [each for payout in proven for each in payouts.discrepancies(payout)]
    # What the run itself found stands on its record, so these are added to a copy.
    copy = Run(run.id, None, None, 0, run.created_at, run.updated_at, payouts=proven)
    copy.provider_account = run.provider_account
    # Of the batches, only those of its own account can have changed.
    own = await cases.open_subjects(*ours, CaseKind.PAYOUT_MISMATCH, *is_own)
    ids = (each.removeprefix(at_account(account, "")) for each in own)
    stored = [await batches.on_record(*ours, account, each) for each in ids]
    found += batches.review(copy, account, stored)
    reviewed = own | {payout.id for payout in proven}
    await cases.review_payouts(kernel, context.merchant_id, copy, reviewed, found, WITHDRAWN)


class RunKeeper:
    """Finishes withdrawals, and posts the lines that a crash or an upgrade has left due."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._timer = Timer(LOOK_EVERY)
        self.pool = TaskPool(1)

    async def run_once(self) -> None:
        now = self._kernel.clock()
        if self.pool.room("books") and self._timer.is_due(now):
            merchant_ids = await list_merchants(self._kernel.database)
            self._timer.set(now)
            self.pool.start("books", "unfinished_lines", self._finish_all(merchant_ids))

    async def _finish_all(self, merchant_ids: list[str]) -> None:
        for merchant_id in merchant_ids:
            await finish_what_is_left(self._kernel, merchant_id)


async def finish_what_is_left(kernel: Kernel, merchant_id: str) -> None:
    async def ignore(done: int) -> None:
        pass

    ours, context = (kernel.database, merchant_id), CommandContext(merchant_id, RECONCILIATION)
    runs = await history.runs_in(*ours, [*WORKING, WITHDRAWING], kernel.clock())
    for run in runs:
        if run.id and run.state is WITHDRAWING:
            whole = await history.read_run(*ours, run.id, kernel.clock())
            if whole.state is WITHDRAWING:
                await _finish(kernel, context, whole, lambda run: None)
    # A run that is at work posts all that is due before it ends.
    if not any(run.state in WORKING for run in runs):
        await post_due(kernel, context, ignore)
