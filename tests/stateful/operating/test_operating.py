"""The machine for time and operators, against the real service and against planted faults."""

from collections import defaultdict

import pytest

from payonce_spec.invariants import Violation
from tests.stateful.campaign import Campaign, documented_faults
from tests.stateful.operating.machine import Operating
from tests.stateful.operating.planted import PLANTED
from tests.stateful.operating.scenes import SCENES
from tests.stateful.system.deployment import POLL_SECONDS, Template

MUST_BE_REACHED = {
    "replay": {"stored", "expired", "cleared", "rebuilt"},
    "kept": {
        (what, kept) for what in ("response", "webhook", "delivery") for kept in (True, False)
    },
    "session": {True, False},
}
CAMPAIGN = Campaign(Operating, MUST_BE_REACHED, steps=6, runs_per_seed=6, most_runs=6)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operating")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("payonce.background.POLL_SECONDS", POLL_SECONDS)
        yield Template(folder)


def play(template, scene, reached=None):
    for provider in SCENES[scene][0]:
        machine = Operating(template, reached)
        try:
            machine.begin(provider=provider, scene=scene)
        finally:
            machine.teardown()


def test_the_manual_holds_and_everything_is_reached(template):
    reached = defaultdict(set)
    for scene in SCENES:
        play(template, scene, reached)

    assert CAMPAIGN.try_to_reach_everything(template, reached) == {}


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught_in_its_scene(fault, template):
    with fault.applied(), pytest.raises(Violation) as caught:
        play(template, fault.scene)

    assert caught.value.invariant.name in fault.caught_by


def test_the_evidence_page_names_each_fault():
    assert documented_faults("Time and operators") == [(f.name, f.scene) for f in PLANTED]


@pytest.mark.deep
def test_hunt_with_fresh_seeds(template, pytestconfig):
    assert CAMPAIGN.hunt(template, pytestconfig) == {}
