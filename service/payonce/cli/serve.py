import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

import click
from litestar import Litestar

from payonce.cli.common import collect_less_garbage, current_settings, run
from payonce.cli.keys import issue_key, refuse_unasked_sandbox
from payonce.cli.servers import check_port, run_server, stop_with_supervisor
from payonce.clock import shiftable, to_datetime
from payonce.db.opening import is_sqlite, sqlite_path
from payonce.db.port import Conflict, Database
from payonce.errors import CannotRun
from payonce.kernel.api_keys import Role, list_keys
from payonce.monitoring.latency import shared_between_workers
from payonce.server import app_from_environment
from payonce.settings import DEFAULT_MERCHANT, Settings
from payonce.wiring import open_service

FIRST_KEY_FILE = "payonce-first-key.txt"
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
    providers = run(_prepare(settings, address))
    click.echo(
        f"payonce is starting on {address} ({providers}); its API reference is at {address}/schema"
        f" and its console at {address}/console"
    )
    with shared_between_workers() if workers > 1 else nullcontext():
        run_server(f"{__name__}:worker_app", host, port, workers)


def worker_app() -> Litestar:
    stop_with_supervisor()
    app = app_from_environment()
    collect_less_garbage()
    return app


async def _prepare(settings: Settings, address: str) -> str:
    """Migrate and check here, once, where a failure can be a plain message.

    Returns each merchant's provider and mode, in words.
    """
    async with open_service(settings, background=False) as service:
        merchants = await service.merchants.all()
        accounts = service.merchants.known_accounts
        for mismatch in await asyncio.gather(*(each.account.mismatch() for each in accounts)):
            if mismatch:
                raise CannotRun(f"payonce cannot start: {mismatch}.")
        if not await list_keys(service.database):
            # Of instances that start together, only one can make the first key.
            with suppress(Conflict):
                await _hand_over_first_key(service.database, settings, address)
        clock = shiftable(service.kernel.clock)
    facts = [
        f"{m.id}: {', '.join(str(each.policy.account) for each in m.accounts.values())}, "
        f"{m.mode} mode"
        for m in merchants
    ]
    if clock.offset:
        facts.append(f"the clock is moved, to {to_datetime(clock()):%Y-%m-%d %H:%M} UTC")
    return "; ".join(facts)


async def _hand_over_first_key(database: Database, settings: Settings, address: str) -> None:
    try:
        await refuse_unasked_sandbox(database, settings, DEFAULT_MERCHANT)
    except CannotRun:
        click.echo("There is no API key yet. Run `payonce keys create --merchant NAME`.")
        return
    issue = partial(issue_key, database, settings, DEFAULT_MERCHANT, Role.ADMIN, "key_first")
    if sys.stdout.isatty():
        click.echo(FIRST_KEY.format(key=await issue(), address=address))
        return
    # Under a supervisor, stdout is the log.
    url = settings.database_url
    path = (sqlite_path(url).parent if is_sqlite(url) else Path()).absolute() / FIRST_KEY_FILE
    try:
        # The file is opened first, so that no key is made that cannot be saved.
        with _private_file(path) as file:
            file.write(f"{await issue()}\n")
    except OSError as error:
        click.echo(f"No first API key was saved: {error.strerror}. Run `payonce keys create`.")
    else:
        click.echo(f"This database is new. Its first API key is in {path}; delete that once read.")


@contextmanager
def _private_file(path: Path) -> Iterator[TextIO]:
    """It appears whole, and only its owner can read it, whatever stood at the path before."""
    with TemporaryDirectory(prefix=".payonce-", dir=path.parent) as scratch:
        unfinished = Path(scratch, path.name)
        unfinished.touch(mode=0o600)
        with unfinished.open("w") as file:
            yield file
        unfinished.replace(path)
