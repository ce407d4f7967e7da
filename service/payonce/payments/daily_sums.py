"""Sums of the ledger by day, so that reading it takes no longer as it grows.

Postings never change, so neither does a sum of them. Once a merchant has a full *block* of postings
that are not summed, a worker adds a row for each day and route in it. Readers take those rows, and
sum the postings after the last block by themselves. Taking a payment writes nothing here.

A row also has the positions between which its postings lie. That finds a day's postings without an
index, which every payment would have to pay for.
"""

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

from payonce.background import TaskPool
from payonce.db.bulk import Given, columns_of, inserting_given
from payonce.db.port import Database, Row, Statement
from payonce.db.schema import daily_sums as stored
from payonce.db.schema import postings
from payonce.kernel.audit import Finding, Scope
from payonce.kernel.binding import list_merchants
from payonce.kernel.execute import Kernel
from payonce.periods import Period
from payonce_model.core.time import SECOND, Instant

# A reader sums up to this many, in a few milliseconds.
BLOCK_POSTINGS = 4096
SUM_EVERY = 10 * SECOND
MAX_POSITION = 2**63 - 1
# A period's postings are read as at most this many ranges of positions.
MAX_RANGES = 16

# The table also holds the postings of pools, whose accounts are named `pool:bucket`. They count
# stock, uses and stored value, and are no part of the money at the provider.
IS_POOLED = postings.c.source.contains(":")

_ROUTE = ("provider_account", "currency", "movement", "source", "destination")
_COLUMNS = list(stored.c)[1:]
_ADD = Statement(inserting_given(stored, "merchant_id").on_conflict_do_nothing())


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


async def sums_as_of(database: Database, merchant_id: str, as_of: Instant) -> Subquery:
    """Of the postings written up to and including `as_of`. A block that it cuts is summed anew."""
    last_block = (await database.query(_last_block(merchant_id)))[0][0]
    ours = stored.c.merchant_id == merchant_id, stored.c.block <= last_block, stored.c.source != ""
    blocks = select(stored.c.block, func.min(stored.c.first_position), stored.c.block.label("last"))
    is_cut = (
        func.min(stored.c.first_created_at) <= as_of,
        func.max(stored.c.last_created_at) > as_of,
    )
    cut = _ranges(
        await database.query(blocks.where(*ours).group_by(stored.c.block).having(*is_cut))
    )
    whole = select(*_COLUMNS).where(*ours, stored.c.last_created_at <= as_of)
    whole = whole.where(*(~stored.c.block.between(*each) for each in cut))
    anew = (
        _summing(merchant_id, first - 1, last, postings.c.created_at <= as_of)
        for first, last in (*cut, (last_block + 1, MAX_POSITION))
    )
    return union_all(whole, *anew).subquery("sums")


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
        sums = [tuple(each) for each in await database.query(_summing(merchant_id, after, row[0]))]
        values = Given.values(columns_of(sums)) | {"merchant_id": merchant_id}
        await database.write([(_ADD, values)])
    return True


class Summing:
    """Keeps every merchant's sums up to date, a few blocks at a time."""

    BLOCKS_AT_ONCE = 10

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._due_at: Instant = 0
        self._behind: list[str] = []
        self.pool = TaskPool(0)  # it starts no jobs

    async def run_once(self) -> None:
        database, now = self._kernel.database, self._kernel.clock()
        # A time further off than its interval was set by a clock that has since gone back.
        if not self._behind and not now < self._due_at <= now + SUM_EVERY:
            self._behind, self._due_at = await list_merchants(database), now + SUM_EVERY
        for _ in range(self.BLOCKS_AT_ONCE):
            if self._behind and not await add_block(database, self._behind[-1]):
                self._behind.pop()


async def check(scope: Scope) -> AsyncIterator[Finding]:
    """Sums every block again."""
    stream, after = scope.snapshot.stream, 0
    blocks = scope.select(stored, stored.c.block).distinct().order_by(stored.c.block)
    for block in [row[0] async for row in stream(blocks)]:
        found, expected = [
            {tuple(row) async for row in stream(query)}
            for query in (
                scope.select(stored, *_COLUMNS).where(stored.c.block == block),
                _summing(scope.merchant_id, after, block),
            )
        ]
        if found != expected:
            about = f"the sums of the postings up to pst_{block}"
            sides = (sorted(map(str, rows)) for rows in (found - expected, expected - found))
            yield Finding("sums_match", scope.merchant_id, about, *sides)
        after = block
