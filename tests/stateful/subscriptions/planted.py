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
        "the_provider_takes_once_a_period we_agree_with_the_provider",
        NO_REFERENCE,
        (RENEWING + "_paid", "due_renewal_id=None, retry_at=None", "retry_at=draft.now + HOUR"),
        # So would the lifecycle, which lets no period be paid twice.
        (
            RENEWING + "_conclude",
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
            "subscription.retry_at if subscription.attempt else subscription.next_attempt_at",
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
]
