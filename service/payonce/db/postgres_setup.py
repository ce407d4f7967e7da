"""Making a PostgreSQL database ready for use."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

import asyncpg
from sqlalchemy import URL, Connection, NullPool
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from payonce.db.names import OWN_DATABASE, names_in_use, refuse_taken
from payonce.db.postgres import BUSY_SECONDS, NO_ROW_CHANGED, Connector, PostgresDatabase
from payonce.db.postgres_url import connection_parameters, without_secrets
from payonce.db.waiting import POLL_SECONDS, Wait
from payonce.errors import CannotRun

SCHEMA_LOCK = 7000
WRITER_LOCK = 7001
# When the lock's holder was last at work. Waiting for its client or for a lock is not work.
_HOLDER_ACTIVE_AT = f"""
    SELECT max(CASE
        WHEN state = 'active' AND coalesce(wait_event_type, '') NOT IN ('Client', 'Lock')
        THEN clock_timestamp() ELSE state_change END)
    FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND (classid, objid, objsubid) = (0, {SCHEMA_LOCK}, 1)
    AND datname = current_database()
"""

# Positions are drawn before their commit, so rows can appear out of order. A writer therefore
# shows itself with a shared lock, which blocks nobody, before it draws one. `horizon` notes the
# last position drawn, and waits for the writers that were there at that moment.
HELPERS = {
    "positions": "CREATE SEQUENCE positions",
    "next_position": f"""
    CREATE FUNCTION next_position(merchant text) RETURNS bigint LANGUAGE plpgsql AS $$
    BEGIN
        PERFORM pg_advisory_xact_lock_shared({WRITER_LOCK}, hashtext(merchant) & 2147483647);
        RETURN nextval('positions');
    END $$
    """,
    "position_writers": f"""
    CREATE FUNCTION position_writers(merchant text) RETURNS text[] LANGUAGE sql AS $$
        SELECT ARRAY(
            SELECT virtualtransaction FROM pg_locks
            WHERE locktype = 'advisory' AND classid = {WRITER_LOCK}
            AND objid = (hashtext(merchant) & 2147483647)::oid
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        )
    $$
    """,
    "horizon": """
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
    "require_rows": f"""
    CREATE FUNCTION require_rows(changed bigint, wanted bigint)
    RETURNS bigint LANGUAGE plpgsql AS $$
    BEGIN
        IF changed <> wanted THEN
            RAISE 'another writer was first' USING ERRCODE = '{NO_ROW_CHANGED}';
        END IF;
        RETURN changed;
    END $$
    """,
}


async def open_postgres(
    url: URL, prepare: Callable[[Connection], None], wait_seconds: int
) -> PostgresDatabase:
    connector = Connector(connection_parameters(url))
    async with _transaction(url, connector, wait_seconds) as connection:
        await connection.run_sync(_prepare, prepare)
    return await PostgresDatabase.connect(connector)


async def check_postgres(url: URL, check: Callable[[Connection], None], wait_seconds: int) -> None:
    async with _transaction(url, Connector(connection_parameters(url)), wait_seconds) as connection:
        await connection.run_sync(check)


@asynccontextmanager
async def _transaction(
    url: URL, connector: Connector, wait_seconds: int
) -> AsyncIterator[AsyncConnection]:
    # A paused instance must not keep the others from starting.
    limits = {"lock_timeout": f"{wait_seconds}s", "idle_in_transaction_session_timeout": "30s"}
    connect = partial(connector.open_session, limits)
    engine = create_async_engine("postgresql+asyncpg://", async_creator=connect, poolclass=NullPool)
    try:
        if await _shares_sessions(connector):
            raise CannotRun(
                f"{without_secrets(url)} is a pooler in transaction or statement mode, which "
                "would lose the settings that make a commit durable. Connect to PostgreSQL "
                "directly, or use session mode (in PgBouncer, pool_mode = session)."
            )
        async with engine.begin() as connection:
            # A migration elsewhere ends first, so that nobody sees half of one.
            await _take_schema_lock(connection, Wait(wait_seconds))
            yield connection
    except (
        OSError,
        ValueError,
        DBAPIError,
        asyncpg.PostgresError,
        asyncpg.InterfaceError,
        asyncpg.InternalClientError,
    ) as error:
        cause = getattr(error, "orig", error)
        raise CannotRun(
            f"Cannot open the database {without_secrets(url)}: "
            f"{str(cause).rstrip('.') or 'no answer'}. {_fix_for(cause)}"
        ) from error


