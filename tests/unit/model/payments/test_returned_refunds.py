"""Refunds that the customer's bank sent back: the debt, its case and its reissue."""

import pytest

from payonce_model.payments import refunds
from payonce_model.payments.inputs import Reissue, RequestRefund
from tests.support.story import PAID, Story, dispute, moved, refund, refunding


@pytest.mark.parametrize("amount", [1, 300, 1000])
def test_a_reissue_pays_the_debt_once_and_closes_its_case(amount):
    story = refunding("succeeded", "returned", amount=amount)
    assert (story.payment.amount_owed, story.open_cases) == (amount, ["refund_returned"])

    story.take(Reissue("ref_2", "ref_1"))
    assert story.refusal(Reissue("ref_3", "ref_1")) == "illegal_transition"
    assert story.payment.amount_refundable == 1000 - amount

    story.answer(refund("succeeded", amount, 2))
    assert moved(story)[2:] == [("refund_repaid", amount)]
    assert (story.payment.amount_refunded, story.payment.amount_owed) == (amount, 0)
    assert story.open_cases == []


def test_only_a_returned_refund_is_reissued_and_again_if_that_fails():
    assert refunding("succeeded").refusal(Reissue("ref_2", "ref_1")) == "illegal_transition"
    story = refunding("returned")
    assert story.refusal(Reissue("ref_2", "ref_9")) == "illegal_transition"

    story.take(Reissue("ref_2", "ref_1"))
    story.answer(refund("failed", 300, 2))
    story.take(Reissue("ref_3", "ref_1"))
    assert (story.sent[-1].key, story.cases) == ("ref_3", ["refund_returned"])


@pytest.mark.parametrize(
    ("meanwhile", "left"),
    [
        ([refund("pending", 100, 2)], 200),
        ([refund("succeeded", 100, 2)], 200),
        ([refund("pending", 300, 2)], 0),
        ([dispute("lost", 100)], 200),
        ([dispute("lost", 800)], 0),
        ([dispute("lost", 1000)], 0),
        ([dispute("lost", 100), refund("pending", 150, 2)], 50),
        ([dispute("lost", 100), refund("succeeded", 150, 2)], 50),
    ],
)
def test_a_reissue_sends_only_what_the_customer_has_not_had_otherwise(meanwhile, left):
    story = refunding("returned")
    story.look_up(PAID, *meanwhile)

    if left:
        story.take(Reissue("ref_3", "ref_1"))
        assert story.sent[-1].amount == left
    else:
        assert story.refusal(Reissue("ref_3", "ref_1")) == "refund_exceeds_payment"


def test_a_debt_that_a_chargeback_paid_is_owed_again_when_that_is_overturned():
    story = refunding("returned")
    story.look_up(PAID, dispute("lost", 1000))
    assert story.open_cases == []

    story.notify(dispute("overturned", 1000))
    assert story.open_cases == ["refund_returned"]


def test_a_new_refund_does_not_pay_off_a_debt_and_each_return_has_its_case():
    story = refunding("returned")
    story.take(RequestRefund("ref_2", 100))
    story.answer(refund("succeeded", 100, 2))
    assert (story.payment.amount_refunded, story.payment.amount_owed) == (400, 300)

    story.notify(refund("returned", 100, 2))
    assert [case.subject for case in story.all("cases")] == ["ref_1", "ref_2"]
    story.take(Reissue("ref_3", "ref_2"))
    story.take(Reissue("ref_4", "ref_1"))
    assert [request.amount for request in story.sent[-2:]] == [100, 300]


@pytest.mark.parametrize(
    ("amount", "owed", "room", "repays_first", "parts"),
    [
        (300, 100, 500, True, (100, 200)),
        (50, 100, 500, True, (50, 0)),
        (300, 100, 500, False, (0, 300)),
        (300, 100, 250, False, (50, 250)),
        (300, 100, 150, False, (100, 150)),
    ],
)
def test_a_refund_splits_into_debt_and_capture(amount, owed, room, repays_first, parts):
    assert refunds.split_refund(amount, owed, room, repays_first) == parts


def test_a_listing_is_applied_in_the_order_in_which_it_happened():
    story = Story()
    first, second = refund("returned", 1000, 1), refund("succeeded", 1000, 2)
    story.look_up(dispute("inquiry"), second, first, PAID)

    assert [m for m, _ in moved(story)] == ["refund", "refund_returned", "refund_repaid"]
    assert (story.open_cases, len(story.payment.disputes)) == ([], 1)


def test_a_refund_that_is_listed_as_failed_makes_room_for_the_one_that_replaced_it():
    story = refunding("succeeded", amount=1000)
    story.look_up(PAID, refund("succeeded", 1000, 2), refund("failed", 1000))

    assert [movement for movement, _ in moved(story)][1:] == ["refund_returned", "refund_repaid"]
    assert (story.payment.unverified, story.open_cases) == ((), [])


def test_a_refund_that_was_made_good_gets_no_second_case_for_anothers_debt():
    story = refunding("succeeded")
    story.take(RequestRefund("ref_2", 100))
    story.answer(refund("returned", 100, 2))
    story.take(Reissue("ref_3", "ref_2"))
    story.answer(refund("succeeded", 100, 3))
    story.notify(refund("returned"))
    story.take(Reissue("ref_4", "ref_1"))
    story.answer(refund("pending", 300, 4))

    assert [case.subject for case in story.all("cases")] == ["ref_2", "ref_1"]


@pytest.mark.parametrize(
    ("seen", "note"),
    [(dispute("lost", 1000), "Do not pay it again."), (refund("succeeded", 300, 2), "Nothing is")],
)
def test_a_debts_case_closes_with_the_reason_not_to_pay(seen, note):
    story = refunding("returned")
    story.look_up(PAID, seen)

    assert note in story.change.resolutions[0].note


def test_a_wrong_amount_for_a_refund_that_came_back_puts_no_money_in_suspense():
    story, wrong = refunding("returned"), refund("succeeded", 301)
    story.notify(wrong, PAID, wrong)

    assert (story.cases[-1], story.balance("suspense")) == ("amount_mismatch", 0)
