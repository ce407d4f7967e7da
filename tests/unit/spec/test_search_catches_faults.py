"""Which of the faults planted in the model the search catches, where, and by which invariant."""

from dataclasses import replace

import pytest

from payonce_spec.explore.scenarios import SCENARIOS
from payonce_spec.explore.search import search
from tests.stateful.payments.planted import PLANTED
from tests.support.patching import edited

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
    ("no_reservation", "refunds", "two_step", 0, "refunds_within_capture"),
    ("balanced_duplicate_posting", "charge", "one_step", 1, "postings_explain_the_amounts"),
    ("wrong_account", "returned_refund", "two_step", 0, "postings_explain_the_amounts"),
    ("open_dispute_counted_as_lost", "dispute", "two_step", 1, "amounts_add_up"),
    ("sent_call_is_sent_again", "refunds", "two_step", 0, "one_attempt_at_a_time"),
    ("no_amount_check", "false_charge", "one_step", 0, "wrong_amount_is_noticed"),
    ("no_charge_id_check", "false_charge", "one_step", 0, "paid_means_money_moved"),
    ("every_refund_is_refused", "refunds", "two_step", 0, "refusals_are_justified"),
    ("transition_is_not_audited", "refunds", "two_step", 0, "trail_is_a_legal_path"),
    ("outside_refund_is_dropped", "returned_refund", "two_step", 0, "nothing_is_dropped"),
]

# A fault for each scenario that those leave out: the scenario, how many faults it is allowed, the
# invariant, and the edit, as the function in `payments/` with its old and its new text.
# fmt: off
OWN_FAULTS = [
    ("outage", 1, "a_call_is_retried_within_its_limits",
     "retrying:_retry_or_give_up", "attempts < policy", "attempts + 1 < policy"),
    ("authorize", 0, "a_call_carries_what_was_asked",
     "operations:start", "params.capture,", "type(params.capture).AUTOMATIC,"),
    ("capture", 0, "a_command_does_what_it_says",
     "commands:capture", ", amount=amount)", ")"),
    ("deadlines", 0, "a_wait_gets_its_own_time",
     "charges:_patience", "hold_timeout", "action_timeout"),
    ("off_session", 0, "nobody_waits_for_an_absent_customer",
     "charges:apply", "payment.params.off_session", "False"),
    ("reference", 0, "a_reference_is_held_until_its_payment_ends",
     "decide:create_payment", "if params.reference and", "if not params.reference and"),
    ("risk", 0, "no_attempt_passes_the_velocity_limit",
     "risk:broken_rule", "> draft.now - rules.window", "> draft.now - rules.window + 1"),
    ("slow_refund", 0, "a_case_closes_with_its_cause",
     "refunds:fail", "CaseKind.OVERDUE", "CaseKind.CONTRADICTION"),
    ("returned_disputed", 0, "a_debt_is_repaid_exactly",
     "commands:reissue", "min(most, debts.unreserved(payment))", "most"),
    ("disputed_returned", 0, "a_debt_is_what_came_back_unpaid",
     "debts:count_earlier_chargebacks", " and place < dispute.earlier_refunds", ""),
    ("returned_charged_back", 0, "refunds_within_capture",
     "records:Payment.amount_earned", "self.amount_recovered", "self.amount_charged_back"),
    ("two_disputes", 0, "a_debt_is_repaid_exactly",
     "debts:unreserved", "payment.amount_kept -", "payment.amount_captured -"),
    ("two_returned", 0, "a_debt_is_what_came_back_unpaid",
     "debts:count_earlier_chargebacks", "dispute.amount - dispute.debt_paid", "dispute.amount"),
    ("merged_statuses", 0, "nothing_is_dropped",
     "refunds:apply", "status = status or seen.status", "status = seen.status"),
    ("order_refunds", 0, "a_command_does_what_it_says",
     "commands:request_refund", "pays_debt=debt > 0", "pays_debt=False"),
    ("late_fee", 0, "postings_explain_the_amounts",
     "charges:_captured", "seen.fee if payment.fee is None", "seen.fee if True"),
    ("late_fee", 0, "a_missing_fee_is_asked_for",
     "charges:_captured", "polling.await_fee(editor)", "pass"),
    ("dispute_fee", 0, "a_fee_is_booked_once",
     "disputes:apply", "dispute, seen.fee)", "dispute, Money(seen.fee.amount + 1, 'USD'))"),
    ("dispute_fee", 0, "fees_are_the_providers",
     "disputes:_has_newer_fee", "return moves or ", "return "),
    ("unknown_charge", 0, "an_unknown_status_is_not_guessed_at",
     "evidence:hear_reply", "unrecognized.report(editor, seen)", "pass"),
    ("unknown_refund", 0, "everything_settles",
     "unrecognized:report", "_awaits_write_off(editor.payment)", "False"),
    ("false_outcomes", 0, "refund_outcomes_are_true",
     "refunds:mismatch", "expected != Money(seen.amount, seen.currency)", "False"),
    ("early_webhook", 0, "money_is_explained_or_in_suspense",
     "suspense:book", "if before and not before.listed and listed:", "if False:"),
    ("unnamed_refund", 0, "refunds_within_capture",
     "refunds:book_unnamed", "payment.amount_captured - payment.amount_refunded",
     "payment.amount_captured"),
    ("wrong_amount", 0, "money_is_explained_or_in_suspense",
     "charges:mismatch", "other_amount(asked, taken, given_back)", "other_amount(asked, taken)"),
    ("second_charge", 0, "money_is_explained_or_in_suspense",
     "evidence:_hear", "suspense.book(editor, seen, mismatch, listed=True)", "pass"),
    ("second_refund", 0, "nothing_is_dropped",
     "refunds:_find", "ours and ours.provider_refund_id is None", "ours"),
    ("failed_refund_paid", 0, "money_is_explained_or_in_suspense",
     "refunds:mismatch", "(paid_out or _is_under_way(refund, seen))", "False"),
    ("lost_payment", 0, "a_restore_is_noticed",
     "operations:_provenance", "Provenance(install.id,", "Provenance('',"),
    ("lost_payment", 0, "every_account_agrees_with_the_provider",
     "rebuilding:params_of", "listed.seen.amount,", "listed.seen.amount + 1,"),
    ("lost_refund", 0, "one_refund_per_request",
     "refunds:_rebuilt", "if not (provenance and", "if not (False and"),
]

