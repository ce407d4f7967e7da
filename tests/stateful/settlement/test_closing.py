"""The machine that closes the day, against the real service and against planted faults."""

import asyncio
import re
import shutil
from collections import defaultdict
from pathlib import Path

import pytest

from payonce.database.opening import open_database, parse_url
from payonce.database.sqlite import SqliteDatabase
from payonce.providers.sandbox import shelf
from payonce_spec.invariants import INVARIANTS, Violation
from payonce_spec.invariants.payouts import PaidOut
from payonce_spec.invariants.stages import BEGINNINGS, MOVES
from tests.stateful.campaign import run_campaign
from tests.stateful.settlement.auditor import CHECKS, Broken, name_of
from tests.stateful.settlement.machine import ClosingTheDay
from tests.stateful.settlement.planted import PLANTED
from tests.stateful.simulation import DATABASE_FAULTS
from tests.stateful.stores import SqliteStore

RUNS_PER_SEED, MOST_SEEDS, MOST_RUNS = 10, 10, 100
MACHINE = {"rules": ClosingTheDay, "steps": 12}

MUST_BE_REACHED = {
    "rule": {rule.function.__name__ for rule in ClosingTheDay.setup_state().rules},
    "premise": {*CHECKS, *(each.name for each in INVARIANTS if each.subject is PaidOut)},
    "edge": {(None, state) for state in BEGINNINGS["payout"]}
    | {(source, dest) for source, dests in MOVES["payout"].items() for dest in dests},
    "fault": {"crash_at_a_commit", *DATABASE_FAULTS.values()},
    "answer": {"confirmed", "refused"},
    "depth": {"requests_interleaved"},
    "movement": {"reserve_held", "reserve_released", "refund_returned", "dispute_opened"},
}


class Stores(SqliteStore):
    """With the sandbox's books beside ours."""

    def __init__(self, folder):
        super().__init__(folder)
        self._empty_books, self._books = folder / "empty-books.db", folder / "books.db"
        asyncio.run(self._prepare_books())

    async def _prepare_books(self):
        url = parse_url(f"sqlite:///{self._empty_books}")
        await (await open_database(url, shelf.create_tables)).close()

    def open_sandbox(self):
        books = SqliteDatabase(shutil.copy(self._empty_books, self._books))
        books._writer.execute("PRAGMA synchronous = OFF")
        return books


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("closing")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield Stores(folder)


def unreached(reached):
    missing = {kind: wanted - reached[kind] for kind, wanted in MUST_BE_REACHED.items()}
    return {kind: names for kind, names in missing.items() if names}


def test_the_day_closes_and_everything_is_reached(stores):
    reached = defaultdict(set)
    for seed in range(MOST_SEEDS):
        run_campaign(stores, seed, RUNS_PER_SEED, reached=reached, **MACHINE)
        if not unreached(reached):
            break

    assert unreached(reached) == {}


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught(fault, stores, request):
    for seed in range(request.config.getoption("--seeds")):
        with fault.applied(), pytest.raises((Violation, Broken)) as found:
            run_campaign(stores, seed, MOST_RUNS, shrink=False, **MACHINE)

        assert name_of(found.value) in fault.caught_by


def test_the_evidence_page_names_each_fault_and_what_catches_it():
    page = (Path(__file__).parents[3] / "docs" / "evidence.md").read_text()
    section = page.partition("## Closing the day")[2].partition("\n## ")[0]

    assert re.findall(r"^\| `(\w+)` \| `(\w+)` \|$", section, re.MULTILINE) == [
        (fault.name, fault.caught_by[0]) for fault in PLANTED
    ]


@pytest.mark.deep
def test_many_more_days(stores):
    assert unreached(run_campaign(stores, MOST_SEEDS, 1000, **MACHINE)) == {}
