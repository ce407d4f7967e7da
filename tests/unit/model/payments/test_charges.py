"""What the provider's word about a charge does, and what a merchant may ask of it."""

import pytest

from payonce_model.core.calls import CaptureMode, NextAction, NotProcessed, Unknown, Unrecognized
from payonce_model.core.cases import CaseKind
from payonce_model.core.time import DAY, HOUR, SECOND
from payonce_model.payments.inputs import Cancel, Capture, Confirm
from payonce_model.payments.schedule import due_at
from tests.support.changes import POLICY
from tests.support.story import PAID, TWO_STEP, Story, charge, refund

CHALLENGE = charge("requires_action", next_action=NextAction("redirect", "https://bank.test"))


def authorized(**options):
    return Story(charge("authorized"), capture=CaptureMode.MANUAL, **options)


def kinds_sent(story):
    return [request.kind for request in story.sent]


@pytest.mark.parametrize(
    ("first", "then", "outcome", "state", "reason"),
    [
        ("pending", "pending", "no_op", "processing", None),
        ("pending", "created", "no_op", "processing", None),
        ("pending", "requires_action", "applied", "requires_action", None),
        ("pending", "authorized", "applied", "authorized", None),
        ("pending", "captured", "applied", "succeeded", None),
        ("pending", "declined", "applied", "failed", "declined"),
        ("pending", "canceled", "applied", "canceled", "canceled_at_provider"),
        ("requires_action", "requires_action", "no_op", "requires_action", None),
        ("requires_action", "pending", "applied", "processing", None),
        ("authorized", "pending", "ignored_out_of_order", "authorized", None),
        ("captured", "captured", "no_op", "succeeded", None),
        ("captured", "pending", "ignored_out_of_order", "succeeded", None),
        ("declined", "canceled", "no_op", "failed", "declined"),
        ("declined", "pending", "ignored_out_of_order", "failed", "declined"),
    ],
)
def test_news_of_a_charge(first, then, outcome, state, reason):
    story = Story(charge(first))

    assert story.notify(charge(then)) == outcome
    assert (story.payment.state, story.payment.failure_reason) == (state, reason)
    assert story.postings == [("capture", 1000, "USD")] * (state == "succeeded")
    assert story.events == [f"payment.{state}"] * (outcome == "applied")
    noted = {"applied": ["transition"], "no_op": []}.get(outcome, ["transition_ignored"])
    assert (story.trail, story.payment.operations) == (["webhook_received", *noted], ())


@pytest.mark.parametrize("status", ["declined", "canceled"])
def test_the_providers_reason_is_kept(status):
    assert Story(charge(status, failure_reason="stolen")).payment.failure_reason == "stolen"


@pytest.mark.parametrize(
    ("status", "patience", "state", "reason"),
    [
        ("requires_action", HOUR, "failed", "authentication_abandoned"),
        ("authorized", 7 * DAY, "canceled", "authorization_expired"),
        ("pending", 14 * DAY, "failed", "pending_too_long"),
    ],
)
def test_a_waiting_charge_is_fenced_at_its_deadline(status, patience, state, reason):
    story = Story(charge(status))
    story.now += patience - 1
    story.look_up(charge(status))
    assert story.payment.pending_action is None

    assert story.wait() == 1
    assert (story.payment.is_open, story.trail) == (True, ["fence_started", "attempt_started"])
    story.answer(charge("canceled"))
    assert (story.payment.state, story.payment.failure_reason) == (state, reason)
    assert (story.payment.pending_action, due_at(story.payment)) == (None, None)


@pytest.mark.parametrize("last", [PAID, charge("canceled")])
@pytest.mark.parametrize("is_canceled", [True, False])
def test_a_finished_payment_waits_for_nothing(last, is_canceled):
    story = Story(CHALLENGE)
    if is_canceled:
        story.take(Cancel())
    story.notify(last)
    payment = story.payment

    assert (payment.next_action, payment.pending_action, due_at(payment)) == (None, None, None)
    assert payment.charge_status == last.status
    assert story.refusal(Cancel()) == "illegal_transition"


def test_a_challenge_is_shown_until_the_customer_is_back():
    story = Story(CHALLENGE)
    assert story.payment.next_action == CHALLENGE.next_action
    newer = charge("requires_action", next_action=NextAction("redirect", "https://other.test"))
    story.notify(newer)
    story.notify(charge("requires_action"))
    assert story.payment.next_action == newer.next_action

    story.take(Confirm())
    assert (story.payment.state, story.payment.next_action) == ("processing", None)
    assert story.notify(CHALLENGE) == "ignored_out_of_order"
    story.take(Confirm())
    story.notify(charge("pending"))
    assert (kinds_sent(story), story.payment.operations) == (["charge", "confirm"], ())
    assert story.refusal(Confirm()) == "illegal_transition"


