"""A month of the merchant's days: which are closed, and what each waits for.

It reads the daily sums, the locks, the runs, the payouts and the open cases, and no payment's
postings, so it takes no longer as the books grow. Only a day's report compares each payment with
its lines, so a day that waits for nothing here can still have something left to do.
"""

from calendar import monthrange
from collections import Counter
from dataclasses import dataclass, field
from datetime import date, tzinfo
from typing import NamedTuple

from sqlalchemy import func, select

from payonce.books import to_do
from payonce.books.locks import lock_over, read_locks
from payonce.books.period_cases import CASE_AT, IS_ABOUT_A_PAYOUT
from payonce.books.to_do import Need
from payonce.db.paging import matching
from payonce.db.port import Database
from payonce.db.schema import cases, payouts, postings
from payonce.kernel.execute import Kernel
from payonce.payments.daily_sums import all_sums
from payonce.periods import ONE_DAY, Period, day_of, start_of
from payonce.settlement.payout_queries import payout_view, payouts_where
from payonce.settlement.payouts import bank_proof_of
from payonce_model.core.ledger import Account, Movement
from payonce_model.core.time import MINUTE
from payonce_model.lifecycles.reconciliation_run import FINISHED, NEEDS_CONFIRMATION

# Every zone's midnight falls on a quarter of an hour.
_QUARTER = 15 * MINUTE


@dataclass(slots=True)
class Day:
    date: date
    is_closed: bool
    has_ended: bool
    # By currency, the one with the most captures first.
    captured: dict[str, int] = field(default_factory=dict)
    needs: set[Need] = field(default_factory=set)
    open_cases: int = 0


class Month(NamedTuple):
    # From the merchant's first day to today.
    days: dict[date, Day]
    today: date
    closed_through: date | None
    first_open: date


def last_of_month(day: date) -> date:
    return day.replace(day=monthrange(day.year, day.month)[1])


async def read_month(kernel: Kernel, merchant_id: str, first: date) -> Month:
    database, zone = kernel.database, kernel.time_zone(merchant_id)
    today, locks = day_of(kernel.clock(), zone), await read_locks(database, merchant_id)
    began_on = await _first_day(database, merchant_id, zone)
    dates = (first + ONE_DAY * number for number in range(last_of_month(first).day))
    days = {
        each: Day(each, lock_over(locks, each) is not None, each < today)
        for each in dates
        if began_on <= each <= today
    }
    if days:
        await _add_captures(database, merchant_id, days)
        await _add_runs(database, merchant_id, days, zone)
        await _add_cases(database, merchant_id, days, zone)
        await _add_payouts(database, merchant_id, days)
    through = date.fromisoformat(locks[-1].id) if locks else None
    return Month(days, today, through, max(began_on, through + ONE_DAY) if through else began_on)


async def _first_day(database: Database, merchant_id: str, zone: tzinfo) -> date:
    """A file can list lines from before the merchant joined."""
    async with database.snapshot() as snapshot:
        earliest = select(func.min(all_sums(merchant_id).c.accounting_date))
        posted_on = await to_do.first_value(snapshot, earliest)
        joined_on = await to_do.joined_on(snapshot, merchant_id, zone)
    return min(joined_on, date.fromisoformat(posted_on)) if posted_on else joined_on


async def _add_captures(database: Database, merchant_id: str, days: dict[date, Day]) -> None:
    sums = all_sums(merchant_id).c
    groups = sums.accounting_date, sums.currency
    query = select(*groups, func.sum(sums.amount)).group_by(*groups)
    query = query.where(sums.movement == Movement.CAPTURE.value)
    query = query.where(sums.accounting_date.in_([*map(str, days)]))
    for row in await database.query(query.order_by(func.sum(sums.postings).desc(), sums.currency)):
        days[date.fromisoformat(row[0])].captured[row[1]] = int(row[2])


async def _add_runs(
    database: Database, merchant_id: str, days: dict[date, Day], zone: tzinfo
) -> None:
    month = Period.of_days(min(days), max(days), zone)
    async with database.snapshot() as snapshot:
        finished = await to_do.runs_meeting(snapshot, merchant_id, month, FINISHED)
        waiting = await to_do.runs_meeting(snapshot, merchant_id, month, NEEDS_CONFIRMATION)
    for day in days.values():
        start, end = start_of(day.date, zone), start_of(day.date + ONE_DAY, zone)
        if day.has_ended and not day.is_closed and to_do.covered_until(finished, start) < end:
            day.needs.add(Need.LISTING)
        if not day.is_closed and any(to_do.meets(run, start, end) for run in waiting):
            day.needs.add(Need.RUN_CONFIRMATION)


async def _add_cases(
    database: Database, merchant_id: str, days: dict[date, Day], zone: tzinfo
) -> None:
    is_open = matching(cases, merchant_id=merchant_id, state="open")
    each = select((CASE_AT // _QUARTER).label("at")).where(*is_open, ~IS_ABOUT_A_PAYOUT).subquery()
    for row in await database.query(select(each.c.at, func.count()).group_by(each.c.at)):
        if day := days.get(day_of(row[0] * _QUARTER, zone)):
            day.open_cases += row[1]


async def _add_payouts(database: Database, merchant_id: str, days: dict[date, Day]) -> None:
    """The sums say between which positions a day's payouts were posted."""
    sums, bank = all_sums(merchant_id).c, Account.BANK.value
    spans = select(sums.accounting_date, sums.first_position, sums.last_position).where(
        sums.accounting_date.in_([*map(str, days)]),
        (sums.source == bank) | (sums.destination == bank),
    )
    posted: dict[str, set[date]] = {}
    for day, first, last in await database.query(spans):
        query = select(postings.c.cause_id).where(
            *matching(postings, merchant_id=merchant_id, accounting_date=day),
            postings.c.position.between(first, last),
            (postings.c.source == bank) | (postings.c.destination == bank),
        )
        for (payout_id,) in await database.query(query):
            posted.setdefault(payout_id, set()).add(date.fromisoformat(day))
    is_open = matching(cases, merchant_id=merchant_id, state="open")
    about = select(cases.c.subject).where(*is_open, cases.c.subject.in_(posted))
    open_cases = Counter(row[0] for row in await database.query(about))
    for payout in await payouts_where(database, merchant_id, payouts.c.id.in_(posted)):
        tasks: list[to_do.Task] = []
        if payout.credit is None:
            proof = await bank_proof_of(database, merchant_id, payout)
            tasks += to_do.payout_to_do(payout_view(payout), proof.status)
        for day in posted[payout.id]:
            days[day].needs.update(task.need for task in tasks)
            days[day].open_cases += open_cases[payout.id]
