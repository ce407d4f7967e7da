"""The sandbox's books have revisions of their own, since they can be in any database."""

from importlib import import_module
from pathlib import Path

from sqlalchemy import Connection

from payonce.db.migrate import read_revision, refuse_newer, require_names, upgrade
from payonce.db.names import column_names, refuse_lookalikes, refuse_taken
from payonce.providers.sandbox.store import metadata

REVISIONS = ("0001", "0002")
VERSION_TABLE = "sandbox_alembic_version"


def migrate_books(connection: Connection) -> None:
    if check_books(connection) != REVISIONS[-1]:
        upgrade(connection, Path(__file__).parent)
    require_names(connection, metadata.tables)


def check_books(connection: Connection) -> str | None:
    """Refuses a newer format, or another program's tables. Returns the revision. It only reads."""
    if "version_num" not in column_names(connection, VERSION_TABLE):
        refuse_taken(connection, [VERSION_TABLE])
        # Without a revision, the tables are missing or in the first format.
        refuse_lookalikes(connection, import_module(f"{__name__}.versions.0001_initial").metadata)
        return None
    revision = read_revision(connection, VERSION_TABLE)
    refuse_newer("The sandbox's database", revision, REVISIONS)
    return revision
