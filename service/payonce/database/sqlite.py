"""SQLite with group commit: many writes share one transaction and one flush to disk.

A conflict undoes only its own write. Statements run on the event loop, where they take
microseconds; only the flush, which waits for the disk, has a thread.
A thread for the statements would queue for the interpreter lock once for each of them.
"""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from sqlalchemy import ClauseElement
from sqlalchemy.dialects import sqlite

from payonce.database.compiling import NO_VALUES, bound, prepare
from payonce.database.grouping import Groups
from payonce.database.port import Conflict, Query, Row, Statement, Unavailable, Values, Write

# Longer than any burst of writes, and shorter than a client's patience.
BUSY_SECONDS = 5.0
BUSY_POLL_SECONDS = 0.001
STREAM_ROWS = 1000
WRITER_CACHE_KIB = 16 << 10
# A page that many commits rewrite is copied into the main file once for each checkpoint.
CHECKPOINT_PAGES = 16_000

_DIALECT = sqlite.dialect()
_DUPLICATES = (sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY, sqlite3.SQLITE_CONSTRAINT_UNIQUE)

_Job: TypeAlias = Callable[[], Any]


def connect(path: Path, busy_seconds: float = BUSY_SECONDS) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path, timeout=busy_seconds, isolation_level=None, check_same_thread=False
    )
    connection.row_factory = sqlite3.Row
    return connection


class SqliteDatabase:
    def __init__(self, path: Path) -> None:
        self.path = path
        with _translated():
            self._writer = connect(path)
            self._writer.execute("PRAGMA synchronous = FULL")
            self._writer.execute("PRAGMA fullfsync = ON")
            # From here on it waits on the event loop, in `_begin`.
            self._writer.execute("PRAGMA busy_timeout = 0")
            self._writer.create_function("next_position", 1, self._next_position)
            self._writer.execute(f"PRAGMA cache_size = -{WRITER_CACHE_KIB}")
            self._writer.execute(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES}")
            # What would undo a statement or a savepoint; by default it spills into a file.
            self._writer.execute("PRAGMA temp_store = MEMORY")
            self._cursor = self._writer.cursor()
            self._reader = connect(path)
        self._idle_readers: list[sqlite3.Connection] = []
        self._snapshot_end: asyncio.Handle | None = None
        self._position = self._first_position = 0
        self._jobs = Groups(self._commit)

    async def write(self, writes: Sequence[Write]) -> None:
        await self._jobs.join(None, partial(self._apply, writes))

    async def change(self, clause: Query, values: Values = NO_VALUES) -> Sequence[Row]:
        call = bound(clause, values, _DIALECT)
        rows: list[Row] = await self._jobs.join(
            None, lambda: self._writer.execute(*call).fetchall()
        )
        return rows

    async def get(self, statement: Statement, values: Values) -> Row | None:
        prepared = prepare(statement, _DIALECT)
        try:
            if not self._reader.in_transaction:
                self._share_snapshot()
            rows: list[Row] = self._reader.execute(
                prepared.sql, prepared.arguments(values)
            ).fetchall()
        except sqlite3.DatabaseError as error:
            raise Unavailable(str(error)) from error
        return rows[0] if rows else None

    async def query(self, query: Query, values: Values = NO_VALUES) -> Sequence[Row]:
        return await asyncio.to_thread(self._read_all, *bound(query, values, _DIALECT))

    async def horizon(self, merchant_id: str) -> int:
        # There is one writer at a time, so rows appear in the order of their positions.
        with _translated():
            return _last_position(self._reader)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator["_Snapshot"]:
        with _translated(), closing(connect(self.path)) as connection:
            connection.execute("BEGIN")
            _last_position(connection)  # the first read is what fixes the instant
            yield _Snapshot(connection)

    async def close(self) -> None:
        await self._jobs.drain()
        if self._snapshot_end:
            self._snapshot_end.cancel()
        # While a cursor holds a statement, closing its connection would only be put off.
        self._cursor.close()
        for connection in (*self._idle_readers, self._reader, self._writer):
            connection.close()

    def _share_snapshot(self) -> None:
        """One read transaction, and so one pair of file locks, for this turn of the event loop.

        Callbacks run in order. Whoever reads before it ends was therefore ready to run before it
        began, and cannot know of a commit that it lacks.
        """
        self._reader.execute("BEGIN")
        self._snapshot_end = asyncio.get_running_loop().call_soon(self._reader.rollback)

    def _read_all(self, sql: str, values: Sequence[Any]) -> list[Row]:
        # Each thread takes a connection for itself; opening one means parsing the whole schema.
        with _translated():
            try:
                connection = self._idle_readers.pop()
            except IndexError:
                connection = connect(self.path)
            try:
                return connection.execute(sql, values).fetchall()
            finally:
                self._idle_readers.append(connection)

    async def _commit(self, _: None, jobs: list[_Job]) -> list[Any]:
        try:
            await self._begin()
            results = self._run_together(jobs)
            if results is None:
                self._writer.rollback()
                await self._begin()
                results = [self._run_alone(job) for job in jobs]
            if self._position != self._first_position:
                self._writer.execute("UPDATE positions SET last = ?", (self._position,))
            await asyncio.to_thread(self._writer.execute, "COMMIT")
        except sqlite3.Error as error:
            with suppress(sqlite3.Error):
                self._writer.rollback()
            raise Unavailable(str(error)) from error
        return results

    async def _begin(self) -> None:
        loop = asyncio.get_running_loop()
        give_up_at = loop.time() + BUSY_SECONDS
        while True:
            try:
                self._writer.execute("BEGIN IMMEDIATE")
                self._position = self._first_position = _last_position(self._writer)
                return
            except sqlite3.OperationalError as error:
                is_busy = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY
                if not is_busy or loop.time() >= give_up_at:
                    raise
            await asyncio.sleep(BUSY_POLL_SECONDS)

    def _run_together(self, jobs: list[_Job]) -> list[Any] | None:
        """None if a job fails. Few do, and a savepoint would copy each page that it touches."""
        try:
            return [job() for job in jobs]
        except sqlite3.OperationalError:
            raise
        except Exception:
            return None

    def _run_alone(self, job: _Job) -> Any:
        """The job's result, or the exception that concerns it alone."""
        self._writer.execute("SAVEPOINT job")
        try:
            result = job()
        except sqlite3.OperationalError:
            raise  # a full or failing disk may have undone the whole transaction
        except Exception as error:
            self._writer.execute("ROLLBACK TO job")
            is_duplicate = getattr(error, "sqlite_errorcode", None) in _DUPLICATES
            result = Conflict(str(error)) if is_duplicate else error
        self._writer.execute("RELEASE job")
        return result

    def _apply(self, writes: Sequence[Write]) -> None:
        for statement, values in writes:
            prepared = prepare(statement, _DIALECT)
            sql = prepared.sql
            cursor = self._cursor.execute(sql, prepared.arguments(values))
            if statement.must_change_row and cursor.rowcount != 1:
                raise Conflict(sql)

    def _next_position(self, merchant_id: str) -> int:
        self._position += 1
        return self._position


class _Snapshot:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    async def stream(self, query: ClauseElement) -> AsyncIterator[Row]:
        cursor = await asyncio.to_thread(
            self._connection.execute, *bound(query, NO_VALUES, _DIALECT)
        )
        while rows := await asyncio.to_thread(cursor.fetchmany, STREAM_ROWS):
            for row in rows:
                yield row


def _last_position(connection: sqlite3.Connection) -> int:
    last: int = connection.execute("SELECT last FROM positions").fetchall()[0][0]
    return last


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise Unavailable(str(error)) from error
