"""What is left to do before a period is closed, and what payonce could not observe of it."""

from collections.abc import Iterator, Sequence
from datetime import date, tzinfo
from enum import StrEnum, auto
from typing import Any, NamedTuple

from sqlalchemy import (
    Select,
    func,
    select,
)

from payonce.books.figures import Figures
from payonce.books.schemas import CurrencyReport
from payonce.clock import to_datetime, to_instant
from payonce.codec import decode
from payonce.db.paging import matching
from payonce.db.port import Snapshot
from payonce.db.schema import (
    daily_pulls,
    merchants,
)
from payonce.db.schema import reconciliation_runs as runs
from payonce.periods import Period, day_of, local_time, start_of
from payonce.settlement.balances import BalanceCheck, Span, reach
from payonce.settlement.payout_queries import PayoutView
from payonce.settlement.proofs import BankStatus
from payonce.settlement.queries import within
from payonce.settlement.results import Count, Run
from payonce_model.core.money import Money
from payonce_model.core.time import Instant
from payonce_model.lifecycles.payout import PAID, WITHDRAWN


class Need(StrEnum):
    TIME = auto()
    LISTING = auto()
    LINE = auto()
    STATEMENT = auto()
    RUN_CONFIRMATION = auto()
    ENTRY_CONFIRMATION = auto()
    OUTCOME = auto()
    RESOLUTION = auto()
    AUDIT = auto()


class Task(NamedTuple):
    """The report gives the sentence. The console adds a link or a button, by what is needed."""

    need: Need
    sentence: str
    # The run or payout that it is about.
    subject_id: str | None = None


# Whether runs cover the period.


async def runs_meeting(
    snapshot: Snapshot, merchant_id: str, period: Period, state: str
) -> list[Run]:
    """A run without an end covers nothing after itself."""
    query = (
        select(runs.c.record)
        .where(*matching(runs, merchant_id=merchant_id, state=str(state)))
        .where(*within(func.coalesce(runs.c.end_at - 1, runs.c.created_at), period.start, None))
        .where(*within(func.coalesce(runs.c.start_at, 0), None, period.end))
        .order_by(runs.c.position)
    )
    return [decode(row[0], Run) async for row in snapshot.stream(query)]


async def joined_on(snapshot: Snapshot, merchant_id: str, zone: tzinfo) -> date:
    query = select(merchants.c.created_at).where(merchants.c.merchant_id == merchant_id)
    return day_of(await first_value(snapshot, query), zone)


def covered_until(finished: Sequence[Run], start: Instant) -> Instant:
    return reach((_span(run) for run in finished if any(f.covers_period for f in run.files)), start)


def meets(run: Run, start: Instant, end: Instant) -> bool:
    first, last = _span(run)
    return first < end and start < last


async def listings_to_get(
    figures: Figures, finished: Sequence[Run], first_day: date | None, now: Instant
) -> list[Task]:
    """A period with no end is answered for as far as its last posting."""
    snapshot, merchant_id, period = figures.snapshot, figures.merchant_id, figures.period
    start, end, zone = period.start or 0, period.end, period.zone
    if end is not None and now < end:
        return [Task(Need.TIME, f"Wait for the period to end, at {local_time(end, zone)}.")]
    if end is None:
        end = await first_value(snapshot, select(func.max(figures.moved.c.occurred_at))) or start
    # Nothing need be listed from before the merchant's first day.
    began_on = min(await joined_on(snapshot, merchant_id, zone), first_day or date.max)
    if start < (began_at := start_of(began_on, zone)) < end:
        start = began_at
    if (reached := covered_until(finished, start)) >= end:
        return []
    why = select(daily_pulls.c.error).where(daily_pulls.c.merchant_id == merchant_id)
    error = await first_value(snapshot, why)
    since = local_time(reached, zone) if reached else "the beginning"
    sentence = f"Reconcile the provider's lines: no run covers the time from {since}."
    return [Task(Need.LISTING, sentence + (f" The daily pull failed: {error}" if error else ""))]


async def first_value(snapshot: Snapshot, query: Select[Any]) -> Any:
    return next(iter([row[0] async for row in snapshot.stream(query)]), None)


def _span(run: Run) -> Span:
    """No run lists what came after it."""
    end = min(run.end or run.created_at, run.created_at)
    return to_instant(run.start) if run.start else 0, to_instant(end)


# What else is left to do.


