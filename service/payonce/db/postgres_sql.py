"""Several statements as one, so that PostgreSQL needs one round trip for them all.

A write is *fused*: its statements become the parts of one WITH. Calls of one shape are *grouped*:
each parameter becomes an array, with an element for each call, and the statement reads the arrays
as a table. In both, SQLAlchemy compiles each statement with its parameters as they will run.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, TypeAlias

from sqlalchemy import (
    ARRAY,
    ClauseElement,
    Insert,
    Select,
    Update,
    column,
    literal_column,
    select,
    table,
)
from sqlalchemy.dialects.postgresql.asyncpg import PGCompiler_asyncpg, PGDialect_asyncpg
from sqlalchemy.sql import visitors
from sqlalchemy.types import TypeEngine

from payonce.db.port import Statement, Values, Write, prepare

DIALECT = PGDialect_asyncpg()  # type: ignore[no-untyped-call]
MAX_FUSED = 64

Shape: TypeAlias = tuple[Statement, ...]

# With numbered parameters, SQLAlchemy would number each statement's from 1.
_UNNUMBERED = PGDialect_asyncpg(paramstyle="named")  # type: ignore[no-untyped-call]


class _Compiled(PGCompiler_asyncpg):
    """A clause's SQL, in which each parameter is written as `placeholders` has it."""

    def __init__(self, clause: ClauseElement, placeholders: Mapping[str, str]) -> None:
        self._placeholders = placeholders
        # Each use of a parameter, with its type if PostgreSQL is told it.
        self.uses: list[tuple[str, TypeEngine[Any] | None]] = []
        super().__init__(_UNNUMBERED, clause)

    def bindparam_string(self, name: str, *arguments: Any, **options: Any) -> str:
        placeholder, declared = self._placeholders.get(name, name), options["bindparam_type"]
        actual = declared.dialect_impl(self.dialect)
        self.uses.append((name, declared if actual.render_bind_cast else None))
        if actual.render_bind_cast:
            return self.render_bind_cast(declared, actual, placeholder)  # type: ignore[no-untyped-call,no-any-return]
        return placeholder


@lru_cache(maxsize=1024)
def can_fuse(shape: Shape) -> bool:
    """The parts of one statement cannot see each other's rows, so none may update such a row."""
    clauses: list[Any] = [statement.clause for statement in shape]
    tables = [clause.table for clause in clauses]
    return len(clauses) <= MAX_FUSED and all(
        isinstance(clause, Insert) or statement.has_own_row or tables.count(clause.table) == 1
        for statement, clause in zip(shape, clauses, strict=True)
    )


@lru_cache(maxsize=1024)
def fused(shape: Shape) -> str:
    parts, counts, first = [], [], 1
    for index, statement in enumerate(shape):
        names = _names(statement)
        numbered = {name: f"${number}" for number, name in enumerate(names, first)}
        parts.append(_part(index, statement.clause, numbered))
        counts.append(_count(index, "1" if statement.must_change_row else None))
        first += len(names)
    return _joined(parts, counts)


def fused_arguments(writes: Sequence[Write]) -> list[Any]:
    return [
        a for statement, values in writes for a in prepare(statement, DIALECT).arguments(values)
    ]


@lru_cache(maxsize=1024)
def grouped_write(shape: Shape) -> str | None:
    """None if writes of this shape cannot be grouped.

    Given one row twice, an update would change it once and say nothing. So each must change as
    many rows as it was given, whether or not a lone one has to.
    """
    if not can_fuse(shape):
        return None
    parts, counts, first = [], [], 1
    for index, (statement, _) in enumerate(groupby(shape)):
        name = f"calls{index}"
        calls, clause = _calls(name, statement, first), _for_each_call(name, statement)
        if calls is None or clause is None:
            return None
        parts += [calls, _part(index, clause, _columns(name, statement))]
        is_counted = statement.must_change_row or isinstance(clause, Update)
        counts.append(_count(index, f"cardinality(${first})" if is_counted else None))
        first += len(_names(statement))
    return _joined(parts, counts)


