"""The sandbox's books have a schema revision of their own."""

import asyncio
from pathlib import Path

import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import make_url

from payonce.providers.sandbox import migrations, store
from tests.integration.db.test_migrations import inspected
from tests.integration.db.test_wrong_database import contents, execute, is_sqlite
from tests.release.upgrade import dump, load_postgresql, load_sqlite
from tests.support.command_line import refusal, succeeds
from tests.support.postgres import free_port
from tests.support.processes import ForkedServer, run_payonce, serving

REVISION = "SELECT version_num FROM sandbox_alembic_version"
TO_NEWER = "UPDATE sandbox_alembic_version SET version_num = '0999'"


@pytest.fixture
def url(new_database_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return new_database_url()


def books_of(url):
    return url.replace(".db", "-sandbox.db") if is_sqlite(url) else url


def rows(url):
    """Without the table and the columns that format 2 adds."""
    names = store.metadata.tables.keys() - {store.clocks.name}
    tables = {name: sorted(execute(url, f"SELECT * FROM {name}")) for name in names}
    return {name: [row[:5] for row in found] for name, found in tables.items()}


@pytest.mark.each_database
def test_books_that_the_release_wrote_are_adopted_unchanged(url, tmp_path):
    if is_sqlite(url):
        load_sqlite(make_url(url).database, dump("sqlite-sandbox"), is_backup=False)
    else:
        asyncio.run(load_postgresql(url, dump("postgresql")))
    execute(url, "UPDATE sandbox_dossiers SET due_at = NULL")  # so that no timer changes them
    before = rows(url)

    with ForkedServer(tmp_path, "sandbox") as sandbox:
        sandbox.start("--books", url)
        assert sandbox.client.get("/sandbox/charges").json()["data"]

    assert execute(url, REVISION) == [(migrations.REVISIONS[-1],)]
    assert rows(url) == before


@pytest.mark.each_database
@pytest.mark.parametrize(
    ("change", "cause"),
    [(TO_NEWER, "Upgrade payonce"), ("DROP TABLE sandbox_journal", "lacks sandbox_journal")],
)
def test_newer_or_incomplete_books_are_refused_and_left_alone(url, tmp_path, change, cause):
    books = books_of(url)
    with serving(tmp_path, database_url=url) as shop:
        shop.payment(1000)
    execute(books, change)
    before = execute(books, "SELECT * FROM sandbox_dossiers"), execute(books, REVISION)

    for command in (["serve"], ["sandbox", "--books", books]):
        result = run_payonce(tmp_path, *command, "--port", str(free_port()), database_url=url)
        assert (result.returncode, cause in result.stderr) == (2, True), result.stderr

    assert (execute(books, "SELECT * FROM sandbox_dossiers"), execute(books, REVISION)) == before


@pytest.mark.sqlite
def test_newer_books_are_backed_up_but_not_moved(url, tmp_path, postgres):
    with serving(tmp_path, database_url=url) as shop:
        shop.payment(1000)
    execute(books_of(url), TO_NEWER)
    target = postgres.new_database()

    succeeds(url, "backup", "copy.db")

    assert execute("sqlite:///copy-sandbox.db", REVISION) == [("0999",)]
    assert "Upgrade payonce" in refusal(url, "move", "--to", target)
    assert contents(target)[1] == []


@pytest.mark.each_database
def test_the_migrations_produce_the_tables_that_the_sandbox_uses(new_database_url):
    scripts = ScriptDirectory(Path(migrations.__file__).parent).walk_revisions()
    migrated = inspected(new_database_url(), migrations.migrate_books)
    del migrated[migrations.VERSION_TABLE]

    assert migrated == inspected(new_database_url(), store.metadata.create_all)
    assert tuple(reversed([script.revision for script in scripts])) == migrations.REVISIONS
