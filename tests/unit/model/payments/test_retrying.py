"""Resending under one key, giving up, and the fence."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import CaptureMode, LookUp, NotProcessed, Unknown
from payonce_model.core.policy import Policy, Traits, backoff
from payonce_model.core.time import DAY, HOUR, MINUTE, SECOND
from payonce_model.payments.inputs import Answered, Cancel, Capture, Confirm, RequestRefund, Tick
from payonce_model.payments.schedule import awaits_answer
from tests.support.story import PAID, TWO_STEP, Story, charge

BUSY = NotProcessed("503")


def test_a_charge_that_never_arrives_is_sent_four_times_and_fails_without_a_fence():
    story = Story()
    for attempt in (1, 2, 3):
        story.meet(BUSY)
        assert awaits_answer(story.payment, "pay_1")
        assert story.wait() == story.policy.pause_after(attempt, "pay_1")
    story.meet(BUSY)

    assert story.sent == story.sent[:1] * 4
    assert (story.payment.state, story.payment.failure_reason) == ("failed", "provider_unavailable")


def test_a_payment_fails_at_once_if_the_first_of_two_steps_is_refused():
    story = Story(policy=TWO_STEP)
    story.meet(NotProcessed("400", "invalid"))

    assert (story.payment.state, story.payment.failure_reason) == ("failed", "invalid")


def test_a_cancel_that_overtakes_a_capture_is_one_event_with_nothing_pending():
    story = Story(charge("authorized"), capture=CaptureMode.MANUAL)
    story.take(Capture())
    story.take(Cancel())
    story.answer(charge("canceled"))

    assert [(e.type, e.object.pending_action) for e in story.change.events] == [
        ("payment.canceled", None)
    ]


def test_a_fence_on_a_charge_that_never_arrived_says_so_in_the_trail():
    story = Story()
    story.take(Cancel())
    story.answer(charge("canceled", charge_id=None))

    assert "no charge of 10.00 USD is canceled" in story.change.audit[0].reason


def test_what_ran_out_of_attempts_pauses_after_a_look_up_however_short_the_timeout():
    story = Story(PAID, policy=replace(Policy.for_timeout(TWO_STEP.traits, 1), max_attempts=1))
    story.take(RequestRefund("ref_1", 300))
    story.meet(Unknown("timeout"))
    story.look_up(PAID)

    assert (story.change.call, story.wait(), story.sent[-1].key) == (None, 1, "ref_1")
    assert len(story.sent) == 3


def test_a_refusal_does_not_clear_an_unknown_attempt():
    story = Story()
    story.meet(Unknown("timeout"))
    assert (story.trail, awaits_answer(story.payment, "pay_1")) == (["attempt_unknown"], False)
    assert story.wait() == SECOND
    assert isinstance(story.change.call, LookUp)
    story.answer()
    assert story.wait() == story.policy.pause_after(1, "pay_1")
    story.meet(NotProcessed("400", "invalid"))

    assert (story.payment.state, story.sent[-1].kind) == ("processing", "cancel")
    story.answer(charge("canceled", charge_id=None))
    assert (story.payment.failure_reason, story.payment.operations) == ("invalid", ())


@pytest.mark.parametrize("is_resent", [True, False])
def test_an_answer_after_its_deadline_does_not_speak_for_the_operation(is_resent):
    story = Story()
    first = story.change.call
    assert story.wait() == first.deadline_at - story.payment.created_at == 4 * SECOND
    while is_resent and len(story.sent) < 2:
        story.wait()
    story.take(Answered(first, NotProcessed("400", "invalid")))

    assert (story.change.records, story.trail) == ({}, [])


@pytest.mark.parametrize(("late_by", "sends"), [(-1, 2), (0, 1)])
def test_nothing_is_resent_once_the_window_has_closed(late_by, sends):
    story = Story()
    story.meet(BUSY)
    story.now += 15 * MINUTE + late_by
    story.take(Tick())

    assert (len(story.sent), story.payment.is_open) == (sends, sends == 2)


def test_a_canceled_charge_is_never_resent_and_its_fence_is_sent_until_it_holds():
    story = Story()
    story.meet(Unknown("timeout"))
    story.take(Cancel())
    story.take(Cancel())
    story.run(20 * MINUTE)

    assert [request.key for request in story.sent].count("pay_1") == 1
    assert {request.key for request in story.sent[1:]} == {"pay_1:cancel:1", "pay_1:cancel:2"}
    assert (story.payment.state, story.open_cases) == ("processing", ["stuck_operation"])
    story.look_up(charge("canceled"))
    assert (story.payment.failure_reason, story.open_cases) == ("canceled_by_merchant", [])


def test_a_charge_that_beats_its_fence_is_paid():
    story = Story()
    story.run(20 * MINUTE)
    story.look_up(PAID)

    assert (story.payment.state, story.open_cases) == ("succeeded", [])
    assert story.cases == ["stuck_operation"]


def test_a_cancel_ends_a_payment_as_soon_as_its_only_attempt_is_known_not_to_have_arrived():
    story = Story()
    attempt = story.change.call
    story.take(Cancel())
    assert story.payment.is_open

    story.take(Answered(attempt, BUSY))
    assert story.payment.state == "canceled"


@pytest.mark.parametrize(
    ("listed", "reason"), [([], "provider_unavailable"), ([charge("pending", amount=5)], None)]
)
def test_a_stuck_charge_is_written_off_only_if_nothing_is_listed(listed, reason):
    story = Story()
    story.run(20 * MINUTE)
    story.now += 2 * DAY
    story.resolve()
    story.answer(*listed)

    assert story.payment.failure_reason == reason


def test_an_unknown_capture_is_not_fenced_but_waits_for_a_person():
    held = charge("authorized")
    story = Story(held, capture=CaptureMode.MANUAL)
    story.take(Capture())
    story.run(HOUR, held)
    assert (story.payment.pending_action, story.open_cases) == ("capture", ["stuck_operation"])
    assert 4 < len(story.sent[1:]) < 30

    story.now += 2 * DAY
    story.resolve()
    story.answer(held)
    assert (story.payment.pending_action, story.payment.cases) == (None, ())
    assert story.payment.failure_reason == "capture_failed:written_off"


def test_an_unknown_confirm_is_dropped_without_a_case():
    story = Story(charge("requires_action"))
    story.take(Confirm())
    story.run(30 * MINUTE)

    assert (len(story.sent[1:]), story.payment.operations, story.cases) == (4, (), [])


@pytest.mark.parametrize(
    ("timeout", "span", "first_look_up"), [(2000, 4000, 1000), (500, 1500, 250), (1, 1001, 1)]
)
def test_deadlines_follow_from_the_timeout(timeout, span, first_look_up):
    policy = Policy.for_timeout(Traits(10 * MINUTE, True, False), timeout, action_timeout=7)

    assert (policy.attempt_span, policy.first_look_up) == (span, first_look_up)
    assert (policy.resend_window, policy.action_timeout) == (5 * MINUTE, 7)
    assert policy.request_span == span + 800


def test_the_ceiling_of_a_pause_doubles():
    assert [backoff(100, attempts, 512) for attempts in (1, 2, 3)] == [50, 100, 200]
