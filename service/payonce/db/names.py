"""Telling our tables, sequences and functions from another program's that have the same names."""

from collections.abc import Iterable

from sqlalchemy import Connection, MetaData, inspect

from payonce.errors import CannotRun

OWN_DATABASE = (
    "Give payonce a database of its own, or on PostgreSQL a schema of its own: create one, and add "
    "search_path=NAME to the URL. Nothing was changed."
)

_NAMES = {
    "sqlite": "SELECT lower(name) FROM sqlite_master",
    # Whatever a name without a schema can mean, apart from what PostgreSQL itself defines.
    "postgresql": """
        SELECT name FROM (
            SELECT relname, relnamespace FROM pg_class
            UNION ALL SELECT proname, pronamespace FROM pg_proc
            UNION ALL SELECT typname, typnamespace FROM pg_type
        ) AS objects (name, namespace)
        JOIN pg_namespace ON pg_namespace.oid = namespace
        WHERE nspname = ANY (current_schemas(false)) AND nspname <> 'pg_catalog'
    """,
}


def names_in_use(connection: Connection) -> set[str]:
    return set(connection.exec_driver_sql(_NAMES[connection.dialect.name]).scalars())


def column_names(connection: Connection, table: str) -> set[str]:
    """Empty if there is no such table."""
    inspector = inspect(connection)
    if not inspector.has_table(table):
        return set()
    return {column["name"] for column in inspector.get_columns(table)}


def refuse_taken(connection: Connection, names: Iterable[str]) -> None:
    """For names that we are about to create."""
    if taken := sorted(names_in_use(connection).intersection(names)):
        raise CannotRun(
            f"The database has another program's {', '.join(taken)}, and payonce needs "
            f"{'that name' if len(taken) == 1 else 'those names'}. {OWN_DATABASE}"
        )


def refuse_lookalikes(connection: Connection, metadata: MetaData) -> None:
    """For tables that are created if they are missing: one with other columns is not ours."""
    differing = [
        name
        for name, table in metadata.tables.items()
        if column_names(connection, name) != set(table.columns.keys())
    ]
    refuse_taken(connection, differing)
