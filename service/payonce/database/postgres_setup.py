"""Making a PostgreSQL database ready for use."""

from collections.abc import Callable
from typing import Any

import asyncpg
from sqlalchemy import URL, Connection, NullPool
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import create_async_engine

from payonce.database.postgres import BUSY_SECONDS, NO_ROW_CHANGED, SESSION, PostgresDatabase
from payonce.errors import CannotRun

SCHEMA_LOCK = 7000
WRITER_LOCK = 7001

# Positions are drawn before their commit, so rows can appear out of order. A writer therefore
# shows itself with a shared lock, which blocks nobody, before it draws one. `horizon` notes the
# last position drawn, and waits for the writers that were there at that moment.
HELPERS = (
    "CREATE SEQUENCE positions",
    f"""
    CREATE FUNCTION next_position(merchant text) RETURNS bigint LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM pg_advisory_xact_lock_shared({WRITER_LOCK}, hashtext(merchant) & 2147483647);
        RETURN nextval('positions');
    END $$
    """,
    f"""
    CREATE FUNCTION position_writers(merchant text) RETURNS text[] LANGUAGE sql AS $$
        SELECT ARRAY(
            SELECT virtualtransaction FROM pg_locks
            WHERE locktype = 'advisory' AND classid = {WRITER_LOCK}
            AND objid = (hashtext(merchant) & 2147483647)::oid
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        )
    $$
    """,
    """
    CREATE FUNCTION horizon(merchant text) RETURNS bigint LANGUAGE plpgsql AS $$
    DECLARE
        drawn bigint := (SELECT last_value - (NOT is_called)::int FROM positions);
        writers text[] := position_writers(merchant);
    BEGIN
        WHILE cardinality(writers) > 0 AND writers && position_writers(merchant) LOOP
            PERFORM pg_sleep(0.001);
        END LOOP;
        RETURN drawn;
    END $$
    """,
    f"""
    CREATE FUNCTION require_rows(changed bigint, wanted bigint)
    RETURNS bigint LANGUAGE plpgsql AS $$
    BEGIN
        IF changed <> wanted THEN
            RAISE 'another writer was first' USING ERRCODE = '{NO_ROW_CHANGED}';
        END IF;
        RETURN changed;
    END $$
    """,
)


def dsn_of(url: URL) -> str:
    return url.render_as_string(hide_password=False)


async def open_postgres(
    url: URL, prepare: Callable[[Connection], None], wait_seconds: int
) -> PostgresDatabase:
    async def connect() -> Any:
        # A paused instance must not keep the others from starting.
        limits = {"lock_timeout": f"{wait_seconds}s", "idle_in_transaction_session_timeout": "30s"}
        limits = SESSION | limits
        return await asyncpg.connect(dsn_of(url), timeout=BUSY_SECONDS, server_settings=limits)

    engine = create_async_engine("postgresql+asyncpg://", async_creator=connect, poolclass=NullPool)
    try:
        async with engine.begin() as connection:
            await connection.run_sync(_prepare, prepare)
    except (
        OSError,
        ValueError,
        DBAPIError,
        asyncpg.PostgresError,
        asyncpg.InterfaceError,
    ) as error:
        cause = str(getattr(error, "orig", error)) or "no answer"
        raise CannotRun(
            f"Cannot open the database {url.set(query={})}: {cause}. Check its URL, "
            "and that the database exists and its user may create tables in it."
        ) from error
    return await PostgresDatabase.connect(dsn_of(url))


def _prepare(connection: Connection, prepare: Callable[[Connection], None]) -> None:
    run = connection.exec_driver_sql
    if (encoding := run("SHOW server_encoding").scalar()) not in ("UTF8", "SQL_ASCII"):
        raise CannotRun(f"The database is in {encoding}. Create it with ENCODING 'UTF8'.")
    run(f"SELECT pg_advisory_xact_lock({SCHEMA_LOCK})")
    has_helpers = "SELECT 1 FROM pg_class WHERE relname = 'positions' AND pg_table_is_visible(oid)"
    if not run(has_helpers).scalar():
        for statement in HELPERS:
            run(statement)
    prepare(connection)
