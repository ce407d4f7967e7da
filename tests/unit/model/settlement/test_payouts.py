"""What each line about a payout posts, and what ties it to the bank."""

from dataclasses import replace

import pytest

from payonce_model.core.money import Money
from payonce_model.settlement import payouts
from payonce_model.settlement.payouts import (
    Correction,
    Credit,
    ListedEntry,
    MatchedPayout,
    Payout,
    PayoutSeen,
)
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


@pytest.mark.parametrize(
    ("amount", "out", "back"),
    [(1, "payout", "payout_returned"), (-1, "bank_debit", "bank_debit_returned")],
)
def test_a_withdrawal_reverses_each_posting_at_its_own_time(amount, out, back):
    money, market = Money(amount, "USD"), Market()
    market.do(payouts.observe, "pout_1", replace(PAID, money=money))
    posted = market.draft.postings
    market.do(payouts.observe, "pout_1", replace(RETURNED, money=money, returned_at=6))
    posted += market.draft.postings
    market.do(payouts.withdraw_unless_listed, "pout_1", [RETURNED, replace(PAID, money=money)])

    moved = [(p.movement, p.amount, p.occurred_at) for p in posted + market.draft.postings]
    assert moved == [(out, 1, 5), (back, 1, 6), (back, 1, 5), (out, 1, 6)]
    assert (market.events, market.stored[Payout, "pout_1"].batch) == (["payout.withdrawn"], None)


def test_only_one_free_entry_of_its_amount_is_matched_to_a_payout_that_was_not_returned():
    credit, short = Credit("entry", MONEY), Credit("entry", Money(899, "USD"))
    paid, returned, rival = observing(PAID)[0], observing(PAID, RETURNED)[0], observing(PAID)[0]
    assert refusal(paid.do, payouts.match_to_bank, "pout_1", credit) == "illegal_transition"
    for market in (paid, returned, rival):
        market.stored[ListedEntry, "entry"] = ListedEntry("entry")
    rival.stored[MatchedPayout, "entry"] = MatchedPayout("pout_2")

    for market, entry in ((paid, short), (returned, credit), (rival, credit)):
        assert refusal(market.do, payouts.match_to_bank, "pout_1", entry) == "illegal_transition"
    assert paid.do(payouts.match_to_bank, "pout_1", credit).credit == credit
    assert refusal(paid.do, payouts.match_to_bank, "pout_1", credit) == "illegal_transition"


def test_only_a_person_can_tie_an_entry_that_was_untied():
    market, credit = observing(PAID)[0], Credit("entry", MONEY)
    market.stored[ListedEntry, "entry"] = ListedEntry("entry")
    assert refusal(market.do, payouts.unmatch, "pout_1", "Ada", None) == "illegal_transition"
    market.do(payouts.match_to_bank, "pout_1", credit)

    untied = market.do(payouts.unmatch, "pout_1", "Ada", "Rent")

    assert (untied.credit, untied.corrections) == (None, (Correction("entry", "Ada", "Rent", 0),))
    assert refusal(market.do, payouts.match_to_bank, "pout_1", credit) == "illegal_transition"
    market.do(payouts.match_to_bank, "pout_1", replace(credit, confirmed_by="Bo"))
    for entry_id, events in (("other", []), ("entry", ["payout.updated"]), ("entry", [])):
        market.do(payouts.forget_entry, "pout_1", entry_id)
        assert market.events == events


def test_a_payout_that_only_its_return_shows_is_dated_by_that():
    market = Market()
    market.do(payouts.observe, "pout_1", replace(RETURNED, returned_at=6))
    posted = market.draft.postings
    market.do(payouts.withdraw_unless_listed, "pout_1", [])

    assert [each.occurred_at for each in posted + market.draft.postings] == [6] * 4


def test_a_withdrawn_payout_frees_its_entry_and_its_bank_text():
    market = observing(PAID)[0]
    market.stored[ListedEntry, "entry"] = ListedEntry("entry")
    market.do(payouts.match_to_bank, "pout_1", Credit("entry", MONEY))

    market.do(payouts.withdraw_unless_listed, "pout_1", [])

    payout = market.stored[Payout, "pout_1"]
    assert (payout.state, payout.credit, payout.bank_text) == ("withdrawn", None, None)
