"""The machine for payment links, against the real service and against planted faults."""

from collections import defaultdict

import pytest

from payonce_spec.invariants import Violation, links
from payonce_spec.invariants.checking import defined_in
from tests.stateful.campaign import Campaign, documented_faults
from tests.stateful.collecting.machine import ACCOUNTS, FAULTS, PURPOSES, Collecting
from tests.stateful.collecting.planted import PLANTED
from tests.stateful.collecting.scenes import SCENES
from tests.stateful.system.deployment import POLL_SECONDS, Template
from tests.support.accounts import config_with

MUST_BE_REACHED = {
    "fault": {*FAULTS},
    "premise": {each.name for each in defined_in(links)},
    "ending": {(purpose, state) for purpose in PURPOSES for state in ("completed", "expired")},
    "expiry": {"timed_out", "requested", "too_many_attempts", "not_payable"},
    "account": {(purpose, account) for purpose in PURPOSES for account in ACCOUNTS},
    # Whether the link won its race.
    "winner": {(owner, won) for owner in ("order", "renewal") for won in (True, False)},
}
CAMPAIGN = Campaign(Collecting, MUST_BE_REACHED, steps=12, runs_per_seed=10, most_runs=0)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("collecting")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(config_with(folder, backup={}).parent)
        patch.setattr("payonce.background.POLL_SECONDS", POLL_SECONDS)
        yield Template(folder)


def play(scene, template, reached):
    machine = Collecting(template, reached)
    try:
        scene(machine)
    finally:
        machine.teardown()


def test_a_link_charges_once_and_everything_is_reached(template):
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
    assert documented_faults("Payment links") == [(f.name, f.caught_by[0]) for f in PLANTED]


@pytest.mark.deep
def test_hunt_with_fresh_seeds(template, pytestconfig):
    assert CAMPAIGN.hunt(template, pytestconfig) == {}
