"""The machine that meters calls, against the real service and against planted faults."""

import pytest

from payonce_spec.invariants import budgets
from payonce_spec.invariants.checking import defined_in
from payonce_spec.invariants.stages import BEGINNINGS, MOVES
from tests.stateful.budgets.machine import Metering
from tests.stateful.budgets.oracle import CHECKS
from tests.stateful.budgets.planted import PLANTED
from tests.stateful.campaign import Campaign, documented_faults
from tests.stateful.payments.simulation import DATABASE_FAULTS
from tests.stateful.stores import SqliteStore

KINDS = ("budget", "reservation", "catalog")

MUST_BE_REACHED = {
    "premise": {*CHECKS, *(each.name for each in defined_in(budgets))},
    "edge": {(kind, None, state) for kind in KINDS for state in BEGINNINGS[kind]}
    | {(kind, a, b) for kind in KINDS for a, dests in MOVES[kind].items() for b in dests},
    "fault": {"crash_at_a_commit", *DATABASE_FAULTS.values()},
    "answer": {
        "admitted",
        "budget_exhausted",
        "installed",
        "catalog_outdated",
        "catalog_untrusted",
    },
    "depth": {"requests_interleaved", "overrun", "hold_carried_over", "settled_at_an_older_price"},
}
CAMPAIGN = Campaign(Metering, MUST_BE_REACHED, steps=15, runs_per_seed=20, most_runs=100)


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("budgets")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield SqliteStore(folder)


def test_the_budget_holds_and_everything_is_reached(stores):
    assert CAMPAIGN.try_to_reach_everything(stores) == {}


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught(fault, stores, pytestconfig):
    CAMPAIGN.assert_catches(fault, stores, pytestconfig)


def test_the_evidence_page_names_each_fault_and_what_catches_it():
    assert documented_faults("Usage budgets") == [(f.name, f.caught_by[0]) for f in PLANTED]


@pytest.mark.deep
def test_hunt_with_fresh_seeds(stores, pytestconfig):
    assert CAMPAIGN.hunt(stores, pytestconfig) == {}
