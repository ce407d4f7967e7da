"""Sums of the ledger by day, so that reading it takes no longer as it grows.

Postings never change, so neither does a sum of them. Once a merchant has a full *block* of postings
that are not summed, a worker adds a row for each day and route in it. Readers take those rows, and
sum the postings after the last block by themselves. Taking a payment writes nothing here.

Each block also has *running sums*, of every posting up to its end. A balance reads only the last.

A row also has the positions between which its postings lie. That finds a day's postings without an
index, which every payment would have to pay for.
"""

from collections import Counter
from collections.abc import AsyncIterator, Iterable
from itertools import pairwise
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Select,
    Subquery,
    case,
    cast,
    func,
    literal,
    select,
    union_all,
)

from payonce.background import TaskPool, Timer
from payonce.db.bulk import Given, columns_of, inserting_given
from payonce.db.port import Database, Row, Snapshot, Statement
from payonce.db.schema import daily_sums as stored
from payonce.db.schema import postings, running_sums
from payonce.kernel.binding import list_merchants
from payonce.kernel.execute import Kernel
from payonce.kernel.summaries import summarize
from payonce.periods import Period
from payonce_model.core.time import SECOND, Instant

# A reader sums up to this many, in a few milliseconds.
BLOCK_POSTINGS = 2048
SUM_EVERY = 10 * SECOND
MAX_POSITION = 2**63 - 1
# A period's postings are read as at most this many ranges of positions.
MAX_RANGES = 16

# The table also holds the postings of pools, whose accounts are named `pool:bucket`. They count
# stock, uses and stored value, and are no part of the money at the provider.
IS_POOLED = postings.c.source.contains(":")

_ROUTE = ("provider_account", "currency", "movement", "source", "destination")
_COLUMNS = list(stored.c)[1:]
_TOTAL = (*_ROUTE, "amount", "postings")
_ADD = [
    Statement(inserting_given(table, "merchant_id").on_conflict_do_nothing())
    for table in (stored, running_sums)
]


def _summing(
    merchant_id: str, after: Any, last: int, *where: ColumnElement[bool]
) -> "Select[*tuple[Any, ...]]":
    """The postings between two positions, as rows of the table. All pools have one blank route."""
    route = (case((IS_POOLED, ""), else_=postings.c[name]).label(name) for name in _ROUTE)
    amount = case((IS_POOLED, 0), else_=postings.c.amount).label("amount")
    # Given only a lower bound that it cannot see, PostgreSQL would read the whole table.
    between = postings.c.position > after, postings.c.position <= last
    each = (
        select(*postings.c["accounting_date", "position", "created_at"], *route, amount)
        .where(postings.c.merchant_id == merchant_id, *between, *where)
        .subquery("posting")
    ).c
    groups = each.accounting_date, *(each[name] for name in _ROUTE)
    return select(
        literal(last, BigInteger).label("block"),
        *groups,
        cast(func.sum(each.amount), BigInteger).label("amount"),
        func.count().label("postings"),
        func.min(each.position).label("first_position"),
        func.max(each.position).label("last_position"),
        func.min(each.created_at).label("first_created_at"),
        func.max(each.created_at).label("last_created_at"),
    ).group_by(*groups)


def _last_block(merchant_id: str) -> Select[Any]:
    """A block is named by its last position, so the sums are complete up to this one."""
    last = func.coalesce(func.max(stored.c.block), 0)
    return select(last).where(stored.c.merchant_id == merchant_id).correlate(None)


def all_sums(merchant_id: str) -> Subquery:
    """Of all the merchant's postings. A day and route can have several rows."""
    summed = select(*_COLUMNS).where(stored.c.merchant_id == merchant_id)
    rest = _summing(merchant_id, _last_block(merchant_id).scalar_subquery(), MAX_POSITION)
    return union_all(summed, rest).subquery("sums")