def test_a_confirm_may_be_answered_by_a_further_challenge():
    story = Story(CHALLENGE)
    story.take(Confirm())
    story.answer(CHALLENGE)

    assert (story.payment.state, story.payment.operations) == ("requires_action", ())


@pytest.mark.parametrize("result", [PAID, charge("pending"), charge("authorized")])
def test_one_confirm_is_allowed_after_the_webhook_has_beaten_the_browser(result):
    story = Story(CHALLENGE)
    story.notify(result)
    story.take(Confirm())

    assert (story.trail, story.payment.next_action) == (["requested"], None)
    assert story.refusal(Confirm()) == "illegal_transition"


def test_a_stopped_or_ended_payment_cannot_be_confirmed():
    story = Story(CHALLENGE)
    story.take(Cancel())
    assert story.trail == ["requested", "fence_started", "attempt_started"]
    assert story.refusal(Confirm()) == "illegal_transition"

    story.notify(charge("canceled"))
    assert story.refusal(Confirm()) == "illegal_transition"


def test_a_challenge_that_nobody_is_there_to_answer_is_fenced():
    story = Story(CHALLENGE, off_session=True)
    story.answer(charge("canceled"))

    assert story.payment.failure_reason == "authentication_required"


def test_a_decline_that_is_not_final_fails_only_after_its_fence():
    story = Story(charge("created"), policy=TWO_STEP)
    declined = charge("declined", failure_reason="stolen")

    assert [story.notify(declined), story.notify(declined)] == ["applied", "no_op"]
    assert [request.key for request in story.sent] == ["pay_1:create:1", "pay_1", "pay_1:cancel:2"]
    assert [operation.kind for operation in story.payment.operations] == ["cancel"]
    story.notify(charge("canceled"))
    assert (story.payment.state, story.payment.failure_reason) == ("failed", "stolen")


@pytest.mark.parametrize("policy", [POLICY, TWO_STEP])
@pytest.mark.parametrize("status", ["declined", "canceled"])
def test_a_webhook_does_not_release_a_hold_that_the_provider_still_lists(policy, status):
    story = authorized(policy=policy)

    assert story.notify(charge(status), charge("authorized")) == "ignored_out_of_order"
    assert (story.payment.state, story.cases) == ("authorized", [])


@pytest.mark.parametrize("status", ["declined", "canceled"])
def test_a_hold_is_released_once_a_look_up_bears_the_webhook_out(status):
    story = authorized()

    assert story.notify(charge(status), charge(status)) == "applied"
    assert story.payment.state == "canceled"


def test_a_cancel_that_we_asked_for_needs_no_look_up():
    story = authorized()
    story.take(Cancel())

    assert story.notify(charge("canceled")) == "applied"


def canceled_while_with_the_bank():
    story = Story(charge("pending"), policy=TWO_STEP)
    story.take(Cancel())
    story.answer(charge("pending"))
    return story


def test_a_refused_cancel_is_not_sent_again_and_becomes_a_case_once_the_charge_is_overdue():
    story = canceled_while_with_the_bank()
    story.run(TWO_STEP.pending_timeout - 1, charge("pending"))
    assert (kinds_sent(story).count("cancel"), story.cases) == (1, [])

    story.wait()
    assert (kinds_sent(story).count("cancel"), story.cases) == (1, ["stuck_operation"])


def test_a_charge_that_is_overdue_and_cannot_be_canceled_is_a_case_at_once_and_then_waits():
    story = Story(charge("pending"), policy=TWO_STEP)
    story.run(TWO_STEP.pending_timeout - 1, charge("pending"))
    story.wait()
    story.answer(charge("pending"))
    assert story.cases == ["stuck_operation"]

    story.run(2 * TWO_STEP.pending_timeout, charge("pending"))
    assert kinds_sent(story).count("cancel") == 1
    story.look_up(PAID)
    assert (story.payment.state, story.open_cases) == ("succeeded", [])


@pytest.mark.parametrize("status", ["declined", "authorized", "requires_action"])
def test_a_refused_cancel_is_sent_again_when_the_bank_has_answered(status):
    story = canceled_while_with_the_bank()
    story.look_up(charge(status))
    story.answer(charge("canceled"))

    assert (story.payment.state, story.payment.failure_reason) == (
        "canceled",
        "canceled_by_merchant",
    )


def test_a_rate_limit_is_waited_out():
    story = Story()
    story.meet(NotProcessed("429", retry_after=1500))

    assert 1500 <= story.wait() < 1500 + POLICY.backoff_base


def test_both_steps_of_a_charge_share_one_window():
    story = Story(policy=TWO_STEP)
    story.now += story.policy.resend_window
    story.answer(charge("created"))

    assert kinds_sent(story) == ["create", "cancel"]


