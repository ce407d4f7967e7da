import click

from payonce.cli.common import current_settings, run
from payonce.cli.servers import check_port, run_server
from payonce.clock import system_clock
from payonce.db.opening import DEFAULT_URL, is_sqlite, parse_url
from payonce.server import create_sandbox_app
from payonce.storage import sandbox_books_url
from payonce.wiring import open_simulator


def _http_url(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    if value is not None and not value.startswith(("http://", "https://")):
        raise click.BadParameter("it must start with http:// or https://")
    return value and value.rstrip("/")


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(1, 65535), default=3001, show_default=True)
@click.option(
    "--webhook-url",
    callback=_http_url,
    help="Where to send webhooks, such as http://127.0.0.1:3000/webhooks/provider.",
)
@click.option("--books", help="A database URL for its books.  [default: an SQLite file]")
def sandbox(host: str, port: int, webhook_url: str | None, books: str | None) -> None:
    """Run the simulated provider as its own process. Point PAYONCE_SANDBOX_URL at it."""
    settings = current_settings(creates_database=True)
    # A provider does not go down with its customer's database server.
    beside = settings.database_url if is_sqlite(settings.database_url) else parse_url(DEFAULT_URL)
    books_url = parse_url(books, "--books") if books else sandbox_books_url(beside)
    address = check_port(host, port)

    async def prepare() -> None:
        async with open_simulator(settings, books_url, None, system_clock):
            click.echo(f"The sandbox is starting on {address}")

    run(prepare())
    run_server(lambda: create_sandbox_app(settings, books_url, webhook_url), host, port)
