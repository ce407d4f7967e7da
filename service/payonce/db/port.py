"""What the rest of the service asks of a database, and how a statement is compiled for one."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from types import MappingProxyType
from typing import Any, Protocol, TypeAlias

from sqlalchemy import ClauseElement, Column, ColumnElement, Dialect, Table, Text, bindparam, func
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import GenericFunction
from sqlalchemy.util import LRUCache

# Compared byte by byte on both databases, so that they sort alike and as Python does.
TEXT = Text().with_variant(Text(collation="C"), "postgresql")

Values: TypeAlias = Mapping[str, Any]


class Row(Protocol):
    def __getitem__(self, key: str | int, /) -> Any: ...

    def __iter__(self) -> Iterator[Any]: ...


class Conflict(Exception):
    """Somebody else wrote first. Nothing was written: load and decide again."""


class Unavailable(Exception):
    """The database is busy, full or away. A write may or may not have been committed."""


@dataclass(frozen=True, eq=False)
class Statement:
    """A query that is compiled once and then runs straight on the driver."""

    clause: ClauseElement
    # A compare-and-set: if it changes no row, the whole write is a Conflict.
    must_change_row: bool = False
    # An update of a row that no other part of the same write inserts or updates.
    has_own_row: bool = False


Query: TypeAlias = ClauseElement | Statement
Write: TypeAlias = tuple[Statement, Values]


class Snapshot(Protocol):
    def stream(self, query: ClauseElement) -> AsyncIterator[Row]: ...


class Database(Protocol):
    async def write(self, writes: Sequence[Write]) -> None:
        """All or none, and on disk before it returns."""

    async def change(self, clause: Query, values: Values = ...) -> Sequence[Row]:
        """One statement that writes, with the rows that it returns."""

    async def get(self, statement: Statement, values: Values) -> Row | None:
        """One row, found by an index. It may have more columns, after those asked for."""

    async def query(self, query: Query, values: Values = ...) -> Sequence[Row]: ...

    async def horizon(self, merchant_id: str) -> int:
        """A position at or below which no row of this merchant's can still appear."""

    async def skip_to(self, position: int) -> None:
        """Later rows get positions above this one."""

    async def empty_log(self) -> bool:
        """Of the old rows that it holds, where that is ours to do. False if it is in use."""

    def snapshot(self) -> AbstractAsyncContextManager[Snapshot]:
        """The database as of one instant, for reading more than fits in memory."""

    async def close(self) -> None: ...


def inserting(table: Table, *omitted: str) -> postgresql.Insert:
    """An insert of every column, by its name. Both databases read ON CONFLICT alike."""
    columns = (column for column in table.columns if column.name not in omitted)
    return postgresql.insert(table).values({c.name: _value_for(c) for c in columns}).inline()


def _value_for(column: Column[Any]) -> ColumnElement[Any]:
    if column.name == "position":
        # The order in which rows are listed. Each database defines this function.
        return func.next_position(bindparam("merchant_id", type_=column.table.c.merchant_id.type))
    return bindparam(column.name, type_=column.type)


class first_open_date(GenericFunction[str]):  # noqa: N801
    """Of a merchant and a day: that day, or the first after it that is not locked."""

    type = TEXT
    inherit_cache = True


@compiles(first_open_date, "sqlite")
def _first_open_date(function: first_open_date, compiler: Any, **options: Any) -> str:
    """PostgreSQL has it as a function, which leaves writes free to be grouped."""
    merchant, day = (compiler.process(each, **options) for each in function.clauses)
    locks = f"SELECT max(open_from) FROM period_locks WHERE merchant_id = {merchant}"
    return f"max(coalesce(({locks}), ''), {day})"


class among(GenericFunction[bool]):  # noqa: N801
    """Of a column and a scalar subquery: IN, with the subquery run once.

    PostgreSQL expects one row of a merchant that its statistics lack, and would nest a loop for
    each IN.
    """

    inherit_cache = True


@compiles(among)
def _among(function: among, compiler: Any, **options: Any) -> str:
    column, rows = (compiler.process(each, **options) for each in function.clauses)
    return (
        f"{column} IN {rows}"
        if compiler.dialect.name == "sqlite"
        else f"{column} = ANY (ARRAY{rows})"
    )


NO_VALUES: Values = MappingProxyType({})
_COMPILED: LRUCache[object, Any] = LRUCache(500)


@dataclass(frozen=True, slots=True)
class Prepared:
    """A statement as one database's SQL, with its parameters in order."""

    sql: str
    names: tuple[str, ...]
    constants: Values
    _pick: Callable[[Values], Any]

    @classmethod
    def of(cls, clause: ClauseElement, dialect: Dialect) -> "Prepared":
        compiled: Any = clause.compile(dialect=dialect)
        names = tuple(compiled.positiontup)
        constants = {name: value for name, value in compiled.params.items() if value is not None}
        pick = itemgetter(*names) if len(names) > 1 else lambda values: [values[n] for n in names]
        return cls(str(compiled), names, constants, pick)

    def arguments(self, values: Values) -> Sequence[Any]:
        arguments: Sequence[Any] = self._pick(
            {**self.constants, **values} if self.constants else values
        )
        return arguments


def bound(query: Query, values: Values, dialect: Dialect) -> tuple[str, Sequence[Any]]:
    if isinstance(query, Statement):
        prepared = prepare(query, dialect)
        return prepared.sql, prepared.arguments(values)
    compiled: Any
    # As an Engine does: queries that differ only in their values are compiled once.
    if key := query._generate_cache_key():
        if (compiled := _COMPILED.get((dialect, key.key))) is None:
            compiled = _COMPILED[dialect, key.key] = query.compile(dialect=dialect, cache_key=key)
        values = compiled.construct_params(
            values, extracted_parameters=key.bindparams, escape_names=False
        )
    else:
        compiled = query.compile(dialect=dialect)
    expanded = compiled.construct_expanded_state(values)
    return expanded.statement, expanded.positional_parameters


@cache
def prepare(statement: Statement, dialect: Dialect) -> Prepared:
    return Prepared.of(statement.clause, dialect)