async def _take_schema_lock(connection: AsyncConnection, wait: Wait) -> None:
    run = connection.exec_driver_sql
    while not (await run(f"SELECT pg_try_advisory_xact_lock({SCHEMA_LOCK})")).scalar():
        await asyncio.sleep(POLL_SECONDS)
        await run("SELECT pg_stat_clear_snapshot()")  # a transaction would keep its first view
        if not wait.goes_on((await run(_HOLDER_ACTIVE_AT)).scalar()):
            raise BlockingIOError("its schema is locked")


async def _shares_sessions(connector: Connector) -> bool:
    """Whether a connection can change its server process, or share one with another connection.

    It prepares no statement and makes no setting, which a pooler's other clients would inherit.
    """

    async def open_client() -> Any:
        client = await connector.open(statement_cache_size=0)
        stack.push_async_callback(client.close, timeout=BUSY_SECONDS)
        return client

    async def process_of(client: Any) -> Any:
        return await client.fetchval("SELECT pg_backend_pid()", timeout=BUSY_SECONDS)

    async with AsyncExitStack() as stack:
        first = await open_client()
        process = await process_of(first)
        # At login a pooler makes this number up, and PostgreSQL itself gives the real one.
        if process == first.get_server_pid():
            return False
        second = await open_client()
        # A pooler hands out the process that was freed last, or each in turn. This meets both.
        for client in (first, second, first, first, second, second) * 3:
            if (await process_of(client) == process) != (client is first):
                return True
    return False


def _fix_for(cause: Exception) -> str:
    match cause, getattr(cause, "sqlstate", None):
        case ssl.SSLCertVerificationError(), _:
            return "Use the host's name as its certificate has it, and set sslrootcert to its CA."
        case asyncpg.ClientConfigurationError() | FileNotFoundError() | ssl.SSLError(), _:
            return (
                "Check the URL's parameters, and the files that they name. For a certificate from "
                "a public CA, use sslrootcert=system."
            )
        case (asyncpg.TargetServerAttributeNotMatched(), _) | (
            _,
            asyncpg.ReadOnlySQLTransactionError.sqlstate,
        ):
            return "payonce writes, so the URL must name the primary."
        case (BlockingIOError(), _) | (_, asyncpg.LockNotAvailableError.sqlstate):
            return "Another program is holding it: stop that program and try again."
        case TimeoutError(), _:
            return "Check its host and port, and that any pooler has connections to spare."
        case _, asyncpg.InvalidPasswordError.sqlstate:
            return "Check the password. In a URL, write a % in it as %25."
        case _, asyncpg.UndefinedObjectError.sqlstate | asyncpg.InvalidParameterValueError.sqlstate:
            return "Correct that parameter in the URL, or remove it."
        case _, asyncpg.InvalidSchemaNameError.sqlstate:
            return "Create the schema that the URL's search_path names."
        case _, asyncpg.DuplicateTableError.sqlstate | asyncpg.DuplicateObjectError.sqlstate:
            return OWN_DATABASE
    return "Check its URL, and that the database exists and its user may create tables in it."


def _prepare(connection: Connection, prepare: Callable[[Connection], None]) -> None:
    run = connection.exec_driver_sql
    if (encoding := run("SHOW server_encoding").scalar()) not in ("UTF8", "SQL_ASCII"):
        raise CannotRun(f"The database is in {encoding}. Create it with ENCODING 'UTF8'.")
    if not HELPERS.keys() <= names_in_use(connection):
        refuse_taken(connection, HELPERS)
        for statement in HELPERS.values():
            run(statement)
    prepare(connection)
