"""From a URL to an open database with its schema in place."""

import asyncio
import sqlite3
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from payonce.database import sqlite
from payonce.database.port import Database
from payonce.errors import CannotRun

# Long enough for another instance to finish a migration.
SCHEMA_WAIT_SECONDS = 60.0


def parse_url(text: str) -> URL:
    expected = "PAYONCE_DATABASE_URL must look like sqlite:///payonce.db."
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise CannotRun(expected) from None
    if url.drivername != "sqlite" or url.database in (None, "", ":memory:"):
        raise CannotRun(expected)
    return url


def sqlite_path(url: URL) -> Path:
    return Path(url.database or "")


async def open_database(url: URL, prepare: Callable[[Connection], None]) -> Database:
    """`prepare` runs in a transaction that no other instance can be in at the same time."""
    path = sqlite_path(url)
    try:
        await asyncio.to_thread(_prepare_sqlite, path, prepare)
    except (OSError, DBAPIError, sqlite3.Error) as error:
        cause = getattr(error, "orig", error)
        raise CannotRun(f"Cannot open the database {path}: {cause}. {_fix_for(cause)}") from error
    return sqlite.SqliteDatabase(path)


def _fix_for(cause: Exception) -> str:
    match getattr(cause, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_NOTADB | sqlite3.SQLITE_CORRUPT:
            return "Restore it from a backup, or point PAYONCE_DATABASE_URL at the right file."
        case sqlite3.SQLITE_BUSY:
            return "Another program is holding it: close that program and try again."
    return "Check PAYONCE_DATABASE_URL, and that the folder exists, is writable and has room."


def _prepare_sqlite(path: Path, prepare: Callable[[Connection], None]) -> None:
    sqlite.create_file(path)
    engine = create_engine(
        "sqlite://", creator=lambda: sqlite.connect(path, SCHEMA_WAIT_SECONDS), poolclass=NullPool
    )
    with engine.connect() as connection:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        connection.exec_driver_sql("CREATE TABLE IF NOT EXISTS positions (last INTEGER NOT NULL)")
        connection.exec_driver_sql(
            "INSERT INTO positions SELECT 0 WHERE NOT EXISTS (SELECT 1 FROM positions)"
        )
        prepare(connection)
        connection.commit()


def require_existing(url: URL) -> None:
    if not (path := sqlite_path(url)).exists():
        raise CannotRun(
            f"There is no database at {path}. Set PAYONCE_DATABASE_URL, or make one with "
            "`payonce serve`."
        )
