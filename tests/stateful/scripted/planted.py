"""Faults in what is made of a provider's word, each with the scene that must show it."""

from tests.stateful.payments.planted import plant

MODEL = "payonce_model.payments"

PLANTED = [
    plant(
        "payment_keeps_its_first_time",
        "an_event_has_the_time_of_its_change",
        (f"{MODEL}.editor:PaymentEditor.announce", "updated_at=self.now, ", ""),
        scene="money_is_dated_by_the_provider",
    ),
    plant(
        "settlement_id_is_replaced",
        "what_was_given_never_changes",
        (f"{MODEL}.charges:_captured", " and payment.settlement_id is None", ""),
        scene="details_come_late",
    ),
    plant(
        "appeal_is_not_announced",
        "nothing_changes_without_an_event",
        (f"{MODEL}.disputes:apply", "dispute = editor.revise(dispute)", "editor.keep(dispute)"),
        scene="dispute_is_opened_and_won",
    ),
    plant(
        "old_news_names_no_state",
        "old_news_is_audited_with_its_state",
        (f"{MODEL}.charges:_ignore", ", from_state=editor.payment.state", ""),
        scene="paid_at_once",
    ),
    plant(
        "rumour_is_booked_in_silence",
        "money_in_suspense_has_had_a_case",
        (f"{MODEL}.evidence:_clear", "editor.open_case(kind, seen.subject, summary)", "pass"),
        scene="stray_charge_that_is_never_listed",
    ),
    plant(
        "same_fee_is_posted_again",
        "the_effect_was_predicted",
        (f"{MODEL}.disputes:_has_newer_fee", " or seen.fee == dispute.fee", ""),
        scene="dispute_is_lost_and_overturned",
    ),
    plant(
        "fail_over_after_a_stray_capture",
        "the_effect_was_predicted",
        (f"{MODEL}.failover:move_on", " or bool(payment.suspense)", ""),
        scene="stray_charge_has_paid",
    ),
]
