"""The search index, which is the same on both databases: a row for each term of each record.

A term's rows are in the order of their records' positions, so the newest matches are read first,
however many there are. Neither database's own full-text index would do for both: PostgreSQL's
gathers every match before it sorts them, and the two split words differently.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cache
from hashlib import blake2s
from itertools import groupby
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Column, ColumnElement, Select, Table, bindparam, func, or_, select, true

from payonce.codec import to_text
from payonce.db.paging import Page, Window, position_of, within
from payonce.db.port import TEXT, Database, Row, Statement, Write
from payonce.db.schema import search_changes, search_terms

Item = TypeVar("Item")

# A longer word ends in a digest, since an index limits the size of its entries.
MAX_WORD = 64
# How many positions one round of a search reads of each term.
FIRST_BATCH, LARGEST_BATCH = 128, 16_384
MAX_KINDS = 1000

_ASCII_WORD = re.compile("[a-z0-9]+")
_LAST_CHARACTER = "\U0010ffff"
_CHANGE = Statement(
    search_changes.insert().values(
        {c.name: bindparam(c.name, type_=TEXT) for c in search_changes.c}
    )
)


def fold(text: str) -> str:
    """The same for any case. Turkish pairs its capitals with i in another way, so all are one."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return folded.replace("i\N{COMBINING DOT ABOVE}", "i").replace("\u0131", "i")


def words_of(text: str) -> list[str]:
    """Runs of letters and digits, with their marks. Any other term therefore has punctuation."""
    if text.isascii():
        words = _ASCII_WORD.findall(text.lower())
    else:
        runs = groupby(fold(text), lambda each: unicodedata.category(each)[0] in "LMN")
        words = ["".join(run) for is_word, run in runs if is_word]
    return [word if len(word) <= MAX_WORD else _shortened(word) for word in words]


def _shortened(word: str) -> str:
    return word[:MAX_WORD] + blake2s(word.encode(), digest_size=8).hexdigest()


def reindexing(merchant_id: str, table: Table, id: str, old: set[str], new: set[str]) -> Write:
    """It must come after the write that makes the row, whose position it looks up."""
    added, removed = (to_text(sorted(each)) if each else None for each in (new - old, old - new))
    row = {"merchant_id": merchant_id, "table_name": table.name, "id": id}
    return _CHANGE, row | {"added": added, "removed": removed}


class Filter(NamedTuple):
    """Rows that meet any of some conditions, for each of which an index gives their positions."""

    table: Table
    conditions: Sequence[ColumnElement[bool]]


def any_of(terms: Iterable[str]) -> Filter:
    return Filter(search_terms, [search_terms.c.term == term for term in sorted(set(terms))])


async def search_page(
    database: Database,
    table: Table,
    merchant_id: str,
    readings: Collection[tuple[Sequence[Filter], Window]],
    present: Callable[[Row], Item],
) -> Page[Item]:
    """Newest first, the rows that pass all the filters of any one reading of a query.

    The readings' windows may differ only in their periods.
    """
    found: dict[int, Row] = {}
    limit = 0
    for filters, window in readings:
        rows, limit = await _Search(database, table, merchant_id).run(filters, window), window.limit
        found |= {row["position"]: row for row in rows}
    newest = sorted(found, reverse=True)[:limit]
    return Page([present(found[position]) for position in newest], len(found) > limit)


