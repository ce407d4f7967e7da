"""Faults that billing systems really have."""

from dataclasses import replace

from payonce.billing.kinds import BILLING
from payonce.kernel.kinds import Kinds
from payonce.orders.kinds import ORDERS
from payonce.payments.kinds import PAYMENTS
from payonce.settlement.kinds import SETTLEMENT
from tests.stateful.payments.planted import plant

COMMERCE = "payonce_model.billing."
RENEWING = COMMERCE + "renewing:"
REVERSALS = COMMERCE + "reversals:"
# The database would stop the first two faults by itself.
NO_REFERENCE = (RENEWING + "charge", "reference=renewal.reference,", "")


def _nothing_follows_an_order(ports):
    followers = [(kind, follow) for kind, follow in BILLING.followers if kind.noun != "order"]
    billing = replace(BILLING, followers=followers)
    return replace(ports, kinds=Kinds([PAYMENTS, SETTLEMENT, ORDERS, billing]))


PLANTED = [
    plant(
        "period_billed_twice",
        "the_provider_takes_once_a_period a_period_is_charged_once",
        NO_REFERENCE,
        (RENEWING + "_paid", "due_renewal_id=None, retry_at=None", "retry_at=draft.now + HOUR"),
        # So would the lifecycle, which lets no period be paid twice.
        (
            RENEWING + "_conclude",
            "if payment.is_paid:",
            'if renewal.state == "paid":\n'
            "    return save(draft, evolve(subscription, due_renewal_id=None), reason)\n"
            "if payment.is_paid:",
        ),
        (
            RENEWING + "_set_aside",
            "if why is UnpaidReason.CANCELED and",
            'if renewal.state == "paid":\n'
            "    return evolve(subscription, due_renewal_id=None)\n"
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
            "subscription.retry_at if subscription.attempt else subscription.next_attempt_at",
        ),
    ),
    plant(
        "backlog_charged_in_a_burst",
        "no_backlog_is_charged_unasked",
        (RENEWING + "catch_up", "if draft.now < boundary or", "if draft.now < boundary or _ or"),
        (RENEWING + "tick", " < subscription.period_ends_at", ""),
    ),
    plant(
        "outage_counts_as_a_decline",
        "only_declines_end_a_subscription",
        (RENEWING + "_conclude", "OUTAGE_PAUSES.get(payment.failure_reason)", "None"),
    ),
    plant(
        "charge_after_cancel_is_silent",
        "no_period_is_lost_in_silence",
        (RENEWING + "_paid", "is UnpaidReason.CANCELED", "is False"),
    ),
    plant(
        "lowered_limit_counts_as_a_decline",
        "only_declines_end_a_subscription",
        (
            RENEWING + "_conclude",
            "if pause is None:",
            "if pause is None or payment.failure_reason in REFUSED_AMOUNTS:",
        ),
    ),
    plant(
        "refused_amount_is_silent",
        "no_period_is_lost_in_silence",
        (RENEWING + "_conclude", "_report_refused_amount(draft, renewal)", "pass"),
    ),
    plant(
        "signup_is_retried",
        "a_signup_is_never_retried_unasked",
        ("payonce_model.billing.records:Subscription.lapse_at", "if has_failed", "if False"),
    ),
    plant(
        "failed_signup_is_owed",
        "a_failed_signup_owes_nothing",
        (RENEWING + "_waive_if_stopped", "not in NOT_OWED", "is not UnpaidReason.CANCELED"),
    ),
    plant(
        "failed_signup_outlives_its_reference",
        "one_live_subscription_per_reference",
        ("payonce_model.billing.subscriptions:_take_reference", "renewing.end_signup(", "("),
    ),
    plant(
        "reversed_period_stays_paid",
        "a_period_is_paid_while_its_money_is_kept",
        (REVERSALS + "_review_renewal", "if renewal.state is PAID:", "if False:"),
    ),
    plant(
        "billing_goes_on_after_a_chargeback",
        "a_reversal_stops_billing",
        (REVERSALS + "_review_renewal", "and _is_billing(subscription)", "and False"),
    ),
    plant(
        "order_is_not_followed",
        "a_period_is_paid_while_its_money_is_kept a_subscription_knows_its_disputes"
        " a_reversal_stops_billing",
        _nothing_follows_an_order,
    ),
    plant(
        "dispute_is_not_noticed",
        "a_subscription_knows_its_disputes",
        (REVERSALS + "_note_disputes", "if payment.amount_disputed:", "if False:"),
    ),
    plant(
        "charged_during_a_dispute",
        "nothing_starts_during_a_dispute",
        (
            "payonce_model.billing.records:Subscription.next_attempt_at",
            " or self.disputed_payment_ids",
            "",
        ),
    ),
    plant(
        "resolving_forgets_a_missed_period",
        "a_debt_has_an_open_case",
        (COMMERCE + "resolving:resolve", "_open_further_case(draft, owner)", "pass"),
    ),
    plant(
        "retry_is_not_scheduled",
        "what_is_owed_is_pursued",
        (COMMERCE + "records:Subscription.next_due_at", " self.next_attempt_at,", ""),
    ),
    plant(
        "failed_signup_keeps_its_reference",
        "a_refusal_has_a_reason",
        (COMMERCE + "subscriptions:_take_reference", "if holder.lapse_at:", "if False:"),
    ),
    plant(
        "waived_while_being_collected",
        "a_request_is_right_when_it_commits",
        (COMMERCE + "subscriptions:waive", "if subscription.attempt and", "if False and"),
    ),
    plant(
        "ended_subscription_is_canceled_again",
        "an_acceptance_has_no_obstacle a_request_is_right_when_it_commits",
        (COMMERCE + "subscriptions:cancel", "if subscription.ended_at:", "if False:"),
    ),
    plant(
        "unused_time_is_not_credited",
        "a_proration_is_exact",
        (COMMERCE + "changing:_prorate", " - unused)", ")"),
    ),
    plant(
        "credit_is_never_used_up",
        "credit_is_neither_made_nor_lost",
        (RENEWING + "add_renewal", "- renewal.credit_applied", "- min(0, renewal.credit_applied)"),
    ),
    plant(
        "billed_during_a_pause",
        "nothing_is_billed_during_a_pause",
        (RENEWING + "catch_up", "if subscription.paused_at else", "if False else"),
    ),
    plant(
        "stolen_card_is_retried",
        "a_forbidden_retry_is_never_made",
        (RENEWING + "_heed_advice", "if method is None or", "if True or"),
    ),
]

