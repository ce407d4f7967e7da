"""Knowing a database for payonce's own, and bringing it up to the schema that this code expects."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from sqlalchemy import Connection, select, text

from payonce.db import schema
from payonce.db.names import OWN_DATABASE, column_names, names_in_use, refuse_taken
from payonce.errors import CannotRun

REVISIONS = ("0001", "0002")

# Any program may have an `alembic_version` that says 0001, so these columns of `api_keys` tell
# that a database is payonce's. Every revision must keep them.
_KEY_COLUMNS = {"merchant_id", "digest", "hint", "revoked_at"}
_INDEXES = [index for table in schema.metadata.sorted_tables for index in table.indexes]
# Without one of these, rows are missing or could be doubled. pg_dump restores indexes after all
# rows, so a restore that was cut short lacks them.
_ESSENTIAL = {*schema.metadata.tables, *(str(index.name) for index in _INDEXES if index.unique)}
_ALL_NAMES = {
    *_ESSENTIAL,
    *(str(index.name) for index in _INDEXES),
    "alembic_version",
    *("refuse_change", "first_open_date"),
    *("search_changes", "change_search_terms"),
    # A new database passes through format 1.
    *("audit_entries", "record_entries", "events"),
    *("events_in_order", "events_by_payment", "events_by_object"),
}
_RESTORE = "Restore a whole backup into an empty database. Nothing was changed."


def migrate(connection: Connection) -> None:
    revision = _revision_of(connection)
    refuse_newer("This database", revision, REVISIONS)
    if revision != REVISIONS[-1]:
        upgrade(connection, Path(__file__).with_name("migrations"))
    require_names(connection, _ESSENTIAL)


def refuse_newer(subject: str, revision: str | None, known: Sequence[str]) -> None:
    if revision is not None and revision not in known:
        raise CannotRun(
            f"{subject} is at schema revision {revision}, which is newer than this payonce "
            f"knows ({known[-1]}). Upgrade payonce; nothing was changed."
        )


def require_data(connection: Connection) -> None:
    """Refuses a database that no payonce has served from. It only reads."""
    revision = _revision_of(connection)
    if revision is not None and revision not in REVISIONS:
        return  # it can be backed up; `migrate` refuses it
    if revision == REVISIONS[-1]:
        require_names(connection, _ESSENTIAL)
    if revision is None or not connection.scalar(select(schema.merchants.c.merchant_id).limit(1)):
        raise CannotRun(
            "The database holds no payonce data. Check PAYONCE_DATABASE_URL, or restore a backup. "
            "For a new install, run `payonce serve`."
        )


def _revision_of(connection: Connection) -> str | None:
    """None if payonce has no tables here, and nothing else has their names."""
    if not column_names(connection, "api_keys") >= _KEY_COLUMNS:
        refuse_taken(connection, _ALL_NAMES)
        return None
    return read_revision(connection, "alembic_version")


def read_revision(connection: Connection, version_table: str) -> str:
    revisions: list[str] = []
    if "version_num" in column_names(connection, version_table):
        revisions += connection.scalars(text(f"SELECT version_num FROM {version_table}"))
    if not revisions:
        raise CannotRun(f"The database is incomplete: it has no schema revision. {_RESTORE}")
    if len(revisions) > 1 or not re.fullmatch(r"\d{4}", revisions[0]):
        raise CannotRun(
            f"Another program has written to payonce's {version_table}: {', '.join(revisions)}. "
            f"It must hold only payonce's four-digit revision. {OWN_DATABASE}"
        )
    return revisions[0]


def require_names(connection: Connection, names: Iterable[str]) -> None:
    if missing := sorted(set(names) - names_in_use(connection)):
        raise CannotRun(f"The database is incomplete: it lacks {', '.join(missing)}. {_RESTORE}")


def upgrade(connection: Connection, scripts: Path) -> None:
    # Importing Alembic takes longer than most commands do.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    command.upgrade(config, "head")
