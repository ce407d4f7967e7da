"""How a database gets from format 1 to format 2: whole, alone, and with nothing left behind."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from types import SimpleNamespace

import apsw
import asyncpg
import pytest
from sqlalchemy import make_url

from payonce.db import schema, waiting
from payonce.db.migrations import batches
from payonce.db.sqlite import connect
from payonce.demo.server import environment, wait_until
from payonce.features import KINDS
from tests.release.upgrade import FORMAT_1, MERCHANTS, load
from tests.support.command_line import refusal, succeeds
from tests.support.postgres import run_sql

each_database = pytest.mark.each_database
OPEN = ("keys", "list")
HISTORY = ("audit_entries", "record_entries", "events")
WITH_RECORDS = ("payments", "refunds", "disputes", "customers", "records", "payouts")


@pytest.fixture
def url(new_database_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load(url := new_database_url())
    return url


def is_sqlite(url):
    return url.startswith("sqlite")


def execute(url, statement):
    if not is_sqlite(url):
        return [tuple(row) for row in run_sql(url, statement)]
    with closing(connect(make_url(url).database)) as connection:
        return connection.execute(statement).fetchall()


def contents(url):
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    if is_sqlite(url):
        tables = "SELECT name FROM sqlite_master WHERE type = 'table'"
    return {
        name: sorted(execute(url, f"SELECT * FROM {name}"), key=repr)
        for (name,) in execute(url, tables)
    }


@contextmanager
def migrating(url):
    """Another process, which has taken the database and waits before its first batch."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-P", FORMAT_1.with_name("stepping.py"), *OPEN]
    settings = environment({"database_url": url})
    with subprocess.Popen(command, env=settings, text=True, **pipes) as process:

        def step():
            print(file=process.stdin, flush=True)
            return json.loads(process.stderr.readline())

        try:
            assert json.loads(process.stderr.readline())["event"] == "migration_started"
            yield process, step
        finally:
            process.kill()


# What it keeps.


@each_database
def test_every_row_is_converted_whatever_the_size_of_a_batch(url, new_database_url, monkeypatch):
    before = contents(url)
    succeeds(url, *OPEN)
    load(other := new_database_url())
    monkeypatch.setattr(batches, "BATCH_ROWS", 3)
    succeeds(other, *OPEN)
    after = contents(url)

    assert contents(other) == after
    positions = sorted((row[0], row[2]) for table in HISTORY for row in before[table])
    assert sorted(row[:2] for row in after["journal"]) == positions
    assert [row[:-3] for row in after["postings"]] == before["postings"]
    assert {(":" in row[4], row[-3]) for row in after["postings"]} == {
        (True, None),
        (False, "default"),
    }
    for table in WITH_RECORDS:
        assert execute(url, f"SELECT DISTINCT substr(record, 1, 12) FROM {table}") == [
            ('{"format":2,',)
        ]
    for table in schema.APPEND_ONLY:
        with pytest.raises(Exception, match="append-only"):
            execute(url, f"DELETE FROM {table.name}")


@each_database
def test_an_old_event_has_the_same_bytes_and_its_row_no_personal_value(upgrade, url):
    stored = execute(url, "SELECT merchant_id, id, data FROM events")
    shop = upgrade()

    assert {merchant for merchant, _, _ in stored} == set(MERCHANTS)
    for merchant, event_id, data in stored:
        body = shop.get(f"/events/{event_id}", api_key=shop.old.keys[merchant]).text
        assert body.endswith(f',"data":{data}}}')
    rows = shop.run(shop.service.database.query(schema.journal.select()))
    for personal in ("café", '"cart"', '"cus_1"', '"ada"'):
        assert any(personal in data for _, _, data in stored)
        assert not any(personal in (row["events"] or "") for row in rows)


def test_each_view_begins_with_the_fields_that_it_had_in_format_1():
    schemas = json.loads((FORMAT_1 / "openapi.json").read_text())["components"]["schemas"]
    with closing(apsw.Connection(":memory:")) as connection:
        connection.execute((FORMAT_1 / "sqlite.sql").read_text()).fetchall()
        events = connection.execute("SELECT type, data FROM events").fetchall()
    stored = {name.partition(".")[0]: list(json.loads(data)) for name, data in events}
    documented = [list(each.get("properties", ())) for each in schemas.values()]

    assert len(stored) == 21
    for noun, names in stored.items():
        assert list(KINDS[noun].view.__struct_fields__[: len(names)]) == names, noun
        # The record that names the current catalog has events, but no route.
        assert names in documented or noun == "pricing", noun


@each_database
def test_a_payments_attempt_ends_as_the_payment_did(url):
    succeeds(url, *OPEN)
    rows = execute(url, "SELECT state, provider_charge_id, record FROM payments")
    attempts = [(state, charge, *json.loads(record)["attempts"]) for state, charge, record in rows]

    assert all(attempt["charge_id"] == charge for _, charge, attempt in attempts)
    assert {(state, attempt["state"]) for state, _, attempt in attempts} == {
        *((state, "open") for state in ("processing", "requires_action", "authorized")),
        *((state, "captured") for state in ("succeeded", "partially_refunded", "refunded")),
        *((state, "ended") for state in ("failed", "canceled")),
    }


# When it does not finish.


