"""What each line about a payout posts, and what ties it to the bank."""

from dataclasses import replace

import pytest

from payonce_model.core.money import Money
from payonce_model.settlement import payouts
from payonce_model.settlement.payouts import Credit, MatchedPayout, Payout, PayoutSeen, UnpostedLine
from tests.support.market import Market, refusal

MONEY = Money(900, "USD")
PAID = PayoutSeen("po_1", MONEY, batch="b1", bank_text="ACME", paid_at=5)
RETURNED = PayoutSeen("po_1", MONEY, is_returned=True)


def observing(*news):
    market, drafts = Market(), []
    for market.now, seen in enumerate(news):
        market.do(payouts.observe, "pout_1", seen)
        drafts.append(market.draft)
    return market, drafts


@pytest.mark.parametrize(
    ("news", "events", "updated_at"),
    [
        ([PAID, replace(PAID, batch="b2", bank_text="OTHER", paid_at=6)], "created", 0),
        ([PAID, RETURNED, RETURNED, PAID], "created returned", 1),
        ([RETURNED, PAID], "created returned updated", 1),
    ],
)
def test_a_payout_and_its_return_are_posted_once_in_any_order(news, events, updated_at):
    market, drafts = observing(*news)
    payout, events = market.stored[Payout, "pout_1"], events.split()

    assert [e.type for draft in drafts for e in draft.events] == [f"payout.{e}" for e in events]
    movements = [posting.movement for draft in drafts for posting in draft.postings]
    assert movements == ["payout", "payout_returned"][: len(events)]
    assert (payout.batch, payout.bank_text, payout.paid_at) == ("b1", "ACME", 5)
    assert (payout.version, payout.updated_at) == (len(events), updated_at)


def test_a_line_for_another_amount_is_refused_and_posts_nothing():
    market, _ = observing()
    for name, money in (("first", MONEY), ("second", Money(901, "USD"))):
        line = UnpostedLine(id=name, currency="USD", fee=1, payout=replace(PAID, money=money))
        market.stored[UnpostedLine, name] = line
        market.do(payouts.post_line, "merchant", name)

    assert [line.is_posted for line in market.all(UnpostedLine)] == [True, False]
    assert market.draft.postings == []


def test_a_line_that_another_run_has_posted_is_left_alone():
    market = Market()
    market.do(payouts.post_line, "merchant", "line")

    assert (market.draft.postings, market.stored) == ([], {})


def test_only_one_free_entry_of_its_amount_is_matched_to_a_payout_that_was_not_returned():
    credit, short = Credit("entry", MONEY), Credit("entry", Money(899, "USD"))
    paid, returned, rival = observing(PAID)[0], observing(PAID, RETURNED)[0], observing(PAID)[0]
    rival.stored[MatchedPayout, "entry"] = MatchedPayout("pout_2")

    for market, entry in ((paid, short), (returned, credit), (rival, credit)):
        assert refusal(market.do, payouts.match_to_bank, "pout_1", entry) == "illegal_transition"
    assert paid.do(payouts.match_to_bank, "pout_1", credit).credit == credit
    assert refusal(paid.do, payouts.match_to_bank, "pout_1", credit) == "illegal_transition"


@pytest.mark.parametrize(
    ("amount", "movements"),
    [(1, ["fee", "reserve_held"]), (0, []), (-1, ["fee_returned", "reserve_released"])],
)
def test_the_sign_of_a_charge_chooses_its_movement(amount, movements):
    market = Market()
    line = UnpostedLine(id="line", currency="USD", fee=amount, reserved=amount)
    market.stored[UnpostedLine, "line"] = line
    market.do(payouts.post_line, "merchant", "line")

    assert [(p.movement, p.amount) for p in market.draft.postings] == [(m, 1) for m in movements]
