"""The subscriptions machine, against the real service and against planted faults."""

import re
from collections import defaultdict
from pathlib import Path

import pytest

from payonce_spec.invariants import INVARIANTS, Violation
from payonce_spec.invariants.stages import MOVES
from payonce_spec.invariants.subscriptions import Billed
from tests.stateful.campaign import run_campaign
from tests.stateful.settlement.auditor import Broken, name_of
from tests.stateful.stores import SqliteStore
from tests.stateful.subscriptions.bookkeeper import CHECKS
from tests.stateful.subscriptions.machine import FAULTS, Subscriptions
from tests.stateful.subscriptions.planted import PLANTED

RUNS_PER_SEED, MOST_SEEDS, MOST_RUNS = 15, 20, 200
MACHINE = {"rules": Subscriptions, "steps": 8}

MUST_BE_REACHED = {
    "rule": {rule.function.__name__ for rule in Subscriptions.setup_state().rules},
    "premise": {*CHECKS, *(each.name for each in INVARIANTS if each.subject is Billed)},
    "edge": {
        (name, source, dest)
        for name in ("subscription", "renewal")
        for source, dests in MOVES[name].items()
        for dest in dests
    },
    "fault": {*FAULTS, "crash_mid_work", "late_request_landed"},
    "clock": {"ahead", "behind"},
    "case": {"renewal_missed", "charged_after_cancel"},
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    def fail(*_, **__):
        raise  # what the worker was about to log and forget

    folder = tmp_path_factory.mktemp("renewing")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr("payonce.background.log.exception", fail, raising=False)
        yield SqliteStore(folder)


def unreached(reached):
    missing = {kind: wanted - reached[kind] for kind, wanted in MUST_BE_REACHED.items()}
    return {kind: names for kind, names in missing.items() if names}


def test_each_period_is_charged_once_and_everything_is_reached(store):
    reached = defaultdict(set)
    for seed in range(MOST_SEEDS):
        run_campaign(store, seed, RUNS_PER_SEED, reached=reached, **MACHINE)
        if not unreached(reached):
            break

    assert unreached(reached) == {}


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught(fault, store, request):
    for seed in range(request.config.getoption("--seeds")):
        with fault.applied(), pytest.raises((Violation, Broken)) as found:
            run_campaign(store, seed, MOST_RUNS, shrink=False, **MACHINE)

        assert name_of(found.value) in fault.caught_by


def test_the_evidence_page_names_each_fault_and_what_catches_it():
    page = (Path(__file__).parents[3] / "docs" / "evidence.md").read_text()
    section = page.partition("## Renewing subscriptions")[2].partition("\n## ")[0]

    assert re.findall(r"^\| `(\w+)` \| `(\w+)` \|$", section, re.MULTILINE) == [
        (fault.name, fault.caught_by[0]) for fault in PLANTED
    ]


@pytest.mark.deep
def test_many_more_subscriptions(store):
    assert unreached(run_campaign(store, MOST_SEEDS, 1000, **MACHINE)) == {}