@each_database
def test_it_shows_progress_and_a_kill_leaves_format_1_whole(url):
    before = contents(url)

    with migrating(url) as (_, step):
        while (line := step())["step"] != "events":
            assert line["event"] == "migration_progress"
        assert (line["rows_done"], line["rows_total"]) == (7, len(before["events"]))

    assert contents(url) == before
    assert "No findings" in succeeds(url, "audit")


@each_database
def test_a_damaged_row_is_named_and_nothing_is_changed(url):
    execute(url, "UPDATE payments SET record = '{\"id\":' WHERE reference = 'order-1'")
    (payment_id,), *_ = execute(url, "SELECT id FROM payments WHERE reference = 'order-1'")
    before = contents(url)

    assert f"{payment_id} in payments" in refusal(url, *OPEN)
    assert contents(url) == before


# Other instances.


def let_each_look_take(seconds, monkeypatch, meanwhile):
    """A clock for whoever waits, which moves on each time that it is read."""
    readings = []

    def monotonic():
        meanwhile(len(readings))
        readings.append(seconds * len(readings))
        return readings[-1]

    monkeypatch.setattr(waiting, "time", SimpleNamespace(monotonic=monotonic))
    return readings


@each_database
def test_another_starter_waits_for_as_long_as_it_makes_progress(url, monkeypatch):
    with migrating(url) as (process, step):

        def go_on(looks):
            if looks < 40:
                step()
            elif not process.stdin.closed:
                process.communicate()

        readings = let_each_look_take(10, monkeypatch, go_on)
        succeeds(url, "keys", "create")

        assert readings[-1] >= 400
        assert process.returncode == 0


@each_database
def test_another_starter_gives_up_on_one_that_has_stalled(url, monkeypatch):
    with migrating(url):
        let_each_look_take(10, monkeypatch, lambda looks: None)

        assert "Another program is holding it" in refusal(url, "keys", "create")


def test_no_commit_of_format_1_can_begin_on_sqlite(tmp_path):
    load(url := f"sqlite:///{tmp_path}/payonce.db")
    with closing(connect(tmp_path / "payonce.db")) as worker:

        def begin():
            """As the release begins every write, of whatever kind."""
            worker.execute("BEGIN IMMEDIATE; SELECT last FROM positions").fetchall()

        begin()
        worker.execute("COMMIT")
        succeeds(url, *OPEN)

        with pytest.raises(apsw.SQLError, match="no such column"):
            begin()


def test_no_table_takes_a_write_from_a_session_of_format_1_on_postgresql(postgres, real_time):
    load(url := postgres.new_database())
    tables = contents(url).keys() & schema.metadata.tables.keys()
    inserts = [f"INSERT INTO {table} SELECT * FROM {table} LIMIT 0" for table in tables]
    claim = "UPDATE payments SET due_at = due_at + 5000"
    worker = real_time.run(asyncpg.connect(url))
    real_time.run(worker.fetch(claim))
    succeeds(url, *OPEN)

    for statement in (claim, "DELETE FROM idempotency_keys", *inserts):
        with pytest.raises(asyncpg.ReadOnlySQLTransactionError, match="format 2"):
            real_time.run(worker.fetch(statement))
    real_time.run(worker.execute(f"SET payonce.format = 2; {claim}"))
    real_time.run(worker.close())


def test_a_commit_that_is_under_way_is_converted_too_even_after_a_deadlock(postgres, real_time):
    load(url := postgres.new_database())
    worker = real_time.run(asyncpg.connect(url))

    def work(statements):
        real_time.run(worker.execute(statements))

    # The migration looks for a deadlock sooner than the worker, so it is the one to give way.
    work("""
        SET deadlock_timeout = '1h'; BEGIN;
        INSERT INTO record_entries SELECT merchant_id, object_id, next_position(merchant_id),
            'updated', NULL, NULL, actor, 'at the last moment', created_at
        FROM record_entries LIMIT 1""")
    blocked = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'record_entries'::regclass"
    with ThreadPoolExecutor(1) as pool:
        migration = pool.submit(succeeds, f"{url}?deadlock_timeout=3s", *OPEN)
        assert wait_until(lambda: real_time.run(worker.fetch(blocked)))
        work("UPDATE payments SET revision = revision; COMMIT")
        migration.result()
    real_time.run(worker.close())

    assert len(execute(url, "SELECT 1 FROM journal WHERE entries LIKE '%the last moment%'")) == 1


# Backups and moves.


@pytest.mark.sqlite
def test_a_backup_leaves_format_1_as_it_is_and_either_format_can_be_restored(url, tmp_path):
    before = contents(url)
    succeeds(url, "backup", "before.db")
    assert contents(url) == contents(f"sqlite:///{tmp_path}/before.db") == before
    report = succeeds(url, "audit")
    succeeds(url, "backup", "after.db")

    for name in ("before", "after"):
        assert succeeds(f"sqlite:///{tmp_path}/{name}.db", "audit") == report


@pytest.mark.sqlite
def test_a_file_in_format_1_moves_to_postgresql(url, postgres):
    succeeds(url, "move", "--to", target := postgres.new_database())
    succeeds(url, "move", "--undo")

    assert succeeds(target, "audit") == succeeds(url, "audit")
    ours, theirs = contents(url), contents(target)
    assert all(ours[table] == theirs[table] for table in schema.metadata.tables)
    assert execute(target, "SELECT nextval('positions') - 1") == ours["positions"]
