"""The machine for a provider that errs, against the real service and against planted faults."""

import random
from collections import defaultdict

import pytest

from payonce_spec.invariants import Violation
from tests.stateful.campaign import Campaign, documented_faults
from tests.stateful.scripted.machine import Scripted
from tests.stateful.scripted.planted import PLANTED
from tests.stateful.scripted.story import SCENES
from tests.stateful.stores import SqliteStore

MUST_BE_REACHED = {
    "case": {
        *("stuck_operation", "overdue", "refund_returned", "stray_charge", "amount_mismatch"),
        *("contradiction", "unverified_event", "unknown_status", "hold_standing", "failed_for_now"),
    },
    "answer": {
        *("applied", "no_op", "duplicate", "ignored_out_of_order", "amount_mismatch", "conflict"),
        *("unknown_payment", "unhandled_type"),
    },
}
CAMPAIGN = Campaign(Scripted, MUST_BE_REACHED, steps=12, runs_per_seed=20, most_runs=0)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripted")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield SqliteStore(folder)


def play(store, scene, reached=None):
    for traits in SCENES[scene][1]:
        random.seed(0)
        machine = Scripted(store, reached)
        try:
            machine.begin(traits=traits, scene=scene)
        finally:
            machine.teardown()


def test_each_step_does_what_the_manual_says_and_everything_is_reached(store):
    reached = defaultdict(set)
    for scene in SCENES:
        play(store, scene, reached)

    assert CAMPAIGN.try_to_reach_everything(store, reached) == {}


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught_in_its_scene(fault, store):
    with fault.applied(), pytest.raises(Violation) as caught:
        play(store, fault.scene)

    assert caught.value.invariant.name in fault.caught_by


def test_the_evidence_page_names_each_fault():
    assert documented_faults("A provider that errs") == [(f.name, f.caught_by[0]) for f in PLANTED]


@pytest.mark.deep
def test_hunt_with_fresh_seeds(store, pytestconfig):
    assert CAMPAIGN.hunt(store, pytestconfig) == {}
