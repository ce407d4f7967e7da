"""At a provider with no fence, and at one that cannot be looked up either."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import (
    CaptureMode,
    FailedForNow,
    NextAction,
    NotProcessed,
    Unknown,
)
from payonce_model.core.time import DAY, HOUR
from payonce_model.payments.inputs import Cancel, Capture, RequestRefund, Restored
from tests.support.changes import POLICY
from tests.support.story import Story, charge, dispute, refund
from tests.support.two_accounts import BLIND, BY_ID, CAPTURED, HELD, OUTAGE, capturing, kinds, paid

MANUAL = CaptureMode.MANUAL
either = pytest.mark.parametrize("policy", [BY_ID, BLIND], ids=["by_id", "blind"])


@either
def test_an_automatic_payment_is_held_and_then_captured(policy):
    story = Story(HELD, policy=policy)

    assert [(r.kind, r.capture) for r in story.sent] == [
        ("charge", "manual"),
        ("capture", "manual"),
    ]
    assert story.payment.state == "processing"
    story.answer(CAPTURED)
    assert story.payment.state == "succeeded"


def test_a_capture_that_was_received_is_not_sent_again_and_becomes_a_case():
    story = capturing()
    assert story.trail == ["attempt_unknown"]

    assert (story.run(HOUR), story.cases) == (0, [])
    story.run(HOUR)

    assert (kinds(story), story.open_cases) == (["charge", "capture"], ["stuck_operation"])
    story.notify(CAPTURED)
    assert (story.payment.state, story.open_cases) == ("succeeded", [])


@either
def test_a_hold_that_comes_after_the_payment_failed_is_released(policy):
    story = Story(policy=policy)
    story.run(HOUR)
    assert story.payment.state == "failed"

    story.notify(HELD)

    assert (story.sent[-1].kind, story.sent[-1].charge_id) == ("cancel", "pi_1")
    story.answer(charge("canceled"))
    sent = len(story.sent)
    story.notify(HELD)
    story.run(30 * DAY)
    assert (len(story.sent), story.cases, story.postings) == (sent, [], [])
    assert "capture" not in kinds(story)


def test_a_hold_that_will_not_go_becomes_a_case_until_it_does():
    story = Story(HELD, policy=BLIND, capture=MANUAL)
    story.take(Cancel())
    assert story.payment.state == "canceled"
    assert "nothing was captured, and nothing will be" in str(story.change.audit)

    story.run(8 * DAY)

    keys = [request.key for request in story.sent]
    assert len(set(keys)) == len(keys) > 10
    assert story.open_cases == ["hold_standing"]
    story.notify(charge("canceled"))
    assert story.open_cases == []


@pytest.mark.parametrize(
    ("news", "state"), [(CAPTURED, "succeeded"), (charge("canceled"), "canceled")]
)
def test_a_cancel_after_the_capture_has_left_waits_for_the_provider(news, state):
    story = capturing()

    story.take(Cancel())
    assert (story.payment.state, kinds(story)[-1]) == ("processing", "cancel")
    story.notify(charge("declined"))
    assert story.payment.state == "processing"

    story.notify(news)
    assert story.payment.state == state


def test_a_refused_capture_fails_the_payment_and_releases_its_hold():
    story = capturing()

    story.notify(charge("authorized", failure_reason="capture_refused"))

    assert (story.payment.state, story.payment.failure_reason) == ("failed", "capture_refused")
    assert kinds(story) == ["charge", "capture", "cancel"]


def test_a_manual_hold_outlives_a_capture_that_was_not_processed():
    story = Story(HELD, policy=BLIND, capture=MANUAL)
    story.take(Capture(400))

    story.meet(NotProcessed("422", rejection="invalid"))

    assert (story.payment.state, kinds(story)) == ("authorized", ["charge", "capture"])


def test_a_method_that_cannot_hold_stays_open_until_the_provider_speaks():
    story = Story(policy=BLIND, payment_method="ideal")

    story.run(3 * DAY)

    assert {(r.kind, r.capture) for r in story.sent} == {("charge", "automatic")}
    assert (story.payment.state, story.open_cases) == ("processing", ["stuck_operation"])
    story.notify(CAPTURED)
    assert (story.payment.state, story.open_cases) == ("succeeded", [])


def test_a_person_can_write_off_what_the_provider_never_speaks_of():
    story = Story(charge("pending"), policy=BLIND, payment_method="ideal")
    story.run(15 * DAY)

    story.resolve()
    story.run(15 * DAY)

    assert (story.payment.state, story.payment.failure_reason) == ("failed", "written_off")
    assert story.cases == ["stuck_operation"]


def test_an_approval_is_confirmed_without_the_customer_coming_back():
    story = Story(charge("requires_action", next_action=NextAction("redirect")), policy=BY_ID)

    outcomes = [story.notify(charge("requires_action", is_approved=True)) for _ in range(2)]

    assert outcomes == ["applied", "ignored_out_of_order"]
    assert (kinds(story), story.payment.next_action) == (["charge", "confirm"], None)


def test_an_unanswered_confirm_is_watched_for_a_hold():
    story = Story(charge("requires_action", is_approved=True), policy=BY_ID)
    story.meet(Unknown("no answer"))

    story.take(Cancel())

    assert (story.payment.state, kinds(story)[-1]) == ("canceled", "cancel")
    story.run(8 * DAY)
    assert story.cases == []


def test_word_that_comes_before_its_capture_is_applied_after_it():
    story = capturing()

    story.notify(dispute("open"))
    assert story.payment.disputes == ()
    story.notify(CAPTURED)

    assert (story.payment.amount_disputed, story.payment.unverified) == (400, ())


def test_a_webhook_for_another_amount_is_a_case_at_once():
    story = capturing()

    assert story.notify(charge("captured", amount=0, amount_captured=900)) == "amount_mismatch"

    assert (story.cases, story.balance("suspense")) == (["amount_mismatch"], 900)
    story.take(Cancel())
    assert story.payment.is_open


def test_a_capture_that_failed_for_now_bars_refunds_until_a_later_success():
    story = paid()

    story.notify(FailedForNow("pay_1", "pi_1", None, "scheme error", 20))
    story.notify(CAPTURED)
    assert story.refusal(RequestRefund("ref_1")) == "illegal_transition"

    story.notify(replace(CAPTURED, occurred_at=30))
    assert (story.open_cases, story.balance("sales")) == ([], -1000)


def test_a_refund_that_failed_for_now_stays_reserved_until_a_person_settles_it():
    story = paid()
    story.take(RequestRefund("ref_1", 300))
    story.answer(refund("pending"))
    story.notify(refund("succeeded"))

    story.notify(FailedForNow("pay_1", "pi_1", "re_1", "scheme error", 20))
    assert (story.payment.amount_refundable, story.payment.debt) == (700, 0)

    story.resolve()
    assert (story.payment.refunds[0].state, story.payment.debt) == ("returned", 300)


def test_after_a_restore_an_open_payment_is_neither_resent_nor_failed():
    story = Story(policy=BLIND)

    story.take(Restored())
    story.run(3 * DAY)

    assert (kinds(story), story.payment.state) == (["charge"], "processing")
    assert story.open_cases == ["stuck_operation"]


def test_a_pending_capture_whose_case_is_resolved_gets_another():
    story, pending = capturing(BY_ID), charge("pending")
    story.run(15 * DAY, pending)

    story.resolve()
    story.run(13 * DAY, pending)
    assert story.open_cases == []
    story.run(2 * DAY, pending)

    assert (story.payment.state, story.open_cases) == ("processing", ["stuck_operation"])
    assert "Resolve this case only if" in story.all("cases")[-1].summary


@pytest.mark.parametrize(
    ("seen", "state", "held"),
    [
        (charge("captured", amount=900, amount_captured=0), "processing", 900),
        (charge("refunded", amount=900), "failed", 0),
    ],
)
def test_a_charge_of_another_amount_ends_its_payment_once_nothing_is_in_suspense(seen, state, held):
    story = capturing()

    story.notify(seen)

    assert (story.payment.state, story.balance("suspense")) == (state, held)


def test_with_a_fence_a_method_that_could_hold_is_charged_in_one_call():
    story = Story(policy=replace(BY_ID, traits=replace(BY_ID.traits, has_fence=True)))

    assert story.sent[0].capture == "automatic"


def test_a_hold_after_a_challenge_ends_the_challenge_and_is_captured_once():
    story = Story(charge("requires_action", next_action=NextAction("redirect")), policy=BLIND)

    assert [story.notify(HELD), story.notify(HELD)] == ["applied", "no_op"]

    payment = story.payment
    assert (payment.state, payment.next_action, payment.fence_at) == ("processing", None, None)
    assert (kinds(story), payment.pending_action) == (["charge", "capture"], "capture")


def test_a_canceled_charge_that_cannot_hold_is_a_case_an_hour_after_its_last_news():
    story = Story(charge("requires_action"), policy=BLIND, payment_method="ideal")
    story.take(Cancel())
    assert story.trail[-1] == "fence_started"
    story.now += HOUR // 2

    story.notify(charge("pending"))

    assert (story.wait(), story.open_cases) == (HOUR, ["stuck_operation"])
    assert "have the provider send its webhook again" in story.all("cases")[0].summary


@pytest.mark.parametrize(
    ("policy", "status", "released"),
    [(BLIND, "authorized", [True]), (BLIND, "requires_action", []), (POLICY, "authorized", [])],
)
def test_a_hold_of_another_amount_is_released_where_no_fence_cancels_it(policy, status, released):
    story, wrong = Story(policy=policy), charge(status, amount=900)

    story.notify(wrong, *[wrong] * policy.traits.can_look_up)

    assert [each.is_seen for each in story.payment.releases] == released
    assert story.cases == ["amount_mismatch"]


def test_a_manual_hold_outlives_a_capture_that_the_account_may_not_make():
    story = Story(HELD, policy=BLIND, capture=MANUAL)
    story.take(Capture())

    story.meet(OUTAGE)

    assert (story.payment.state, story.payment.pending_action) == ("authorized", None)


@pytest.mark.parametrize(
    ("policy", "state", "reason"),
    [
        (BY_ID, "canceled", "canceled_by_merchant"),
        (POLICY, "authorized", "capture_failed:written_off"),
    ],
)
def test_writing_off_a_capture_completes_a_cancel_only_where_there_is_no_fence(
    policy, state, reason
):
    story = Story(HELD, policy=policy, capture=MANUAL)
    story.take(Capture())
    story.run(2 * DAY, HELD)
    story.take(Cancel())

    story.resolve()
    story.answer(HELD)

    assert (story.payment.state, story.payment.failure_reason) == (state, reason)


def test_an_old_decline_that_was_in_doubt_changes_nothing_once_the_hold_is_given_up():
    story, declined = Story(HELD, policy=BY_ID, capture=MANUAL), charge("declined")
    story.notify(declined)
    story.take(Cancel())

    story.look_up(charge("canceled"))

    assert story.change.outcomes == {declined: "no_op"}