@pytest.mark.parametrize(("asked", "taken"), [(None, 1000), (1000, 1000), (1, 1)])
def test_a_capture_takes_what_was_asked_once(asked, taken):
    story = authorized()
    for wrong in (0, 1001):
        assert story.refusal(Capture(wrong)) == "capture_exceeds_authorization"
    story.take(Capture(asked))
    assert (story.sent[-1].amount, story.trail) == (taken, ["requested", "attempt_started"])
    assert story.refusal(Capture()) == "illegal_transition"

    story.answer(charge("captured"))
    assert story.notify(charge("captured", amount_captured=taken)) == "no_op"
    assert story.postings == [("capture", taken, "USD")]
    assert story.refusal(Capture()) == "illegal_transition"


@pytest.mark.parametrize(("taken", "booked"), [(600, 600), (1000, 1000), (1001, 0), (0, 0)])
def test_a_capture_made_at_the_provider_is_believed_within_the_hold(taken, booked):
    story = authorized()
    story.look_up(charge("captured", amount_captured=taken))

    assert story.payment.amount_captured == booked


def test_a_webhook_alone_does_not_set_the_amount_captured():
    story = authorized()
    story.notify(charge("captured", amount_captured=600), charge("captured", amount_captured=500))

    assert story.payment.amount_captured == 500


@pytest.mark.parametrize("next_input", ["capture", "news"])
def test_a_rejected_capture_keeps_the_hold_and_says_why_until_the_next(next_input):
    story = authorized()
    story.take(Capture())
    story.meet(NotProcessed("400", "frozen"))
    assert story.payment.state == "authorized"
    assert story.payment.failure_reason == "capture_failed:frozen"

    story.take(Capture()) if next_input == "capture" else story.answer(PAID)
    assert story.payment.failure_reason is None


def test_a_charge_seen_without_its_refunds_is_old_news_unless_it_brings_the_fee():
    story = Story(charge("captured"))
    story.look_up(refund("succeeded", 1))

    assert story.notify(charge("captured")) == "ignored_out_of_order"
    assert story.notify(charge("captured", amount_refunded=1)) == "no_op"
    assert [story.notify(PAID), story.notify(PAID)] == ["applied", "ignored_out_of_order"]


def test_look_ups_double_up_to_six_hours_and_start_again_on_news():
    story, waits = Story(charge("pending")), []
    for _ in range(17):
        waits.append(story.wait())
        story.answer(charge("pending"))
    assert waits == [min(SECOND * 2**number, 6 * HOUR) for number in range(17)]

    story.notify(charge("authorized"))
    assert story.wait() == SECOND


@pytest.mark.parametrize("status", ["declined", "canceled"])
def test_an_ended_payment_may_hear_of_its_end_again(status):
    assert Story(charge(status)).notify(charge(status)) == "no_op"


def test_a_resolved_case_about_a_charge_that_the_bank_still_has_is_opened_again():
    story = canceled_while_with_the_bank()
    assert "attempt_not_processed" in story.trail
    story.notify(Unrecognized("pay_1", "pi_2", "pi_2", "it is on hold"))
    story.resolve()
    story.run(TWO_STEP.pending_timeout + 1, charge("pending"))
    story.resolve()
    story.run(TWO_STEP.pending_timeout, charge("pending"))

    assert story.open_cases == ["stuck_operation"]
    assert story.payment.case(CaseKind.UNKNOWN_STATUS, "pi_2").resolved


@pytest.mark.parametrize("command", [Cancel(), Capture()])
def test_a_reply_of_pending_about_an_authorized_charge_settles_nothing(command):
    story = authorized()
    story.take(command)
    story.answer(charge("pending"))

    assert "attempt_unknown" in story.trail


@pytest.mark.parametrize(
    ("status", "state"), [("pending", "open"), ("captured", "captured"), ("declined", "ended")]
)
def test_the_charge_attempt_ends_with_its_payment(status, state):
    assert Story(charge(status)).payment.attempts[-1].state == state


def test_only_the_request_that_makes_the_charge_describes_it():
    described = {"reference": "order-1", "description": "Mugs", "metadata": (("size", "L"),)}
    captured, canceled = authorized(**described), Story(**described)
    captured.take(Capture())
    canceled.meet(Unknown("no answer"))
    canceled.take(Cancel())

    for story in (captured, canceled):
        first, second = ((r.reference, r.description, r.metadata) for r in story.sent)
        assert (first, second) == (tuple(described.values()), (None, None, ()))


def test_old_news_of_a_charge_that_was_captured_for_another_amount_sends_no_cancel():
    story = Story(CHALLENGE)
    short = charge("captured", amount_captured=999)
    story.notify(short, short)
    story.notify(charge("authorized"))

    assert (kinds_sent(story), story.cases) == (["charge"], ["amount_mismatch"])
