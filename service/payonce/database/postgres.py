"""PostgreSQL. A write is one statement where it can be, and so one round trip.

A single statement also holds no lock while it waits for its client, so an instance that is
paused or cut off in the middle of a write blocks nobody.
"""

import re
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any, TypeVar

import asyncpg
from sqlalchemy import ClauseElement, Insert
from sqlalchemy.dialects.postgresql.asyncpg import PGDialect_asyncpg

from payonce.database.compiling import NO_VALUES, bound, prepare
from payonce.database.port import Conflict, Query, Row, Statement, Unavailable, Values, Write

T = TypeVar("T")

POOL_SIZE = 10
# For a connection, and for a statement on the hot path: the same patience as with SQLite.
BUSY_SECONDS = 5.0
# For reports and lists, which may add up years of postings.
QUERY_SECONDS = 120.0
MAX_FUSED = 64
DEADLOCK_TRIES = 5
STREAM_ROWS = 1000
NO_ROW_CHANGED = "P0409"

SESSION = {
    "application_name": "payonce",
    "synchronous_commit": "on",
    # The few writes that need a transaction must not hold their locks for a paused instance.
    "idle_in_transaction_session_timeout": "5s",
    "default_transaction_isolation": "read committed",
}

_DIALECT = PGDialect_asyncpg()  # type: ignore[no-untyped-call]
# Connection, resources, operator intervention, system error; then read-only, and idle too long.
_UNAVAILABLE_STATES = ("08", "53", "57", "58", "25006", "25P03", "28", "3D", "55P03")


class PostgresDatabase:
    def __init__(self, pool: "asyncpg.Pool[Any]") -> None:
        self._pool = pool

    @classmethod
    async def connect(cls, dsn: str) -> "PostgresDatabase":
        pool = await asyncpg.create_pool(
            dsn,
            min_size=0,
            max_size=POOL_SIZE,
            timeout=BUSY_SECONDS,
            statement_cache_size=512,
            server_settings=SESSION,
            reset=_leave_as_it_is,
        )
        return cls(pool)

    async def write(self, writes: Sequence[Write]) -> None:
        async def run(connection: Any) -> None:
            if _can_fuse(tuple(statement for statement, _ in writes)):
                await _execute(connection, writes)
                return
            async with connection.transaction():
                for write in writes:
                    await _execute(connection, [write])

        await self._retrying_deadlocks(run)

    async def change(self, clause: Query, values: Values = NO_VALUES) -> Sequence[Row]:
        arguments = _call(clause, values)
        rows: list[Row] = await self._retrying_deadlocks(
            lambda connection: connection.fetch(*arguments, timeout=QUERY_SECONDS)
        )
        return rows

    async def get(self, statement: Statement, values: Values) -> Row | None:
        prepared = prepare(statement, _DIALECT)
        async with self._connection() as connection:
            row: Row | None = await connection.fetchrow(
                prepared.sql, *prepared.arguments(values), timeout=BUSY_SECONDS
            )
        return row

    async def query(self, query: Query, values: Values = NO_VALUES) -> Sequence[Row]:
        async with self._connection() as connection:
            rows: list[Row] = await connection.fetch(*_call(query, values), timeout=QUERY_SECONDS)
        return rows

    async def horizon(self, merchant_id: str) -> int:
        async with self._connection() as connection:
            position: int = await connection.fetchval(
                "SELECT horizon($1)", merchant_id, timeout=2 * BUSY_SECONDS
            )
        return position

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator["_Snapshot"]:
        async with (
            self._connection() as connection,
            connection.transaction(isolation="repeatable_read", readonly=True),
        ):
            await connection.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            await connection.execute("SELECT 1")  # the first read is what fixes the instant
            yield _Snapshot(connection)

    async def close(self) -> None:
        self._pool.terminate()

    async def _retrying_deadlocks(self, work: Callable[[Any], Awaitable[T]]) -> T:
        for _ in range(DEADLOCK_TRIES):
            async with self._connection() as connection:
                try:
                    return await work(connection)
                except asyncpg.DeadlockDetectedError:
                    continue
        raise Unavailable("the write met a deadlock each time")

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Any]:
        """A connection lost in the middle of a write is Unavailable: it may have committed."""
        try:
            async with self._pool.acquire(timeout=BUSY_SECONDS) as connection:
                yield connection
        except asyncpg.PostgresError as error:
            state = error.sqlstate or ""
            if isinstance(error, asyncpg.UniqueViolationError) or state == NO_ROW_CHANGED:
                raise Conflict(str(error)) from error
            if state.startswith(_UNAVAILABLE_STATES):
                raise Unavailable(str(error)) from error
            raise
        except (OSError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
            raise Unavailable(str(error) or type(error).__name__) from error


class _Snapshot:
    def __init__(self, connection: Any) -> None:
        self._connection = connection

    async def stream(self, query: ClauseElement) -> AsyncIterator[Row]:
        async for row in self._connection.cursor(*_call(query), prefetch=STREAM_ROWS):
            yield row


async def _leave_as_it_is(connection: Any) -> None:
    """asyncpg would spend a round trip on resetting a session that we never change."""


def _call(query: Query, values: Values = NO_VALUES) -> list[Any]:
    sql, arguments = bound(query, values, _DIALECT)
    return [sql, *arguments]


async def _execute(connection: Any, writes: Sequence[Write]) -> None:
    sql = _fused(tuple(statement for statement, _ in writes))
    arguments = [
        a for statement, values in writes for a in prepare(statement, _DIALECT).arguments(values)
    ]
    await connection.execute(sql, *arguments, timeout=BUSY_SECONDS)


@lru_cache(maxsize=1024)
def _can_fuse(statements: tuple[Statement, ...]) -> bool:
    """The parts of one statement cannot see each other's rows, so none may update such a row."""
    clauses: list[Any] = [statement.clause for statement in statements]
    tables = [clause.table for clause in clauses]
    return len(clauses) <= MAX_FUSED and all(
        isinstance(clause, Insert) or statement.has_own_row or tables.count(clause.table) == 1
        for statement, clause in zip(statements, clauses, strict=True)
    )


@lru_cache(maxsize=1024)
def _fused(statements: tuple[Statement, ...]) -> str:
    parts, counts, offset = [], [], 0
    for index, statement in enumerate(statements):
        prepared = prepare(statement, _DIALECT)
        parts.append(f"w{index} AS ({_renumbered(prepared.sql, offset)} RETURNING 1)")
        count = f"(SELECT count(*) FROM w{index})"
        counts.append(f"require_row({count})" if statement.must_change_row else count)
        offset += len(prepared.names)
    # Each part runs when its count is first needed, so they run in order, as on SQLite. A stale
    # revision must raise: were it only to change no row, the other parts would still commit.
    return f"WITH {', '.join(parts)} SELECT {', '.join(counts)}"


def _renumbered(sql: str, offset: int) -> str:
    return re.sub(r"\$(\d+)", lambda match: f"${int(match[1]) + offset}", sql)
