"""An empty, damaged or foreign database is refused with the cause, and left as it was."""

import os
import shutil
from contextlib import closing
from pathlib import Path

import apsw
import pytest
from sqlalchemy import make_url

from tests.support.command_line import refusal, succeeds
from tests.support.postgres import free_port, run_sql
from tests.support.processes import ForkedServer, run_payonce, serving

CREATE_KEY = ("keys", "create")
NEEDING_DATA = [
    ("audit",),
    ("audit", "--json"),
    ("report",),
    ("reconcile", "day.csv"),
    ("backup", "copy.db"),
    ("move", "--to", "never read"),
    ("keys", "list"),
    ("keys", "revoke", "key_1"),
]
POSTGRES_OBJECTS = """
    SELECT relname::text FROM pg_class WHERE relnamespace = 'public'::regnamespace
    UNION ALL SELECT proname || prosrc FROM pg_proc WHERE pronamespace = 'public'::regnamespace
    ORDER BY 1"""
ALEMBIC = "CREATE TABLE alembic_version (version_num varchar(32) PRIMARY KEY)"
FOREIGN = {
    "positions": ["CREATE TABLE positions (symbol text, shares integer)"],
    "payments": ["CREATE TABLE Payments (id integer)"],
    "events": ["CREATE VIEW events AS SELECT 1 AS id"],
    "api_keys": ["CREATE TABLE api_keys (id integer, merchant_id text, digest text)"],
    "payments_due": ["CREATE TABLE bills (day text)", "CREATE INDEX payments_due ON bills (day)"],
    "alembic_version": [ALEMBIC],
    **{
        f"alembic_version at {revision}": [
            ALEMBIC,
            f"INSERT INTO alembic_version VALUES ('{revision}')",
        ]
        for revision in ("0001", "0042", "3f2a9c1b7d10")
    },
}
FOREIGN_IN_POSTGRES = {
    "positions": "CREATE SEQUENCE positions",
    "records": "CREATE SEQUENCE records",
    "cases": "CREATE TYPE cases AS ENUM ('upper', 'lower')",
    "horizon": "CREATE FUNCTION horizon(text) RETURNS int LANGUAGE sql AS 'SELECT 1'",
    "refuse_change": "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql"
    " AS 'BEGIN RETURN NEW; END'",
    "sandbox_journal": "CREATE TABLE sandbox_journal (note text)",
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "day.csv").write_text("charge_id,payment_id,amount,currency,status\n")


@pytest.fixture
def url(new_database_url):
    return new_database_url()


def is_sqlite(url):
    return url.startswith("sqlite")


def path_of(url):
    return Path(make_url(url).database)


def execute(url, *statements):
    if not is_sqlite(url):
        return [tuple(row) for row in run_sql(url, *statements)]
    with closing(apsw.Connection(str(path_of(url)))) as connection:
        return [connection.execute(statement).fetchall() for statement in statements][-1]


