"""Making an SQLite file ready for use."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import apsw
import structlog
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from payonce.db.names import OWN_DATABASE, refuse_taken
from payonce.db.sqlite import SqliteDatabase, connect
from payonce.db.sqlite_dbapi import for_sqlalchemy
from payonce.db.waiting import POLL_SECONDS, Wait
from payonce.errors import CannotRun

# Unless it is told otherwise, SQLite takes the first column of an index to be selective. Ours is
# the merchant, so it would read all of a merchant's rows in order sooner than use a second column.
ASSUMED_ROWS = 1_000_000
ROWS_PER_VALUE = {
    "merchant_id": ASSUMED_ROWS,
    **dict.fromkeys(("state", "kind"), ASSUMED_ROWS // 10),
    "position": 1,
}
# Only a file that has been moved to PostgreSQL has this table.
MOVED_TABLE = "moved_to"
POSITIONS = "CREATE TABLE positions (latest INTEGER NOT NULL)"
_FIND_POSITIONS = "SELECT sql FROM sqlite_master WHERE name = 'positions'"
FORMAT_1_POSITIONS = "CREATE TABLE positions (last INTEGER NOT NULL)"
PROGRESS_STEPS = 1_000_000


async def open_sqlite(
    path: Path, prepare: Callable[[Connection], None], wait_seconds: float
) -> SqliteDatabase:
    await asyncio.to_thread(_prepare, path, prepare, wait_seconds)
    return SqliteDatabase(path)


def check_sqlite(path: Path, check: Callable[[Connection], None], wait_seconds: float) -> None:
    if not path.exists():
        raise CannotRun(
            f"There is no database at {path}. Set PAYONCE_DATABASE_URL, or make one with "
            "`payonce serve`."
        )
    with _transaction(path, wait_seconds, writes=False) as (_, connection):
        check(connection)


def refuse_if_moved(connection: apsw.Connection, path: Path) -> None:
    if connection.table_exists("main", MOVED_TABLE):
        url = connection.execute(f"SELECT url FROM {MOVED_TABLE}").get
        raise CannotRun(
            f"{path} was moved to {url}. Set PAYONCE_DATABASE_URL to that. To go back, and lose "
            "what was written there since, stop its instances and run `payonce move --undo`."
        )


def bring_up_to_date(
    path: Path, raw: apsw.Connection, connection: Connection, prepare: Callable[[Connection], None]
) -> bool:
    """Inside the caller's transaction. Returns whether the schema has changed."""
    refuse_if_moved(raw, path)
    raw.pragma("secure_delete", "ON")
    schema_version = raw.pragma("schema_version")
    definition = raw.execute(_FIND_POSITIONS).get
    if definition == FORMAT_1_POSITIONS:
        # Each of format 1's commits begins by reading this column, so none can succeed any more.
        raw.execute("ALTER TABLE positions RENAME COLUMN last TO latest")
    elif definition != POSITIONS:
        refuse_taken(connection, ["positions"])
        raw.execute(f"{POSITIONS}; INSERT INTO positions VALUES (0)")
    prepare(connection)
    has_changed: bool = raw.pragma("schema_version") != schema_version
    if has_changed:
        _state_assumptions(connection)
    return has_changed


def _prepare(path: Path, prepare: Callable[[Connection], None], wait_seconds: float) -> None:
    with _transaction(path, wait_seconds, writes=True) as (raw, connection):
        raw.set_progress_handler(partial(_show_progress, path), PROGRESS_STEPS)
        was_format_1 = raw.execute(_FIND_POSITIONS).get == FORMAT_1_POSITIONS
        has_changed = bring_up_to_date(path, raw, connection, prepare)
        raw.execute("COMMIT")
        if was_format_1:
            _clear_unused_space(raw)
        if has_changed and raw.pragma("journal_mode") == "wal":
            # The log is as large as all that a migration wrote. Whoever needs it may keep it.
            raw.set_busy_timeout(0)
            raw.pragma("wal_checkpoint", "TRUNCATE")
        # Last, because it changes the file and cannot be rolled back if the file is refused.
        _use_wal(raw, wait_seconds)


