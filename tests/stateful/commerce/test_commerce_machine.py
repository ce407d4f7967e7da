"""The commerce machine, against the real service and against planted faults."""

import re
from collections import defaultdict
from itertools import cycle
from pathlib import Path

import pytest

from payonce_spec.invariants import COMMERCE_INVARIANTS, Violation
from payonce_spec.invariants.stages import BEGINNINGS, MOVES
from tests.stateful.campaign import run_campaign
from tests.stateful.commerce.inspector import CHECKS
from tests.stateful.commerce.machine import Commerce
from tests.stateful.commerce.planted import PLANTED, SCENES
from tests.stateful.commerce.scenes import OPENINGS, RACES
from tests.stateful.network import TRAITS
from tests.stateful.stores import SqliteStore

RUNS_PER_SEED, MOST_SEEDS, MOST_RUNS = 15, 20, 20
MACHINE = {"rules": Commerce, "steps": 12}
NOUNS = (
    "price",
    "promotion",
    "wallet",
    "order",
    "approval",
    "fulfilment",
    "cancellation",
    "return",
)

MUST_BE_REACHED = {
    "rule": {rule.function.__name__ for rule in Commerce.setup_state().rules},
    "scene": {*OPENINGS, *RACES},
    "traits": {*TRAITS},
    "premise": {each.name for each in (*COMMERCE_INVARIANTS, *CHECKS)},
    "edge": {(noun, None, state) for noun in NOUNS for state in BEGINNINGS[noun]}
    | {
        (noun, source, dest)
        for noun in NOUNS
        for source, dests in MOVES[noun].items()
        for dest in dests
    },
    "refusal": {
        *("approval_mismatch", "out_of_stock", "promotion_exhausted", "promotion_inactive"),
        *("insufficient_balance", "return_exceeds_order", "illegal_transition"),
    },
    "depth": {"charge_beat_the_cancellation"},
}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commerce")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield SqliteStore(folder)


def unreached(reached):
    missing = {kind: wanted - reached[kind] for kind, wanted in MUST_BE_REACHED.items()}
    return {kind: names for kind, names in missing.items() if names}


def test_nothing_is_overspent_and_everything_is_reached(store):
    reached = defaultdict(set)
    for opening, race, traits in zip(OPENINGS, cycle(RACES), cycle(TRAITS)):
        machine = Commerce(store, reached)
        machine.begin(traits=traits, skew=0, gates_reads=False, opening=opening, race=race)
        machine.teardown()
    for seed in range(MOST_SEEDS):
        run_campaign(store, seed, RUNS_PER_SEED, reached=reached, **MACHINE)
        if seed and not unreached(reached):
            break

    assert unreached(reached) == {}


@pytest.mark.parametrize("fault", PLANTED, ids=lambda fault: fault.name)
def test_the_fault_is_caught(fault, store, request, monkeypatch):
    monkeypatch.setattr(Commerce, "scene", SCENES[fault.name])
    for seed in range(request.config.getoption("--seeds")):
        with fault.applied(), pytest.raises(Violation) as found:
            run_campaign(store, seed, MOST_RUNS, shrink=False, **MACHINE)

        assert found.value.invariant.name in fault.caught_by


def test_the_evidence_page_names_each_fault_and_what_catches_it():
    page = (Path(__file__).parents[3] / "docs" / "evidence.md").read_text()
    section = page.partition("## Checkout")[2].partition("\n## ")[0]

    assert re.findall(r"^\| `(\w+)` \| `(\w+)` \|$", section, re.MULTILINE) == [
        (fault.name, fault.caught_by[0]) for fault in PLANTED
    ]


@pytest.mark.deep
def test_many_more_runs(store):
    assert unreached(run_campaign(store, MOST_SEEDS, 1000, **MACHINE)) == {}
