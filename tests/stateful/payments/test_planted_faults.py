"""The payments machine catches each planted fault, by an invariant that the fault names."""

import re
from pathlib import Path

import pytest
from tests.stateful.test_payments import CAMPAIGN

from tests.stateful.campaign import documented_faults
from tests.stateful.payments.planted import PLANTED, plant
from tests.unit.spec.test_search_catches_faults import CAUGHT


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught(fault, store, pytestconfig):
    CAMPAIGN.assert_catches(fault, store, pytestconfig)


def test_no_fault_can_be_planted_in_the_text_of_the_service():
    with pytest.raises(ValueError, match="plant it through a port"):
        plant("anything", "everything_settles", ("payonce.clock:system_clock", "return", "pass #"))


def test_only_plant_edits_text():
    sources = {path: path.read_text() for path in Path(__file__).parent.rglob("*.py")}
    editors = [path for path, text in sources.items() if re.search(r"support\.patching", text)]

    assert editors == [Path(__file__).with_name("planted.py")]


def test_the_evidence_page_names_each_fault_and_what_catches_it():
    searched = {row[0] for row in CAUGHT}

    assert documented_faults("Planted faults") == [
        (fault.name, fault.caught_by[0], "yes" if fault.name in searched else "no")
        for fault in PLANTED
    ]
