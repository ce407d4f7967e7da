"""The migrations produce the schema that the code is written against."""

import asyncio
import re
from operator import itemgetter
from pathlib import Path

import apsw
import pytest
from alembic.script import ScriptDirectory
from sqlalchemy import func, inspect, select, update

from payonce.db import migrate, schema
from payonce.db.opening import open_database, parse_url
from payonce.db.sqlite_dbapi import for_sqlalchemy
from payonce.errors import CannotRun


@pytest.fixture
def connection():
    with for_sqlalchemy(apsw.Connection(":memory:")) as opened:
        migrate.migrate(opened)
        yield opened


def inspected(url, prepare):
    """Each table as the database describes it. The order of its constraints means nothing."""
    tables = {}

    def describe(connection):
        prepare(connection)
        inspector = inspect(connection)
        for name in set(inspector.get_table_names()) - {"alembic_version"}:
            indexes = inspector.get_indexes(name)
            for options in (index.get("dialect_options", {}) for index in indexes):
                options.update({key: str(value) for key, value in options.items()})
            tables[name] = {
                "columns": [c | {"type": repr(c["type"])} for c in inspector.get_columns(name)],
                "key": inspector.get_pk_constraint(name),
                "checks": sorted(inspector.get_check_constraints(name), key=itemgetter("name")),
                "indexes": sorted(indexes, key=itemgetter("name")),
            }
        if connection.dialect.name == "sqlite":
            for name, is_narrow in connection.exec_driver_sql(
                "SELECT name, wr FROM pragma_table_list"
            ):
                tables.get(name, {})["without rowid"] = is_narrow

    async def run():
        await (await open_database(parse_url(url), describe)).close()

    asyncio.run(run())
    return tables


@pytest.mark.each_database
def test_the_migrations_produce_every_column_constraint_and_index_of_the_tables(new_database_url):
    declared = inspected(new_database_url(), schema.metadata.create_all)

    assert declared.keys() >= schema.metadata.tables.keys()
    assert inspected(new_database_url(), migrate.migrate) == declared


def test_a_migration_imports_nothing_that_will_move_on():
    folder = Path(migrate.__file__).with_name("migrations")
    sources = [path.read_text() for path in folder.rglob("*.py") if path.name != "env.py"]
    imported = re.findall(r"^\s*(?:from|import) (payonce\S*)", "".join(sources), re.MULTILINE)

    assert {name.rpartition(".")[0] for name in imported} == {"payonce.db.migrations"}


def test_the_known_revisions_are_those_of_the_migration_files():
    scripts = ScriptDirectory(Path(migrate.__file__).with_name("migrations")).walk_revisions()

    assert tuple(reversed([script.revision for script in scripts])) == migrate.REVISIONS


def test_a_newer_database_is_refused_and_left_alone(connection):
    connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")

    with pytest.raises(CannotRun, match=r"9999.*Upgrade payonce"):
        migrate.migrate(connection)
    assert connection.exec_driver_sql("SELECT * FROM alembic_version").all() == [("9999",)]


@pytest.mark.each_database
def test_a_record_in_a_newer_format_is_refused_and_left_alone(world):
    database, payment = world.service.database, world.pay()
    newer = func.replace(schema.payments.c.record, '{"format":2,', '{"format":3,"novelty":1,')
    world.run(database.change(update(schema.payments).values(record=newer)))

    def stored():
        queries = select(schema.payments.c["revision", "record"]), select(schema.journal)
        return [tuple(row) for query in queries for row in world.run(database.query(query))]

    before = stored()

    assert world.get(f"/payments/{payment['id']}").status_code == 503
    assert world.post(f"/payments/{payment['id']}/refund").status_code == 503
    assert stored() == before
