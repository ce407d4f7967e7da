"""The machine that meters calls, against the real service and against planted faults."""

import re
from collections import defaultdict
from pathlib import Path

import pytest

from payonce_spec.invariants import Violation, budgets
from payonce_spec.invariants.checking import defined_in
from payonce_spec.invariants.stages import BEGINNINGS, MOVES
from tests.stateful.budgets.machine import Metering
from tests.stateful.budgets.oracle import CHECKS
from tests.stateful.budgets.planted import PLANTED
from tests.stateful.campaign import run_campaign
from tests.stateful.settlement.auditor import Broken, name_of
from tests.stateful.simulation import DATABASE_FAULTS
from tests.stateful.stores import SqliteStore

RUNS_PER_SEED, MOST_SEEDS, MOST_RUNS = 20, 10, 100
MACHINE = {"rules": Metering, "steps": 15}
KINDS = ("budget", "reservation", "catalog")

MUST_BE_REACHED = {
    "rule": {rule.function.__name__ for rule in Metering.setup_state().rules},
    "premise": {*CHECKS, *(each.name for each in defined_in(budgets))},
    "edge": {(kind, None, state) for kind in KINDS for state in BEGINNINGS[kind]}
    | {(kind, a, b) for kind in KINDS for a, dests in MOVES[kind].items() for b in dests},
    "fault": {"crash_at_a_commit", *DATABASE_FAULTS.values()},
    "answer": {
        "admitted",
        "budget_exhausted",
        "installed",
        "catalog_outdated",
        "catalog_untrusted",
    },
    "depth": {"requests_interleaved", "overrun", "hold_carried_over", "settled_at_an_older_price"},
}


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("budgets")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield SqliteStore(folder)


def unreached(reached):
    missing = {kind: wanted - reached[kind] for kind, wanted in MUST_BE_REACHED.items()}
    return {kind: names for kind, names in missing.items() if names}


def test_the_budget_holds_and_everything_is_reached(stores):
    reached = defaultdict(set)
    for seed in range(MOST_SEEDS):
        run_campaign(stores, seed, RUNS_PER_SEED, reached=reached, **MACHINE)
        if not unreached(reached):
            break

    assert unreached(reached) == {}


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught(fault, stores, request):
    for seed in range(request.config.getoption("--seeds")):
        with fault.applied(), pytest.raises((Violation, Broken)) as found:
            run_campaign(stores, seed, MOST_RUNS, shrink=False, **MACHINE)

        assert name_of(found.value) in fault.caught_by


def test_the_evidence_page_names_each_fault_and_what_catches_it():
    page = (Path(__file__).parents[3] / "docs" / "evidence.md").read_text()
    section = page.partition("## Usage budgets")[2].partition("\n## ")[0]

    assert re.findall(r"^\| `(\w+)` \| `(\w+)` \|$", section, re.MULTILINE) == [
        (fault.name, fault.caught_by[0]) for fault in PLANTED
    ]


@pytest.mark.deep
def test_many_more_budgets(stores):
    assert unreached(run_campaign(stores, MOST_SEEDS, 1000, **MACHINE)) == {}
