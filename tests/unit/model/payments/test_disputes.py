"""What each word about a dispute posts."""

import pytest

from payonce_model.core.money import Money
from payonce_model.core.time import DAY
from payonce_model.payments.schedule import due_at
from tests.support.story import PAID, Story, dispute


def disputed(*news):
    story = Story(PAID)
    for seen in news:
        story.look_up(PAID, seen)
    return story


@pytest.mark.parametrize(
    ("first", "then", "outcome", "state", "movements"),
    [
        ("inquiry", "inquiry", "no_op", "inquiry", ""),
        ("inquiry", "open", "applied", "open", "opened"),
        ("inquiry", "won", "applied", "won", ""),
        ("inquiry", "lost", "applied", "lost", "opened lost"),
        ("open", "inquiry", "ignored_out_of_order", "open", "opened"),
        ("open", "open", "no_op", "open", "opened"),
        ("open", "won", "applied", "won", "opened won"),
        ("open", "overturned", "applied", "overturned", "opened lost overturned"),
        ("lost", "open", "ignored_out_of_order", "lost", "opened lost"),
        ("overturned", "won", "no_op", "overturned", "opened lost overturned"),
    ],
)
def test_news_of_a_dispute(first, then, outcome, state, movements):
    story = disputed(dispute(first))

    assert story.notify(dispute(then)) == outcome
    assert ("transition_ignored" in story.trail) == (outcome == "ignored_out_of_order")
    assert story.postings[2:] == [(f"dispute_{each}", 400, "USD") for each in movements.split()]
    payment = story.payment
    assert payment.disputes[0].state == state
    assert (payment.amount_disputed, payment.amount_charged_back, payment.amount_refundable) == {
        "open": (400, 0, 1000),
        "lost": (0, 400, 600),
    }.get(state, (0, 0, 1000))
    assert (due_at(payment) is not None) == (state in ("inquiry", "open"))


@pytest.mark.parametrize(
    ("status", "events"),
    [
        ("inquiry", ["dispute.created"]),
        ("open", ["dispute.created", "dispute.open", "payment.updated"]),
    ],
)
def test_a_new_dispute_is_looked_up_and_then_announced(status, events):
    story, seen = Story(PAID), dispute(status, 1, reason="fraudulent")

    assert story.notify(seen, PAID, seen) == "applied"
    assert (story.events, story.payment.disputes[0].reason) == (events, "fraudulent")


def test_an_inquiry_may_become_a_dispute_over_another_amount():
    story = disputed(dispute("inquiry"), dispute("inquiry", 5))
    assert story.payment.disputes[0].amount == 400

    story.notify(dispute("open", 250), PAID, dispute("open", 250))
    story.look_up(PAID, dispute("inquiry"))
    assert (story.balance("disputed"), story.cases, story.payment.unverified) == (250, [], ())


@pytest.mark.parametrize(
    ("first", "seen", "kind", "suspense"),
    [
        ("open", dispute("lost", 401), "amount_mismatch", 0),
        ("lost", dispute("lost", 401), "amount_mismatch", 0),
        ("open", dispute("open", 0, provider_dispute_id="dp_2"), "amount_mismatch", 0),
        ("inquiry", dispute("open", currency="EUR"), "amount_mismatch", -400),
        ("inquiry", dispute("won", currency="EUR"), "amount_mismatch", 0),
        ("won", dispute("lost"), "contradiction", -400),
    ],
)
def test_a_dispute_that_cannot_be_true_is_a_case(first, seen, kind, suspense):
    story = disputed(dispute(first))

    assert story.notify(seen, PAID, seen) == "conflict"
    assert (story.cases, story.balance("suspense")) == ([kind], suspense)
    assert [each.state for each in story.payment.disputes] == [first]


@pytest.mark.parametrize(
    ("before", "status", "after", "booked", "events"),
    [
        (None, "open", 15, 15, ["dispute.updated"]),
        (15, "open", 30, 30, ["dispute.updated"]),
        (15, "open", 15, 15, []),
        (15, "open", 10, 15, []),
        (15, "won", 0, 0, ["dispute.won", "payment.updated"]),
        (15, "won", None, 15, ["dispute.won", "payment.updated"]),
    ],
)
def test_a_fee_falls_only_with_a_change_of_state(before, status, after, booked, events):
    before, after = (None if fee is None else Money(fee, "EUR") for fee in (before, after))
    story = disputed(dispute("open", fee=before), dispute(status, fee=after))

    assert story.balance("fees") - PAID.fee.amount == booked
    assert (story.payment.disputes[0].fee.amount, story.events) == (booked, events)


@pytest.mark.parametrize(("status", "currency"), [("lost", "EUR"), ("open", "USD")])
def test_a_fee_that_has_not_risen_is_not_posted_again(status, currency):
    first, then = dispute("open", fee=Money(15, "EUR")), dispute(status, fee=Money(15, currency))
    story = disputed(first, then)

    assert [each for each in story.postings[2:] if "fee" in each[0]] == [("fee", 15, "EUR")]


@pytest.mark.parametrize("status", ["inquiry", "open"])
def test_an_overdue_dispute_stays_a_case_when_only_its_fee_changes(status):
    story = disputed(dispute(status))
    story.now += 120 * DAY
    story.look_up(PAID)
    story.look_up(PAID, dispute(status, fee=Money(15, "EUR")))

    assert (story.events, story.open_cases) == (["dispute.updated"], ["overdue"])


def test_an_undecided_dispute_is_a_case_120_days_after_its_inquiry_until_it_is_decided():
    story = disputed(dispute("inquiry"))
    story.now += 120 * DAY - 1
    story.look_up(PAID, dispute("open"))
    assert story.cases == []

    assert story.wait() == 1
    story.notify(dispute("open"))
    assert story.open_cases == ["overdue"]
    story.notify(dispute("won"))
    assert story.open_cases == []


@pytest.mark.parametrize(("listed", "state"), [("lost", "lost"), ("won", "overturned")])
def test_a_look_up_decides_whether_a_win_after_a_loss_is_old_news(listed, state):
    story = disputed(dispute("lost"))
    story.notify(dispute("won"), PAID, dispute(listed))

    assert (story.payment.disputes[0].state, story.cases) == (state, [])
