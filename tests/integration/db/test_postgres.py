"""What only PostgreSQL can get wrong: commits out of order, lost connections, deadlocks."""

import asyncio
from contextlib import closing

import asyncpg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, make_url, select, text

from payonce.db import postgres as db_postgres
from payonce.db import postgres_sql, schema
from payonce.db.migrate import migrate
from payonce.db.opening import open_database, parse_url
from payonce.db.paging import Window
from payonce.db.port import Statement, Unavailable
from payonce.errors import CannotRun
from payonce.payments.queries import list_payments
from tests.support.changes import creating, load_payment, rows_of
from tests.support.postgres import Cluster


def with_database(url, test):
    async def run():
        database = await open_database(parse_url(url), migrate)
        try:
            await test(database)
        finally:
            await database.close()

    asyncio.run(run())


def test_the_migration_produces_the_tables(postgres):
    differences = []

    def compare(connection):
        migrate(connection)
        differences.append(
            compare_metadata(MigrationContext.configure(connection), schema.metadata)
        )

    asyncio.run(open_database(parse_url(postgres.new_database()), compare))
    assert differences == [[]]


def test_a_list_waits_for_a_commit_that_began_earlier_and_lands_later(postgres):
    url = postgres.new_database()

    async def test(database):
        slow = await asyncpg.connect(url)
        await slow.execute("BEGIN")
        writes = rows_of(creating("pay_first"))
        fused = postgres_sql.fused(tuple(statement for statement, _ in writes))
        await slow.execute(fused, *postgres_sql.fused_arguments(writes))
        await database.write(rows_of(creating("pay_second")))
        listing = asyncio.create_task(list_payments(database, "m", Window()))
        others = await list_payments(database, "another", Window())
        await database.write(rows_of(creating("pay_meanwhile")))

        assert others.data == []
        assert not (await asyncio.wait([listing], timeout=0.2))[0]
        await slow.execute("COMMIT")
        assert [payment.id for payment in (await listing).data][-2:] == ["pay_second", "pay_first"]
        await slow.close()

    with_database(url, test)


def test_a_change_is_one_statement(postgres, monkeypatch):
    sent = []
    fetch = asyncpg.Connection.fetch

    async def counting(connection, sql, *arguments, **options):
        sent.append(sql)
        return await fetch(connection, sql, *arguments, **options)

    async def test(database):
        monkeypatch.setattr(asyncpg.Connection, "fetch", counting)
        await database.write(rows_of(creating("pay_1")))
        monkeypatch.undo()
        assert await load_payment(database, "m", "pay_1")

    with_database(postgres.new_database(), test)
    assert len(sent) == 1


def test_a_connection_lost_as_the_commit_is_answered_is_unavailable_and_not_a_conflict(postgres):
    url = make_url(postgres.new_database())
    is_armed = False

    async def carry(source, sink, *, cuts):
        with closing(sink):
            while (data := await source.read(65536)) and not (cuts and is_armed):
                sink.write(data)

    async def relay(client_reader, client_writer):
        reader, writer = await asyncio.open_connection(url.host, url.port or 5432)
        await asyncio.gather(
            carry(client_reader, writer, cuts=False), carry(reader, client_writer, cuts=True)
        )

    async def run():
        nonlocal is_armed
        async with await asyncio.start_server(relay, "127.0.0.1", 0) as server:
            relayed = url.set(host="127.0.0.1", port=server.sockets[0].getsockname()[1])
            database = await open_database(relayed, migrate)
            await database.write(rows_of(creating("pay_warm")))
            is_armed = True
            with pytest.raises(Unavailable):
                await database.write(rows_of(creating("pay_unknown")))
            is_armed = False
            assert await load_payment(database, "m", "pay_unknown")
            await database.close()

    asyncio.run(run())


def test_a_poll_gives_up_sooner_than_a_report(postgres, monkeypatch):
    monkeypatch.setattr(db_postgres, "STATEMENT_SECONDS", 0.05)
    slow = select(func.pg_sleep(text("0.5")))

    async def test(database):
        with pytest.raises(Unavailable):
            await database.query(Statement(slow))
        assert await database.query(slow)

    with_database(postgres.new_database(), test)


def test_it_is_unavailable_while_the_server_is_down_and_comes_back_by_itself():
    with closing(Cluster()) as cluster:

        async def test(database):
            await database.write(rows_of(creating("pay_before")))
            cluster.stop("fast")
            for _ in range(2):
                with pytest.raises(Unavailable):
                    await database.write(rows_of(creating("pay_during")))
            cluster.start()
            await database.write(rows_of(creating("pay_after")))
            page = await list_payments(database, "m", Window())
            assert [payment.id for payment in page.data] == ["pay_after", "pay_before"]

        with_database(cluster.url, test)


def test_a_database_that_cannot_be_opened_is_named_without_its_password(postgres):
    url = make_url(postgres.url).set(database="absent", password="hunter2")

    with pytest.raises(CannotRun, match="absent") as refusal:
        asyncio.run(open_database(url, migrate))
    assert "hunter2" not in str(refusal.value)
