"""The machine that closes the day, against the real service and against planted faults."""

import asyncio
import shutil

import pytest

from payonce.db.opening import open_database, parse_url
from payonce.db.sqlite import SqliteDatabase
from payonce.providers.sandbox.migrations import migrate_books
from payonce_spec.invariants import INVARIANTS
from payonce_spec.invariants.settlement import Listed, PaidOut
from payonce_spec.invariants.stages import BEGINNINGS, MOVES
from tests.stateful.campaign import Campaign, documented_faults
from tests.stateful.payments.simulation import DATABASE_FAULTS
from tests.stateful.settlement.auditor import CHECKS
from tests.stateful.settlement.machine import ClosingTheDay
from tests.stateful.settlement.planted import PLANTED, SCENES
from tests.stateful.stores import SqliteStore

MUST_BE_REACHED = {
    "premise": {*CHECKS, *(each.name for each in INVARIANTS if each.subject in (PaidOut, Listed))},
    "edge": {(None, state) for state in BEGINNINGS["payout"]}
    | {(source, dest) for source, dests in MOVES["payout"].items() for dest in dests},
    "fault": {"crash_at_a_commit", *DATABASE_FAULTS.values()},
    "answer": {"confirmed", "refused"},
    "depth": {"requests_interleaved"},
    "movement": {"reserve_held", "reserve_released", "refund_returned", "dispute_opened"},
}
CAMPAIGN = Campaign(ClosingTheDay, MUST_BE_REACHED, steps=12, runs_per_seed=10, most_runs=100)


class Stores(SqliteStore):
    """With the sandbox's books beside ours."""

    def __init__(self, folder):
        super().__init__(folder)
        self._empty_books, self._books = folder / "empty-books.db", folder / "books.db"
        asyncio.run(self._prepare_books())

    async def _prepare_books(self):
        url = parse_url(f"sqlite:///{self._empty_books}")
        await (await open_database(url, migrate_books)).close()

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


def test_the_day_closes_and_everything_is_reached(stores):
    assert CAMPAIGN.try_to_reach_everything(stores) == {}


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught(fault, stores, pytestconfig, monkeypatch):
    monkeypatch.setattr(ClosingTheDay, "scene", SCENES.get(fault.name))
    CAMPAIGN.assert_catches(fault, stores, pytestconfig)


def test_the_evidence_page_names_each_fault_and_what_catches_it():
    assert documented_faults("Closing the day") == [(f.name, f.caught_by[0]) for f in PLANTED]


@pytest.mark.deep
def test_hunt_with_fresh_seeds(stores, pytestconfig):
    assert CAMPAIGN.hunt(stores, pytestconfig) == {}
