"""The fault test, at any length: `python -m tests.faults --payments 200000 --faults 60`."""

import shutil
import tempfile
import time
from pathlib import Path

import click
import uvloop

from tests.faults.campaign import run_campaign
from tests.faults.load import CLIENTS
from tests.faults.restore import DATABASES, run_restore

MOST_FINDINGS_SHOWN = 20


@click.command()
@click.option("--payments", type=click.IntRange(1), default=3000, help="At least this many.")
@click.option("--faults", type=click.IntRange(0), default=10)
@click.option("--seed", default=0, help="Chooses the order of faults, and their victims.")
@click.option("--restore", type=click.Choice(list(DATABASES)), help="In place of the faults.")
@click.option("--clients", type=click.IntRange(1), default=CLIENTS, help="They mostly wait.")
def main(payments, faults, seed, restore, clients):
    folder, began = Path(tempfile.mkdtemp(prefix="payonce-faults-")), time.monotonic()

    def say(line):
        click.echo(f"{time.monotonic() - began:6.0f} s  {line}")

    say(f"logs are in {folder}, which is kept if anything is wrong")
    if restore:
        counts, findings = uvloop.run(run_restore(folder, restore, payments, say, clients))
    else:
        counts, findings = uvloop.run(run_campaign(folder, payments, faults, seed, say, clients))
    for name, count in counts.items():
        say(f"{name}: {count}")
    for finding in findings[:MOST_FINDINGS_SHOWN]:
        say(finding)
    say(f"findings: {len(findings)}")
    if findings:
        (folder / "findings.txt").write_text("\n".join(findings))
        raise SystemExit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
