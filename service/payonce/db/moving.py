"""Moving SQLite files into PostgreSQL, whole or not at all."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import apsw
import asyncpg
from sqlalchemy import URL, Connection, MetaData, Table, func, inspect, literal, select, update
from sqlalchemy.exc import DBAPIError

from payonce.db.opening import Prepare, open_database
from payonce.db.postgres_url import without_secrets
from payonce.db.schema import installs
from payonce.db.sqlite import STREAM_ROWS, connect
from payonce.db.sqlite_dbapi import for_sqlalchemy
from payonce.db.sqlite_setup import MOVED_TABLE, bring_up_to_date
from payonce.errors import CannotRun

# Each database keeps these in its own way.
BOOKKEEPING = {"alembic_version", "sandbox_alembic_version", "positions"}
LOCK_WAIT_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    metadata: MetaData
    prepare: Prepare


async def move_to_postgres(main: Source, others: Sequence[Source], url: URL) -> dict[str, int]:
    """Returns the rows moved, by table. `main` holds the positions, and is retired."""
    moved: dict[str, int] = {}
    is_retired = False

    def fill(target: Connection) -> None:
        nonlocal is_retired
        target.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        for source, origin in origins:
            source.prepare(target)
            for each in source.metadata.sorted_tables:
                _require_empty(each, target)
                moved[each.name] = _move_table(each, origin, target)
        # This is no copy, so whatever starts on it first makes it the install's home.
        target.execute(update(installs).values(home=None))
        origin = origins[0][1]
        if last := origin.exec_driver_sql("SELECT latest FROM positions").scalar():
            target.execute(select(func.setval("positions", last)))
        # Before PostgreSQL commits, so that no crash can leave two databases that both serve.
        _retire(origin, url)
        is_retired = True

    with ExitStack() as stack:
        origins = [(source, stack.enter_context(_held(source))) for source in (main, *others)]
        try:
            await (await open_database(url, fill)).close()
        except CannotRun as error:
            if not is_retired:
                raise
            raise CannotRun(
                f"{error} The move may have been committed. If that database is empty, run "
                "`payonce move --undo` and move again; if it has tables, the move is complete."
            ) from error
    return moved


def undo_move(path: Path) -> None:
    try:
        with closing(connect(path)) as connection:
            connection.execute(f"DROP TABLE {MOVED_TABLE}")
    except apsw.Error as error:
        raise CannotRun(f"There is no move of {path} to undo: {error}.") from error


@contextmanager
def _held(source: Source) -> Iterator[Connection]:
    """SQLite grants this lock only if no other connection is open, and then lets none open."""
    path = source.path
    with ExitStack() as stack:
        try:
            raw = stack.enter_context(closing(connect(path, LOCK_WAIT_SECONDS)))
            raw.pragma("locking_mode", "EXCLUSIVE")
            raw.pragma("synchronous", "FULL")
            connection = stack.enter_context(for_sqlalchemy(raw))
            raw.execute("BEGIN EXCLUSIVE")
        except apsw.BusyError as error:
            raise CannotRun(f"{path} is in use. Stop payonce, then move it.") from error
        except apsw.Error as error:
            raise CannotRun(f"Cannot open the database {path}: {error}.") from error
        bring_up_to_date(path, raw, connection, source.prepare)
        tables = set(inspect(connection).get_table_names())
        if unknown := sorted(tables - source.metadata.tables.keys() - BOOKKEEPING):
            raise CannotRun(f"{path} has tables that would be left behind: {', '.join(unknown)}.")
        yield connection


def _require_empty(table: Table, target: Connection) -> None:
    if target.scalar(select(literal(1)).select_from(table).limit(1)):
        raise CannotRun(
            f"The PostgreSQL database is not empty: {table.name} has rows. Create a new one, and "
            "start nothing on it before the move. Nothing was changed."
        )


def _move_table(moving: Table, origin: Connection, target: Connection) -> int:
    adapter: Any = target.connection.dbapi_connection
    try:
        adapter.run_async(
            lambda driver: driver.copy_records_to_table(
                moving.name, columns=moving.columns.keys(), records=_rows(origin, moving)
            )
        )
        sent, arrived = _fingerprint(origin, moving), _fingerprint(target, moving)
    except (asyncpg.PostgresError, apsw.Error, DBAPIError, TypeError, ValueError) as error:
        cause = getattr(error, "orig", error)
        raise CannotRun(f"Cannot move {moving.name}: {cause}. Nothing was changed.") from error
    if sent != arrived:
        raise CannotRun(f"The copy of {moving.name} differs from it. Nothing was changed.")
    return sent[0]


def _rows(connection: Connection, of: Table) -> Iterator[tuple[Any, ...]]:
    with connection.execute(select(of).execution_options(yield_per=STREAM_ROWS)) as rows:
        yield from map(tuple, rows)


def _fingerprint(connection: Connection, of: Table) -> tuple[int, int]:
    """The number of rows, and a digest of their content that is the same in any order."""
    count = digest = 0
    for row in _rows(connection, of):
        count += 1
        digest += int.from_bytes(hashlib.sha256(repr(row).encode()).digest())
    return count, digest


def _retire(origin: Connection, url: URL) -> None:
    """A mark inside the file: were it renamed, `serve` would make an empty one in its place."""
    origin.exec_driver_sql(f"CREATE TABLE {MOVED_TABLE} (url TEXT NOT NULL)")
    origin.exec_driver_sql(f"INSERT INTO {MOVED_TABLE} VALUES (?)", (without_secrets(url),))
    origin.commit()