def totals(merchant_id: str) -> Subquery:
    """Of all the merchant's postings, without their days. A route can have several rows."""
    last = _last_block(merchant_id).scalar_subquery()
    return _totals(merchant_id, last, _summing(merchant_id, last, MAX_POSITION))


async def totals_as_of(database: Database, merchant_id: str, as_of: Instant) -> Subquery:
    """Of the postings written up to and including `as_of`. Blocks that it cuts are summed anew."""
    ours, block = stored.c.merchant_id == merchant_id, stored.c.block

    async def last_block(*where: ColumnElement[bool]) -> int:
        rows = await database.query(
            select(block).where(ours, *where).order_by(block.desc()).limit(1)
        )
        return int(rows[0][0]) if rows else 0

    last = await last_block()
    # Blocks up to `before` are wholly earlier, and those after `until` wholly later.
    later = select(block).where(ours, stored.c.last_created_at > as_of).order_by(block).limit(1)
    first_later = min([last + 1, *(row[0] for row in await database.query(later))])
    before = await last_block(block < first_later)
    until = await last_block(block <= last, stored.c.first_created_at <= as_of)
    between = ours, block > before, block <= until, stored.c.source != ""
    spans = select(block, func.min(stored.c.first_position), block.label("last")).where(*between)
    is_cut = (
        func.min(stored.c.first_created_at) <= as_of,
        func.max(stored.c.last_created_at) > as_of,
    )
    cut = _ranges(await database.query(spans.group_by(block).having(*is_cut)))
    whole = select(*_COLUMNS).where(*between, stored.c.last_created_at <= as_of)
    whole = whole.where(*(~block.between(*each) for each in cut))
    anew = (
        _summing(merchant_id, max(first - 1, before), end, postings.c.created_at <= as_of)
        for first, end in (*cut, (last + 1, MAX_POSITION))
    )
    return _totals(merchant_id, before, whole, *anew)


def _totals(merchant_id: str, block: Any, *later: "Select[*tuple[Any, ...]]") -> Subquery:
    rest = (select(*each.subquery().c[_TOTAL]) for each in later)
    return union_all(_running(merchant_id, block), *rest).subquery("sums")


def _running(merchant_id: str, block: Any) -> "Select[*tuple[Any, ...]]":
    ours = running_sums.c.merchant_id == merchant_id, running_sums.c.block == block
    return select(*running_sums.c[_TOTAL]).where(*ours)


def _carried_on(before: Iterable[Row], sums: Iterable[Row]) -> list[tuple[Any, ...]]:
    """The running sums after one more block."""
    amounts, counts = Counter[tuple[str, ...]](), Counter[tuple[str, ...]]()
    for row in (*before, *sums):
        route = tuple(row[name] for name in _ROUTE)
        amounts[route] += row["amount"]
        counts[route] += row["postings"]
    return [(*route, amounts[route], counts[route]) for route in sorted(counts)]


# Finding a period's postings.


def spans_of(merchant_id: str, period: Period) -> Select[Any]:
    """Each row is a day, and two positions between which some of its postings lie. In order."""
    sums = all_sums(merchant_id).c
    first, last = func.min(sums.first_position), func.max(sums.last_position)
    query = select(sums.accounting_date, first, last).where(*_on_days(sums, period))
    return query.group_by(sums.accounting_date, sums.block).order_by(sums.accounting_date, first)


def _on_days(columns: Any, period: Period) -> list[ColumnElement[bool]]:
    day = columns.accounting_date
    return [
        *([day >= str(period.first_day)] if period.first_day else []),
        *([day <= str(period.last_day)] if period.last_day else []),
    ]


def is_in(period: Period) -> list[ColumnElement[bool]]:
    """By accounting date. A day that the period cuts is divided by when the money moved."""
    day, at = postings.c.accounting_date, postings.c.occurred_at
    conditions = _on_days(postings.c, period)
    if period.starts_within_a_day:
        conditions.append((day > str(period.first_day)) | (at >= period.start))
    if period.ends_within_a_day:
        conditions.append((day < str(period.last_day)) | (at < period.end))
    return conditions


