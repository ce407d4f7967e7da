"""Faults that billing systems really have, each as a small edit to ours."""

from tests.stateful.planted import plant

RENEWING = "payonce_model.commerce.renewing:"
# The database would stop the first two faults by itself.
NO_REFERENCE = (RENEWING + "charge", "reference=renewal.reference,", "")

PLANTED = [
    plant(
        "period_billed_twice",
        "the_provider_takes_once_a_period we_agree_with_the_provider",
        NO_REFERENCE,
        (RENEWING + "_paid", "due_renewal_id=None, retry_at=None", "retry_at=draft.now + HOUR"),
        # So would the lifecycle, which lets no period be paid twice.
        (
            RENEWING + "follow",
            "if payment.is_paid:",
            'if renewal.state == "paid":\n'
            "    return save(draft, replace(subscription, due_renewal_id=None), reason)\n"
            "if payment.is_paid:",
        ),
        (
            RENEWING + "_set_aside",
            "if why is UnpaidReason.CANCELED and",
            'if renewal.state == "paid":\n'
            "    return replace(subscription, due_renewal_id=None)\n"
            "if why is UnpaidReason.CANCELED and",
        ),
    ),
    plant(
        "retry_while_unknown",
        "an_unknown_renewal_blocks_another the_provider_takes_once_a_period",
        NO_REFERENCE,
        (
            RENEWING + "tick",
            "subscription.next_attempt_at",
            "subscription.next_attempt_at or subscription.retry_at",
        ),
    ),
    plant(
        "backlog_charged_in_a_burst",
        "no_backlog_is_charged_unasked",
        (RENEWING + "catch_up", "if draft.now < boundary:", "if draft.now < boundary or _:"),
        (RENEWING + "tick", " < subscription.period_ends_at", ""),
    ),
    plant(
        "outage_counts_as_a_decline",
        "only_declines_end_a_subscription",
        (RENEWING + "follow", "in OUTAGES", "in ()"),
    ),
    plant(
        "charge_after_cancel_is_silent",
        "no_period_is_lost_in_silence",
        (RENEWING + "_paid", "is UnpaidReason.CANCELED", "is False"),
    ),
]
