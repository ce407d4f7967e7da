"""When a look-up is planned, and when none is."""

import pytest

from payonce_model.core.calls import CaptureMode, LookUp, NotProcessed, Unknown, Unrecognized
from payonce_model.core.time import HOUR, SECOND
from payonce_model.payments.inputs import Answered, Cancel, Capture, RequestRefund, Sync
from payonce_model.payments.schedule import due_at
from tests.support.story import PAID, Story, charge, dispute, refund, refunding


def test_a_capture_without_its_fee_brings_the_next_look_up_forward():
    story = Story(charge("pending"))
    story.run(HOUR)
    story.notify(charge("captured"))

    assert story.wait() == SECOND


def test_a_new_dispute_brings_the_next_look_up_forward():
    story = Story(charge("captured"))
    story.run(HOUR)
    story.look_up(dispute("open"))

    assert story.wait() == SECOND


@pytest.mark.parametrize("seen", [charge("canceled"), Unrecognized(None, "pi_1", "pi_1", "frozen")])
def test_a_paid_payment_is_watched_while_news_of_it_is_unexplained(seen):
    story = Story(PAID)
    story.notify(seen)

    assert story.payment.look_up_at is not None


def test_a_refund_that_is_turned_away_for_now_prompts_no_look_up():
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    story.meet(NotProcessed("503"))

    assert story.change.call is None


def test_a_charge_that_was_halted_has_nothing_due():
    story = Story()
    story.meet(Unknown("timeout"))
    story.take(Cancel())
    halted = story.payment.operation_by_key("pay_1")

    assert (halted.phase, halted.due_at) == ("parked", None)


def test_a_capture_that_a_cancel_overtook_opens_no_case_of_its_own():
    story = Story(charge("authorized"), capture=CaptureMode.MANUAL)
    story.take(Capture())
    capture = story.change.call
    story.take(Cancel())
    story.take(Answered(capture, Unknown("timeout")))

    assert story.cases == []


def test_a_settled_payment_starts_its_doubling_afresh():
    story = Story(charge("pending"))
    story.run(HOUR)
    story.notify(PAID)

    assert (due_at(story.payment), story.payment.look_up_interval) == (None, 0)


@pytest.mark.parametrize("seen", [refund("pending"), dispute("inquiry"), dispute("open")])
def test_an_unfinished_refund_or_dispute_is_followed_without_webhooks(seen):
    story = Story(PAID)
    story.look_up(PAID, seen)

    assert (story.wait(), type(story.change.call)) == (SECOND, LookUp)


def test_a_refused_fence_is_watched_though_its_charge_is_still_out():
    story = Story()
    story.take(Cancel())
    story.meet(NotProcessed("400", "no_such_charge"))

    assert (story.wait(), type(story.change.call)) == (SECOND, LookUp)


def test_a_look_up_names_no_case_that_is_not_about_a_charge():
    story = refunding("returned")

    story.take(Sync())

    assert (story.cases, story.change.call.charge_ids) == (["refund_returned"], ("pi_1",))
