"""The payments machine against the real service."""

import re
from collections import defaultdict
from itertools import cycle

import pytest

from payonce.db.postgres import PostgresDatabase
from payonce_spec.invariants import PAYMENT_INVARIANTS, Violation
from payonce_spec.invariants.stages import BEGINNINGS, PAYMENT_MOVES
from tests.stateful.campaign import Campaign
from tests.stateful.network import FATES
from tests.stateful.payments.outbox import STATUSES
from tests.stateful.payments.planted import PLANTED
from tests.stateful.payments.scenes import SCENES
from tests.stateful.payments.service_machine import PaymentService, play
from tests.stateful.payments.simulation import DATABASE_FAULTS, FORGERIES, LIES, SPARSE
from tests.stateful.payments.two_merchants import PROVIDERS

MUST_BE_REACHED = {
    "premise": {invariant.name for invariant in PAYMENT_INVARIANTS},
    "provider": {*PROVIDERS},
    "edge": {(kind, None, state) for kind in PAYMENT_MOVES for state in BEGINNINGS[kind]}
    | {
        (kind, source, dest)
        for kind, moves in PAYMENT_MOVES.items()
        for source, dests in moves.items()
        for dest in dests
    },
    "fault": {*FATES, *DATABASE_FAULTS.values(), *FORGERIES, *LIES, *SPARSE} - {"ok"}
    | {"late_request_landed", "provider_key_expired", "webhook_repeated"},
    "answer": {
        *("replayed", "request_in_progress", "idempotency_key_reused", "reference_in_use"),
        *("illegal_transition", "refund_exceeds_payment", "payment_disputed", "unavailable"),
        *("capture_exceeds_authorization", "invalid_request", "unknown_payment"),
        *("risk_declined:amount_limit", "risk_declined:velocity"),
        *("applied", "no_op", "duplicate", "ignored_out_of_order", "amount_mismatch", "conflict"),
    },
    "case": {"stuck_operation", "overdue", "refund_returned", "stray_charge", "contradiction"},
    "depth": {"written_off", "refusal_expired"},
    "movement": {
        *("refund_repaid", "refund_cleared", "refund_owed_again", "dispute_overturned"),
        *("suspense_in", "suspense_out"),
    },
    "group": {"commit"},
    "inbox": {"unread", "unmatched", "applied", "given_up"},
    "endpoint": {*STATUSES, "timeout", "enable", "disable", "delete", "resend"},
    "delivery": {("succeeded", None), ("failed", "bad_status"), ("failed", "endpoint_deleted")},
}
CAMPAIGN = Campaign(
    PaymentService, MUST_BE_REACHED, steps=20, runs_per_seed=100, most_runs=1000, fewest_seeds=2
)


def test_no_invariant_breaks_and_everything_is_reached(store):
    reached = defaultdict(set)
    for turn, scene in enumerate(SCENES):
        for place, provider in enumerate(PROVIDERS, turn):
            is_audited = place % len(PROVIDERS) == 0
            play(store, scene, provider, reached, as_rival=bool(place % 2), is_audited=is_audited)

    assert CAMPAIGN.try_to_reach_everything(store, reached) == {}


@pytest.mark.parametrize("database_kind", ["postgresql"])
def test_no_invariant_breaks_on_postgresql(store, monkeypatch):
    shared, fetch_group = set(), PostgresDatabase._fetch_group

    def counting(self, text, arguments):
        shared.update(["read" if "LATERAL" in text else "write"] * (min(map(len, arguments)) > 1))
        return fetch_group(self, text, arguments)

    monkeypatch.setattr(PostgresDatabase, "_fetch_group", counting)
    wanted = ("racing", "velocity", "same_names", "trespass", "endpoint", "early", "unread", "keys")
    scenes = [scene for scene in SCENES if scene.startswith(wanted)]
    for scene, provider in zip(scenes, cycle(PROVIDERS)):
        play(store, scene, provider, gates_reads=scene.startswith("racing"))
    CAMPAIGN.run(store, 0, 8)

    assert shared == {"read", "write"}


def test_a_failure_is_a_short_story_that_can_be_replayed(store):
    fault = next(fault for fault in PLANTED if fault.name == "send_before_commit")
    with fault.applied(), pytest.raises(Violation) as found:
        CAMPAIGN.run(store, 0)
    notes = "\n".join(found.value.__notes__)
    script = notes[notes.index("state = PaymentService()") :].partition("state.teardown()")
    script = script[0] + script[1]

    assert len(re.findall(r"^state\.\w+\(", script, re.MULTILINE)) <= 4
    assert "request_1: POST /payments" in notes
    with fault.applied(), pytest.raises(Violation, match="written_before_sent"):
        exec(script, {"PaymentService": lambda: PaymentService(store)})
    exec(script, {"PaymentService": lambda: PaymentService(store)})


@pytest.mark.deep
def test_hunt_with_fresh_seeds(store, pytestconfig):
    assert CAMPAIGN.hunt(store, pytestconfig) == {}
