"""Summaries of the listed tables, so that a list can pass over rows without reading them.

A worker divides each table's rows into *blocks*, in the order of their positions. A block's summary
says when its rows were made. Rows may also have *labels*, such as an event's type, and there is a
summary for each label that occurs in the block. An index would do the same, but every payment would
pay for it in time and in bytes.

A row's time and labels never change, so neither does a summary.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    FromClause,
    String,
    Table,
    bindparam,
    exists,
    func,
    select,
)

from payonce.db.port import Database, Statement, inserting
from payonce.db.schema import block_summaries as summaries

# The label that every row has.
ANY = ""
# Most pages are filled by their first few blocks.
FIRST_BATCH = 8
# Reading the rows between two ranges that are this near costs less than another query.
NEAR_POSITIONS = 500
_LARGEST = 2**63 - 1

_MERCHANT = bindparam("merchant", type_=String)
_ADD = Statement(inserting(summaries).on_conflict_do_nothing())
_LAST_BLOCK = Statement(
    select(summaries.c.block)
    .where(summaries.c.merchant_id == _MERCHANT, summaries.c.table_name == bindparam("table"))
    .where(summaries.c.label == bindparam("label"))
    .order_by(summaries.c.block.desc())
    .limit(bindparam("one", 1))
)


class Summarized(NamedTuple):
    table: Table
    # A row's labels, from the values of these columns.
    columns: tuple[str, ...] = ()
    labels: Callable[..., Iterable[str]] = tuple
    # A list may read a whole block, and every summary. So a small table has small blocks.
    rows: int = 1024


@lru_cache(maxsize=1024)
def labels_for(**wanted: object) -> tuple[str, ...]:
    return tuple(f"{name}={value}" for name, value in wanted.items() if value is not None)


async def last_block(database: Database, table: Table, merchant_id: str) -> int:
    """A block is named by its last position, so the summaries are complete up to this one."""
    values = {"merchant": merchant_id, "table": table.name, "label": ANY}
    row = await database.get(_LAST_BLOCK, values)
    return int(row[0]) if row else 0


class Sought(NamedTuple):
    table: Table
    merchant_id: str
    labels: tuple[str, ...]
    created_from: int | None
    created_before: int | None
    oldest_first: bool


async def ranges_of(
    database: Database, sought: Sought, first: int, last: int
) -> AsyncIterator[tuple[int, int]]:
    """In the list's order, the ranges of positions between two that may have the rows sought."""
    summarized = await last_block(database, sought.table, sought.merchant_id)
    rest = [(max(first, summarized + 1), last)] if last > summarized else []
    if rest and not sought.oldest_first:
        yield rest.pop()
    labels = sought.labels or (ANY,)
    values: dict[str, object] = {f"label_{n}": label for n, label in enumerate(labels)}
    values |= {"merchant": sought.merchant_id, "table": sought.table.name}
    values["from"] = -_LARGEST if sought.created_from is None else sought.created_from
    values["to"] = _LARGEST if sought.created_before is None else sought.created_before
    finding, size, last = (
        _finding(len(labels), sought.oldest_first),
        FIRST_BATCH,
        min(last, summarized),
    )
    while first <= last:
        rows = await database.query(finding, values | {"first": first, "last": last, "limit": size})
        joined = _joined(sorted((max(row[0], first), min(row[1], last)) for row in rows))
        for each in joined if sought.oldest_first else reversed(joined):
            yield each
        if len(rows) < size:
            break
        first, last = (
            (joined[-1][1] + 1, last) if sought.oldest_first else (first, joined[0][0] - 1)
        )
        size *= 16
    for each in rest:
        yield each


def _joined(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for first, last in ranges:
        is_near = joined and first - joined[-1][1] <= NEAR_POSITIONS
        joined.append((joined.pop()[0] if is_near else first, last))
    return joined


@cache
def _finding(labels: int, oldest_first: bool) -> Statement:
    """The first label's positions, in each block that has all the labels and rows of the period."""

    def labelled(table: FromClause, number: int) -> list[ColumnElement[bool]]:
        ours = table.c.merchant_id == _MERCHANT, table.c.table_name == bindparam("table")
        return [*ours, table.c.label == bindparam(f"label_{number}")]

    own, other, first = summaries.c, summaries.alias("other"), bindparam("first", type_=BigInteger)
    query = select(own.first_position, own.last_position).where(
        *labelled(summaries, 0),
        *(
            exists().where(*labelled(other, n), other.c.block == own.block)
            for n in range(1, labels)
        ),
        own.block >= first,
        own.last_position >= first,
        own.first_position <= bindparam("last"),
        own.last_created_at >= bindparam("from"),
        own.first_created_at < bindparam("to"),
    )
    in_order = query.order_by(own.block if oldest_first else own.block.desc())
    return Statement(in_order.limit(bindparam("limit")))


async def summarize_block(database: Database, summarized: Summarized, merchant_id: str) -> bool:
    """Returns whether there was a full one. Workers that race find the same, and write it once."""
    table, labels = summarized.table, summarized.labels
    find_end, group = _statements(summarized)
    after = await last_block(database, table, merchant_id)
    values = {"merchant": merchant_id, "after": after}
    if not await database.query(find_end, values | {"horizon": _LARGEST}):
        return False
    # Above the horizon, a commit that is still open could yet put a row among these.
    horizon = await database.horizon(merchant_id)
    for (block,) in await database.query(find_end, values | {"horizon": horizon}):
        spans = defaultdict[str, list[Sequence[int]]](list)
        for row in await database.query(group, values | {"horizon": block}):
            cells = tuple(row)
            for label in (ANY, *labels(*cells[4:])):
                spans[label].append(cells)
        # From where the last block ended, so that blocks that follow each other are read together.
        spans[ANY].append((after + 1, *spans[ANY][0][1:]))
        names = {"merchant_id": merchant_id, "table_name": table.name, "block": block}
        rows = (names | {"label": label} | _covering(spans[label]) for label in sorted(spans))
        await database.write([(_ADD, row) for row in rows])
    return True


def _covering(spans: Sequence[Sequence[int]]) -> dict[str, int]:
    firsts, lasts, earliest, latest, *_ = zip(*spans, strict=True)
    positions = {"first_position": min(firsts), "last_position": max(lasts)}
    return positions | {"first_created_at": min(earliest), "last_created_at": max(latest)}


@cache
def _statements(summarized: Summarized) -> tuple[Statement, Statement]:
    table, columns, _, rows = summarized
    position, time = table.c.position, table.c.created_at
    between = position > bindparam("after"), position <= bindparam("horizon")
    ours = select(position).where(table.c.merchant_id == _MERCHANT, *between)
    spans = [end(each) for each in (position, time) for end in (func.min, func.max)]
    groups = [table.c[name] for name in columns]
    return (
        Statement(ours.order_by(position).offset(rows - 1).limit(1)),
        Statement(ours.with_only_columns(*spans, *groups).group_by(*groups)),
    )
