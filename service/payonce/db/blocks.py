"""Summaries of the listed tables, so that a list can pass over rows without reading them.

A worker divides each table's rows into *blocks*, in the order of their positions. A block's summary
says when its rows were made. Rows may also have *labels*, such as an event's type, and there is a
summary for each label that occurs in the block. An index would do the same, but every payment would
pay for it in time and in bytes.

A row's time and labels never change, so neither does a summary.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from sqlalchemy import Table, bindparam, func, select

from payonce.db.port import Database, Statement, inserting
from payonce.db.schema import block_summaries as summaries

# The label that every row has.
ANY = ""

_MERCHANT = bindparam("merchant")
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


def labels_for(**wanted: object) -> tuple[str, ...]:
    return tuple(f"{name}={value}" for name, value in wanted.items() if value is not None)


async def last_block(database: Database, table: Table, merchant_id: str) -> int:
    """A block is named by its last position, so the summaries are complete up to this one."""
    values = {"merchant": merchant_id, "table": table.name, "label": ANY}
    row = await database.get(_LAST_BLOCK, values)
    return int(row[0]) if row else 0


async def summarize_block(database: Database, summarized: Summarized, merchant_id: str) -> bool:
    """Returns whether there was a full one. Workers that race find the same, and write it once."""
    table, labels = summarized.table, summarized.labels
    find_end, group = _statements(summarized)
    values = {"merchant": merchant_id, "after": await last_block(database, table, merchant_id)}
    if not await database.query(find_end, values | {"horizon": 2**63 - 1}):
        return False
    # Above the horizon, a commit that is still open could yet put a row among these.
    horizon = await database.horizon(merchant_id)
    for (block,) in await database.query(find_end, values | {"horizon": horizon}):
        spans: dict[str, list[Sequence[int]]] = {}
        for row in await database.query(group, values | {"horizon": block}):
            cells = list(row)
            for label in {ANY, *labels(*cells[4:])}:
                spans.setdefault(label, []).append(cells[:4])
        names = {"merchant_id": merchant_id, "table_name": table.name, "block": block}
        rows = (names | {"label": label} | _covering(spans[label]) for label in sorted(spans))
        await database.write([(_ADD, row) for row in rows])
    return True


def _covering(spans: Sequence[Sequence[int]]) -> dict[str, int]:
    firsts, lasts, earliest, latest = zip(*spans, strict=True)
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
