"""The commerce machine, against the real service and against planted faults."""

from collections import defaultdict
from itertools import cycle

import pytest

from payonce_spec.invariants import COMMERCE_INVARIANTS, REPAYMENT_INVARIANTS, answers
from payonce_spec.invariants.checking import defined_in
from payonce_spec.invariants.stages import BEGINNINGS, MOVES
from tests.stateful.campaign import Campaign, documented_faults
from tests.stateful.network import TRAITS
from tests.stateful.orders.machine import Commerce
from tests.stateful.orders.planted import PLANTED, SCENES
from tests.stateful.orders.scenes import OPENINGS, RACES
from tests.stateful.stores import SqliteStore

NOUNS = (
    "price",
    "promotion",
    "wallet",
    "order",
    "approval",
    "fulfilment",
    "cancellation",
    "return",
)

MUST_BE_REACHED = {
    "scene": {*OPENINGS, *RACES},
    "traits": {*TRAITS},
    "premise": {
        each.name for each in (*COMMERCE_INVARIANTS, *REPAYMENT_INVARIANTS, *defined_in(answers))
    },
    "edge": {(noun, None, state) for noun in NOUNS for state in BEGINNINGS[noun]}
    | {
        (noun, source, dest)
        for noun in NOUNS
        for source, dests in MOVES[noun].items()
        for dest in dests
    },
    "refusal": {
        *("approval_mismatch", "out_of_stock", "promotion_exhausted", "promotion_inactive"),
        *("insufficient_balance", "return_exceeds_order", "illegal_transition"),
    },
    "resolution": {"order_refund_failed", "refund_returned", "illegal_transition"},
    "depth": {"charge_beat_the_cancellation"},
}
CAMPAIGN = Campaign(Commerce, MUST_BE_REACHED, steps=12, runs_per_seed=15, most_runs=20)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commerce")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield SqliteStore(folder)


def test_nothing_is_overspent_and_everything_is_reached(store):
    reached = defaultdict(set)
    for opening, race, traits in zip(OPENINGS, cycle(RACES), cycle(TRAITS)):
        machine = Commerce(store, reached)
        machine.begin(traits=traits, skew=0, gates_reads=False, opening=opening, race=race)
        machine.teardown()

    assert CAMPAIGN.try_to_reach_everything(store, reached) == {}


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught(fault, store, pytestconfig, monkeypatch):
    monkeypatch.setattr(Commerce, "scene", SCENES[fault.name])
    CAMPAIGN.assert_catches(fault, store, pytestconfig)


def test_the_evidence_page_names_each_fault_and_what_catches_it():
    assert documented_faults("Checkout") == [(f.name, f.caught_by[0]) for f in PLANTED]


@pytest.mark.deep
def test_hunt_with_fresh_seeds(store, pytestconfig):
    assert CAMPAIGN.hunt(store, pytestconfig) == {}
