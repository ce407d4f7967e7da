"""The machine for failover, against the real service and against planted faults."""

from collections import defaultdict

import pytest

from payonce_spec.invariants import Violation, attempts
from tests.stateful.campaign import Campaign, documented_faults
from tests.stateful.failover.machine import FailingOver
from tests.stateful.failover.planted import PLANTED
from tests.stateful.failover.scenes import SCENES
from tests.stateful.system.deployment import COMMIT_FAULTS, POLL_SECONDS, Template

MUST_BE_REACHED = {
    "fault": {*COMMIT_FAULTS},
    "premise": {
        attempts.one_capture_across_accounts.name,
        attempts.an_earlier_attempt_takes_no_money.name,
        attempts.ended_means_ended_at_every_account.name,
        attempts.failover_is_for_breakdowns.name,
        attempts.an_account_that_is_down_is_tried_last.name,
        attempts.a_charge_stays_with_its_account.name,
    },
    # With a fence and without, a payment and a renewal have each been paid at their fallback.
    "route": {(f, r, "ended", "captured") for f in (True, False) for r in (True, False)},
}
CAMPAIGN = Campaign(FailingOver, MUST_BE_REACHED, steps=10, runs_per_seed=8, most_runs=0)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failover")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("payonce.background.POLL_SECONDS", POLL_SECONDS)
        yield Template(folder)


def play(scene, template, reached):
    machine = FailingOver(template, reached)
    try:
        scene(machine)
    finally:
        machine.teardown()


def test_two_accounts_charge_once_and_everything_is_reached(template):
    reached = defaultdict(set)
    for scene in SCENES:
        play(scene, template, reached)

    assert CAMPAIGN.try_to_reach_everything(template, reached) == {}


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught(fault, template):
    with fault.applied(), pytest.raises(Violation) as caught:
        play(PLANTED[fault], template, defaultdict(set))

    assert caught.value.invariant.name in fault.caught_by


def test_the_evidence_page_names_each_fault_and_what_catches_it():
    assert documented_faults("Failover") == [(f.name, f.caught_by[0]) for f in PLANTED]


@pytest.mark.deep
def test_hunt_with_fresh_seeds(template, pytestconfig):
    assert CAMPAIGN.hunt(template, pytestconfig) == {}