def postings_in(merchant_id: str, period: Period, spans: Iterable[Row]) -> Subquery:
    """The period's postings, without those of pools, given the rows of `spans_of`."""
    ours = select(postings).where(postings.c.merchant_id == merchant_id, ~IS_POOLED, *is_in(period))
    parts = (ours.where(postings.c.position.between(*each)) for each in _ranges(spans))
    return union_all(*parts).subquery("period")


def _ranges(spans: Iterable[Row]) -> list[tuple[int, int]]:
    """A few that hold all the spans, and leave out the widest gaps between them."""
    merged = [(0, 0)]
    for first, last in sorted((span[1], span[2]) for span in spans):
        if first - merged[-1][1] > BLOCK_POSTINGS:
            merged.append((first, last))
        else:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
    gaps = [(one[1], other[0]) for one, other in pairwise(merged)]
    widest = sorted(sorted(gaps, key=lambda gap: gap[0] - gap[1])[: MAX_RANGES - 1])
    edges = [0, *(edge for gap in widest for edge in gap), merged[-1][1]]
    return list(zip(edges[::2], edges[1::2], strict=True))


# Writing them, and checking them.


async def add_block(database: Database, merchant_id: str) -> bool:
    """Returns whether there was a full one. Workers that race sum the same, and write it once."""
    after = (await database.query(_last_block(merchant_id)))[0][0]
    unsummed = postings.c.merchant_id == merchant_id, postings.c.position > after
    end = select(postings.c.position).where(*unsummed).order_by(postings.c.position)
    end = end.offset(BLOCK_POSTINGS - 1).limit(1)
    if not await database.query(end):
        return False
    # Above the horizon, a commit that is still open could yet put a posting among these.
    horizon = await database.horizon(merchant_id)
    for row in await database.query(end.where(postings.c.position <= horizon)):
        sums = await database.query(_summing(merchant_id, after, row[0]))
        running = _carried_on(await database.query(_running(merchant_id, after)), sums)
        new = [tuple(each) for each in sums], [(row[0], *each) for each in running]
        values = (Given.values(columns_of(rows)) | {"merchant_id": merchant_id} for rows in new)
        await database.write(list(zip(_ADD, values, strict=True)))
    return True


async def add_blocks(database: Database, merchant_id: str) -> bool:
    """Of the sums, and of the lists' summaries. Returns whether there may be more."""
    return await add_block(database, merchant_id) | await summarize(database, merchant_id)


class Summing:
    """Keeps every merchant's sums and summaries up to date, a few blocks at a time."""

    BLOCKS_AT_ONCE = 10

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._timer = Timer(SUM_EVERY)
        self._behind: list[str] = []
        self.pool = TaskPool(0)  # it starts no jobs

    async def run_once(self) -> None:
        database, now = self._kernel.database, self._kernel.clock()
        if not self._behind and self._timer.is_due(now):
            self._behind = await list_merchants(database)
            self._timer.set(now)
        for _ in range(self.BLOCKS_AT_ONCE):
            if self._behind and not await add_blocks(database, self._behind[-1]):
                self._behind.pop()


async def summed_again(
    snapshot: Snapshot, merchant_id: str
) -> AsyncIterator[tuple[int, set[object], set[object]]]:
    """Each block, with its stored rows and those that its postings give."""
    ours, after = select(*_COLUMNS).where(stored.c.merchant_id == merchant_id), 0
    blocks = ours.with_only_columns(stored.c.block).distinct().order_by(stored.c.block)
    for block in [row[0] async for row in snapshot.stream(blocks)]:
        daily, running, before, anew = [
            [row async for row in snapshot.stream(query)]
            for query in (
                ours.where(stored.c.block == block),
                _running(merchant_id, block),
                _running(merchant_id, after),
                _summing(merchant_id, after, block),
            )
        ]
        yield block, {*map(tuple, daily + running)}, {*map(tuple, anew), *_carried_on(before, anew)}
        after = block
