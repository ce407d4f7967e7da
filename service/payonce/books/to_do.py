"""What is left to do before a period is closed, and what payonce could not observe of it."""

from collections.abc import Collection, Iterator, Sequence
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
from payonce.clock import to_instant
from payonce.codec import decode
from payonce.db.paging import matching
from payonce.db.port import Snapshot
from payonce.db.schema import (
    daily_pulls,
    merchants,
)
from payonce.db.schema import reconciliation_runs as runs
from payonce.payments.daily_sums import all_sums
from payonce.periods import Period, day_of, in_zone, local_time, start_of
from payonce.settlement.balances import BalanceCheck, Span, reach
from payonce.settlement.history import serving
from payonce.settlement.payout_queries import PayoutView
from payonce.settlement.proofs import BankStatus
from payonce.settlement.queries import within
from payonce.settlement.results import Count, Run
from payonce_model.core.money import Money
from payonce_model.core.policy import DEFAULT_ACCOUNT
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
    # The run, payout or provider account that it is about.
    subject_id: str | None = None


# Whether runs cover the period.


async def runs_meeting(
    snapshot: Snapshot, merchant_id: str, period: Period, state: str, account: str | None = None
) -> list[Run]:
    """A run without an end covers nothing after itself."""
    query = (
        select(runs.c.record)
        .where(*matching(runs, merchant_id=merchant_id, state=str(state)), *serving(account))
        .where(*within(func.coalesce(runs.c.end_at - 1, runs.c.created_at), period.start, None))
        .where(*within(func.coalesce(runs.c.start_at, 0), None, period.end))
        .order_by(runs.c.position)
    )
    return [decode(row[0], Run) async for row in snapshot.stream(query)]


async def joined_on(snapshot: Snapshot, merchant_id: str, zone: tzinfo) -> date:
    query = select(merchants.c.created_at).where(merchants.c.merchant_id == merchant_id)
    return day_of(await first_value(snapshot, query), zone)


async def first_days(
    snapshot: Snapshot, merchant_id: str, accounts: Collection[str], zone: tzinfo
) -> dict[str, date]:
    """From which each account's lines must be listed.

    For `default` that is the day on which the merchant joined, or an earlier one that has postings.
    A further account counts from its first posting, so adding one reopens no day.
    """
    sums = all_sums(merchant_id).c
    query = select(sums.provider_account, func.min(sums.accounting_date))
    rows = snapshot.stream(query.group_by(sums.provider_account))
    days = {row[0]: date.fromisoformat(row[1]) async for row in rows}
    joined = await joined_on(snapshot, merchant_id, zone)
    days[DEFAULT_ACCOUNT] = min(joined, days.get(DEFAULT_ACCOUNT, joined))
    return {each: days[each] for each in accounts if each in days}


def covered_until(finished: Sequence[Run], account: str, start: Instant) -> Instant:
    own = (run for run in finished if run.provider_account == account)
    return reach((_span(run) for run in own if any(f.covers_period for f in run.files)), start)


def meets(run: Run, start: Instant, end: Instant) -> bool:
    first, last = _span(run)
    return first < end and start < last


async def listings_to_get(figures: Figures, finished: Sequence[Run], now: Instant) -> list[Task]:
    """A period with no end is answered for as far as its last posting."""
    snapshot, merchant_id, period = figures.snapshot, figures.merchant_id, figures.period
    start, end, zone = period.start or 0, period.end, period.zone
    if end is not None and now < end:
        return [
            Task(Need.TIME, f"Wait for the period to end, at {local_time(end, zone)} ({zone}).")
        ]
    if end is None:
        end = await first_value(snapshot, select(func.max(figures.moved.c.occurred_at))) or start
    tasks = []
    for account, day in (await first_days(snapshot, merchant_id, figures.covered, zone)).items():
        began_at = start_of(day, zone)
        if began_at >= end and account != DEFAULT_ACCOUNT:
            continue
        first = began_at if start < began_at < end else start
        if (reached := covered_until(finished, account, first)) >= end:
            continue
        pull = matching(daily_pulls, merchant_id=merchant_id, id=account)
        error = await first_value(snapshot, select(daily_pulls.c.error).where(*pull))
        since = f"{local_time(reached, zone)} ({zone})" if reached else "the beginning"
        whose = _lines_of(account, figures.accounts)
        sentence = f"Reconcile {whose}: no run covers the time from {since}."
        sentence += f" The daily pull failed: {error}" if error else ""
        tasks.append(Task(Need.LISTING, sentence, account))
    return tasks


def _lines_of(account: str, accounts: Collection[str]) -> str:
    return f"the lines of the account {account}" if len(accounts) > 1 else "the provider's lines"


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
        cases = "1 open case" if open_cases == 1 else f"{open_cases:,} open cases"
        yield Task(Need.RESOLUTION, f"Resolve {cases}.")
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


def balances_to_do(
    checks: Sequence[BalanceCheck], accounts: Collection[str], zone: tzinfo
) -> Iterator[Task]:
    for check in filter(lambda each: each.is_faulty, checks):
        stated, ours = (Money(check.stated - n, check.currency) for n in (0, check.difference))
        yield Task(
            Need.LISTING,
            f"Explain the balance of provider account {check.provider_account}: on "
            f"{check.compared_at.astimezone(zone).date()} the provider stated {stated}, and the "
            f"books come to {ours}. Pull the period again, then run payonce audit.",
            check.provider_account,
        )
    for account in dict.fromkeys(each.provider_account for each in checks if each.is_out_of_date):
        yield Task(
            Need.LISTING,
            f"Pull {_lines_of(account, accounts)} again: a run has changed the books since they "
            "were compared with its balance.",
            account,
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


def gaps(finished: Sequence[Run], figures: Figures) -> Iterator[str]:
    """Only complete listings, end to end, can show that the provider holds nothing else."""
    period = figures.period
    complete = [run for run in finished if any(file.is_complete for file in run.files)]
    for account in figures.covered:
        own = (_span(run) for run in complete if run.provider_account == account)
        if (reached := reach(own, period.start or 0)) >= (period.end or reached + 1):
            continue
        local = in_zone(reached, period.zone).isoformat(timespec="seconds")
        since = local.replace("+00:00", "Z") if reached else "the beginning"
        of = f" of the account {account}" if len(figures.accounts) > 1 else ""
        yield (
            f"No complete listing{of} covers the time from {since}: the provider may hold other "
            "lines."
        )
