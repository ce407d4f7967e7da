"""Faults in failover, each with the scene that shows it."""

from tests.stateful.failover import scenes
from tests.stateful.payments.planted import plant

MODEL = "payonce_model.payments."

PLANTED = {
    plant(
        "fail_over_on_a_timeout",
        "one_capture_across_accounts",
        (
            MODEL + "retrying:after_unknown",
            "if not operation.unknown:",
            "if editor.payment.params.fallbacks:\n"
            "    editor.update(operations=())\n"
            "    return fencing.stop(editor, Stop('fail', PROVIDER_UNAVAILABLE))\n"
            "if not operation.unknown:",
        ),
    ): scenes.request_lands_late,
    plant(
        "fail_over_on_a_hard_decline",
        "failover_is_for_breakdowns",
        (MODEL + "charges:_die", "failover.heed_decline(editor, seen)", "pass"),
        (MODEL + "failover:move_on", "stop.reason in TECHNICAL_REASONS", "True"),
    ): scenes.outage_and_refund,
    plant(
        "outage_is_not_remembered",
        "an_account_that_is_down_is_tried_last",
        (MODEL + "failover:_next_way", "in draft.down", "in ()"),
    ): scenes.outage_and_refund,
    plant(
        "postings_name_the_first_account",
        "every_account_agrees_with_the_provider",
        (
            MODEL + "editor:PaymentEditor.post",
            "payment.account.name",
            "payment.attempts[0].account.name",
        ),
    ): scenes.outage_and_refund,
    plant(
        "late_hold_is_never_released",
        "no_hold_is_left_standing",
        (MODEL + "releases:start", "if known and (known.is_seen or not is_seen):", "if True:"),
    ): scenes.hold_appears_after_the_failover,
    plant(
        "lost_failover_is_not_taken_up",
        "ended_means_ended_at_every_account",
        (
            "payonce_model.recovery.catching_up:_at_another_account",
            "if is_ahead and",
            "if False and",
        ),
    ): scenes.failover_is_lost,
    plant(
        "unlisted_fallback_is_forgotten",
        "ended_means_ended_at_every_account",
        (MODEL + "failover:after_restore", "is_lost=True", "is_lost=False"),
        (MODEL + "failover:_hold_for_a_person", "holds_first=False", "holds_first=True"),
    ): scenes.unlisted_failover_is_lost,
}
