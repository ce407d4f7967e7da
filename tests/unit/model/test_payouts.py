"""What each line about a payout posts, and what ties it to the bank."""

from dataclasses import replace

import pytest

from payonce_model.core.money import Money
from payonce_model.settlement import payouts
from payonce_model.settlement.payouts import Credit, PayoutSeen
from tests.support.market import refusal

MONEY = Money(900, "USD")
PAID = PayoutSeen("po_1", MONEY, batch="b1", bank_text="ACME", paid_at=5)
RETURNED = PayoutSeen("po_1", MONEY, is_returned=True)


def steps_of(*news):
    steps = []
    for now, seen in enumerate(news):
        steps += payouts.observe("pout_1", steps[-1].payout if steps else None, seen, now)
    return steps


@pytest.mark.parametrize(
    ("news", "events", "updated_at"),
    [
        ([PAID, replace(PAID, batch="b2", bank_text="OTHER", paid_at=6)], "created", 0),
        ([PAID, RETURNED, RETURNED, PAID], "created returned", 1),
        ([RETURNED, PAID], "created returned updated", 1),
    ],
)
def test_a_payout_and_its_return_are_posted_once_in_any_order(news, events, updated_at):
    steps = steps_of(*news)
    payout = steps[-1].payout

    assert [step.event_type for step in steps] == [f"payout.{each}" for each in events.split()]
    movements = [posting.movement for step in steps for posting in step.postings]
    assert movements == ["payout", "payout_returned"][: len(steps)]
    assert (payout.batch, payout.bank_text, payout.paid_at) == ("b1", "ACME", 5)
    assert (payout.version, payout.updated_at) == (len(steps), updated_at)


def test_a_line_for_another_amount_is_refused():
    assert refusal(steps_of, PAID, replace(PAID, money=Money(901, "USD"))) == "illegal_transition"


def test_only_one_entry_of_its_amount_is_tied_to_a_payout_that_was_not_returned():
    paid, returned = (step.payout for step in steps_of(PAID, RETURNED))
    credit, short = Credit("entry", MONEY), Credit("entry", Money(899, "USD"))
    tied = payouts.tie_to_bank(paid, credit, 9).payout
    assert tied.credit == credit

    for payout, entry in ((tied, credit), (returned, credit), (paid, short)):
        assert refusal(payouts.tie_to_bank, payout, entry, 9) == "illegal_transition"


@pytest.mark.parametrize(
    ("amount", "movements"),
    [(1, ["fee", "reserve_held"]), (0, []), (-1, ["fee_returned", "reserve_released"])],
)
def test_the_sign_of_a_charge_chooses_its_movement(amount, movements):
    postings = payouts.charges(amount, amount, "USD", "line")

    assert [(p.movement, p.amount) for p in postings] == [(each, 1) for each in movements]
