"""The machine that closes the day, against the real service and against planted faults."""

import asyncio
import shutil
from collections import defaultdict

import pytest

from payonce.db.opening import open_database, parse_url
from payonce.db.sqlite import SqliteDatabase
from payonce.providers.sandbox.balance import PayoutTerms
from payonce.providers.sandbox.migrations import migrate_books
from payonce_spec.invariants import settlement
from payonce_spec.invariants.checking import defined_in
from payonce_spec.invariants.stages import BEGINNINGS, MOVES
from tests.stateful.campaign import Campaign, documented_faults
from tests.stateful.payments.simulation import DATABASE_FAULTS
from tests.stateful.settlement.machine import SCENES as EVERY_SCENE
from tests.stateful.settlement.machine import ClosingTheDay
from tests.stateful.settlement.planted import PLANTED, SCENES
from tests.stateful.stores import SqliteStore

MUST_BE_REACHED = {
    "premise": {each.name for each in defined_in(settlement)},
    "edge": {(None, state) for state in BEGINNINGS["payout"]}
    | {(source, dest) for source, dests in MOVES["payout"].items() for dest in dests},
    "fault": {"crash_at_a_commit", *DATABASE_FAULTS.values()},
    "answer": {"confirmed", "refused"},
    "run": {"finished", "needs_confirmation", "withdrawn", "refused"},
    "verdict": {"matched", "external", "unknown_to_us", "duplicate"},
    "depth": {"requests_interleaved"},
    "movement": {
        *("reserve_held", "reserve_released", "refund_returned", "dispute_opened"),
        *("bank_debit", "bank_debit_returned", "adjustment_out"),
        *(
            f"{way}_{end}"
            for way in ("conversion", "external", "unmatched")
            for end in ("in", "out")
        ),
    },
}
CAMPAIGN = Campaign(
    ClosingTheDay, MUST_BE_REACHED, steps=12, runs_per_seed=10, most_runs=20, fewest_seeds=2
)


@pytest.fixture(autouse=True)
def without_look_ups(monkeypatch):
    """A look-up is the one step of a run that may write a payment. Here a rule syncs them."""
    monkeypatch.setattr("payonce.settlement.look_ups.TIME_ALLOWED", 0)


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
    reached = defaultdict(set)
    for scene in EVERY_SCENE:
        machine = ClosingTheDay(stores, reached)
        machine.begin("refund", PayoutTerms(250, 700, debit=True), scene)
        machine.teardown()

    assert CAMPAIGN.try_to_reach_everything(stores, reached) == {}


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught(fault, stores, pytestconfig, monkeypatch):
    monkeypatch.setattr(ClosingTheDay, "scene", SCENES[fault.name])
    CAMPAIGN.assert_catches(fault, stores, pytestconfig)


def test_the_evidence_page_names_each_fault_and_what_catches_it():
    assert documented_faults("Closing the day") == [(f.name, f.caught_by[0]) for f in PLANTED]


@pytest.mark.deep
def test_hunt_with_fresh_seeds(stores, pytestconfig):
    assert CAMPAIGN.hunt(stores, pytestconfig) == {}
