"""PostgreSQL. A write is one statement where it can be, and so one round trip.

A single statement also holds no lock while it waits for its client, so an instance that is
paused or cut off in the middle of a write blocks nobody. Under load, writes of one shape share a
statement and its flush to disk, and so do reads. If a group fails, each of its calls is made alone.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

import asyncpg
from sqlalchemy import ClauseElement

from payonce.db import postgres_sql as sql
from payonce.db.grouping import Groups
from payonce.db.port import (
    NO_VALUES,
    Conflict,
    Query,
    Row,
    Statement,
    Unavailable,
    Values,
    Write,
    bound,
)
from payonce.db.postgres_url import ConnectionParameters, Host

T = TypeVar("T")

POOL_SIZE = 7
GROUP_POOL_SIZE = 3
# For a connection, and for a statement on the hot path: the same patience as with SQLite.
BUSY_SECONDS = 5.0
# For reports and lists, which may add up years of postings.
QUERY_SECONDS = 120.0
# For the rest, such as a worker's poll, which must not hang on a connection that has gone silent.
STATEMENT_SECONDS = 10.0
# In a table with a few rows any index will do, so a plan made then may read all of a merchant's
# rows to find one. PostgreSQL would keep it until autovacuum came round.
PLAN_SECONDS = 2
DEADLOCK_TRIES = 5
STREAM_ROWS = 1000
NO_ROW_CHANGED = "P0409"
SKIPPING_LOCK = 7002

SESSION = {
    "synchronous_commit": "on",
    # The few writes that need a transaction must not hold their locks for a paused instance.
    "idle_in_transaction_session_timeout": "5s",
    "default_transaction_isolation": "read committed",
    # A database that was migrated from format 1 takes no write from a session without this.
    "payonce.format": "2",
}
GROUP_SESSION = {
    # A locked row must hold up only the write that wants it, which then waits alone.
    "lock_timeout": "50ms",
    # A group finds each row by its key, whatever the planner makes of the arrays.
    "plan_cache_mode": "force_generic_plan",
    "enable_seqscan": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
}

# Connection, resources, operator intervention, system error; then read-only, and idle too long.
_UNAVAILABLE_STATES = ("08", "53", "57", "58", "25006", "25P03", "28", "3D", "55P03")
_NEXT_HOST = (OSError, asyncpg.CannotConnectNowError, asyncpg.TargetServerAttributeNotMatched)


class _GroupFailed(Exception):
    """Nothing was done for any call of the group, perhaps because of just one of them."""


class Connector:
    """Opens connections to whichever of a URL's hosts will serve."""

    def __init__(self, parameters: ConnectionParameters) -> None:
        self._parameters = parameters
        self._hosts = list(parameters.hosts)

    async def open_session(self, settings: dict[str, str], **options: Any) -> Any:
        """The settings are made by a statement, since a pooler refuses or drops them at login."""
        settings = self._parameters.settings | SESSION | settings
        connection = await self.open(**options)
        try:
            await connection.execute(
                "SELECT set_config(name, value, false)"
                " FROM unnest($1::text[], $2::text[]) AS setting (name, value)",
                list(settings),
                list(settings.values()),
                timeout=BUSY_SECONDS,
            )
        except BaseException:
            connection.terminate()
            raise
        return connection

    async def open(self, **options: Any) -> Any:
        """asyncpg has one timeout for all hosts, so a silent one would hide those after it."""
        *others, last = self._hosts
        for host in others:
            with suppress(*_NEXT_HOST):
                return await self._open(host, options)
        return await self._open(last, options)

    async def _open(self, host: Host, options: dict[str, Any]) -> Any:
        try:
            return await asyncpg.connect(**host._asdict(), **self._parameters.arguments, **options)
        except BaseException:
            # Also if the caller gave up waiting: the next one then starts with another host.
            self._hosts.remove(host)
            self._hosts.append(host)
            raise


