"""A fee that is missing at capture, and a status that the adapter does not know."""

from dataclasses import replace

import pytest

from payonce_model.effects import Resolution
from payonce_model.instants import DAY
from payonce_model.payments.inputs import Notified, RequestRefund, Sync
from payonce_model.payments.observations import Unrecognized
from payonce_model.payments.schedule import due_at
from tests.support.story import PAID, Story

NO_FEE = replace(PAID, fee=None)
FROZEN = Unrecognized("pay_1", "pi_1", "pi_1", "intent pi_1 is 'frozen'")


def test_a_late_fee_is_looked_up_and_booked_once_in_its_own_currency():
    story = Story(NO_FEE)
    story.run(DAY, NO_FEE)

    assert story.run(DAY, PAID) == 1
    assert story.postings == [("capture", 1000, "USD"), ("fee", 55, "EUR")]
    assert (story.payment.settlement_id, due_at(story.payment)) == ("ch_1", None)


def test_a_fee_that_never_comes_is_given_up():
    story = Story(NO_FEE)

    assert 10 < story.run(4 * DAY, NO_FEE) < 30
    assert (due_at(story.payment), story.cases) == (None, [])


def test_a_fee_that_came_with_the_capture_needs_no_look_up():
    assert due_at(Story(PAID).payment) is None


def test_a_strange_reply_opens_a_case_that_an_intelligible_look_up_closes():
    story = Story(FROZEN)
    assert (story.payment.state, story.cases, story.postings) == (
        "processing",
        ["unknown_status"],
        [],
    )

    story.run(DAY, PAID)
    assert (story.payment.state, story.payment.concerns) == ("succeeded", ())


def test_a_charge_in_a_strange_status_is_neither_sent_again_nor_fenced():
    story = Story(FROZEN)
    story.run(7 * DAY, FROZEN)
    (charge,) = story.payment.operations

    assert (charge.attempts, story.payment.stop) == (1, None)
    assert [concern.kind for concern in story.payment.concerns] == ["unknown_status"]


@pytest.mark.parametrize("by_webhook", [True, False])
def test_strange_news_of_a_paid_payment_opens_one_case_and_is_watched(by_webhook):
    story = Story(PAID)
    before = story.payment
    story.take(Notified(FROZEN) if by_webhook else Sync())
    assert story.cases == ["unknown_status"] * by_webhook

    assert story.run(DAY, FROZEN) > 1
    assert story.cases == ["unknown_status"]
    assert (story.payment.state, story.payment.version) == (before.state, before.version)


def test_a_listing_with_something_strange_in_it_writes_nothing_off():
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    strange = Unrecognized("pay_1", "pi_1", "re_1", "refund re_1 is 'frozen'")
    story.run(2 * DAY, PAID, strange)
    for concern in story.payment.concerns:
        story.take(Resolution(concern.case_id, "finance", "checked"))
        story.run(DAY, PAID, strange)
    assert (story.payment.refunds[0].state, story.payment.amount_refundable) == ("pending", 700)

    story.run(DAY, PAID)
    assert story.payment.refunds[0].failure_reason == "written_off"
