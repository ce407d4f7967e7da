"""A capture or a refund that has failed, and that the provider may yet repair."""

from dataclasses import replace
from itertools import permutations

import pytest

from payonce_model.core.calls import FailedForNow
from payonce_model.payments.inputs import RequestRefund
from tests.support.story import PAID, Story, refund
from tests.support.two_accounts import CAPTURED, capturing, kinds, paid

REFUNDED = refund("succeeded", occurred_at=10)


def failed(at, refund_id=None, charge_id="pi_1"):
    return FailedForNow("pay_1", charge_id, refund_id, "scheme error", at)


def refunding():
    story = paid()
    story.take(RequestRefund("ref_1", 300))
    story.answer(refund("pending"))
    return story


@pytest.mark.parametrize(
    ("begin", "made", "refund_id"), [(capturing, CAPTURED, None), (refunding, REFUNDED, "re_1")]
)
@pytest.mark.parametrize(
    ("failures", "is_open"), [([20], False), ([20, 40], True), ([30], True), ([5], False)]
)
def test_the_latest_word_counts_in_whatever_order_it_comes(
    begin, made, refund_id, failures, is_open
):
    news = [made, replace(made, occurred_at=30), *(failed(at, refund_id) for at in failures)]

    for order in permutations(news):
        story = begin()
        for each in order:
            story.notify(each)

        assert story.open_cases == ["failed_for_now"] * is_open, order


def test_each_failure_is_told_what_it_did():
    story = paid()

    outcomes = [story.notify(failed(at)) for at in (5, 20, 20)]

    assert outcomes == ["ignored_out_of_order", "conflict", "no_op"]
    assert "the capture of pi_1 has failed" in story.all("cases")[0].summary
    assert "was never paid" in story.all("cases")[0].summary


def test_a_failure_with_no_date_happened_now():
    story = paid()
    story.notify(failed(None))

    story.notify(replace(CAPTURED, occurred_at=story.now))
    assert story.open_cases == ["failed_for_now"]
    story.notify(replace(CAPTURED, occurred_at=story.now + 1))
    assert story.open_cases == []


def test_only_a_success_that_has_a_date_is_remembered():
    story = refunding()

    story.notify(refund("pending", occurred_at=20)), story.notify(refund("succeeded"))

    assert story.payment.successes == (("pi_1", 10),)


def test_no_dates_are_kept_where_failures_are_final():
    assert Story(replace(PAID, occurred_at=10)).payment.successes == ()


@pytest.mark.parametrize("status", ["failed", "returned"])
def test_a_refunds_final_outcome_closes_its_case_for_good(status):
    story = refunding()
    story.notify(failed(20, "re_1"))
    assert "owed to the customer" in story.all("cases")[0].summary

    story.notify(refund(status))

    assert story.notify(failed(30, "re_1")) == "no_op"
    assert "failed_for_now" not in story.open_cases


def test_a_failure_of_a_refund_does_not_bar_another():
    story = refunding()
    story.notify(failed(20, "re_1"))

    story.take(RequestRefund("ref_2"))

    assert story.sent[-1].amount == 700


def test_a_person_makes_a_pending_refunds_failure_final():
    story = refunding()
    story.notify(failed(20, "re_1"))

    story.resolve()

    assert (story.payment.refunds[0].state, story.payment.amount_refundable) == ("failed", 1000)


def test_a_repair_after_a_person_has_given_up_is_a_case():
    story = refunding()
    story.notify(REFUNDED), story.notify(failed(20, "re_1")), story.resolve()

    story.notify(REFUNDED)
    assert story.open_cases == ["refund_returned"]
    story.notify(replace(REFUNDED, occurred_at=30))

    assert story.open_cases == ["refund_returned", "contradiction"]


def test_a_person_makes_the_failure_of_an_unconfirmed_capture_final():
    story = capturing()
    story.notify(failed(20))

    story.resolve()

    assert (story.payment.state, story.payment.failure_reason) == ("failed", "capture_failed")
    assert kinds(story)[-1] == "cancel"


@pytest.mark.parametrize("other", [failed(20, "re_9"), failed(20, charge_id="pi_9")])
def test_the_failure_of_something_else_does_not_stop_a_capture(other):
    story = capturing()
    story.notify(other)

    story.resolve()

    assert (story.payment.state, story.payment.pending_action) == ("processing", "capture")


def test_a_repair_of_a_capture_after_its_case_was_resolved_lets_it_fail_again():
    story = paid()
    story.notify(failed(20)), story.resolve()

    story.notify(replace(CAPTURED, occurred_at=30)), story.notify(failed(40))

    assert story.open_cases == ["failed_for_now"]


def test_a_paid_payment_stays_paid_and_can_be_refunded_once_its_case_is_resolved():
    story = paid()
    story.notify(failed(20))

    story.resolve()
    story.take(RequestRefund("ref_1"))

    assert (story.payment.state, kinds(story)[-1]) == ("succeeded", "refund")