def contents(url):
    files = {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    return files if is_sqlite(url) else (files, execute(url, POSTGRES_OBJECTS))


def assert_refused(url, cause, *commands):
    before = contents(url)
    for command in commands:
        assert cause in refusal(url, *command), command
    assert contents(url) == before


@pytest.mark.each_database
def test_no_command_that_needs_data_takes_an_empty_database(url):
    if is_sqlite(url):
        assert_refused(url, "There is no database", *NEEDING_DATA)
        path_of(url).touch()

    assert_refused(url, "holds no payonce data", *NEEDING_DATA)
    succeeds(url, *CREATE_KEY)
    assert "No findings" in succeeds(url, "audit")


@pytest.mark.each_database
def test_no_command_that_needs_data_takes_a_database_with_only_other_tables(url):
    execute(url, "CREATE TABLE notes (note text)")

    assert_refused(url, "holds no payonce data", *NEEDING_DATA)


@pytest.mark.each_database
def test_no_command_that_needs_data_takes_our_tables_without_their_rows(url):
    succeeds(url, *CREATE_KEY)
    execute(url, "DELETE FROM api_keys", "DELETE FROM merchants")

    assert_refused(url, "holds no payonce data", *NEEDING_DATA)


@pytest.mark.each_database
@pytest.mark.parametrize(
    "loss",
    ["DROP TABLE refunds", "DROP INDEX payments_holding_reference", "DELETE FROM alembic_version"],
)
def test_a_database_that_was_restored_in_part_is_refused(url, loss):
    succeeds(url, *CREATE_KEY)
    execute(url, loss)

    assert_refused(url, "is incomplete", CREATE_KEY, *NEEDING_DATA)


@pytest.mark.sqlite
@pytest.mark.parametrize("kept", [slice(50), slice(4096), slice(-4096), slice(-1)], ids=str)
def test_a_file_that_was_cut_short_is_refused(url, kept):
    succeeds(url, *CREATE_KEY)
    path_of(url).write_bytes(path_of(url).read_bytes()[kept])

    assert_refused(url, "Restore it from a backup", CREATE_KEY, *NEEDING_DATA)


@pytest.mark.sqlite
def test_an_emptied_file_keeps_its_write_ahead_log(url):
    succeeds(url, *CREATE_KEY)
    with closing(apsw.Connection(str(path_of(url)))) as connection:
        connection.execute("UPDATE api_keys SET hint = 'logged'")
        shutil.copy(f"{path_of(url)}-wal", "kept")
    os.replace("kept", f"{path_of(url)}-wal")
    os.truncate(path_of(url), 0)

    assert_refused(url, "Put the file back", CREATE_KEY, *NEEDING_DATA)
    path_of(url).unlink()
    assert_refused(url, "Put the file back", CREATE_KEY)


@pytest.mark.each_database
@pytest.mark.parametrize("name", FOREIGN)
def test_another_programs_table_with_one_of_our_names_is_refused(url, name):
    execute(url, *FOREIGN[name])

    assert_refused(url, f"another program's {name.split()[0]},", CREATE_KEY)
    assert_refused(url, "payonce", *NEEDING_DATA)


@pytest.mark.parametrize("name", FOREIGN_IN_POSTGRES)
def test_another_programs_sequence_type_or_function_is_refused(postgres, name):
    url = postgres.new_database()
    execute(url, FOREIGN_IN_POSTGRES[name])

    assert_refused(url, f"another program's {name},", CREATE_KEY)


@pytest.mark.each_database
def test_serve_refuses_it_and_names_the_fix(url, tmp_path):
    execute(url, *FOREIGN["alembic_version at 0001"])
    before = contents(url)

    result = run_payonce(tmp_path, "serve", "--port", str(free_port()), database_url=url)

    assert result.returncode == 2
    assert "Give payonce a database of its own" in result.stderr
    assert contents(url) == before


@pytest.mark.each_database
def test_the_sandbox_refuses_another_programs_table_for_its_books(url, tmp_path):
    execute(url, "CREATE TABLE sandbox_secrets (note text)")
    before = contents(url)

    result = run_payonce(tmp_path, "sandbox", "--port", str(free_port()), "--books", url)

    assert result.returncode == 2
    assert "another program's sandbox_secrets" in result.stderr
    assert contents(url) == before


@pytest.mark.each_database
def test_only_a_newer_payonce_database_says_to_upgrade(url):
    succeeds(url, *CREATE_KEY)
    execute(url, "UPDATE alembic_version SET version_num = '0999'", "DROP TABLE refunds")
    assert_refused(url, "Upgrade payonce", CREATE_KEY, ("audit",))

    execute(url, "UPDATE alembic_version SET version_num = '3f2a9c1b7d10'")
    assert_refused(url, "Another program has written", CREATE_KEY, ("audit",))


@pytest.mark.each_database
def test_unrelated_tables_and_the_sandboxs_books_can_share_our_database(url, tmp_path):
    execute(url, "CREATE TABLE notes (note text)", "INSERT INTO notes VALUES ('kept')")

    with ForkedServer(tmp_path, "sandbox") as sandbox:
        sandbox.start("--books", url)
        with serving(tmp_path, database_url=url, sandbox_url=sandbox.url) as shop:
            assert shop.payment(1000)["state"] == "succeeded"

    assert "payments 1" in succeeds(url, "audit")
    assert execute(url, "SELECT note FROM notes") == [("kept",)]


def test_a_schema_of_its_own_keeps_payonce_apart_from_the_other_program(postgres, tmp_path):
    url = postgres.new_database()
    execute(url, *FOREIGN["positions"], *FOREIGN["alembic_version at 0001"])
    apart = make_url(url).update_query_dict({"search_path": "pay"}).render_as_string(False)
    assert "Create the schema" in refusal(apart, *CREATE_KEY)
    execute(url, "CREATE SCHEMA pay")
    before = execute(url, POSTGRES_OBJECTS)

    with serving(tmp_path, database_url=apart) as shop:
        assert [shop.payment(1000)["id"]] == [each["id"] for each in shop.get("/payments")["data"]]

    assert "payments 1" in succeeds(apart, "audit")
    assert execute(url, POSTGRES_OBJECTS) == before


@pytest.mark.sqlite
def test_a_move_goes_beside_unrelated_tables_but_not_into_another_programs(url, postgres):
    succeeds(url, *CREATE_KEY)
    taken, shared = postgres.new_database(), postgres.new_database()
    execute(taken, *FOREIGN["alembic_version at 0001"])
    execute(shared, "CREATE TABLE notes (note text)", "INSERT INTO notes VALUES ('kept')")

    assert_refused(url, "another program's alembic_version", ("move", "--to", taken))
    keys = succeeds(url, "keys", "list")
    succeeds(url, "move", "--to", shared)
    assert succeeds(shared, "keys", "list") == keys