def unlisted_to_do(unlisted: dict[tuple[str, str], Count]) -> Iterator[Task]:
    for (code, kind), each in unlisted.items():
        yield Task(
            Need.LINE,
            f"Get the provider's line for each {kind.replace('_', ' ')} that has none, or resolve "
            f"its case: {each.count:,}, for {Money(each.amount, code)}.",
        )


def waiting_to_do(
    unknown_outcomes: int, open_cases: int, unconfirmed: Sequence[Run], *, is_posting: bool
) -> Iterator[Task]:
    if unknown_outcomes:
        what = f"Provider calls whose outcome is unknown: {unknown_outcomes:,}"
        yield Task(Need.OUTCOME, f"{what}. Wait, or see the cases.")
    if open_cases:
        yield Task(Need.RESOLUTION, f"Open cases: {open_cases:,}. Resolve them.")
    for run in unconfirmed:
        sentence = f"Confirm or withdraw {run.id}: its files may be somebody else's."
        yield Task(Need.RUN_CONFIRMATION, sentence, run.id)
    if is_posting:
        yield Task(Need.LISTING, "Reconcile again: a run has not posted all its lines.")


def payout_to_do(payout: PayoutView, bank_status: BankStatus) -> Iterator[Task]:
    named = f"payout {payout.provider_payout_id}, {Money(payout.amount, payout.currency)}"
    # A proof that has failed has a case.
    if payout.state is PAID and bank_status == "unproven":
        yield Task(Need.STATEMENT, f"Reconcile the bank statement that has {named}.", payout.id)
    elif payout.state is PAID and bank_status == "suggested":
        yield Task(Need.ENTRY_CONFIRMATION, f"Confirm the bank's entry for {named}.", payout.id)


def currency_to_do(report: CurrencyReport) -> Iterator[Task]:
    for payout in report.payouts:
        yield from payout_to_do(payout, payout.proofs.bank.status)
    if not report.closes:
        disagreement = f"the payments and the ledger disagree in {report.currency}"
        yield Task(Need.AUDIT, f"Run payonce audit: {disagreement}.")
    for account, amount in report.beyond_lines.items():
        yield Task(
            Need.AUDIT,
            f"Run payonce audit: the ledger is {Money(amount, report.currency)} away from the "
            f"lines of provider account {account}.",
        )


def balances_to_do(checks: Sequence[BalanceCheck]) -> Iterator[Task]:
    for check in filter(lambda each: each.is_faulty, checks):
        stated, ours = (Money(check.stated - n, check.currency) for n in (0, check.difference))
        yield Task(
            Need.LISTING,
            f"Explain the balance of provider account {check.provider_account}: on "
            f"{check.compared_at:%Y-%m-%d} the provider stated {stated}, and the books come to "
            f"{ours}. Pull the period again, then run payonce audit.",
        )
    if any(each.is_out_of_date for each in checks):
        yield Task(
            Need.LISTING,
            "Pull the provider's lines again: a run has changed the books since they were "
            "compared with its balance.",
        )


# What could not be observed.


def unproven_in(report: CurrencyReport) -> Iterator[str]:
    def counted(what: str, count: Count) -> Iterator[str]:
        if count.count:
            yield f"{what}: {count.count}, for {Money(count.amount, report.currency)}."

    for kind, join in report.joins.items():
        yield from counted(f"Each {kind} that no provider's line has matched", join.unverified)
    yield from counted("Lines in no payout on record", report.lines_without_payout)
    yield from counted("Sales in no payout on record", report.sales_without_payout)
    yield from counted("Adjustments and unknown lines, not posted", report.lines_not_posted)
    for payout in report.payouts:
        if payout.state is WITHDRAWN:
            yield f"The run that listed payout {payout.provider_payout_id} was withdrawn."
        elif not payout.is_reconciled:
            yield f"Payout {payout.provider_payout_id} is not reconciled."
    if report.unknown_outcomes:
        yield f"Provider calls with an unknown outcome: {report.unknown_outcomes}."
    if suspense := report.equation.suspense:
        yield f"Money in suspense: {Money(suspense, report.currency)}."


def gaps(finished: Sequence[Run], period: Period) -> list[str]:
    """Only complete listings, end to end, can show that the provider holds nothing else."""
    complete = (run for run in finished if any(file.is_complete for file in run.files))
    reached = reach(map(_span, complete), period.start or 0)
    if period.end is not None and reached >= period.end:
        return []
    since = f"from {to_datetime(reached):%Y-%m-%dT%H:%M:%SZ}" if reached else "from the beginning"
    return [f"No complete listing covers the time {since}: the provider may hold other lines."]
