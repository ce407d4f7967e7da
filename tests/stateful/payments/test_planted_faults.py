"""The payments machine catches each planted fault, by an invariant that the fault names."""

import re
from pathlib import Path

import pytest

from payonce_spec.invariants import Violation
from tests.stateful.campaign import EVIDENCE
from tests.stateful.payments.planted import PLANTED, PLANTED_AT_THE_EDGES, plant
from tests.stateful.payments.service_machine import play
from tests.stateful.payments.test_payments import CAMPAIGN
from tests.stateful.payments.two_merchants import PROVIDERS
from tests.stateful.stores import SqliteStore

each_fault = pytest.mark.parametrize(
    "fault", PLANTED + PLANTED_AT_THE_EDGES, ids=lambda fault: fault.name
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("payments")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield SqliteStore(folder)


@each_fault
def test_the_fault_is_caught_in_its_scene(fault, store):
    def play_under_each_provider():
        for provider in PROVIDERS:
            play(store, fault.scene, provider)

    with fault.applied(), pytest.raises(Violation) as found:
        play_under_each_provider()

    assert found.value.invariant.name in fault.caught_by


@pytest.mark.deep
@each_fault
def test_the_fault_is_found_by_random_runs(fault, store):
    with fault.applied(), pytest.raises(Violation):
        CAMPAIGN.run(store, 0, CAMPAIGN.most_runs, shrink=False)


def test_no_fault_can_be_planted_in_the_text_of_the_service():
    with pytest.raises(ValueError, match="plant it through a port"):
        plant("anything", "everything_settles", ("payonce.clock:system_clock", "return", "pass #"))


def test_only_plant_edits_text():
    sources = {path: path.read_text() for path in Path(__file__).parent.rglob("*.py")}
    editors = [path for path, text in sources.items() if re.search(r"support\.patching", text)]

    assert editors == [Path(__file__).with_name("planted.py")]


def test_the_evidence_page_counts_the_faults():
    assert f"planted.py` has {len(PLANTED + PLANTED_AT_THE_EDGES)} faults" in EVIDENCE.read_text()