# Faults in failover and at providers without a fence: a name, the scenario, its traits, how many
# faults it is allowed, the invariant, and the edit.
ACCOUNT_FAULTS = [
    ("fail_over_on_a_timeout", "failover", "one_step+two_step", 1,
     "an_earlier_attempt_takes_no_money",
     "records:Payment.may_move_money", "charge and charge.may_take_effect",
     "charge and charge.may_take_effect and not self.params.fallbacks"),
    ("fail_over_on_a_hard_decline", "failover", "no_fence+no_look_up", 0,
     "failover_is_for_breakdowns",
     "charges:_die", "failover.heed_decline(editor, seen)",
     "seen = evolve(seen, failure_reason='processing_error')"),
    ("fail_over_on_a_decline_heard_late", "failover", "one_step+two_step", 1,
     "failover_is_for_breakdowns",
     "charges:_die", "failover.heed_decline(editor, seen)", "pass"),
    ("fail_over_after_a_cancel", "failover", "two_step+no_fence", 0,
     "failover_is_for_breakdowns",
     "commands:cancel", "failover.rule_out(editor)", "pass"),
    ("fail_over_after_a_capture_was_sent", "failover", "no_look_up+one_step", 1,
     "an_earlier_attempt_takes_no_money",
     "retrying:give_up", "elif kind in (OperationKind.CREATE, OperationKind.CHARGE) or",
     "elif kind is OperationKind.CAPTURE:\n"
     "    from payonce_spec.explore.events import FALLBACKS\n"
     "    editor.update(operations=(), params=type(editor.payment.params)("
     "100, 'USD', 'cus_1', fallbacks=FALLBACKS))\n"
     "    fencing.stop(editor, Stop('fail', reason))\n"
     "elif kind in (OperationKind.CREATE, OperationKind.CHARGE) or"),
    ("fail_over_after_a_write_off", "careless_write_off", "no_fence+one_step", 1,
     "an_earlier_attempt_takes_no_money",
     "retrying:write_off", "failover.rule_out(editor)", "pass"),
    ("late_hold_is_captured", "failover", "no_look_up+one_step", 1,
     "an_earlier_attempt_takes_no_money",
     "releases:send", "OperationKind.CANCEL",
     "OperationKind.CAPTURE if len(payment.attempts) > 1 else OperationKind.CANCEL"),
    ("late_hold_is_never_released", "held_charge", "no_look_up", 0, "no_hold_is_left_standing",
     "strays:hear", "releases.start(editor, account, seen.subject, is_seen=True)", "False"),
    ("own_hold_is_never_released", "slow_capture", "no_fence", 0, "no_hold_is_left_standing",
     "fencing:stop", "releases.start_for_own_charge(editor)", "pass"),
    ("hold_is_released_at_the_next_account", "slow_failover", "no_fence+no_look_up", 1,
     "a_charge_stays_with_its_account",
     "releases:send", "attempt_span, release.account)", "attempt_span, payment.account.name)"),
    ("charge_does_not_hold_first", "held_challenge", "no_fence", 0,
     "ended_means_ended_at_every_account",
     "operations:start", "CaptureMode.MANUAL if", "CaptureMode.AUTOMATIC if"),
    ("received_capture_is_forgotten", "slow_capture", "no_look_up", 0,
     "ended_means_ended_at_every_account",
     "operations:await_outcome", "unknown=True", "unknown=False"),
    ("every_method_is_thought_to_hold", "cannot_hold", "no_look_up", 0,
     "ended_means_ended_at_every_account",
     "records:Payment.may_move_money", "if attempt.holds_first:", "if not self.is_paid:"),
    ("postings_name_the_first_account", "technical_refusal", "one_step+two_step", 0,
     "a_charge_stays_with_its_account",
     "editor:PaymentEditor.post", "payment.account.name", "payment.attempts[0].account.name"),
    ("refund_goes_to_the_first_account", "technical_refusal", "one_step+two_step", 0,
     "a_charge_stays_with_its_account",
     "operations:attempt", "editor.payment.account.name)",
     "editor.payment.attempts[0 if operation.request.refund_id else -1].account.name)"),
    ("early_refund_is_dropped", "early_refund", "no_look_up", 0, "nothing_is_dropped",
     "evidence:_hear_early", "_hear(editor, early.seen,", "dict(_="),
    ("failed_capture_can_be_refunded", "capture_fails_for_now", "no_look_up", 0,
     "a_failure_that_is_not_final_stays_reserved",
     "commands:_check_can_send", "failures.is_capture_in_doubt(payment)", "False"),
    ("failure_is_taken_as_final", "refund_fails_for_now", "no_look_up", 0,
     "refund_outcomes_are_true",
     "failures:hear", "return Outcome.CONFLICT",
     "make_final(editor, editor.payment.cases[-1])\nreturn Outcome.APPLIED"),
    ("failure_outlives_its_repair", "refund_fails_for_now", "no_look_up", 0,
     "a_repair_closes_its_case",
     "failures:hear", "> failed_at:", "> failed_at + 9:"),
    ("lost_failover_is_not_taken_up", "lost_failover", "one_step+two_step", 1,
     "every_account_agrees_with_the_provider",
     "rebuilding:rebuild_attempt", "failover.catch_up(editor, draft.policy.account.name, later)",
     "return editor.finish()"),
    ("first_account_goes_on_after_a_restore", "lost_and_unlisted", "two_step+no_look_up", 1,
     "one_charge_per_payment",
     "failover:after_restore", "_stop_as_lost(editor)", "pass"),
    ("lost_capture_is_forgotten", "lost_at_both", "no_fence+no_look_up", 0,
     "ended_means_ended_at_every_account",
     "failover:after_restore", "_hold_for_a_person(editor)",
     "editor.update(operations=())\nforget_fallbacks(editor)\n_stop_as_lost(editor)"),
    ("lost_fallback_is_forgotten", "lost_and_unlisted", "two_step+no_look_up", 1,
     "ended_means_ended_at_every_account",
     "failover:move_on", "_hold_if_lost(editor)", "False"),
]
# fmt: on


