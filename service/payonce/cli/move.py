import click

from payonce.cli.common import current_settings, run
from payonce.db import schema
from payonce.db.migrate import migrate
from payonce.db.moving import Source, move_to_postgres, undo_move
from payonce.db.opening import is_sqlite, parse_url, sqlite_path
from payonce.errors import CannotRun
from payonce.providers.sandbox import store
from payonce.providers.sandbox.migrations import migrate_books
from payonce.storage import own_sandbox_books

MOVED = """
Moved {rows} rows; each table's count and digest match. {books}
Set PAYONCE_DATABASE_URL to the PostgreSQL URL, and start payonce.
{path} keeps its data, but payonce now refuses it. `payonce move --undo` makes it usable
again, without anything that was written to PostgreSQL since."""


@click.command()
@click.option("--to", "target", metavar="URL", help="An empty database: postgresql://…")
@click.option("--undo", is_flag=True, help="Let an SQLite file that was moved be used again.")
def move(target: str | None, undo: bool) -> None:
    """Move a stopped SQLite install into PostgreSQL, whole."""
    if undo == (target is not None):
        raise click.UsageError("Give either --to or --undo.")
    settings = current_settings()
    if not is_sqlite(settings.database_url):
        raise CannotRun("PAYONCE_DATABASE_URL must name the SQLite file.")
    path = sqlite_path(settings.database_url)
    if target is None:
        undo_move(path)
        click.echo(f"{path} can be used again. Never serve it and its PostgreSQL copy both.")
        return
    if is_sqlite(url := parse_url(target, "--to")):
        raise CannotRun("--to must look like postgresql://user@host/payonce.")
    books = own_sandbox_books(settings)
    others = [Source(books, store.metadata, migrate_books)] if books else []
    moved = run(move_to_postgres(Source(path, schema.metadata, migrate), others, url))
    for name, rows in moved.items():
        click.echo(f"{name:<24}{rows:>12}")
    about_books = "The sandbox's books moved too." if books else "It has no sandbox's books."
    click.echo(MOVED.format(rows=sum(moved.values()), books=about_books, path=path))