class PostgresDatabase:
    def __init__(self, pool: "asyncpg.Pool[Any]", group_pool: "asyncpg.Pool[Any]") -> None:
        self._pool = pool
        self._group_pool = group_pool
        self._writes = Groups(self._write_group)
        self._reads = Groups(self._read_group)

    @classmethod
    async def connect(cls, connector: Connector) -> "PostgresDatabase":
        return cls(
            await _open_pool(connector, POOL_SIZE, {}),
            await _open_pool(connector, GROUP_POOL_SIZE, GROUP_SESSION),
        )

    async def write(self, writes: Sequence[Write]) -> None:
        shape = _shape_of(writes)
        if sql.grouped_write(shape):
            with suppress(_GroupFailed):
                await self._writes.join(shape, writes)
                return

        async def alone(connection: Any) -> None:
            if sql.can_fuse(shape):
                arguments = sql.fused_arguments(writes)
                await connection.execute(sql.fused(shape), *arguments, timeout=BUSY_SECONDS)
                return
            async with connection.transaction():
                for statement, run in groupby(writes, key=itemgetter(0)):
                    rows = [sql.fused_arguments([write]) for write in run]
                    text = sql.fused((statement,))
                    await connection.executemany(text, rows, timeout=BUSY_SECONDS)

        await self._retrying_deadlocks(alone)

    async def change(self, clause: Query, values: Values = NO_VALUES) -> Sequence[Row]:
        arguments = _call(clause, values)
        rows: list[Row] = await self._retrying_deadlocks(
            lambda connection: connection.fetch(*arguments, timeout=_patience(clause))
        )
        return rows

    async def get(self, statement: Statement, values: Values) -> Row | None:
        if sql.grouped_read(statement):
            with suppress(_GroupFailed):
                grouped: Row | None = await self._reads.join(statement, values)
                return grouped
        arguments = _call(statement, values)
        async with self._connection() as connection:
            row: Row | None = await connection.fetchrow(*arguments, timeout=BUSY_SECONDS)
        return row

    async def query(self, query: Query, values: Values = NO_VALUES) -> Sequence[Row]:
        async with self._connection() as connection:
            rows: list[Row] = await connection.fetch(
                *_call(query, values), timeout=_patience(query)
            )
        return rows

    async def horizon(self, merchant_id: str) -> int:
        async with self._connection() as connection:
            position: int = await connection.fetchval(
                "SELECT horizon($1)", merchant_id, timeout=2 * BUSY_SECONDS
            )
        return position

    async def empty_log(self) -> bool:
        """The server recycles its own, by its operator's settings."""
        return True

    async def skip_to(self, position: int) -> None:
        # The lock keeps a second worker from setting it back once rows have drawn from it.
        async with self._connection() as connection, connection.transaction():
            await connection.execute("SELECT pg_advisory_xact_lock($1, 0)", SKIPPING_LOCK)
            await connection.execute(
                "SELECT setval('positions', $1::bigint) FROM positions WHERE last_value < $1",
                position,
            )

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
        self._group_pool.terminate()

    async def _write_group(self, shape: sql.Shape, group: list[Sequence[Write]]) -> list[None]:
        await self._fetch_group(sql.grouped_write(shape), sql.grouped_write_arguments(shape, group))
        return [None] * len(group)

    async def _read_group(self, statement: Statement, group: list[Values]) -> list[Row | None]:
        rows = await self._fetch_group(sql.grouped_read(statement), sql.arrays(statement, group))
        found = {row[-1]: row for row in rows}
        return [found.get(number) for number in range(1, len(group) + 1)]

    async def _fetch_group(self, text: str | None, arguments: list[Any]) -> list[Row]:
        try:
            async with self._connection(self._group_pool) as connection:
                rows: list[Row] = await connection.fetch(text, *arguments, timeout=BUSY_SECONDS)
        except Unavailable as error:
            if isinstance(error.__cause__, asyncpg.LockNotAvailableError):
                raise _GroupFailed from error
            raise
        except (Conflict, asyncpg.PostgresError) as error:
            raise _GroupFailed from error
        return rows

    async def _retrying_deadlocks(self, work: Callable[[Any], Awaitable[T]]) -> T:
        for _ in range(DEADLOCK_TRIES):
            async with self._connection() as connection:
                try:
                    return await work(connection)
                except asyncpg.DeadlockDetectedError:
                    continue
        raise Unavailable("the write met a deadlock each time")

    @asynccontextmanager
    async def _connection(self, pool: "asyncpg.Pool[Any] | None" = None) -> AsyncIterator[Any]:
        """A connection lost in the middle of a write is Unavailable: it may have committed."""
        try:
            async with (pool or self._pool).acquire(timeout=BUSY_SECONDS) as connection:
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


async def _open_pool(
    connector: Connector, size: int, settings: dict[str, str]
) -> "asyncpg.Pool[Any]":
    async def connect(*no_dsn: Any, **options: Any) -> Any:
        return await connector.open_session(settings, **options)

    return await asyncpg.create_pool(
        connect=connect,
        min_size=0,
        max_size=size,
        statement_cache_size=512,
        max_cached_statement_lifetime=PLAN_SECONDS,
        reset=_leave_as_it_is,
    )


async def _leave_as_it_is(connection: Any) -> None:
    """asyncpg would spend a round trip on resetting a session that we never change."""


def _patience(query: Query) -> float:
    return STATEMENT_SECONDS if isinstance(query, Statement) else QUERY_SECONDS


def _call(query: Query, values: Values = NO_VALUES) -> list[Any]:
    text, arguments = bound(query, values, sql.DIALECT)
    return [text, *arguments]


def _shape_of(writes: Sequence[Write]) -> sql.Shape:
    return tuple([statement for statement, _ in writes])
