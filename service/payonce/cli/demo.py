import secrets
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from rich.console import Console

from payonce.cli.common import run
from payonce.cli.servers import check_port
from payonce.demo import scenes, week
from payonce.demo.results import Line
from payonce.demo.server import ServerProcess
from payonce.demo.shop import Shop
from payonce.errors import CannotRun

# Short enough to watch, and long enough that a busy machine is not taken for a silent provider.
SETTINGS = {"provider_timeout": "1.5"}
# The visitor fetches the last day's lines.
STAYING_SETTINGS = {"display_name": "Demo Coffee", "daily_pull": "off"}

LINK = {
    "amount": 3200,
    "currency": "USD",
    "customer_id": "cus_you",
    "description": "Coffee beans, 1 kg",
}

STAYING = """\
The console is running, with a week of a small shop's trade:

  {url}/console
  Key: {key}

Search for {retried} or {paid_twice}. Then close {day}, under Calendar.
It will ask for the bank's statements, which are:

  {files}

To pay as a customer would, open this link, and then look for {customer} in the console:

  {link}

Ctrl-C stops the server and removes its files.
"""


@click.command()
@click.option("--stay", is_flag=True, help="Instead, serve a filled console until Ctrl-C.")
@click.option("--port", type=click.IntRange(1, 65535), help="With --stay. By default, a free one.")
def demo(stay: bool, port: int | None) -> None:
    """Play every failure, and check each result. It runs a real server on a scratch database."""
    if port and not stay:
        raise click.UsageError("--port goes with --stay.")
    # So that it cleans up as it does on Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    if stay:
        _stay(port)
    else:
        _run_scenes()


def _run_scenes() -> None:
    console, started_at = Console(highlight=False), time.monotonic()
    lines: list[Line] = []
    with (
        TemporaryDirectory(prefix="payonce-demo-") as folder,
        ServerProcess(
            Path(folder), webhook_secret=secrets.token_hex(), port=None, **SETTINGS
        ) as server,
    ):
        server.start()
        console.print(f"A real server is running on {server.url}, with a scratch database.")
        console.print("Calls and charges are counted in the sandbox provider's own books.\n")
        for scene in scenes.SCENES:
            results = scenes.run_scene(scene, Shop(server))
            console.print(results.table(console.width), "")
            lines += results.lines
    if wrong := sum(not line.is_right for line in lines):
        console.print(f"Wrong results: {wrong} of {len(lines)}.", style="bold red")
        sys.exit(1)
    seconds = time.monotonic() - started_at
    console.print(f"All {len(lines)} results are right ({seconds:.1f} s).", style="bold green")


def _stay(port: int | None) -> None:
    if port:
        check_port("127.0.0.1", port)
    with (
        suppress(KeyboardInterrupt),
        TemporaryDirectory(prefix="payonce-demo-") as folder,
        ServerProcess(Path(folder), port=port, **STAYING_SETTINGS) as server,
    ):
        click.echo("Playing a week through the real kernel and sandbox…")
        made = run(week.fill_week(Path(folder)))
        server.start()
        files = "\n  ".join(map(str, made.files))
        names = {"retried": week.RETRIED, "paid_twice": week.PAID_TWICE}
        link = server.client.post(
            "/payment-links",
            json=LINK | {"return_url": f"{server.url}/console"},
            headers={"Authorization": f"Bearer {made.key}"},
        )
        names |= {
            "link": link.raise_for_status().json()["url"],
            "customer": str(LINK["customer_id"]),
        }
        click.echo(
            STAYING.format(url=server.url, key=made.key, day=made.last_day, files=files, **names)
        )
        server.process.wait()
        raise CannotRun(f"The server stopped. It printed:\n{server.output[-2000:]}")
