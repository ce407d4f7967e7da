from pathlib import Path

import click

from payonce.cli.common import current_settings
from payonce.clock import system_clock
from payonce.db.backup import back_up
from payonce.db.opening import is_sqlite, sqlite_path
from payonce.errors import CannotRun
from payonce.storage import own_sandbox_books, sandbox_books_path


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Copy the SQLite database to a new FILE. It is of one instant, and payonce may be running."""
    settings = current_settings()
    if not is_sqlite(settings.database_url):
        raise CannotRun("This is for SQLite. Back up PostgreSQL with its own tools, as pg_dump.")
    if not file.name:
        raise CannotRun("Give the backup a file name.")
    database = sqlite_path(settings.database_url)
    copies = {database: file}
    # Second, so that the provider's copy knows of every charge that ours does.
    if books := own_sandbox_books(settings):
        copies[books] = sandbox_books_path(file)
    back_up(copies, system_clock())
    click.echo(f"Backed up {database} to {click.format_filename(file)}.")
    if books:
        click.echo(f"Backed up the sandbox's books to {click.format_filename(copies[books])}.")
    else:
        click.echo("No sandbox's books were copied: this install keeps none of its own.")
