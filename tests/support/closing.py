"""Days in a world, which begins at 08:00 UTC on 15 January 2027."""

import csv
import io
from datetime import datetime

from click.testing import CliRunner

from payonce.cli import main
from payonce.clock import to_instant
from tests.support.settlements import upload

FIRST, SECOND, THIRD = "2027-01-15", "2027-01-16", "2027-01-17"


def go_to(world, time):
    """As "2027-01-16T00:30Z". Work that falls due is given a few seconds."""
    world.jump((to_instant(datetime.fromisoformat(time)) - world.loop.now()) / 1000)
    world.advance(3)


def days(first, last=None):
    return {"from": first, "to": last or first}


def report(world, first, last=None):
    return world.get("/report", **days(first, last)).raise_for_status().json()


def in_usd(report):
    return next(each for each in report["currencies"] if each["currency"] == "USD")


def pull(world, **period):
    return world.post("/reconciliation/provider", params=period).raise_for_status().json()


def pay_out(world, **terms):
    return world.post("/sandbox/payouts", terms).raise_for_status().json()


def reconcile_statement(world):
    return upload(world, world.get("/sandbox/bank-statement.xml").content)


def close(world, through, **fields):
    return world.post("/books/close", {"through": through, **fields})


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def command(world, *arguments):
    """With the world's settings, and the system's clock."""
    return CliRunner().invoke(main, arguments, env=world.environ, catch_exceptions=False)
