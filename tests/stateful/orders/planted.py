"""Faults that checkouts really have. Most check, and then act."""

from asyncio import current_task
from collections import defaultdict

from payonce.db.port import Statement
from payonce.db.schema import balances
from tests.stateful.payments.planted import plant
from tests.stateful.ports import (
    Wrapper,
    changing,
    id_of,
    ids_of,
    reads,
    unconditional,
    wrapping,
)


class BalanceFromLoad(Wrapper):
    """The balance that was loaded is written back, less what was taken."""

    def __init__(self, database, prefix):
        super().__init__(database)
        self._prefix = prefix
        self._loaded = defaultdict(dict)

    async def get(self, statement, values):
        row = await self.real.get(statement, values)
        self._note(statement, [row] if row else [])
        return row

    async def query(self, query, *values):
        rows = await self.real.query(query, *values)
        self._note(query, rows)
        return rows

    def _note(self, query, rows):
        if reads(query, "balances"):
            self._loaded[current_task()] |= {row["id"]: row for row in rows}

    async def write(self, writes):
        loaded = self._loaded.pop(current_task(), {})
        restoring = [
            balances.update()
            .filter_by(id=each)
            .values({c.name: loaded[each][c.name] for c in balances.c})
            for each in ids_of(writes, "update balances")
            if each.startswith(self._prefix) and each in loaded
        ]
        await self.real.write([*((Statement(each), {}) for each in restoring), *writes])


def _balance_from_load(prefix):
    return wrapping("database", BalanceFromLoad, prefix)


def _unguarded(prefix):
    """A record that was only read need not be unchanged at the commit."""

    def change(update, values):
        is_guard = "record" not in values and id_of(update, values).startswith(prefix)
        return None if is_guard else (update, values)

    return changing("update records", change)


def _uses_an_approval(writes):
    return any(each.startswith("appr_") for each in ids_of(writes, "update records"))


def _overwriting_the_order(update, values):
    is_order = id_of(update, values).startswith("ord_")
    return unconditional(update, "revision") if is_order else update, values


PLANTED = [
    plant(
        "cap_checked_only_at_load", "a_promotion_stays_within_its_caps", _balance_from_load("promo")
    ),
    plant("stock_checked_only_at_load", "postings_explain_the_balance", _balance_from_load("prod")),
    plant(
        "wallet_checked_only_at_load",
        "postings_explain_the_balance",
        _balance_from_load("wal"),
        _unguarded("wal"),
        ("payonce_model.orders.wallets:move", "draft.revise(wallet,", "(wallet,"),
    ),
    plant("price_checked_only_at_load", "a_request_is_right_when_it_commits", _unguarded("prod")),
    plant(
        "approval_not_checked_in_the_commit",
        "a_request_is_right_when_it_commits an_order_has_one_live_payment",
        changing("update records", _overwriting_the_order, when=_uses_an_approval),
    ),
    plant(
        "approval_outlives_an_edit",
        "only_what_was_approved_is_paid a_request_is_right_when_it_commits",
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
        ("payonce_model.payments.debts:review", "not case.resolved and ", ""),
    ),
    plant(
        "paid_elsewhere_and_refunded",
        "an_order_refunds_once what_is_owed_is_pursued no_payback_exceeds_the_payment",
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
        "books_keep_a_debt_that_was_paid",
        "the_books_owe_only_what_is_owed",
        ("payonce_model.payments.debts:review", "_clear_books(editor)", "pass"),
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
        "reissue_ignores_a_chargeback",
        "nobody_gets_back_more_than_they_paid no_payback_exceeds_the_payment",
        ("payonce_model.payments.commands:reissue", "debts.unreserved(payment)", "most"),
    ),
    plant(
        "order_forgets_its_next_refund",
        "what_is_owed_is_pursued",
        ("payonce_model.orders.repaying:review", "if _should_refund(order)", "if False"),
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
    plant(
        "tax_is_kept_on_a_return",
        "tax_goes_back_with_its_goods",
        ("payonce_model.orders.tenders:_value_returned", "return value", "return goods"),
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
    "books_keep_a_debt_that_was_paid": "returned_refund_charged_back",
    "ships_after_a_chargeback": "charged_back",
    "wallets_ignore_the_card": "charged_back_and_canceled",
    "reissue_ignores_a_chargeback": "returned_refund_overtaken",
    "order_forgets_its_next_refund": "charge_wins",
    "wallet_pays_all_that_it_can": "card_under_its_minimum",
    "card_share_is_not_rounded": "returned_in_multiples",
    "tax_is_kept_on_a_return": "partly_returned",
}