def grouped_write_arguments(shape: Shape, group: Sequence[Sequence[Write]]) -> list[Any]:
    arguments, start = [], 0
    for statement, repeats in groupby(shape):
        end = start + len(list(repeats))
        arguments += arrays(statement, (v for writes in group for _, v in writes[start:end]))
        start = end
    return arguments


@lru_cache(maxsize=1024)
def grouped_read(statement: Statement) -> str | None:
    """Each row that is found ends with the number of the call that asked for it, from 1."""
    calls = _calls("calls0", statement, 1)
    matches = _Compiled(statement.clause, _columns("calls0", statement))
    return calls and (
        f"WITH {calls} SELECT found.*, calls0.call FROM calls0,"
        f" LATERAL (SELECT * FROM ({matches}) matches LIMIT 1) found"
    )


def arrays(statement: Statement, calls: Iterable[Values]) -> list[Any]:
    return list(zip(*map(prepare(statement, DIALECT).arguments, calls), strict=True))


def _names(statement: Statement) -> tuple[str, ...]:
    return prepare(statement, DIALECT).names


def _calls(name: str, statement: Statement, first: int) -> str | None:
    """The calls as a table, a column for each parameter. None unless all their types are known."""
    uses = _Compiled(statement.clause, {}).uses
    types = {parameter: known for parameter, known in uses if known is not None}
    if not uses or any(known is None for _, known in uses):
        return None
    numbered = list(enumerate(_names(statement)))
    columns = ", ".join(f"p{place}" for place, _ in numbered)
    each_array = ", ".join(
        f"${first + place}::{ARRAY(types[parameter]).compile(DIALECT)}"
        for place, parameter in numbered
    )
    return f"{name} ({columns}, call) AS (SELECT * FROM unnest({each_array}) WITH ORDINALITY)"


def _columns(calls: str, statement: Statement) -> dict[str, str]:
    return {name: f"{calls}.p{place}" for place, name in enumerate(_names(statement))}


def _for_each_call(name: str, statement: Statement) -> ClauseElement | None:
    """The statement, reading from the table of calls. None if its calls must be made singly."""
    clause, calls = statement.clause, table(name, column("call"))
    # A subquery would not see what an earlier call of its group wrote.
    if any(isinstance(element, Select) for element in visitors.iterate(clause)):
        return None
    if isinstance(clause, Update) and (statement.must_change_row or statement.has_own_row):
        # The condition is always true. Naming a table in it is how SQLAlchemy is asked for FROM.
        return clause.where(calls.c.call.is_not(None))
    # SQLAlchemy has no public way to read an insert's values, or to take them out of it.
    if isinstance(clause, Insert) and (values := clause._values):
        rows = select(*values.values()).select_from(calls)
        # ON CONFLICT cannot read the calls, so every parameter must be among the values.
        if _used(rows) == _used(clause):
            emptied = clause._generate()
            emptied._values = None
            return emptied.from_select(list(values), rows)
    return None


def _used(clause: ClauseElement) -> list[str]:
    return sorted(name for name, _ in _Compiled(clause, {}).uses)


def _part(index: int, clause: Any, placeholders: Mapping[str, str]) -> str:
    return f"w{index} AS ({_Compiled(clause.returning(literal_column('1')), placeholders)})"


def _count(index: int, wanted: str | None) -> str:
    """A stale revision must raise: were it only to change no row, the other parts would commit."""
    count = f"(SELECT count(*) FROM w{index})"
    return f"require_rows({count}, {wanted})" if wanted else count


def _joined(parts: Sequence[str], counts: Sequence[str]) -> str:
    # Each part runs when its count is first needed, so they run in order, as on SQLite.
    return f"WITH {', '.join(parts)} SELECT {', '.join(counts)}"
