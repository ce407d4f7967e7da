"""From a URL to an open database with its schema in place."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from sqlalchemy import URL, Connection, make_url
from sqlalchemy.exc import ArgumentError

from payonce.db.port import Database
from payonce.db.postgres_url import parse_postgres_url
from payonce.errors import CannotRun

Prepare: TypeAlias = Callable[[Connection], None]

DEFAULT_URL = "sqlite:///payonce.db"
# For another instance that holds the database and makes no progress.
SCHEMA_WAIT_SECONDS = 60


def parse_url(text: str, name: str = "PAYONCE_DATABASE_URL") -> URL:
    expected = f"{name} must look like sqlite:///payonce.db or postgresql://user@host/payonce."
    scheme, _, rest = text.strip().partition("://")
    try:
        # Other programs' URLs name their driver, as in postgresql+psycopg.
        if scheme.partition("+")[0] in ("postgresql", "postgres"):
            return parse_postgres_url(rest, name)
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise CannotRun(expected) from None
    if url.drivername != "sqlite" or url.database in (None, "", ":memory:"):
        raise CannotRun(expected)
    return url


def is_sqlite(url: URL) -> bool:
    return url.drivername == "sqlite"


def sqlite_path(url: URL) -> Path:
    return Path(url.database or "")


async def open_database(url: URL, prepare: Prepare) -> Database:
    """`prepare` runs in a transaction that no other instance can be in at the same time."""
    if is_sqlite(url):
        from payonce.db.sqlite_setup import open_sqlite

        return await open_sqlite(sqlite_path(url), prepare, SCHEMA_WAIT_SECONDS)
    from payonce.db.postgres_setup import open_postgres

    return await open_postgres(url, prepare, SCHEMA_WAIT_SECONDS)


async def check_database(url: URL, check: Prepare) -> None:
    """Lets `check` read a database that exists already. Nothing is created or changed."""
    if is_sqlite(url):
        from payonce.db.sqlite_setup import check_sqlite

        return check_sqlite(sqlite_path(url), check, SCHEMA_WAIT_SECONDS)
    from payonce.db.postgres_setup import check_postgres

    return await check_postgres(url, check, SCHEMA_WAIT_SECONDS)
