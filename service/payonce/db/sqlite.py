"""SQLite with group commit: many writes share one transaction and one flush to disk.

A conflict undoes only its own write. Statements run on the event loop, where they take
microseconds; only the flush, which waits for the disk, has a thread.
A thread for the statements would queue for the interpreter lock once for each of them.

The library is apsw, which brings its own SQLite: up to 3.51.2, two connections that write and
checkpoint at once can lose commits. Never open these files with `sqlite3` or `open` as well.
When a process closes any handle on a file, it loses all of its locks on that file.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import apsw
from sqlalchemy import ClauseElement
from sqlalchemy.dialects import sqlite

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
    prepare,
)

# Longer than any burst of writes, and shorter than a client's patience.
BUSY_SECONDS = 5.0
BUSY_POLL_SECONDS = 0.001
STREAM_ROWS = 1000
CACHED_STATEMENTS = 256
WRITER_CACHE_KIB = 16 << 10
# A page that many commits rewrite is copied into the main file once for each checkpoint.
CHECKPOINT_PAGES = 16_000
CHECKPOINT_SECONDS, CHECKPOINT_TRIES = 0.05, 5

_DIALECT = sqlite.dialect()
_DUPLICATES = (apsw.SQLITE_CONSTRAINT_PRIMARYKEY, apsw.SQLITE_CONSTRAINT_UNIQUE)
# These undo one statement. Any other error of SQLite's may have undone the whole transaction.
_STATEMENT_ERRORS = (apsw.ConstraintError, apsw.MismatchError, apsw.TooBigError, apsw.BindingsError)

_Job: TypeAlias = Callable[[], Any]


def connect(path: Path, busy_seconds: float = BUSY_SECONDS) -> apsw.Connection:
    """Never creates the file."""
    connection = apsw.Connection(
        str(path), apsw.SQLITE_OPEN_READWRITE, statementcachesize=CACHED_STATEMENTS
    )
    connection.set_busy_timeout(round(busy_seconds * 1000))
    return connection


class SqliteDatabase:
    def __init__(self, path: Path) -> None:
        self.path = path
        with _translated():
            self._writer = connect(path)
            self._writer.pragma("synchronous", "FULL")
            self._writer.pragma("fullfsync", "ON")
            # Otherwise a secret that was removed would stay in the file's free space.
            self._writer.pragma("secure_delete", "ON")
            self._writer.create_scalar_function("next_position", self._next_position, 1)
            self._writer.pragma("cache_size", -WRITER_CACHE_KIB)
            self._writer.pragma("wal_autocheckpoint", CHECKPOINT_PAGES)
            # What would undo a statement or a savepoint; by default it spills into a file.
            self._writer.pragma("temp_store", "MEMORY")
            # From here on it waits on the event loop, in `_begin`.
            self._writer.set_busy_timeout(0)
            self._cursor = self._writer.cursor()
            self._reader = connect(path)
        # In the event loop's own threads, a commit could wait behind slow reads.
        self._flusher = ThreadPoolExecutor(1, thread_name_prefix="sqlite-flush")
        self._idle_readers: list[apsw.Connection] = []
        self._snapshot_end: asyncio.Handle | None = None
        self._position = self._first_position = 0
        self._jobs = Groups(self._commit)

    async def write(self, writes: Sequence[Write]) -> None:
        await self._jobs.join(None, partial(self._apply, writes))

    async def change(self, clause: Query, values: Values = NO_VALUES) -> Sequence[Row]:
        call = bound(clause, values, _DIALECT)
        rows: list[Row] = await self._jobs.join(
            None, lambda: list(_rows(self._writer.execute(*call)))
        )
        return rows

    async def get(self, statement: Statement, values: Values) -> Row | None:
        prepared = prepare(statement, _DIALECT)
        try:
            if not self._reader.in_transaction:
                self._share_snapshot()
            rows = list(_rows(self._reader.execute(prepared.sql, prepared.arguments(values))))
        except apsw.Error as error:
            raise Unavailable(str(error)) from error
        return rows[0] if rows else None

    async def query(self, query: Query, values: Values = NO_VALUES) -> Sequence[Row]:
        return await asyncio.to_thread(self._read_all, *bound(query, values, _DIALECT))

    async def horizon(self, merchant_id: str) -> int:
        # There is one writer at a time, so rows appear in the order of their positions.
        with _translated():
            return _last_position(self._reader)

    async def skip_to(self, position: int) -> None:
        def skip() -> None:
            self._position = max(self._position, position)

        await self._jobs.join(None, skip)

    async def empty_log(self) -> bool:
        def checkpoint() -> bool:
            # Writers wait while it waits for readers, so it soon gives up.
            with _translated(), closing(connect(self.path, CHECKPOINT_SECONDS)) as connection:
                connection.pragma("fullfsync", "ON")
                is_busy, *_ = connection.pragma("wal_checkpoint", "TRUNCATE")
                return not is_busy

        for _ in range(CHECKPOINT_TRIES):
            if await asyncio.to_thread(checkpoint):
                return True
            await asyncio.sleep(BUSY_POLL_SECONDS)
        return False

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
        self._flusher.shutdown()
        for connection in (*self._idle_readers, self._reader, self._writer):
            connection.close()

    def _share_snapshot(self) -> None:
        """One read transaction, and so one pair of file locks, for this turn of the event loop.

        Callbacks run in order. Whoever reads before it ends was therefore ready to run before it
        began, and cannot know of a commit that it lacks.
        """
        self._reader.execute("BEGIN")
        self._snapshot_end = asyncio.get_running_loop().call_soon(roll_back, self._reader)

    def _read_all(self, sql: str, values: Sequence[Any]) -> list[Row]:
        # Each thread takes a connection for itself; opening one means parsing the whole schema.
        with _translated():
            try:
                connection = self._idle_readers.pop()
            except IndexError:
                connection = connect(self.path)
            try:
                return list(_rows(connection.execute(sql, values)))
            finally:
                self._idle_readers.append(connection)

    async def _commit(self, _: None, jobs: list[_Job]) -> list[Any]:
        try:
            await self._begin()
            results = self._run_together(jobs)
            if results is None:
                roll_back(self._writer)
                await self._begin()
                results = [self._run_alone(job) for job in jobs]
            if self._position != self._first_position:
                self._writer.execute("UPDATE positions SET latest = ?", (self._position,))
            loop = asyncio.get_running_loop()
            await loop.run_in_executor(self._flusher, self._writer.execute, "COMMIT")
        except apsw.Error as error:
            with suppress(apsw.Error):
                roll_back(self._writer)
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
            except apsw.BusyError:
                if loop.time() >= give_up_at:
                    raise
            await asyncio.sleep(BUSY_POLL_SECONDS)

    def _run_together(self, jobs: list[_Job]) -> list[Any] | None:
        """None if a job fails. Few do, and a savepoint would copy each page that it touches."""
        try:
            return [job() for job in jobs]
        except Exception as error:
            if _ends_transaction(error):
                raise
            return None

    def _run_alone(self, job: _Job) -> Any:
        """The job's result, or the exception that concerns it alone."""
        self._writer.execute("SAVEPOINT job")
        try:
            result = job()
        except Exception as error:
            if _ends_transaction(error):
                raise
            self._writer.execute("ROLLBACK TO job")
            is_duplicate = getattr(error, "extendedresult", None) in _DUPLICATES
            result = Conflict(str(error)) if is_duplicate else error
        self._writer.execute("RELEASE job")
        return result

    def _apply(self, writes: Sequence[Write]) -> None:
        for statement, values in writes:
            prepared = prepare(statement, _DIALECT)
            sql = prepared.sql
            cursor = self._cursor.execute(sql, prepared.arguments(values))
            if statement.must_change_row and cursor.connection.changes() != 1:
                raise Conflict(sql)

    def _next_position(self, *merchant_id: object) -> int:
        self._position += 1
        return self._position


