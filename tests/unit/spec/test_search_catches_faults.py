"""Which of the faults planted in the model the search catches, where, and by which invariant."""

from dataclasses import replace

import pytest

from payonce_spec.explore.scenarios import SCENARIOS
from payonce_spec.explore.search import search
from tests.stateful.payments.planted import PLANTED

IN_MODEL = {planted.name: planted for planted in PLANTED if planted.in_model}
NAMED = {scenario.name: scenario for scenario in SCENARIOS}

# The planted fault, the scenario, its traits, how many faults it is allowed, and the invariant.
CAUGHT = [
    ("timeout_is_failure", "charge", "one_step", 1, "ended_means_no_money_moved"),
    ("refusal_clears_unknown", "charge", "one_step", 2, "ended_means_no_money_moved"),
    ("empty_look_up_is_failure", "charge", "one_step", 1, "ended_means_no_money_moved"),
    ("resend_after_key_expiry", "charge", "one_step", 2, "one_charge_per_payment"),
    ("decline_fails_without_a_fence", "charge", "two_step", 0, "ended_means_no_money_moved"),
    ("cancel_needs_no_confirmation", "charge", "one_step", 0, "ended_means_no_money_moved"),
    ("stale_event_is_applied", "capture", "one_step", 1, "no_backward_move"),
    ("no_deadline_for_3d_secure", "slow_charge", "one_step", 0, "everything_settles"),
    ("no_reservation", "refunds", "one_step", 0, "refunds_within_capture"),
    ("balanced_duplicate_posting", "charge", "one_step", 1, "postings_explain_the_amounts"),
    ("wrong_account", "returned_refund", "one_step", 0, "postings_explain_the_amounts"),
    ("open_dispute_counted_as_lost", "dispute", "one_step", 1, "amounts_add_up"),
]

# These are left to the stateful machines.
OUT_OF_REACH = {
    "sent_call_is_sent_again": "the search does not ask how many attempts are out at once",
    "no_amount_check": "the provider in the search never lies",
    "no_charge_id_check": "the provider in the search never lies",
    "every_refund_is_refused": "the search does not judge what clients are told",
    "transition_is_not_audited": "the audit trail is not part of a state",
    "outside_refund_is_dropped": "the search does not ask that we learn all that the provider did",
}


def test_every_fault_in_the_model_is_accounted_for():
    assert sorted([*(row[0] for row in CAUGHT), *OUT_OF_REACH]) == sorted(IN_MODEL)


@pytest.mark.parametrize(("name", "scenario", "traits", "faults", "invariant"), CAUGHT)
def test_the_search_catches(name, scenario, traits, faults, invariant):
    assert faults <= NAMED[scenario].faults, "the default scope would not catch it"

    with IN_MODEL[name].applied():
        report = search(replace(NAMED[scenario], faults=faults), traits)

    assert report.violation is not None
    assert report.violation.invariant == invariant, str(report.violation)
