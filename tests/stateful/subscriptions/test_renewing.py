"""The subscriptions machine, against the real service and against planted faults."""

from collections import defaultdict
from itertools import cycle

import pytest

from payonce_spec.invariants import answers, subscriptions
from payonce_spec.invariants.checking import defined_in
from payonce_spec.invariants.stages import MOVES
from tests.stateful.campaign import Campaign, documented_faults
from tests.stateful.network import TRAITS
from tests.stateful.stores import SqliteStore
from tests.stateful.subscriptions.machine import FAULTS, Subscriptions
from tests.stateful.subscriptions.planted import PLANTED, SCENE_OF
from tests.stateful.subscriptions.scenes import SCENES

ILLEGAL, INVALID = "illegal_transition", "invalid_request"
REFUSALS = {
    "subscriptions": ("reference_in_use", "already_exists", ILLEGAL, INVALID),
    "payment-method": (),
    "cancel": (ILLEGAL,),
    "change": (ILLEGAL,),
    "pause": (ILLEGAL,),
    "resume": (ILLEGAL,),
    "collect": (ILLEGAL,),
    "waive": (ILLEGAL,),
    "resolve": (ILLEGAL, INVALID),
}
CASES = {"renewal_missed", "charged_after_cancel", "renewal_reversed", "provider_account"}
MUST_BE_REACHED = {
    "premise": {each.name for each in defined_in(subscriptions, answers)}
    | {"what_is_owed_is_pursued", "a_debt_has_an_open_case"},
    "edge": {
        (name, source, dest)
        for name in ("subscription", "renewal")
        for source, dests in MOVES[name].items()
        for dest in dests
    },
    "fault": {*FAULTS, "crash_mid_work", "late_request_landed"},
    "clock": {"ahead", "behind"},
    "resolution": CASES,
    "answer": {(command, code) for command, codes in REFUSALS.items() for code in (None, *codes)},
}
CAMPAIGN = Campaign(
    Subscriptions, MUST_BE_REACHED, steps=8, runs_per_seed=15, most_runs=30, fewest_seeds=3
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    def fail(*_, **__):
        raise  # what the worker was about to log and forget

    folder = tmp_path_factory.mktemp("renewing")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("payonce.background.log.exception", fail, raising=False)
        yield SqliteStore(folder)


def test_each_period_is_charged_once_and_everything_is_reached(store):
    reached = defaultdict(set)
    for scene, traits in zip(SCENES, cycle(TRAITS)):
        machine = Subscriptions(store, reached)
        machine.scene = scene
        machine.begin(traits=traits, skew=0, interval=None, start=None, reference=None, fate=None)
        machine.teardown()

    assert CAMPAIGN.try_to_reach_everything(store, reached) == {}


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught(fault, store, pytestconfig, monkeypatch):
    monkeypatch.setattr(Subscriptions, "scene", SCENE_OF[fault.name])
    CAMPAIGN.assert_catches(fault, store, pytestconfig)


def test_the_evidence_page_names_each_fault_and_what_catches_it():
    assert documented_faults("Renewing subscriptions") == [
        (f.name, f.caught_by[0]) for f in PLANTED
    ]


@pytest.mark.deep
def test_hunt_with_fresh_seeds(store, pytestconfig):
    assert CAMPAIGN.hunt(store, pytestconfig) == {}