def _clear_unused_space(raw: apsw.Connection) -> None:
    """Format 1 left old copies of rows there, which no erasure would reach."""
    try:
        raw.execute("VACUUM")
    except (apsw.FullError, apsw.BusyError, apsw.IOError) as error:
        # The migration is committed, and the database is sound without this.
        structlog.get_logger().warning("vacuum_failed", cause=str(error))


def _show_progress(path: Path) -> bool:
    """For those who wait, while a statement only reads. True would interrupt the statement."""
    os.utime(path)
    return False


def _while_it_changes(path: Path, wait_seconds: float) -> Callable[[int], bool]:
    """A busy handler. Whoever holds the file makes progress if it or its log is being written."""
    wait = Wait(wait_seconds)

    def is_worth_retrying(retries: int) -> bool:
        time.sleep(POLL_SECONDS)
        files = (_status(path), _status(Path(f"{path}-wal")))
        return wait.goes_on([file and file.st_mtime_ns for file in files] if retries else None)

    return is_worth_retrying


@contextmanager
def _transaction(
    path: Path, wait_seconds: float, *, writes: bool
) -> Iterator[tuple[apsw.Connection, Connection]]:
    """On a file that is whole. It is rolled back unless the caller commits."""
    log = Path(f"{path}-wal")
    with _explained(path):
        # Before it is opened: SQLite deletes the log of an empty file.
        if _size(log) and not _size(path):
            raise CannotRun(
                f"{path} is empty or missing, but its write-ahead log is there. Put the file back. "
                f"To restore it from a backup or start afresh, first move {log} elsewhere."
            )
        if writes and not path.exists():
            # It will hold customers' ids and secrets. SQLite gives its side files the same mode.
            path.touch(mode=0o600)
        with closing(connect(path)) as raw, for_sqlalchemy(raw) as connection:
            raw.set_busy_handler(_while_it_changes(path, wait_seconds))
            raw.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            # SQLite misses a cut inside the last page, or one in a file that has a log.
            wanted = raw.pragma("page_count") * raw.pragma("page_size")
            if _size(path) and _size(log) + _size(path) < wanted:
                raise apsw.CorruptError("its end is missing")
            yield raw, connection


def _size(path: Path) -> int:
    return status.st_size if (status := _status(path)) else 0


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, DBAPIError, apsw.Error) as error:
        cause = getattr(error, "orig", error)
        raise CannotRun(f"Cannot open the database {path}: {cause}. {_fix_for(cause)}") from error


def _fix_for(cause: Exception) -> str:
    match cause:
        case apsw.NotADBError() | apsw.CorruptError():
            return "Restore it from a backup, or point PAYONCE_DATABASE_URL at the right file."
        case apsw.BusyError():
            return "Another program is holding it: close that program and try again."
        case apsw.SQLError() if "already" in str(cause):
            return OWN_DATABASE
    return "Check PAYONCE_DATABASE_URL, and that the folder exists, is writable and has room."


def _use_wal(connection: apsw.Connection, wait_seconds: float) -> None:
    # While another process is writing, waiting could deadlock, so SQLite fails at once.
    give_up_at = time.monotonic() + wait_seconds
    while True:
        try:
            connection.pragma("journal_mode", "WAL")
            return
        except apsw.BusyError:
            if time.monotonic() >= give_up_at:
                raise
        time.sleep(POLL_SECONDS)


def _state_assumptions(connection: Connection) -> None:
    """Fixed statistics, so that a query has the same plan on every install at every size."""
    run = connection.exec_driver_sql
    run("ANALYZE positions")  # makes the statistics table
    run("DELETE FROM sqlite_stat1")
    indexes = run(
        "SELECT t.name, i.name, i.origin = 'pk' AND t.wr"
        " FROM pragma_table_list t, pragma_index_list(t.name) i WHERE t.schema = 'main'"
    )
    for table, index, is_the_table in indexes.all():
        rows = [ASSUMED_ROWS]
        for (column,) in run("SELECT name FROM pragma_index_info(?)", (index,)).all():
            rows.append(min(rows[-1], ROWS_PER_VALUE.get(column, 10)))
        figures = " ".join(map(str, rows))
        name = table if is_the_table else index
        run("INSERT INTO sqlite_stat1 VALUES (?, ?, ?)", (table, name, figures))
