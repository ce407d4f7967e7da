"""Faults that show only where features meet, with a second merchant, or after a restore."""

from tests.stateful.payments.planted import plant
from tests.stateful.ports import setting

PAYMENTS, BILLING = "payonce_model.payments.", "payonce_model.billing."
RECOVERY, CATCHING_UP = "payonce_model.core.recovery:", "payonce_model.recovery.catching_up:"


# Each with the scene in which it is looked for.
PLANTED = {
    plant(
        "renewals_refund_leaves_its_debt",
        "what_the_customer_receives_lowers_the_debt",
        (
            PAYMENTS + "commands:request_refund",
            "payment.params.owner_id is not None",
            "payment.params.owner_id is not None and not payment.params.off_session",
        ),
    ): "renewal_refunded_after_a_return",
    plant(
        "renewals_reissue_ignores_a_chargeback",
        "nobody_gets_back_more_than_they_paid",
        (
            PAYMENTS + "commands:reissue",
            "debts.unreserved(payment)",
            "most if payment.params.off_session else debts.unreserved(payment)",
        ),
    ): "renewal_reissued_after_a_chargeback",
    plant(
        "period_loses_one_sum_twice",
        "the_audit_is_clean",
        (
            BILLING + "reversals:_reversal_of",
            "payment.amount_earned > 0",
            "payment.amount_earned > payment.amount_recovered",
        ),
    ): "renewal_refund_paid_by_a_chargeback",
    plant(
        "returned_refund_pays_its_period",
        "the_audit_is_clean",
        (BILLING + "reversals:_reversal_of", "payment.amount_earned", "payment.amount_kept"),
    ): "renewal_refunded_in_vain",
    plant(
        "subscription_overlooks_a_payment_elsewhere",
        "the_audit_is_clean",
        (
            BILLING + "reversals:_reversal_of",
            "payment.amount_earned",
            "payment.amount_earned + payment.refunded_elsewhere",
        ),
    ): "first_order_paid_back_elsewhere",
    plant(
        "withheld_wallets_overlook_a_direct_refund",
        "nobody_gets_back_more_than_they_paid",
        (
            "payonce_model.orders.repaying:card_of",
            "payment.amount_captured - payment.amount_kept",
            "max(payment.amount_paid_back, payment.amount_charged_back)",
        ),
    ): "first_order_charged_back_and_canceled",
    plant(
        "orders_reissue_cannot_come_back",
        "the_day_closes every_account_agrees_with_the_provider",
        (
            PAYMENTS + "refunds:apply",
            "elif refund.state is SUCCEEDED and status is RETURNED:",
            "elif refund.reissue_of and editor.payment.params.owner_id:\n"
            "    pass\n"
            "elif refund.state is SUCCEEDED and status is RETURNED:",
        ),
    ): "reissue_comes_back_after_a_payout",
    plant(
        "cases_go_to_the_first_merchant",
        "the_audit_is_clean",
        setting("insert cases", merchant_id="default"),
    ): "first_order_charged_back_and_canceled",
    plant(
        "lost_payment_is_not_rebuilt",
        "one_charge_across_timelines",
        (CATCHING_UP + "rebuild", "if draft.get(Payment, payment_id):", "if provenance.cause:"),
    ): "payment_and_refund_are_lost",
    plant(
        "lost_renewal_is_not_rebuilt",
        "one_charge_across_timelines",
        (CATCHING_UP + "rebuild", "if draft.get(Payment, payment_id):", "if provenance.terms:"),
    ): "renewal_is_lost",
    plant(
        "own_charge_is_taken_for_a_strangers",
        "a_restore_is_noticed",
        (CATCHING_UP + "_missing", "recovery.is_ours(draft, provenance)", "False"),
    ): "checkouts_are_lost",
    plant(
        "versions_go_on_from_the_backup",
        "versions_rise_across_timelines",
        ("payonce_model.core.draft:Draft.version_after", "version >= self.first_version", "True"),
    ): "payment_and_refund_are_lost",
    plant(
        "renewals_go_on_during_a_hold",
        "a_hold_bills_and_spends_nothing",
        (RECOVERY + "is_holding", "is not NORMAL", "is CATCHING_UP"),
    ): "renewal_falls_due_during_a_hold",
    plant(
        "wallets_pay_during_a_hold",
        "a_hold_bills_and_spends_nothing",
        (RECOVERY + "require_no_hold", "is_holding(draft)", "False"),
    ): "checkouts_are_lost",
}