class _Search:
    """It goes back in rounds. Each reads a batch of whichever filter is the rarest just there, and
    looks those positions up in the others. So a common word costs no more than a rare one.
    """

    def __init__(self, database: Database, table: Table, merchant_id: str) -> None:
        self._database, self._table, self._merchant_id = database, table, merchant_id

    async def run(self, filters: Sequence[Filter], window: Window) -> list[Row]:
        """One more than the limit, if there are more."""
        filters = filters or [Filter(self._table, [true()])]
        if not all(each.conditions for each in filters):
            return []
        first, last = 0, await self._database.horizon(self._merchant_id)
        if cursor := window.starting_after:
            last = await position_of(self._database, self._table, self._merchant_id, cursor) - 1
        rows: list[Row] = []
        size = FIRST_BATCH
        while first <= last:
            reaches = await self._reaches(filters, first, last, size)
            start = min(reaches)
            positions = await self._matches(filters, reaches.index(start), start, last)
            rows += await self._rows(positions, replace(window, limit=window.limit - len(rows)))
            if len(rows) > window.limit:
                break
            last = start - 1
            # This reads an index entry for each row of the period, so the first round goes without.
            if size == FIRST_BATCH and first <= last and within(self._table, window):
                first, last = await self._bounds(window, last)
                size *= 2
            else:
                size = min(4 * size, LARGEST_BATCH)
        return rows

    def _positions(self, table: Table, *conditions: ColumnElement[bool]) -> Select[Any]:
        return select(table.c.position).where(table.c.merchant_id == self._merchant_id, *conditions)

    async def _reaches(
        self, filters: Sequence[Filter], first: int, last: int, size: int
    ) -> list[int]:
        """How far back a batch of each filter goes."""
        ends = [
            self._positions(table, condition, table.c.position.between(first, last))
            .order_by(table.c.position.desc())
            .offset(size)
            .limit(1)
            .scalar_subquery()
            for table, conditions in filters
            for condition in conditions
        ]
        found = iter((await self._database.query(select(*ends)))[0])
        return [max(next(found) or first for _ in each.conditions) for each in filters]

    async def _matches(
        self, filters: Sequence[Filter], rarest: int, first: int, last: int
    ) -> list[int]:
        table, conditions = filters[rarest]
        in_range = table.c.position.between(first, last)
        one, *more = (self._positions(table, each, in_range) for each in conditions)
        batch = (one.union(*more) if more else one).subquery("batch")
        # Not EXISTS, which PostgreSQL may turn into a join that reads all of a common term.
        passes = [
            or_(
                *(
                    self._positions(other.table, each, other.table.c.position == batch.c.position)
                    .scalar_subquery()
                    .is_not(None)
                    for each in other.conditions
                )
            )
            for number, other in enumerate(filters)
            if number != rarest
        ]
        rows = await self._database.query(select(batch.c.position).where(*passes))
        return sorted((row[0] for row in rows), reverse=True)

    async def _rows(self, positions: Sequence[int], window: Window) -> list[Row]:
        table, period = self._table, within(self._table, window, by_index=False)
        rows: list[Row] = []
        ours = [table.c.merchant_id == self._merchant_id]
        if positions and "kind" in table.c:
            # Its index of positions begins with the kind.
            kinds = await completions(
                self._database, self._merchant_id, table.c.kind, "", MAX_KINDS
            )
            ours.append(table.c.kind.in_(kinds))
        step = max(window.limit + 1, 4 * FIRST_BATCH if period else 0)
        for start in range(0, len(positions), step):
            are_next = table.c.position.in_(positions[start : start + step])
            query = select(table).where(*ours, are_next, *period)
            newest = query.order_by((table.c.position + 0).desc()).limit(window.limit + 1)
            rows += await self._database.query(newest)
            if len(rows) > window.limit:
                break
        return rows[: window.limit + 1]

    async def _bounds(self, window: Window, last: int) -> tuple[int, int]:
        """The first and last positions of the period's rows. Adding 0 picks the index by time."""
        position = self._table.c.position + 0
        in_period = self._positions(self._table, *within(self._table, window), position <= last)
        query = in_period.with_only_columns(func.min(position), func.max(position))
        ((lowest, highest),) = await self._database.query(query)
        return (1, 0) if lowest is None else (lowest, highest)


async def completions(
    database: Database, merchant_id: str, column: Column[str], beginning: str, limit: int
) -> list[str]:
    """The first values that begin so. Each takes one step in an index, however many rows it has."""
    values = {"first": beginning, "end": beginning + _LAST_CHARACTER, "limit": limit}
    rows = await database.query(_completing(column), values | {"merchant": merchant_id})
    return [row[0] for row in rows if row[0]]


@cache
def _completing(column: Column[str]) -> Statement:
    def first(condition: ColumnElement[bool]) -> Any:
        ours = column.table.c.merchant_id == bindparam("merchant")
        query = select(column).where(ours, condition, column < bindparam("end"))
        return query.order_by(column).limit(1).scalar_subquery()

    batch = select(first(column >= bindparam("first")).label("value")).cte("batch", recursive=True)
    batch = batch.union_all(select(first(column > batch.c.value)).where(batch.c.value.is_not(None)))
    return Statement(select(batch).limit(bindparam("limit")))
