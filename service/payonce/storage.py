"""Opening an install's database, and finding its sandbox's books.

Many commands need no more than this, and so are spared the imports of `wiring.py`.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from sqlalchemy import URL, Connection

from payonce.db.migrate import migrate
from payonce.db.opening import is_sqlite, open_database, sqlite_path
from payonce.db.port import Database
from payonce.providers.sandbox.migrations import check_books
from payonce.sandbox.clock import refuse_moved_clock
from payonce.settings import Settings


@asynccontextmanager
async def open_store(settings: Settings) -> AsyncIterator[Database]:
    def prepare(connection: Connection) -> None:
        if not is_sqlite(settings.database_url) and not settings.sandbox_url:
            # The sandbox's books go here too, and a refusal must come before any change.
            check_books(connection)
        migrate(connection)

    database = await open_database(settings.database_url, prepare)
    try:
        await refuse_moved_clock(database, settings)
        yield database
    finally:
        await database.close()


def sandbox_books_url(database_url: URL) -> URL:
    """Beside an SQLite file; in PostgreSQL, in tables of its own that every instance shares."""
    if not is_sqlite(database_url):
        return database_url
    return database_url.set(database=str(sandbox_books_path(sqlite_path(database_url))))


def sandbox_books_path(database: Path) -> Path:
    return database.with_stem(f"{database.stem}-sandbox")


def own_sandbox_books(settings: Settings) -> Path | None:
    """Those of an SQLite install's in-process sandbox. A separate sandbox looks after its own."""
    path = sandbox_books_path(sqlite_path(settings.database_url))
    return path if path.exists() and not settings.sandbox_url else None
