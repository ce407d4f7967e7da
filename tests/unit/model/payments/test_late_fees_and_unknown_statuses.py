"""A fee that is missing at capture, and a status that the adapter does not know."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import CaptureMode, Done, NotProcessed, Unknown, Unrecognized
from payonce_model.core.cases import Resolution
from payonce_model.core.time import DAY, HOUR
from payonce_model.payments.inputs import Answered, Capture, Notified, RequestRefund, Sync
from payonce_model.payments.schedule import due_at
from tests.support.story import PAID, Story, charge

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
    assert (story.payment.state, story.payment.cases) == ("succeeded", ())


def test_a_charge_in_a_strange_status_is_neither_sent_again_nor_fenced():
    story = Story(FROZEN)
    story.run(7 * DAY, FROZEN)
    (charge,) = story.payment.operations

    assert (charge.attempts, story.payment.stop) == (1, None)
    assert [concern.kind for concern in story.payment.cases] == ["unknown_status"]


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
    for concern in story.payment.cases:
        story.take(Resolution(concern.case_id, "finance", "checked"))
        story.run(DAY, PAID, strange)
    assert (story.payment.refunds[0].state, story.payment.amount_refundable) == ("pending", 700)

    story.run(DAY, PAID)
    assert story.payment.refunds[0].failure_reason == "written_off"


@pytest.mark.parametrize(("early_by", "is_watched"), [(1, True), (0, False)])
def test_the_look_up_on_the_third_day_is_the_last_for_a_fee(early_by, is_watched):
    story = Story(NO_FEE)
    story.now += 3 * DAY - early_by
    story.look_up(NO_FEE)

    assert (due_at(story.payment) is not None) == is_watched


def test_a_capture_with_a_strange_reply_is_not_sent_again():
    story = Story(charge("authorized"), capture=CaptureMode.MANUAL)
    story.take(Capture())
    story.answer(FROZEN)
    story.run(HOUR, FROZEN)

    assert [request.kind for request in story.sent] == ["charge", "capture"]
    assert story.open_cases == ["unknown_status"]


def test_a_doubt_that_a_strange_listing_leaves_open_is_not_asked_about_at_once():
    story = Story(PAID)
    story.notify(charge("canceled"))
    story.answer(FROZEN)

    assert (len(story.payment.unverified), story.change.call) == (1, None)


def never_arrived(story):
    story.meet(NotProcessed("503"))


def is_out_again(story):
    story.meet(Unknown("timeout"))
    story.wait()
    story.answer(FROZEN)
    story.wait()


@pytest.mark.parametrize("fate", [never_arrived, is_out_again])
def test_a_strange_status_that_passes_does_not_move_the_deadlines_of_a_refund(fate):
    story = Story(PAID)
    story.notify(FROZEN)
    story.take(Sync())
    asked = story.change.call
    story.take(RequestRefund("ref_1", 300))
    fate(story)
    before = story.payment.operations
    story.take(Answered(asked, Done((PAID,))))

    assert (story.open_cases, story.payment.operations) == ([], before)
