"""The stateful machine against the real service."""

import random
import re
import time
from collections import defaultdict

import pytest

from payonce_spec.invariants import PAYMENT_INVARIANTS, Violation
from payonce_spec.invariants.stages import BEGINNINGS, PAYMENT_MOVES
from tests.stateful.campaign import run_campaign
from tests.stateful.machine import Payments
from tests.stateful.network import FATES
from tests.stateful.planted import PLANTED
from tests.stateful.simulation import DATABASE_FAULTS, FORGERIES, LIES

RUNS_PER_SEED = 150
FEWEST_SEEDS, MOST_SEEDS = 2, 10

MUST_BE_REACHED = {
    "rule": {rule.function.__name__ for rule in Payments.setup_state().rules},
    "premise": {invariant.name for invariant in PAYMENT_INVARIANTS},
    "edge": {(kind, None, state) for kind in PAYMENT_MOVES for state in BEGINNINGS[kind]}
    | {
        (kind, source, dest)
        for kind, moves in PAYMENT_MOVES.items()
        for source, dests in moves.items()
        for dest in dests
    },
    "fault": {*FATES, *DATABASE_FAULTS.values(), *FORGERIES, *LIES} - {"ok"}
    | {"late_request_landed", "provider_key_expired", "webhook_repeated"},
    "answer": {
        *("replayed", "request_in_progress", "idempotency_key_reused", "reference_in_use"),
        *("illegal_transition", "refund_exceeds_payment", "payment_disputed", "unavailable"),
        *("applied", "no_op", "duplicate", "ignored_out_of_order", "amount_mismatch", "conflict"),
    },
    "depth": {"written_off", "refusal_expired"},
    "movement": {"refund_repaid", "dispute_overturned", "suspense_in", "suspense_out"},
}


def unreached(reached):
    missing = {kind: wanted - reached[kind] for kind, wanted in MUST_BE_REACHED.items()}
    return {kind: names for kind, names in missing.items() if names}


def test_no_invariant_breaks_and_everything_is_reached(store):
    reached = defaultdict(set)
    for seed in range(MOST_SEEDS):
        run_campaign(store, seed, RUNS_PER_SEED, reached=reached)
        if seed + 1 >= FEWEST_SEEDS and not unreached(reached):
            break

    assert unreached(reached) == {}


@pytest.mark.parametrize("database_kind", ["postgresql"])
def test_no_invariant_breaks_on_postgresql(store):
    reached = run_campaign(store, 0, 50)

    assert {"one_charge_per_payment", "postings_explain_the_amounts"} <= reached["premise"]


def test_a_failure_is_a_short_story_that_can_be_replayed(store):
    fault = next(fault for fault in PLANTED if fault.name == "recovery_off")
    with fault.applied(), pytest.raises(Violation) as found:
        run_campaign(store, 0, RUNS_PER_SEED)
    notes = "\n".join(found.value.__notes__)
    script = notes[notes.index("state = Payments()") :].partition("state.teardown()")
    script = script[0] + script[1]

    assert len(re.findall(r"^state\.\w+\(", script, re.MULTILINE)) <= 4
    assert "request_1: POST /payments" in notes
    with fault.applied(), pytest.raises(Violation, match="everything_settles"):
        exec(script, {"Payments": lambda: Payments(store)})
    exec(script, {"Payments": lambda: Payments(store)})


@pytest.mark.deep
def test_hunt_with_fresh_seeds(store, request):
    stop_at = time.monotonic() + 60 * request.config.getoption("--minutes")
    reached, runs = defaultdict(set), 0
    while time.monotonic() < stop_at:
        seed = random.SystemRandom().getrandbits(32)
        print(f"seed {seed}, after {runs} runs")
        run_campaign(store, seed, RUNS_PER_SEED, reached=reached)
        runs += RUNS_PER_SEED

    assert unreached(reached) == {}
