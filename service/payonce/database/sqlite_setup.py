"""Making an SQLite file ready for use."""

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from payonce.database.sqlite import SqliteDatabase, connect
from payonce.errors import CannotRun

# Unless it is told otherwise, SQLite takes the first column of an index to be selective. Ours is
# the merchant, so it would read all of a merchant's rows in order sooner than use a second column.
ASSUMED_ROWS = 1_000_000
ROWS_PER_VALUE = {"merchant_id": ASSUMED_ROWS, "state": ASSUMED_ROWS // 10, "position": 1}
# Only a file that has been moved to PostgreSQL has this table.
MOVED_TABLE = "moved_to"


async def open_sqlite(
    path: Path, prepare: Callable[[Connection], None], wait_seconds: float
) -> SqliteDatabase:
    try:
        await asyncio.to_thread(_prepare, path, prepare, wait_seconds)
    except (OSError, DBAPIError, sqlite3.Error) as error:
        cause = getattr(error, "orig", error)
        raise CannotRun(f"Cannot open the database {path}: {cause}. {_fix_for(cause)}") from error
    return SqliteDatabase(path)


def refuse_if_moved(connection: sqlite3.Connection, path: Path) -> None:
    if connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (MOVED_TABLE,)).fetchall():
        url = connection.execute(f"SELECT url FROM {MOVED_TABLE}").fetchall()[0][0]
        raise CannotRun(
            f"{path} was moved to {url}. Set PAYONCE_DATABASE_URL to that. To go back, and lose "
            "what was written there since, stop its instances and run `payonce move --undo`."
        )


def _fix_for(cause: Exception) -> str:
    match getattr(cause, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_NOTADB | sqlite3.SQLITE_CORRUPT:
            return "Restore it from a backup, or point PAYONCE_DATABASE_URL at the right file."
        case sqlite3.SQLITE_BUSY:
            return "Another program is holding it: close that program and try again."
    return "Check PAYONCE_DATABASE_URL, and that the folder exists, is writable and has room."


def _prepare(path: Path, prepare: Callable[[Connection], None], wait_seconds: float) -> None:
    # It will hold customers' ids and webhook secrets; SQLite gives its side files the same mode.
    if not path.exists():
        path.touch(mode=0o600)
    _use_wal(path, wait_seconds)
    raw = connect(path, wait_seconds)
    engine = create_engine("sqlite://", creator=lambda: raw, poolclass=NullPool)
    with engine.connect() as connection:
        run = connection.exec_driver_sql
        run("BEGIN IMMEDIATE")
        refuse_if_moved(raw, path)
        schema_version = run("PRAGMA schema_version").scalar()
        run("CREATE TABLE IF NOT EXISTS positions (last INTEGER NOT NULL)")
        run("INSERT INTO positions SELECT 0 WHERE NOT EXISTS (SELECT 1 FROM positions)")
        prepare(connection)
        if run("PRAGMA schema_version").scalar() != schema_version:
            _state_assumptions(connection)
        connection.commit()


def _use_wal(path: Path, wait_seconds: float) -> None:
    # Two processes that change the journal mode at once would deadlock, so SQLite fails one of
    # them without waiting. The other has then made the change, or is about to.
    for tries_left in reversed(range(100)):
        try:
            with closing(connect(path, wait_seconds / 100)) as connection:
                connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or not tries_left:
                raise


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
