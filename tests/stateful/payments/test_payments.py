"""The stateful machine against the real service."""

import re

import pytest

from payonce_spec.invariants import PAYMENT_INVARIANTS, Violation
from payonce_spec.invariants.stages import BEGINNINGS, PAYMENT_MOVES
from tests.stateful.campaign import Campaign
from tests.stateful.network import FATES
from tests.stateful.payments.machine import Payments
from tests.stateful.payments.planted import PLANTED
from tests.stateful.payments.simulation import DATABASE_FAULTS, FORGERIES, LIES

MUST_BE_REACHED = {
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
CAMPAIGN = Campaign(
    Payments, MUST_BE_REACHED, steps=25, runs_per_seed=150, most_runs=600, fewest_seeds=2
)


def test_no_invariant_breaks_and_everything_is_reached(store):
    assert CAMPAIGN.try_to_reach_everything(store) == {}


@pytest.mark.parametrize("database_kind", ["postgresql"])
def test_no_invariant_breaks_on_postgresql(store):
    reached = CAMPAIGN.run(store, 0, 30)

    assert {"one_charge_per_payment", "postings_explain_the_amounts"} <= reached["premise"]


def test_a_failure_is_a_short_story_that_can_be_replayed(store):
    fault = next(fault for fault in PLANTED if fault.name == "recovery_off")
    with fault.applied(), pytest.raises(Violation) as found:
        CAMPAIGN.run(store, 0)
    notes = "\n".join(found.value.__notes__)
    script = notes[notes.index("state = Payments()") :].partition("state.teardown()")
    script = script[0] + script[1]

    assert len(re.findall(r"^state\.\w+\(", script, re.MULTILINE)) <= 4
    assert "request_1: POST /payments" in notes
    with fault.applied(), pytest.raises(Violation, match="everything_settles"):
        exec(script, {"Payments": lambda: Payments(store)})
    exec(script, {"Payments": lambda: Payments(store)})


@pytest.mark.deep
def test_hunt_with_fresh_seeds(store, pytestconfig):
    assert CAMPAIGN.hunt(store, pytestconfig) == {}
