"""The closing report: a period's figures, whether it is closed, and what is left to do."""

from collections.abc import Sequence
from datetime import date

from sqlalchemy import func, select

from payonce.books import to_do
from payonce.books.figures import Figures, OnSale
from payonce.books.locks import lock_over, lock_view, read_locks
from payonce.books.period_cases import keeps_open
from payonce.books.schemas import ClosingReport, ListingRead
from payonce.books.to_do import Task
from payonce.clock import to_datetime
from payonce.codec import to_text
from payonce.kernel.execute import Kernel
from payonce.payments.daily_sums import postings_in, spans_of
from payonce.periods import Period
from payonce.settlement.accounts import concerns, require_account
from payonce.settlement.payouts import prove
from payonce.settlement.results import Run
from payonce_model.lifecycles.reconciliation_run import FINISHED, NEEDS_CONFIRMATION


async def closing_report(
    kernel: Kernel,
    merchant_id: str,
    period: Period,
    on_sale: OnSale | None = None,
    account: str | None = None,
) -> ClosingReport:
    return (await report_and_tasks(kernel, merchant_id, period, on_sale, account))[0]


async def report_and_tasks(
    kernel: Kernel,
    merchant_id: str,
    period: Period,
    on_sale: OnSale | None = None,
    account: str | None = None,
) -> tuple[ClosingReport, list[Task]]:
    """There is a task for each sentence of the report's `to_do`.

    It is of one provider account, or of all. Then it is closed only if each account's is.
    """
    database, now = kernel.database, kernel.clock()
    accounts = await require_account(database, merchant_id, account)
    locks = await read_locks(database, merchant_id)
    # A lock holds once the commits that began before it have ended.
    await database.horizon(merchant_id)
    async with database.snapshot() as snapshot:
        ours = snapshot, merchant_id, period
        spans = [row async for row in snapshot.stream(spans_of(merchant_id, period))]
        moved = postings_in(merchant_id, period, spans)
        if account:
            moved = select(moved).where(moved.c.provider_account == account).subquery()
        figures = Figures(*ours, moved, accounts, account)
        reports = await figures.equations()
        unlisted = await figures.add_joins(reports)
        await figures.add_line_totals(reports)
        unknown = await figures.add_unknown_outcomes(reports)
        await figures.add_sales(reports, on_sale)
        await figures.add_late(reports, locks)
        is_posting = await figures.add_beyond_lines(reports)
        listed, balances = await figures.payouts(locks), await figures.provider_balances()
        open_cases = await figures.open_cases()
        finished = await to_do.runs_meeting(*ours, FINISHED, account)
        unconfirmed = await to_do.runs_meeting(*ours, NEEDS_CONFIRMATION, account)
        own = select(func.count()).where(*keeps_open(merchant_id, period, figures.moved))
        own_cases = await to_do.first_value(snapshot, own.where(*concerns(account, accounts)))
        tasks = [
            *await to_do.listings_to_get(figures, finished, now),
            *to_do.unlisted_to_do(unlisted),
            *to_do.waiting_to_do(unknown, own_cases, unconfirmed, is_posting=is_posting),
        ]
    for payout in listed:
        reports[payout.money.currency].payouts.append(await prove(database, merchant_id, payout))
    currencies = [reports[code] for code in sorted(reports)]
    for each in currencies:
        each.unproven = list(to_do.unproven_in(each))
        tasks += to_do.currency_to_do(each)
    tasks += to_do.balances_to_do(balances, accounts, period.zone)
    lock = lock_over(locks, period.last_day or date.max)
    start, end = (None if at is None else to_datetime(at) for at in (period.start, period.end))
    report = ClosingReport(
        start,
        end,
        currencies,
        _listings(finished),
        open_cases,
        [*to_do.gaps(finished, figures)],
        str(period),
        "open" if tasks and not lock else "closed",
        [task.sentence for task in tasks],
        lock_view(lock) if lock else None,
        balances,
        account,
    )
    return report, tasks


def _listings(finished: Sequence[Run]) -> list[ListingRead]:
    """Newest first. A file that was read again on one day, for one period, stands once."""
    latest = {
        (
            run.created_at.date(),
            run.start,
            run.end,
            run.provider_account,
            to_text(file),
        ): ListingRead(
            run.id,
            file.name,
            file.format,
            file.rows,
            file.is_complete,
            run.created_at,
            None if file.is_statement else run.provider_account,
        )
        for run in finished
        for file in run.files
    }
    return sorted(latest.values(), key=lambda listing: listing.read_at, reverse=True)