class _Snapshot:
    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    async def stream(self, query: ClauseElement) -> AsyncIterator[Row]:
        cursor = await asyncio.to_thread(
            self._connection.execute, *bound(query, NO_VALUES, _DIALECT)
        )
        remaining = _rows(cursor)
        while rows := await asyncio.to_thread(list, islice(remaining, STREAM_ROWS)):
            for row in rows:
                yield row


def _rows(cursor: apsw.Cursor) -> Iterator[Row]:
    """apsw gives plain tuples, and describes their columns only while some are left."""
    try:
        return map(_row_type(cursor.get_description()), cursor)
    except apsw.ExecutionCompleteError:
        return iter(())


@lru_cache(maxsize=1024)
def _row_type(description: tuple[tuple[str, str], ...]) -> Callable[[Any], Row]:
    places = {name: place for place, (name, _) in enumerate(description)}

    class NamedRow(tuple[Any, ...]):
        __slots__ = ()

        def __getitem__(self, key: Any) -> Any:
            return tuple.__getitem__(self, places[key] if isinstance(key, str) else key)

    return NamedRow


def roll_back(connection: apsw.Connection) -> None:
    if connection.in_transaction:
        connection.execute("ROLLBACK")


def _ends_transaction(error: Exception) -> bool:
    return isinstance(error, apsw.Error) and not isinstance(error, _STATEMENT_ERRORS)


def _last_position(connection: apsw.Connection) -> int:
    last: int = connection.execute("SELECT latest FROM positions").get
    return last


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except apsw.Error as error:
        raise Unavailable(str(error)) from error
