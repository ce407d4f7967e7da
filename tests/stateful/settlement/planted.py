"""Faults that reconciliation systems really have."""

import re
from dataclasses import replace
from uuid import uuid4

from payonce.db.port import NO_VALUES
from payonce.db.schema import payouts
from payonce.kernel.kinds import Kinds
from payonce.payments.kinds import PAYMENTS
from payonce.settlement.kinds import SETTLEMENT
from tests.stateful.payments.planted import plant
from tests.stateful.payments.witness import payments_written
from tests.stateful.ports import (
    Wrapper,
    altered,
    changing,
    dropping,
    ignoring_conflict,
    reads,
    wrapping,
)
from tests.stateful.settlement.auditor import STRANGER

PAYOUTS, FEES = "payonce_model.settlement.payouts:", "payonce_model.settlement.fees:"


class MatchingByAmount(Wrapper):
    """Asked for a stranger's payment, it gives our first, which has the same amount."""

    async def query(self, query, values=NO_VALUES):
        if reads(query, "payments"):
            values = {
                name: re.sub(rf"pay_{STRANGER}_\d+", "pay_1", value)
                if isinstance(value, str)
                else value
                for name, value in values.items()
            }
        return await self.real.query(query, values)


class AmountAsReference(Wrapper):
    """A bank entry is read as if it quoted a payout of its amount."""

    async def query(self, query, values=NO_VALUES):
        rows = await self.real.query(query, values)
        if not reads(query, "bank_entries"):
            return rows
        quotes = {row["amount"]: row["record"] for row in await self.real.query(payouts.select())}
        return [
            altered(query, row, text=f"{row['text']} {quotes.get(row['amount'], '')}")
            for row in rows
        ]


def _with_a_new_id(insert, values):
    return insert, values | {"id": f"case_{uuid4().hex}"}


def _fees_follow_no_payment(ports):
    return replace(ports, kinds=Kinds([PAYMENTS, replace(SETTLEMENT, followers=())]))


PLANTED = [
    plant(
        "payout_posted_twice",
        "a_payout_is_posted_once",
        (
            PAYOUTS + "match_to_bank",
            "return ",
            "draft.post(Movement.PAYOUT, payout.money, id)\nreturn ",
        ),
    ),
    plant(
        "return_is_not_posted",
        "a_payout_is_posted_once",
        (PAYOUTS + "observe", "draft.post(Movement.PAYOUT_RETURNED, payout.money, id)", "pass"),
    ),
    plant(
        "racing_runs_both_post",
        "a_lines_fee_is_posted_once a_reserve_is_posted_once",
        ignoring_conflict("update settlement_lines"),
    ),
    plant(
        "matching_by_amount", "a_stranger_is_never_matched", wrapping("database", MatchingByAmount)
    ),
    plant(
        "bank_amount_is_proof",
        "only_a_reference_proves_a_credit",
        wrapping("database", AmountAsReference),
    ),
    plant(
        "each_run_raises_its_own_case",
        "a_case_is_raised_once",
        changing("insert cases", _with_a_new_id),
    ),
    plant(
        "fees_are_not_posted",
        "a_lines_fee_is_posted_once",
        (PAYOUTS + "post_line", "Money(line.fee,", "Money(0,"),
    ),
    plant(
        "fee_difference_posted_again",
        "a_fee_difference_is_posted_once",
        (FEES + "correct", "due.amount - posted.amount", "due.amount"),
    ),
    plant(
        "racing_runs_both_post_a_difference",
        "a_fee_difference_is_posted_once",
        dropping("insert fee_turns", when=lambda writes: not payments_written(writes)),
        ignoring_conflict("insert fee_differences"),
    ),
    plant("late_fee_is_added_to_its_lines", "a_fee_is_counted_once", _fees_follow_no_payment),
    plant(
        "late_fee_takes_no_turn",
        "a_fee_is_counted_once",
        dropping("insert fee_turns", when=payments_written),
    ),
]

# Where these are looked for. The others are found from any beginning.
SCENES = {
    "racing_runs_both_post": "fees_before_the_payout",
    "matching_by_amount": "stranger",
    "each_run_raises_its_own_case": "stranger",
    "fee_difference_posted_again": "other_fees",
    "racing_runs_both_post_a_difference": "other_fees",
    "late_fee_is_added_to_its_lines": "late_fee_is_overtaken",
    "late_fee_takes_no_turn": "late_fee_is_overtaken",
}
