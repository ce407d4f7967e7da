"""The subscriptions machine, against the real service and against planted faults."""

import pytest

from payonce_spec.invariants import INVARIANTS
from payonce_spec.invariants.stages import MOVES
from payonce_spec.invariants.subscriptions import Billed
from tests.stateful.campaign import Campaign, documented_faults
from tests.stateful.stores import SqliteStore
from tests.stateful.subscriptions.bookkeeper import CHECKS
from tests.stateful.subscriptions.machine import FAULTS, Subscriptions
from tests.stateful.subscriptions.planted import PLANTED

MUST_BE_REACHED = {
    "premise": {*CHECKS, *(each.name for each in INVARIANTS if each.subject is Billed)},
    "edge": {
        (name, source, dest)
        for name in ("subscription", "renewal")
        for source, dests in MOVES[name].items()
        for dest in dests
    },
    "fault": {*FAULTS, "crash_mid_work", "late_request_landed"},
    "clock": {"ahead", "behind"},
    "case": {"renewal_missed", "charged_after_cancel", "renewal_reversed"},
    "answer": {"reference_in_use"},
}
CAMPAIGN = Campaign(Subscriptions, MUST_BE_REACHED, steps=8, runs_per_seed=15, most_runs=200)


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
    assert CAMPAIGN.try_to_reach_everything(store) == {}


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught(fault, store, pytestconfig):
    CAMPAIGN.assert_catches(fault, store, pytestconfig)


def test_the_evidence_page_names_each_fault_and_what_catches_it():
    assert documented_faults("Renewing subscriptions") == [
        (f.name, f.caught_by[0]) for f in PLANTED
    ]


@pytest.mark.deep
def test_hunt_with_fresh_seeds(store, pytestconfig):
    assert CAMPAIGN.hunt(store, pytestconfig) == {}
