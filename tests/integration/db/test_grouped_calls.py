"""Calls that share a commit or a statement each get what they would have got alone."""

import asyncio
from contextlib import asynccontextmanager

import asyncpg
import pytest
from sqlalchemy import select

from payonce.db import schema
from payonce.db.migrate import migrate
from payonce.db.opening import open_database, parse_url
from payonce.db.port import Conflict
from payonce.features import new_kernel
from payonce.kernel import receipts
from payonce.kernel.journal import entries_in
from payonce.kernel.receipts import KeyRecord
from payonce.settings import load_settings
from payonce_model.payments.decide import ReferenceHolder
from tests.support.changes import NOW, cancelling, creating, load_payment, rows_of

IDS = [f"pay_{number}" for number in range(20)]
AWKWARD = "NULL {a,b} \"q\" 'q' \\ $1 🧾"


@asynccontextmanager
async def opened(url):
    database = await open_database(parse_url(url), migrate)
    try:
        yield database
    finally:
        await database.close()


def check(url, test):
    async def run():
        async with opened(url) as database:
            await test(database)

    asyncio.run(run())


async def write_all(database, changes):
    writes = (database.write(rows_of(change)) for change in changes)
    results = await asyncio.gather(*writes, return_exceptions=True)
    return [result and type(result) for result in results]


def load_all(database, ids):
    return asyncio.gather(*(load_payment(database, "m", name) for name in ids))


@pytest.mark.each_database
def test_each_write_of_a_group_keeps_its_own_rows_in_their_order(new_database_url):
    changes = [
        creating(name, reference=f"{AWKWARD}{name}" if name < "pay_3" else None) for name in IDS
    ]

    async def test(database):
        assert await write_all(database, changes) == [None] * len(IDS)

        assert await load_all(database, IDS) == [change.result for change in changes]
        holder = await new_kernel(database, load_settings({})).find(
            "m", ReferenceHolder, f"{AWKWARD}pay_2"
        )
        assert holder.payment_id == "pay_2"
        trail = await database.query(select(schema.journal).order_by("position"))
        for change in changes:
            its_own = [row for row in trail if row["subject_id"] == change.result.id]
            reasons = [entry.reason for row in its_own for entry in entries_in(row)]
            assert reasons == [entry.reason for entry in change.audit]

    check(new_database_url(), test)


@pytest.mark.each_database
def test_one_stale_write_fails_alone(new_database_url):
    created = [creating(name) for name in IDS]
    cancels = [cancelling(change) for change in created]

    async def test(database):
        await write_all(database, created)
        await write_all(database, [cancels[7]])

        assert await write_all(database, cancels) == [None] * 7 + [Conflict] + [None] * 12
        assert await load_all(database, IDS) == [change.result for change in cancels]
        events = await database.query(select(schema.journal.c.event_count))
        assert sum(row[0] for row in events) == sum(
            len(change.events) for change in created + cancels
        )

    check(new_database_url(), test)


@pytest.mark.each_database
def test_an_update_that_may_find_no_row_is_no_conflict_in_a_group(new_database_url):
    def record(key, body):
        return KeyRecord(key, "POST /x", "f", None, None, 200, body, None, NOW, NOW, None)

    async def test(database):
        await database.write([receipts.claim_key("m", record("claimed", None))])
        finishing = [receipts.finish_key("m", record(key, "{}")) for key in ("claimed", "absent")]
        await asyncio.gather(*(database.write([write]) for write in finishing))

        assert (await receipts.find_key(database, "m", "claimed", "POST /x", NOW)).body == "{}"

    check(new_database_url(), test)


@pytest.mark.each_database
def test_each_read_of_a_group_gets_its_own_row_or_none(new_database_url):
    async def test(database):
        await write_all(database, map(creating, IDS))

        found = await load_all(database, ["pay_3", "absent", "pay_1", "pay_3", AWKWARD])
        assert [one and one.id for one in found] == ["pay_3", None, "pay_1", "pay_3", None]

    check(new_database_url(), test)


@pytest.mark.each_database
def test_a_read_sees_what_another_worker_committed_while_others_keep_reading(new_database_url):
    url = new_database_url()

    async def test(database):
        async def keep_reading():
            while is_writing:
                await load_payment(database, "m", "absent")
                await asyncio.sleep(0)

        is_writing = True
        readers = asyncio.gather(*(keep_reading() for _ in range(4)))
        async with opened(url) as other:
            for name in IDS:
                await other.write(rows_of(creating(name)))
                assert await load_payment(database, "m", name)
        is_writing = False
        await readers

    check(url, test)


def test_postgresql_commits_a_group_in_one_transaction(postgres):
    url = postgres.new_database()

    async def test(database):
        created = [creating(name) for name in IDS]
        other = await asyncpg.connect(url)
        for changes in (created, map(cancelling, created)):
            await write_all(database, changes)
            assert await other.fetchval("SELECT count(DISTINCT xmin::text) FROM payments") == 1
        await other.close()

    check(url, test)


def test_on_postgresql_a_locked_row_holds_up_only_its_own_write(postgres):
    url = postgres.new_database()

    async def test(database):
        created = [creating(name) for name in IDS]
        await write_all(database, created)
        holder = await asyncpg.connect(url)
        await holder.execute("BEGIN; SELECT FROM payments WHERE id = 'pay_0' FOR UPDATE")

        blocked, *others = [
            asyncio.create_task(database.write(rows_of(cancelling(change)))) for change in created
        ]
        await asyncio.gather(*others)
        assert not blocked.done()
        await holder.close()
        await blocked

    check(url, test)


def test_on_postgresql_a_value_that_it_refuses_fails_only_its_own_call(postgres):
    async def test(database):
        changes = [creating("pay_1"), creating("pay_2", reference="\0"), creating("pay_3")]
        refused = asyncpg.CharacterNotInRepertoireError

        assert await write_all(database, changes) == [None, refused, None]
        reads = [load_payment(database, "m", name) for name in ("pay_1", "\0")]
        found, error = await asyncio.gather(*reads, return_exceptions=True)
        assert (found.id, type(error)) == ("pay_1", refused)

    check(postgres.new_database(), test)
