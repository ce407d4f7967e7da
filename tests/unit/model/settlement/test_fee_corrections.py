"""The books end with the fee on the provider's line, whatever its payment booked."""

from dataclasses import replace

import pytest
from payonce_model.settlement.fees import ChargeFees, FeeLine

from payonce_model.core.ledger import Movement
from payonce_model.core.money import Money
from payonce_model.settlement import fees
from tests.support.market import Market
from tests.support.story import PAID, Story, charge, dispute


def line(fee, kind="capture", part_id=None, currency="EUR", counts=True):
    return FeeLine("line", kind, part_id, Money(fee, currency), counts, Money(0, currency))


def posted(market):
    return [(p.movement, p.amount, p.currency) for p in market.draft.postings]


def correct(market, *lines, booked=()):
    return market.do(fees.correct, ChargeFees("pi_1", lines, tuple(booked))).lines


@pytest.mark.parametrize(
    ("listed", "postings"),
    [
        (line(55), []),
        (line(60), [("fee", 5, "EUR")]),
        (line(54), [("fee_returned", 1, "EUR")]),
        (line(60, currency="USD"), [("fee", 60, "USD")]),
        (line(60, counts=False), []),
    ],
)
def test_the_difference_from_the_booked_fee_is_posted_once(listed, postings):
    market, booked = Market(), Story(PAID).all("postings")
    (corrected,) = correct(market, listed, booked=booked)
    assert posted(market) == postings
    assert corrected.fee_when_posted == (listed.fee.amount if postings else None)
    assert market.stored[ChargeFees, "pi_1"].lines == (corrected,)

    correct(market, corrected, booked=booked)
    assert (posted(market), market.draft.records) == ([], {})


@pytest.mark.parametrize(
    ("fee", "postings"),
    [
        (Money(0, "EUR"), [("fee_returned", 60, "EUR")]),
        (Money(70, "USD"), [("fee_returned", 60, "EUR"), ("fee", 70, "USD")]),
    ],
)
def test_a_line_that_changes_takes_back_what_was_posted_for_it(fee, postings):
    market = Market()
    (corrected,) = correct(market, line(60))
    correct(market, replace(corrected, fee=fee))

    assert posted(market) == postings


@pytest.mark.parametrize(
    ("status", "fee", "chargeback", "reversal"),
    [("lost", 20, 20, None), ("won", 5, 15, -10), ("overturned", 5, 15, -10)],
)
def test_a_disputes_fee_is_shared_between_its_chargeback_and_its_reversal(
    status, fee, chargeback, reversal
):
    story = Story(PAID)
    story.look_up(PAID, dispute("open", fee=Money(15, "EUR")))
    story.look_up(PAID, dispute(status, fee=Money(fee, "EUR")))
    booked = ChargeFees("pi_1", booked=tuple(story.all("postings")))
    dispute_id = story.payment.disputes[0].id

    assert booked.difference(line(chargeback, "chargeback", dispute_id)) == 0
    if reversal:
        assert booked.difference(line(reversal, "chargeback_reversal", dispute_id)) == 0


def follow(market, story, *others):
    def decision(draft):
        draft.postings += [*others, *story.change.postings]
        fees.follow_payment(draft, story.payment)
        del draft.postings[: len(others) + len(story.change.postings)]

    market.do(decision)


def test_a_fee_that_its_payment_books_late_is_not_counted_twice():
    market, story = Market(), Story(charge("captured"))
    correct(market, line(55), booked=story.all("postings"))
    story.look_up(PAID)
    follow(market, story, replace(story.change.postings[0], payment_id="pay_2"))

    assert posted(market) == [("fee_returned", 55, "EUR")]


def test_winning_a_dispute_leaves_its_chargeback_with_the_first_fee_alone():
    market, story = Market(), Story(PAID)
    for fee in (15, 20):
        story.look_up(PAID, dispute("open", fee=Money(fee, "EUR")))
    chargeback = line(20, "chargeback", story.payment.disputes[0].id)
    correct(market, chargeback, booked=story.all("postings"))
    story.look_up(PAID, dispute("won", fee=Money(20, "EUR")))
    follow(market, story)

    assert posted(market) == [("fee", 5, "EUR")]


def test_a_capture_or_a_movement_without_a_fee_reads_no_lines():
    market, story = Market(), Story(PAID)
    follow(market, story)
    story.look_up(PAID, dispute("open"))
    assert story.change.postings[0].movement == Movement.DISPUTE_OPENED
    follow(market, story)

    assert market.rounds == 2


def test_a_disputes_fee_is_not_taken_for_the_captures():
    story = Story(charge("captured"))
    story.look_up(dispute("open", fee=Money(15, "EUR")))

    assert ChargeFees("pi_1", booked=tuple(story.all("postings"))).difference(line(55)) == 55
