"""Faults that reconciliation systems really have."""

import re
from dataclasses import replace
from uuid import uuid4

from payonce.db.port import NO_VALUES, Statement, inserting
from payonce.db.schema import payments, payouts, postings
from payonce.kernel.kinds import Kinds
from payonce.payments.kinds import PAYMENTS
from payonce.recovery.kinds import RECOVERY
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
    rows_of,
    wrapping,
)
from tests.stateful.settlement.auditor import STRANGER

PAYOUTS, ACCOUNTING = "payonce_model.settlement.payouts:", "payonce_model.settlement.accounting:"


class MatchingByAmount(Wrapper):
    """Asked for a stranger's charge, it gives our first, which has the same amount."""

    async def query(self, query, values=NO_VALUES):
        if reads(query, "payments"):
            ours = (await self.real.query(payments.select()))[0]["provider_charge_id"]
            values = {
                name: re.sub(rf"ch_\w*{STRANGER}\w+", ours, value)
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


def _lines_follow_no_payment(ports):
    return replace(ports, kinds=Kinds([PAYMENTS, RECOVERY, replace(SETTLEMENT, followers=())]))


def _with_its_own_date(insert, values):
    return _POST_ANYWHERE, values | {"accounting_date": values["own_date"]}


class Unsuspecting(Wrapper):
    """Asked whether any of a file's lines is on record, it says so."""

    async def query(self, query, values=NO_VALUES):
        if reads(query, "settlement_lines") and "rows" in values and _is_limited(query):
            return [("a line",)]
        return await self.real.query(query, values)


def _is_limited(query):
    return getattr(getattr(query, "clause", query), "_limit_clause", None) is not None


def _stores_lines(writes):
    return bool(rows_of(writes, "insert settlement_lines"))


_POST_ANYWHERE = Statement(inserting(postings))
WHOLE_NET = "lines_account_for_their_whole_net"

# Each with the scene with which the runs that look for it begin.
FAULTS = [
    (
        "plain",
        "payout_posted_twice",
        "a_payout_is_posted_once",
        (
            PAYOUTS + "observe",
            "return payout",
            "_post(draft, payout, None, is_back=False)\nreturn payout",
        ),
    ),
    (
        "debit",
        "return_is_not_posted",
        "a_payout_is_posted_once",
        (PAYOUTS + "observe", "_post(draft, payout, seen.returned_at, is_back=True)", "pass"),
    ),
    (
        "debit",
        "debit_is_posted_as_a_credit",
        "a_payout_is_posted_once",
        (PAYOUTS + "_post", "payout.money.amount > 0", "True"),
    ),
    (
        "fees_before_the_payout",
        "racing_runs_both_post",
        WHOLE_NET,
        ignoring_conflict("update settlement_lines"),
        dropping("insert fee_turns"),
    ),
    (
        "stranger",
        "matching_by_amount",
        "a_stranger_is_never_matched",
        wrapping("database", MatchingByAmount),
    ),
    (
        "plain",
        "bank_amount_is_proof",
        "only_a_reference_proves_a_credit",
        wrapping("database", AmountAsReference),
    ),
    (
        "stranger",
        "each_run_raises_its_own_case",
        "a_case_is_raised_once",
        changing("insert cases", _with_a_new_id),
    ),
    (
        "other_fees",
        "fee_difference_goes_to_suspense",
        "a_fee_is_counted_once",
        (ACCOUNTING + "_shares", "Account.FEES if", "Account.SUSPENSE if"),
    ),
    (
        "old_file",
        "a_line_posts_again_what_it_has_posted",
        WHOLE_NET,
        (ACCOUNTING + "_post", "in line.posted}", "in ()}"),
    ),
    (
        "late_fee_is_overtaken",
        "late_fee_is_added_to_its_lines",
        WHOLE_NET,
        _lines_follow_no_payment,
    ),
    (
        "late_fee_is_overtaken",
        "late_fee_takes_no_turn",
        WHOLE_NET,
        dropping("insert fee_turns", when=payments_written),
    ),
    (
        "conversion",
        "conversion_has_one_side",
        WHOLE_NET,
        (ACCOUNTING + "_shares", "shares[own, money.currency]", "shares[own, line.currency]"),
    ),
    (
        "debit",
        "strangers_money_is_an_adjustment",
        "money_goes_where_its_verdict_says",
        (
            ACCOUNTING + "_account_of",
            "    return Account.EXTERNAL",
            "    return Account.ADJUSTMENTS",
        ),
    ),
    (
        "late_refund",
        "explained_line_stays_external",
        WHOLE_NET,
        (ACCOUNTING + "_match_again", "if ours:", "if False:"),
    ),
    (
        "twins",
        "duplicate_posts_its_fee",
        "a_lines_fee_is_posted_once",
        (ACCOUNTING + "_shares", "is Verdict.MATCHED", "in ('matched', 'duplicate')"),
    ),
    (
        "twins",
        "racing_runs_both_match_a_capture",
        WHOLE_NET,
        dropping("insert fee_turns", when=_stores_lines),
    ),
    (
        "old_file",
        "old_file_undoes_a_correction",
        "an_old_file_undoes_no_correction",
        ("payonce_model.settlement.lines:weigh", "if was_replaced", "if False"),
    ),
    (
        "wrong_file",
        "wrong_file_is_posted",
        "a_doubtful_file_posts_nothing",
        wrapping("database", Unsuspecting),
    ),
    (
        "debit",
        "withdrawal_reverses_nothing",
        "a_withdrawn_line_leaves_nothing",
        (ACCOUNTING + "_account", "_post(draft, line, Counter())", "pass"),
    ),
    (
        "withdrawal",
        "withdrawal_ignores_other_runs",
        "a_standing_run_keeps_its_lines",
        changing("update settlement_lines", lambda *write: None if "run" in write[1] else write),
        ("payonce_model.settlement.lines:without_run", "runs=others(line.runs)", "runs=()"),
    ),
    (
        "two_accounts",
        "accounts_share_their_line_ids",
        "a_standing_run_keeps_its_lines",
        ("payonce_model.settlement.matching:at_account", "account == DEFAULT_ACCOUNT", "True"),
    ),
    (
        "two_accounts",
        "line_is_posted_at_the_first_account",
        "balances_equal_the_providers",
        (ACCOUNTING + "_post", "line.provider_account", "DEFAULT_ACCOUNT"),
    ),
    (
        "lock",
        "line_is_dated_when_it_is_read",
        "a_line_is_posted_when_its_money_moved",
        (ACCOUNTING + "_post", "line.occurred_at", "None"),
    ),
    (
        "lock",
        "late_line_is_posted_into_a_locked_day",
        "nothing_is_posted_into_a_locked_day",
        changing("insert postings", _with_its_own_date),
    ),
]
PLANTED = [plant(*fault) for _, *fault in FAULTS]
SCENES = {name: scene for scene, name, *_ in FAULTS}
