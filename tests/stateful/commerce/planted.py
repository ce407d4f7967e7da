"""Faults that checkouts really have, each as a small edit to ours. Most check, and then act."""

from tests.stateful.planted import plant

MODEL, WRITING = "payonce_model.commerce.", "payonce.kernel.writing:"


def _balance_from_load(prefix):
    """The balance that was loaded is written back, less what was taken."""
    return (
        WRITING + "writes_of",
        "yield _balance(",
        f"if each.startswith('{prefix}') and draft.loaded.get((Balance, each)):\n"
        "    clause = _updating(balances).values({n: bindparam(n) for n in BUCKETS})\n"
        "    this = {'merchant': merchant_id, 'this_id': each}\n"
        "    yield Statement(clause), this | asdict(draft.balance(each))\n"
        "    continue\n"
        "yield _balance(",
    )


def _unguarded(noun):
    """A record that was only read need not be unchanged at the commit."""
    return (
        WRITING + "_record",
        "return _GUARD_RECORD,",
        "loose = Statement(_GUARD_RECORD.clause)\n"
        f"return loose if record.noun == '{noun}' else _GUARD_RECORD,",
    )


PLANTED = [
    plant(
        "cap_checked_only_at_load", "a_promotion_stays_within_its_caps", _balance_from_load("promo")
    ),
    plant("stock_checked_only_at_load", "postings_explain_the_balance", _balance_from_load("prod")),
    plant(
        "wallet_checked_only_at_load",
        "postings_explain_the_balance",
        _balance_from_load("wal"),
        _unguarded("wallet"),
        ("payonce_model.orders.wallets:move", "draft.revise(wallet,", "(wallet,"),
    ),
    plant(
        "price_checked_only_at_load", "a_checkout_is_right_when_it_commits", _unguarded("product")
    ),
    plant(
        "approval_not_checked_in_the_commit",
        "a_checkout_is_right_when_it_commits an_order_has_one_live_payment",
        (
            WRITING + "_record",
            "return _UPDATE_RECORD,",
            "if record.noun == 'order' and record.approval_id != loaded.approval_id:\n"
            "    named = {name: bindparam(name) for name in values}\n"
            "    return Statement(_updating(records).values(named)), values | this\n"
            "return _UPDATE_RECORD,",
        ),
    ),
    plant(
        "approval_outlives_an_edit",
        "only_what_was_approved_is_paid a_checkout_is_right_when_it_commits",
        (
            "payonce_model.orders.checkout:check_out",
            "pricing.approved_lines(draft, order, approval)",
            "order.lines",
        ),
    ),
    plant(
        "holds_released_while_unknown",
        "holds_last_as_long_as_the_payment_is_open a_promotion_stays_within_its_caps",
        (
            "payonce_model.orders.aftersales:accept_cancellation",
            "following.follow(draft, order,",
            "following._end_holds(draft, order, Flow.RELEASE)\nfollowing.follow(draft, order,",
        ),
    ),
    plant(
        "late_charge_is_kept",
        "repayments_add_up",
        (
            "payonce_model.orders.following:_end_checkout",
            "if payment.is_ended:",
            "if not payment.is_open:",
        ),
    ),
    plant(
        "refunded_twice",
        "an_order_refunds_once",
        (
            "payonce_model.orders.records:Order.left_to_refund",
            "self.card.covered",
            "self.card.paid_back",
        ),
    ),
    plant(
        "the_last_one_is_refused",
        "a_refusal_has_a_reason",
        (
            "payonce_model.core.draft:Draft.take",
            ".free < portion.amount",
            ".free <= portion.amount",
        ),
    ),
    plant(
        "resolving_forgets_a_failed_refund",
        "what_is_owed_is_pursued",
        (
            "payonce_model.orders.repaying:after_resolution",
            "return stall(",
            "return order or stall(",
        ),
    ),
    plant(
        "case_keeps_its_first_amount",
        "what_is_owed_is_pursued",
        (
            "payonce_model.orders.repaying:review",
            "order.case_amount != order.left_to_refund",
            "False",
        ),
    ),
    plant(
        "resolving_forgets_a_returned_refund",
        "a_debt_has_an_open_case",
        ("payonce_model.payments.debts:review", "not concern.resolved and ", ""),
    ),
    plant(
        "paid_elsewhere_and_refunded",
        "an_order_refunds_once what_is_owed_is_pursued",
        ("payonce_model.payments.records:Payment.amount_earned", " - self.refunded_elsewhere", ""),
    ),
    plant(
        "paid_elsewhere_and_reissued",
        "a_returned_refund_is_paid_once",
        ("payonce_model.payments.debts:not_replaced", " - refund.paid_elsewhere", ""),
        ("payonce_model.payments.debts:unreserved", "amount_outstanding", "amount_owed"),
    ),
    plant(
        "chargeback_leaves_the_debt",
        "what_the_customer_receives_lowers_the_debt",
        ("payonce_model.payments.disputes:apply", "debt_paid=debt_paid", "debt_paid=0"),
    ),
    plant(
        "direct_refund_leaves_the_debt",
        "what_the_customer_receives_lowers_the_debt",
        ("payonce_model.payments.commands:request_refund", "pays_debt=debt > 0", "pays_debt=False"),
    ),
    plant(
        "ships_after_a_chargeback",
        "nothing_ships_once_its_payment_is_gone",
        ("payonce_model.orders.aftersales:why_not_to_ship", "order.is_payment_reversed", "False"),
    ),
    plant(
        "wallets_ignore_the_card",
        "nobody_gets_back_more_than_they_paid",
        ("payonce_model.orders.tenders:release_withheld", "max(to_card, order.card_amount)", "0"),
    ),
    plant(
        "wallet_pays_all_that_it_can",
        "a_refusal_has_a_reason",
        ("payonce_model.orders.tenders:divide", "max(rest, limits.minimum_charge)", "rest"),
    ),
    plant(
        "card_share_is_not_rounded",
        "the_provider_can_take_it",
        ("payonce_model.orders.tenders:_shares", "% limits.step", "% 1"),
    ),
]

# Where each is looked for, since finding the scene by chance takes dozens of runs.
SCENES = {
    "cap_checked_only_at_load": "last_use",
    "stock_checked_only_at_load": "last_stock",
    "wallet_checked_only_at_load": "one_wallet",
    "price_checked_only_at_load": "price",
    "approval_not_checked_in_the_commit": "edit",
    "approval_outlives_an_edit": "edit",
    "holds_released_while_unknown": "canceled_while_unknown",
    "late_charge_is_kept": "charge_wins",
    "refunded_twice": "repaying",
    "the_last_one_is_refused": "last_stock",
    "resolving_forgets_a_failed_refund": "failed_refund_resolved",
    "case_keeps_its_first_amount": "failed_refund_resolved",
    "resolving_forgets_a_returned_refund": "returned_refund_resolved",
    "paid_elsewhere_and_refunded": "failed_refund_paid_elsewhere",
    "paid_elsewhere_and_reissued": "returned_refund_paid_elsewhere",
    "chargeback_leaves_the_debt": "returned_refund_charged_back",
    "direct_refund_leaves_the_debt": "returned_refund_sent_directly",
    "ships_after_a_chargeback": "charged_back",
    "wallets_ignore_the_card": "charged_back_and_canceled",
    "wallet_pays_all_that_it_can": "card_under_its_minimum",
    "card_share_is_not_rounded": "returned_in_multiples",
}
