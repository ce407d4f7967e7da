"""What the kernel relies on a database for, on each database."""

import asyncio
from contextlib import aclosing

import pytest
from sqlalchemy import func, select, text

from payonce.cases.queries import find_case
from payonce.db import schema
from payonce.db.migrate import migrate
from payonce.db.opening import open_database, parse_url
from payonce.db.paging import Window
from payonce.db.port import Conflict
from payonce.db.schema import APPEND_ONLY
from payonce.errors import CannotRun
from payonce.kernel import receipts
from payonce.kernel.receipts import KeyRecord
from payonce.kernel.scheduler import Queue, claim_due
from payonce.payments.queries import list_payments
from payonce_model.core.cases import Case, CaseKind, Resolution
from payonce_model.core.draft import Draft
from tests.support.changes import NOW, cancelling, creating, load_payment, rows_of

pytestmark = pytest.mark.each_database


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def url(new_database_url):
    return parse_url(new_database_url())


@pytest.fixture
def database(url, run):
    opened = run(open_database(url, migrate))
    yield opened
    run(opened.close())


def count(run, database, table):
    return run(database.query(select(func.count()).select_from(table)))[0][0]


def race(run, *writes):
    async def all_at_once():
        return await asyncio.gather(*writes, return_exceptions=True)

    return sorted(type(result).__name__ for result in run(all_at_once()))


def test_a_payment_comes_back_as_it_was_written(database, run):
    change = creating("pay_1", description="naïve 日本語 🧾 'quoted' $1 :name %s")
    run(database.write(rows_of(change)))

    assert run(load_payment(database, "m", "pay_1")) == change.result
    assert run(load_payment(database, "another", "pay_1")) is None


def test_of_two_changes_to_one_revision_the_loser_writes_nothing(database, run):
    created = creating("pay_1")
    run(database.write(rows_of(created)))
    change = cancelling(created)

    assert race(run, *(database.write(rows_of(change)) for _ in range(5))) == [
        *["Conflict"] * 4,
        "NoneType",
    ]
    assert count(run, database, schema.journal) == 2


def test_one_of_several_payments_gets_a_reference(database, run):
    writes = (database.write(rows_of(creating(f"pay_{n}", reference="order"))) for n in range(5))

    assert race(run, *writes) == [*["Conflict"] * 4, "NoneType"]
    assert count(run, database, schema.payments) == count(run, database, schema.customers) == 1


def test_a_key_can_be_taken_over_only_once_it_has_expired(database, run):
    def claiming(now, expires_at):
        record = KeyRecord("k", "POST /x", "f", None, None, 409, "{}", None, now, now, expires_at)
        return database.write([receipts.claim_key("m", record)])

    run(claiming(NOW, NOW + 10))
    with pytest.raises(Conflict):
        run(claiming(NOW + 9, None))
    assert race(run, claiming(NOW + 10, None), claiming(NOW + 10, None)) == ["Conflict", "NoneType"]
    with pytest.raises(Conflict):
        run(claiming(NOW + 10**12, None))


def test_a_write_sees_its_own_earlier_rows(database, run):
    draft = Draft({}, NOW)
    draft.cases.append(Case("case_1", CaseKind.OVERDUE, "ref_1", "It is late."))
    draft.close_case("case_1", "It came.")
    run(database.write(rows_of(draft.finish(None))))

    assert run(find_case(database, "m", "case_1")).state == "resolved"


@pytest.mark.parametrize("size", [3, 3000])
def test_a_write_of_any_size_is_in_order_and_all_or_nothing(database, run, size):
    draft = Draft({}, NOW)
    draft.cases += (Case(f"case_{number}", CaseKind.OVERDUE, "s", "s") for number in range(size))
    writes = rows_of(draft.finish(None))
    draft.resolutions.append(Resolution("absent", "finance", "It cannot be resolved."))
    with pytest.raises(Conflict):
        run(database.write(rows_of(draft.finish(None))))
    assert count(run, database, schema.cases) == 0

    run(database.write(writes))
    stored = run(database.query(select(schema.cases.c.id).order_by(schema.cases.c.position)))
    assert [row[0] for row in stored] == [f"case_{number}" for number in range(size)]


def test_workers_claim_different_payments(database, run):
    for number in range(20):
        run(database.write(rows_of(creating(f"pay_{number}"))))

    async def claim_together(now):
        queue = Queue("m", provider_account="default")
        claims = (claim_due(database, schema.payments, queue, now, 5) for _ in range(6))
        return [payment_id for claimed in await asyncio.gather(*claims) for payment_id in claimed]

    assert run(claim_together(NOW)) == []
    assert sorted(run(claim_together(NOW + 60_000))) == sorted(f"pay_{n}" for n in range(20))


def test_a_snapshot_does_not_see_later_commits(database, run):
    async def read_while_writing():
        await database.write(rows_of(creating("pay_1")))
        async with database.snapshot() as snapshot:
            await database.write(rows_of(creating("pay_2")))
            async with aclosing(snapshot.stream(select(schema.payments.c.id))) as rows:
                return [row[0] async for row in rows]

    assert run(read_while_writing()) == ["pay_1"]


def test_a_poller_misses_nothing_among_concurrent_writers(database, run):
    async def write(writer):
        for number in range(25):
            await database.write(rows_of(creating(f"pay_{writer}_{number}")))

    async def poll():
        writers = asyncio.gather(*(write(writer) for writer in range(8)))
        seen, was_done = [], False
        while True:
            window = Window(1000, seen[-1] if seen else None, oldest_first=True)
            seen += [p.id for p in (await list_payments(database, "m", window)).data]
            if was_done:
                return seen
            was_done = writers.done()

    seen = run(poll())
    assert len(seen) == len(set(seen)) == 200


@pytest.mark.parametrize("table", APPEND_ONLY, ids=str)
def test_the_database_itself_keeps_a_table_append_only(database, database_kind, run, table):
    values = {column.name: 1 for column in table.c} | {"destination": "elsewhere"}
    row = {c.name: c.type.python_type(values[c.name]) for c in table.c}
    run(database.change(table.insert().values(row)))
    attempts = [table.update().values(created_at=2), table.delete()]
    if database_kind == "postgresql":
        attempts.append(text(f"TRUNCATE {table.name}"))
    else:
        attempts.append(text(f"REPLACE INTO {table.name} SELECT * FROM {table.name}"))

    for attempt in attempts:
        with pytest.raises(Exception, match="append-only"):
            run(database.change(attempt))
    assert run(database.query(select(table.c.created_at)))[0][0] == 1


def test_instances_that_start_together_migrate_once(url, run):
    migrated = []

    def noting(connection):
        if not connection.dialect.has_table(connection, "payments"):
            migrated.append(True)
        migrate(connection)

    async def start_together():
        for database in await asyncio.gather(*(open_database(url, noting) for _ in range(4))):
            await database.close()

    run(start_together())
    assert migrated == [True]


def test_a_database_newer_than_the_code_is_refused(database, url, run):
    run(database.change(text("UPDATE alembic_version SET version_num = '9999'")))

    with pytest.raises(CannotRun, match="newer than this payonce"):
        run(open_database(url, migrate))


def test_every_key_and_index_leads_with_the_merchant_but_those_that_find_one(database_kind):
    keys = [k for t in schema.OF_MERCHANTS for k in (t.primary_key, *t.indexes)]

    assert [k.name for k in keys if k.columns[0].name != "merchant_id"] == [
        "api_keys_by_digest",
        "console_sessions_by_digest",
    ]
