"""Several statements as one, so that PostgreSQL needs one round trip for them all.

A write is *fused*: its statements become the parts of one WITH. Calls of one shape are *grouped*:
each parameter becomes an array, with an element for each call.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any, TypeAlias

from sqlalchemy import Insert
from sqlalchemy.dialects.postgresql.asyncpg import PGDialect_asyncpg

from payonce.database.compiling import prepare
from payonce.database.port import Statement, Values, Write

DIALECT = PGDialect_asyncpg()  # type: ignore[no-untyped-call]
MAX_FUSED = 64

Shape: TypeAlias = tuple[Statement, ...]

_PARAMETER = re.compile(r"\$(\d+)(?:::(\w+))?")
_INSERT = re.compile(r"(INSERT INTO [^$]*) VALUES \((.*?)\)( ON CONFLICT [^$]*)?", re.DOTALL)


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
    parts = [prepare(statement, DIALECT).sql for statement in shape]
    return _joined(parts, ["1" if statement.must_change_row else None for statement in shape])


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
    statements = [statement for statement, _ in groupby(shape)]
    parts = [part for statement in statements if (part := _for_many(statement))]
    if len(parts) < len(statements) or not can_fuse(shape):
        return None
    counted = [s.must_change_row or not isinstance(s.clause, Insert) for s in statements]
    return _joined(parts, ["cardinality($1)" if is_counted else None for is_counted in counted])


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
    sql = prepare(statement, DIALECT).sql
    given = _given(sql)
    first = f"SELECT * FROM ({_from_given(sql)}) matches LIMIT 1"
    return given and f"SELECT found.*, given.call FROM {given}, LATERAL ({first}) found"


def arrays(statement: Statement, calls: Iterable[Values]) -> list[Any]:
    return list(zip(*map(prepare(statement, DIALECT).arguments, calls), strict=True))


def _for_many(statement: Statement) -> str | None:
    sql = prepare(statement, DIALECT).sql
    given = _given(sql)
    if given is None or "SELECT" in sql:
        return None
    if insert := _INSERT.fullmatch(sql):
        return f"{insert[1]} SELECT {_from_given(insert[2])} FROM {given}{insert[3] or ''}"
    if sql.startswith("UPDATE") and (statement.must_change_row or statement.has_own_row):
        return _from_given(sql).replace(" WHERE ", f" FROM {given} WHERE ", 1)
    return None


def _given(sql: str) -> str | None:
    """The calls as a table, a column for each parameter. None unless all their types are known."""
    types = sorted({(int(number), name) for number, name in _PARAMETER.findall(sql)})
    if not types or not all(name for _, name in types):
        return None
    columns = ", ".join(f"p{number}" for number, _ in types)
    unnested = ", ".join(f"${number}::{name}[]" for number, name in types)
    return f"unnest({unnested}) WITH ORDINALITY AS given({columns}, call)"


def _from_given(sql: str) -> str:
    return _PARAMETER.sub(r"given.p\1", sql)


def _joined(parts: Sequence[str], wanted_rows: Sequence[str | None]) -> str:
    named, counts, offset = [], [], 0
    for index, (part, wanted) in enumerate(zip(parts, wanted_rows, strict=True)):
        named.append(f"w{index} AS ({_renumbered(part, offset)} RETURNING 1)")
        count = f"(SELECT count(*) FROM w{index})"
        counts.append(f"require_rows({count}, {_renumbered(wanted, offset)})" if wanted else count)
        offset += len({number for number, _ in _PARAMETER.findall(part)})
    # Each part runs when its count is first needed, so they run in order, as on SQLite. A stale
    # revision must raise: were it only to change no row, the other parts would still commit.
    return f"WITH {', '.join(named)} SELECT {', '.join(counts)}"


def _renumbered(sql: str, offset: int) -> str:
    return re.sub(r"\$(\d+)", lambda match: f"${int(match[1]) + offset}", sql)
