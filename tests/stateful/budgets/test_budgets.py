"""The machine that meters calls, against the real service and against planted faults."""

from collections import defaultdict

import pytest

from payonce_spec.invariants import budgets
from payonce_spec.invariants.checking import defined_in
from payonce_spec.invariants.stages import BEGINNINGS, MOVES
from tests.stateful.budgets.machine import Metering
from tests.stateful.budgets.planted import PLANTED, SCENE_OF
from tests.stateful.budgets.rulings import STARTER_YEAR
from tests.stateful.budgets.scenes import SCENES
from tests.stateful.campaign import Campaign, documented_faults
from tests.stateful.payments.simulation import DATABASE_FAULTS
from tests.stateful.stores import SqliteStore

KINDS = ("budget", "reservation", "catalog")
ILLEGAL, INVALID = "illegal_transition", "invalid_request"
DISTRUST = (
    "untrusted",
    "unsigned",
    "tampered",
    "for_another_merchant",
    "not_effective",
    "outdated",
)
REFUSALS = {
    "reserve": ("budget_exhausted", "catalog_untrusted", ILLEGAL, INVALID),
    "settle": (ILLEGAL, INVALID),
    "upload": tuple(f"catalog_{each}" for each in DISTRUST),
    "close": (ILLEGAL,),
}

MUST_BE_REACHED = {
    "premise": {each.name for each in defined_in(budgets)},
    "edge": {(kind, None, state) for kind in KINDS for state in BEGINNINGS[kind]}
    | {(kind, a, b) for kind in KINDS for a, dests in MOVES[kind].items() for b in dests},
    "fault": {"crash_at_a_commit", *DATABASE_FAULTS.values()},
    "answer": {(command, code) for command, codes in REFUSALS.items() for code in (None, *codes)},
    "depth": {"requests_interleaved", "overrun", "hold_carried_over", "settled_at_an_older_price"},
}
CAMPAIGN = Campaign(
    Metering, MUST_BE_REACHED, steps=15, runs_per_seed=20, most_runs=20, fewest_seeds=3
)


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("budgets")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield SqliteStore(folder)


def test_the_budget_holds_and_everything_is_reached(stores):
    reached = defaultdict(set)
    for scene in SCENES:
        machine = Metering(stores, reached)
        machine.scene = scene
        machine.begin(year=STARTER_YEAR)
        machine.teardown()

    assert CAMPAIGN.try_to_reach_everything(stores, reached) == {}


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught(fault, stores, pytestconfig, monkeypatch):
    monkeypatch.setattr(Metering, "scene", SCENE_OF[fault.name])
    CAMPAIGN.assert_catches(fault, stores, pytestconfig)


def test_the_evidence_page_names_each_fault_and_what_catches_it():
    assert documented_faults("Usage budgets") == [(f.name, f.caught_by[0]) for f in PLANTED]


@pytest.mark.deep
def test_hunt_with_fresh_seeds(stores, pytestconfig):
    assert CAMPAIGN.hunt(stores, pytestconfig) == {}