# Where each is looked for.
SCENE_OF = {
    "period_billed_twice": "renewed",
    "retry_while_unknown": "renewal_unknown",
    "backlog_charged_in_a_burst": "missed",
    "outage_counts_as_a_decline": "outage",
    "charge_after_cancel_is_silent": "charged_after_cancel",
    "lowered_limit_counts_as_a_decline": "over_the_limit",
    "refused_amount_is_silent": "over_the_limit",
    "signup_is_retried": "signup_failed",
    "failed_signup_is_owed": "signup_failed",
    "failed_signup_outlives_its_reference": "signed_up_again",
    "reversed_period_stays_paid": "charged_back",
    "billing_goes_on_after_a_chargeback": "charged_back",
    "order_is_not_followed": "order_refunded",
    "dispute_is_not_noticed": "disputed",
    "charged_during_a_dispute": "disputed",
    "resolving_forgets_a_missed_period": "missed",
    "retry_is_not_scheduled": "renewal_declined",
    "failed_signup_keeps_its_reference": "signed_up_again",
    "waived_while_being_collected": "missed",
    "ended_subscription_is_canceled_again": "lapsed",
    "unused_time_is_not_credited": "changed",
    "credit_is_never_used_up": "changed",
    "billed_during_a_pause": "paused",
    "stolen_card_is_retried": "stolen",
}
