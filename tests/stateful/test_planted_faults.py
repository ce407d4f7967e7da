"""The stateful machine catches each planted fault, by an invariant that the fault names."""

import re
from pathlib import Path

import pytest

from payonce_spec.invariants import Violation
from tests.stateful.campaign import run_campaign
from tests.stateful.planted import PLANTED
from tests.unit.test_search_bites import CAUGHT

MOST_RUNS = 600


def invariant_that_catches(fault, store, seed):
    with fault.applied():
        try:
            run_campaign(store, seed, MOST_RUNS, shrink=False)
        except Violation as violation:
            return violation.invariant.name
    return None


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught(fault, store, request):
    seeds = request.config.getoption("--seeds")
    catchers = [invariant_that_catches(fault, store, seed) for seed in range(seeds)]
    print(fault.name, catchers)

    assert sum(name in fault.caught_by for name in catchers) >= 0.9 * seeds, catchers


def test_the_evidence_page_names_each_fault_and_what_catches_it():
    page = (Path(__file__).parents[2] / "docs" / "evidence.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| `(\w+)` \| (yes|no) \|$", page, re.MULTILINE)
    searched = {row[0] for row in CAUGHT}

    assert rows == [
        (fault.name, fault.caught_by[0], "yes" if fault.name in searched else "no")
        for fault in PLANTED
    ]
