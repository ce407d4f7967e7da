"""The migrations produce the schema that the code is written against."""

from pathlib import Path

import apsw
import pytest
from alembic.script import ScriptDirectory

from payonce.db import migrate, schema
from payonce.db.sqlite_dbapi import for_sqlalchemy
from payonce.errors import CannotRun


@pytest.fixture
def connection():
    with for_sqlalchemy(apsw.Connection(":memory:")) as opened:
        migrate.migrate(opened)
        yield opened


def definitions(connection):
    """Each table and index as the lines of its SQL; the order of constraints means nothing."""
    rows = connection.exec_driver_sql(
        "SELECT name, sql FROM sqlite_master WHERE type IN ('table', 'index')"
        " AND sql IS NOT NULL AND name <> 'alembic_version'"
    )
    return {name: sorted(line.strip(" \t,") for line in sql.splitlines()) for name, sql in rows}


def test_the_migrations_produce_every_column_constraint_and_index_of_the_tables(connection):
    with for_sqlalchemy(apsw.Connection(":memory:")) as declared:
        schema.metadata.create_all(declared)
        assert definitions(connection) == definitions(declared)


def test_the_known_revisions_are_those_of_the_migration_files():
    scripts = ScriptDirectory(Path(migrate.__file__).with_name("migrations")).walk_revisions()

    assert tuple(reversed([script.revision for script in scripts])) == migrate.REVISIONS


def test_a_newer_database_is_refused_and_left_alone(connection):
    connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")

    with pytest.raises(CannotRun, match=r"9999.*Upgrade payonce"):
        migrate.migrate(connection)
    assert connection.exec_driver_sql("SELECT * FROM alembic_version").all() == [("9999",)]