def test_every_fault_in_the_model_is_accounted_for():
    assert sorted(row[0] for row in CAUGHT) == sorted(IN_MODEL)


def test_every_scenario_has_a_fault_to_catch():
    caught_in = {row[1] for row in CAUGHT + ACCOUNT_FAULTS} | {row[0] for row in OWN_FAULTS}

    assert caught_in == set(NAMED)


@pytest.mark.parametrize(("name", "scenario", "traits", "faults", "invariant"), CAUGHT)
def test_the_search_catches(name, scenario, traits, faults, invariant):
    # This one would catch several of them sooner, before they cost any money.
    lenient = replace(NAMED[scenario], excused=("a_call_is_retried_within_its_limits",))

    with IN_MODEL[name].applied():
        assert_caught(lenient, traits, faults, invariant)


@pytest.mark.parametrize("row", OWN_FAULTS, ids=lambda row: row[0])
def test_a_scenario_catches_the_fault_that_it_is_there_for(row):
    scenario, faults, invariant, function, old, new = row

    with edited(f"payonce_model.payments.{function}", old, new):
        assert_caught(NAMED[scenario], NAMED[scenario].traits[0], faults, invariant)


@pytest.mark.parametrize("row", ACCOUNT_FAULTS, ids=lambda row: row[0])
def test_the_search_over_accounts_catches(row):
    _, name, traits, faults, invariant, function, old, new = row
    # These would catch several of them sooner, before they cost any money.
    early = "written_before_sent", "a_call_is_retried_within_its_limits"
    early += ("a_call_carries_what_was_asked",)
    lenient = replace(NAMED[name], excused=NAMED[name].excused + early)

    with edited(f"payonce_model.payments.{function}", old, new):
        assert_caught(lenient, traits, faults, invariant)


def assert_caught(scenario, traits, faults, invariant):
    assert faults <= scenario.faults, "the default scope would not catch it"
    assert traits in scenario.traits

    violation = search(replace(scenario, faults=faults), traits).violation

    assert violation is not None
    assert violation.invariant == invariant, str(violation)
