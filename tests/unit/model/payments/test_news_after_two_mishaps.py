"""Words from the provider that take two mishaps to come about."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import CaptureMode, LookUp, NextAction, NotProcessed, Unrecognized
from payonce_model.core.time import DAY, HOUR, MINUTE, SECOND
from payonce_model.payments.inputs import Cancel, Capture, Confirm, Reissue, RequestRefund
from payonce_model.payments.schedule import awaits_answer, due_at
from tests.support.story import PAID, TWO_STEP, Story, charge, dispute, refund

STRAY = charge("captured", charge_id="pi_2")
FROZEN = Unrecognized("pay_1", "pi_1", "pi_1", "intent pi_1 is 'frozen'")
HELD = charge("authorized")


def test_a_partial_capture_is_not_later_believed_to_be_another_amount():
    story = Story(charge("captured", amount_captured=600), capture=CaptureMode.MANUAL)
    story.look_up(charge("captured", amount_captured=700))

    assert story.payment.unverified
    assert story.change.audit[0].reason.endswith("we hold 6.00 USD")


def test_an_unpaid_payment_says_what_it_asked_for():
    assert Story(charge("pending", amount=5)).change.audit[0].reason.endswith("we hold 10.00 USD")


@pytest.mark.parametrize("later", [None, "ch_2"])
def test_the_first_settlement_id_stands(later):
    story = Story(PAID)
    story.notify(replace(PAID, settlement_id=later))

    assert story.payment.settlement_id == "ch_1"


def test_the_first_of_two_steps_is_settled_by_its_reply():
    story = Story(charge("created"), policy=TWO_STEP)
    assert [operation.kind for operation in story.payment.operations] == ["charge"]
    assert story.payment.charge_status == "created"

    story.answer(charge("declined"))
    assert story.payment.stop.reason == "declined"


def test_a_charge_without_its_customer_may_wait_and_shows_no_challenge():
    story = Story(charge("pending", next_action=NextAction("redirect")), off_session=True)

    assert (story.payment.stop, story.payment.next_action) == (None, None)


def test_a_confirm_is_used_up_by_being_sent():
    story = Story(charge("requires_action"))
    story.take(Confirm())
    story.answer(PAID)

    assert story.refusal(Confirm()) == "illegal_transition"


def test_a_hold_that_says_nothing_was_captured_needs_no_look_up():
    assert Story(charge("pending")).notify(replace(HELD, amount_captured=0)) == "applied"


def test_a_wrong_charge_that_has_taken_nothing_yet_is_still_fenced():
    seen = charge("pending", amount=5, amount_captured=0)
    story = Story(seen)
    story.answer(seen)

    assert (story.payment.state, story.sent[-1].kind) == ("processing", "cancel")


@pytest.mark.parametrize("is_canceled", [True, False])
def test_a_wrong_charge_that_has_taken_money_is_past_fencing(is_canceled):
    story, seen = Story(charge("pending")), charge("captured", amount=5, amount_captured=5)
    if is_canceled:
        story.take(Cancel())
    story.notify(seen, seen)

    assert (story.payment.fence_at, story.payment.operations) == (None, ())
    assert (story.payment.stop.reason == "canceled_by_merchant") == is_canceled


def test_a_stray_charge_does_not_stop_the_payments_own():
    story = Story(charge("pending"))
    story.notify(STRAY, charge("pending"), STRAY)

    assert (story.cases, story.payment.stop) == (["stray_charge"], None)


@pytest.mark.parametrize(
    ("seen", "listed", "cases"),
    [
        (PAID, charge("pending", payment_id="pay_2"), []),
        (charge("pending", amount=5), charge("pending"), []),
    ],
)
def test_word_of_an_ended_payment_that_the_listing_explains_is_no_case(seen, listed, cases):
    story = Story(charge("declined"))
    story.notify(seen, listed)

    assert story.cases == cases


@pytest.mark.parametrize(
    ("seen", "outcome"),
    [(charge("captured", amount=5), "amount_mismatch"), (refund("succeeded"), "no_op")],
)
def test_a_doubted_webhook_has_an_outcome_before_its_look_up(seen, outcome):
    assert Story(PAID).notify(seen) == outcome


def test_a_refund_of_a_payment_that_is_not_paid_is_not_booked():
    story = Story(charge("pending"))
    story.look_up(dispute("open"), refund("succeeded"))

    assert (story.postings, story.payment.unverified) == ([], ())


@pytest.mark.parametrize("seen", [refund("succeeded", charge_id="pi_2"), refund("succeeded", 301)])
def test_a_wrong_webhook_about_a_known_refund_moves_nothing_if_it_is_not_listed(seen):
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    story.answer(refund("pending"))

    assert story.notify(seen, PAID) == "conflict"
    assert story.postings[2:] == []


def test_a_webhook_alone_does_not_give_a_refund_its_provider_id():
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    story.notify(refund("succeeded"))

    assert (story.payment.refunds[0].state, type(story.change.call)) == ("pending", LookUp)


def test_a_charge_that_nobody_lists_is_a_case():
    story = Story()
    assert (
        story.notify(PAID, charge("declined", charge_id="pi_2", payment_id="pay_2")) == "conflict"
    )
    assert (story.cases, story.postings) == (["contradiction"], [])


def test_refunded_in_full_is_not_believed_of_another_amount():
    story = Story(PAID)
    story.notify(charge("refunded", amount=5), PAID)

    assert story.payment.refunds == ()


def test_refunded_in_full_adds_nothing_to_the_refunds_that_explain_it():
    story = Story(PAID)
    story.notify(charge("refunded"), PAID, refund("succeeded", 1000))

    assert len(story.payment.refunds) == 1
    assert (story.notify(charge("refunded")), story.change.call) == ("no_op", None)


def test_a_reissue_counts_against_the_capture_once_another_refund_has_paid_the_debt():
    story = Story(PAID)
    story.look_up(refund("returned"))
    story.take(Reissue("ref_2", story.payment.refunds[0].id))
    story.look_up(refund("succeeded", 300, 3))

    assert (story.payment.amount_owed, story.payment.amount_refundable) == (0, 400)


def test_a_refund_that_bounced_at_once_never_takes_the_total_past_the_capture():
    story = Story(PAID)
    story.look_up(refund("succeeded", 800), refund("returned", 300, 2, sequence=1))

    assert story.payment.amount_refunded == 1000


def test_a_debt_has_one_case_which_names_the_refund_that_came_back():
    story = Story(PAID)
    story.look_up(refund("succeeded"), refund("returned", 100, 2, sequence=1))
    story.notify(refund("returned"))
    first, second = (each.id for each in story.payment.refunds)

    assert [case.subject for case in story.all("cases")] == [second, first]


def test_a_payment_that_was_all_charged_back_has_nothing_to_refund():
    story = Story(PAID)
    story.look_up(dispute("lost", 1000))

    assert story.refusal(RequestRefund("ref_1", 1)) == "refund_exceeds_payment"


def test_a_won_dispute_may_be_heard_of_again():
    story = Story(PAID)
    story.look_up(dispute("won"))

    assert story.notify(dispute("won")) == "no_op"
    assert story.change.call is None


def test_a_pending_refund_brings_the_next_look_up_forward():
    story = Story(charge("captured"))
    story.run(HOUR)
    story.take(RequestRefund("ref_1", 300))
    story.answer(refund("pending"))

    assert story.wait() == SECOND


def test_an_empty_reply_is_unknown_and_brings_the_next_look_up_forward():
    story = Story(HELD, capture=CaptureMode.MANUAL)
    story.run(HOUR, HELD)
    story.take(Capture())
    story.answer()

    assert (story.trail, story.wait()) == (["attempt_unknown"], SECOND)
    assert isinstance(story.change.call, LookUp)


def test_a_refund_that_is_turned_away_for_now_is_resent_without_a_look_up():
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    assert story.payment.look_up_at is None
    story.meet(NotProcessed("503"))

    assert story.payment.look_up_at is None
    assert not awaits_answer(story.payment, "pay_1")


def test_a_refund_out_of_retries_is_resent_a_while_after_each_look_up():
    story = Story(PAID)
    story.take(RequestRefund("ref_1", 300))
    story.run(MINUTE, PAID)
    interval = story.payment.look_up_interval
    story.look_up(PAID)

    assert story.wait() == 2 * interval // 4
    assert story.change.call.request.key == "ref_1"


def test_a_fence_that_is_refused_is_watched_while_no_client_waits():
    story = Story(charge("pending"))
    story.take(Cancel())
    story.meet(NotProcessed("400", "busy"))

    assert not awaits_answer(story.payment, "pay_1")


def test_a_stuck_fence_is_replaced_and_not_doubled():
    story = Story()
    story.run(20 * MINUTE)

    assert [op.key for op in story.payment.operations] == ["pay_1", "pay_1:cancel:2"]


def test_a_canceled_payment_drops_a_capture_that_never_arrived():
    story = Story(HELD, capture=CaptureMode.MANUAL)
    story.take(Capture())
    story.meet(NotProcessed("503"))
    story.take(Cancel())

    assert [operation.kind for operation in story.payment.operations] == ["cancel"]


def test_a_charge_that_the_provider_has_named_is_never_written_off():
    story = Story(charge("created"), policy=TWO_STEP)
    story.run(20 * MINUTE)
    story.now += 2 * DAY
    story.resolve()
    story.answer()

    assert story.payment.is_open


def test_a_stuck_fence_is_not_written_off_before_its_charge():
    story = Story()
    story.take(Cancel())
    story.run(20 * MINUTE)
    story.resolve()
    story.answer()

    assert story.payment.is_open


def test_a_charge_held_back_is_unknown_and_is_resent_once_the_provider_makes_sense():
    story = Story(charge("created"), policy=TWO_STEP)
    story.answer(FROZEN)
    assert not awaits_answer(story.payment, "pay_1")
    story.run(MINUTE, FROZEN)
    story.look_up(charge("created"))

    assert story.wait() == SECOND
    assert story.change.call.request.key == "pay_1"


def test_strange_news_is_no_case_of_another_payment_and_is_not_watched_once_resolved():
    story = Story(PAID)
    story.notify(replace(FROZEN, payment_id="pay_2"))
    assert story.cases == []

    story.notify(FROZEN)
    story.resolve()
    assert due_at(story.payment) is None


def test_a_listing_with_something_strange_in_it_settles_only_the_doubts_that_it_names():
    story = Story(PAID)
    story.notify(STRAY)
    story.notify(charge("canceled"), PAID, replace(FROZEN, subject="pi_2"))

    assert [doubt.seen for doubt in story.payment.unverified] == [STRAY]


def test_a_rumour_that_the_look_up_bears_out_stays_in_suspense_though_it_was_dismissed():
    story = Story(PAID)
    story.notify(STRAY, PAID)
    story.resolve()
    story.answer(PAID, STRAY)

    assert story.balance("suspense") == 1000


def test_two_stray_charges_are_held_apart_and_a_repeated_rumour_posts_nothing():
    story, other = Story(PAID), replace(STRAY, charge_id="pi_0")
    for seen in (STRAY, other, STRAY):
        story.notify(seen, PAID)

    assert [held.subject for held in story.payment.suspense] == ["pi_0", "pi_2"]
    assert story.postings[2:] == [("suspense_in", 1000, "USD")] * 2
