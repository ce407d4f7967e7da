from contextlib import nullcontext, suppress

import click
from litestar import Litestar

from payonce.api.app import app_from_environment
from payonce.api.latency import shared_between_workers
from payonce.cli.common import collect_less_garbage, current_settings, run
from payonce.cli.keys import issue_key
from payonce.cli.servers import check_port, run_server, stop_with_supervisor
from payonce.database.port import Conflict
from payonce.settings import DEFAULT_MERCHANT, Settings
from payonce.store import accounts
from payonce.store.accounts import Role
from payonce.wiring import open_service

FIRST_KEY = """\
This database is new. Here is its first API key, which will not be shown again:

  {key}

Try it:

  curl {address}/payments \\
    -H 'Authorization: Bearer {key}' \\
    -H 'Idempotency-Key: first-payment' \\
    -H 'Content-Type: application/json' \\
    -d '{{"amount": 1000, "currency": "USD", "customer_id": "cus_1"}}'
"""


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
@click.option("--workers", type=click.IntRange(1, 64), default=1, show_default=True)
def serve(host: str, port: int, workers: int) -> None:
    """Run the API and the background work. SIGTERM lets what has started finish."""
    settings = current_settings(creates_database=True)
    address = check_port(host, port)
    if key := run(_prepare(settings)):
        click.echo(FIRST_KEY.format(key=key, address=address))
    click.echo(f"payonce is starting on {address}; its API reference is at {address}/schema")
    with shared_between_workers() if workers > 1 else nullcontext():
        run_server(f"{__name__}:worker_app", host, port, workers)


def worker_app() -> Litestar:
    stop_with_supervisor()
    app = app_from_environment()
    collect_less_garbage()
    return app


async def _prepare(settings: Settings) -> str | None:
    """Migrate and check here, once, where a failure can be a plain message."""
    async with open_service(settings, background=False) as service:
        if await accounts.list_keys(service.database):
            return None
        # Of instances that start together, only one can make the key with this id.
        with suppress(Conflict):
            database = service.database
            return await issue_key(database, settings, DEFAULT_MERCHANT, Role.ADMIN, "key_first")
        return None
