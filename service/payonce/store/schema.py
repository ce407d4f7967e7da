"""Bringing a database up to the schema that this code expects."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from payonce.errors import CannotRun

REVISIONS = ("0001", "0002")


def migrate(connection: Connection) -> None:
    revision = _revision_of(connection)
    if revision == REVISIONS[-1]:
        return
    if revision is not None and revision not in REVISIONS:
        raise CannotRun(
            f"This database is at schema revision {revision}, which is newer than this payonce "
            f"knows ({REVISIONS[-1]}). Upgrade payonce; nothing was changed."
        )
    # Importing Alembic takes longer than most commands do.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    location = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", location.replace("%", "%%"))
    command.upgrade(config, "head")


def _revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision
