"""The payments machine catches each planted fault, by an invariant that the fault names."""

import pytest

from tests.stateful.campaign import documented_faults
from tests.stateful.planted import PLANTED
from tests.stateful.test_payments import CAMPAIGN
from tests.unit.test_search_bites import CAUGHT


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught(fault, store, pytestconfig):
    CAMPAIGN.assert_catches(fault, store, pytestconfig)


def test_the_evidence_page_names_each_fault_and_what_catches_it():
    searched = {row[0] for row in CAUGHT}

    assert documented_faults("Planted faults") == [
        (fault.name, fault.caught_by[0], "yes" if fault.name in searched else "no")
        for fault in PLANTED
    ]
