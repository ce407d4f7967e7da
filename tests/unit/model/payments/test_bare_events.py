"""At a provider whose webhooks say little, and whose form gives encrypted fields."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import CaptureMode, Done, NextAction, Received, Unknown
from payonce_model.core.refusals import Invalid
from payonce_model.core.time import DAY
from payonce_model.payments.inputs import Answered, Capture, Confirm, RequestRefund
from tests.support.changes import POLICY
from tests.support.story import Story, charge, dispute, refund

TRAITS = replace(POLICY.traits, has_fence=False, can_look_up=False, can_hold=lambda method: True)
BLIND = replace(POLICY, traits=TRAITS)


def paid(amount=1000):
    story = Story(charge("authorized"), policy=BLIND, capture=CaptureMode.MANUAL)
    story.take(Capture(amount))
    story.answer(charge("captured", amount_captured=amount))
    return story


def test_browser_data_is_kept_for_resending_and_no_longer():
    story = Story(policy=BLIND, payment_method='{"cvc": "secret"}')
    story.meet(Unknown("lost"))
    while story.change.call is None:
        story.wait()
    assert [each.payment_method for each in story.sent] == ['{"cvc": "secret"}'] * 2

    story.answer(charge("authorized"))

    assert "secret" not in repr(story.payment)
    assert Story(payment_method="pm_1").payment.params.payment_method == "pm_1"


def test_a_confirm_needs_the_browsers_result():
    story = Story(charge("requires_action", next_action=NextAction("redirect")), policy=BLIND)

    with pytest.raises(Invalid):
        story.take(Confirm())
    story.take(Confirm("result"))

    assert story.sent[-1].action_result == "result"


@pytest.mark.parametrize(
    ("captured", "status", "cases"),
    [
        (999, "canceled", []),
        (1000, "canceled", ["contradiction"]),
        (999, "declined", ["contradiction"]),
    ],
)
def test_only_the_rest_of_a_hold_can_lapse_after_its_capture(captured, status, cases):
    story = paid(captured)

    story.notify(charge(status))

    assert (story.payment.state, story.cases) == ("succeeded", cases)


@pytest.mark.parametrize(("is_ruling", "cases"), [(True, []), (False, ["contradiction"])])
def test_a_ruling_against_a_dispute_that_was_won_takes_nothing(is_ruling, cases):
    story = paid()
    story.notify(dispute("won"))

    outcome = story.notify(dispute("lost", is_ruling=is_ruling))

    assert (outcome == "conflict") == bool(cases)
    assert (story.payment.disputes[0].state, story.cases) == ("won", cases)


def refunding():
    story = paid()
    story.take(RequestRefund("ref_1", 300))
    return story, story.change.call


def test_a_refund_that_names_none_of_ours_waits_for_the_answer_to_ours():
    story, call = refunding()
    story.notify(refund("succeeded", refund_id=None))
    story.notify(refund("succeeded", 200, 2, refund_id=None))
    assert story.payment.amount_refunded == 200

    story.take(Answered(call, Done((refund("pending"),))))

    made = [(each.origin, each.state) for each in story.payment.refunds]
    assert made == [("api", "succeeded"), ("provider", "succeeded")]
    assert (story.payment.amount_refunded, story.payment.unverified) == (500, ())


def test_it_is_booked_even_if_ours_is_never_answered():
    story, _ = refunding()
    story.notify(refund("succeeded", refund_id=None))

    story.run(DAY)

    assert (story.payment.amount_refunded, story.payment.unverified) == (300, ())
    assert story.open_cases == ["stuck_operation"]


def test_a_capture_of_another_amount_does_not_wait_for_ever():
    story = Story(charge("authorized"), policy=BLIND)
    story.meet(Received())
    story.notify(charge("captured", amount_captured=999))

    assert story.wait() == BLIND.webhook_timeout
    assert story.open_cases == ["amount_mismatch", "stuck_operation"]


def test_where_it_can_be_looked_up_a_canceled_charge_is_not_taken_for_the_rest_of_a_hold():
    story = Story(charge("authorized"), capture=CaptureMode.MANUAL)
    story.take(Capture(999))
    story.answer(charge("captured", amount_captured=999))

    story.notify(charge("canceled"), charge("canceled"))

    assert story.cases == ["contradiction"]


def test_an_event_without_an_amount_is_about_the_whole_payment():
    story = Story(charge("authorized"), policy=BLIND)

    story.notify(charge("captured", amount=0))

    assert (story.payment.amount_captured, story.cases) == (1000, [])


@pytest.mark.parametrize(("amount", "cases"), [(300, []), (1001, ["contradiction"])])
def test_word_that_waited_for_its_capture_is_weighed_as_soon_as_that_comes(amount, cases):
    story = Story(charge("pending"), policy=BLIND)
    story.notify(refund("succeeded", amount, refund_id=None))
    story.run(DAY)
    assert story.open_cases == ["unverified_event"]

    story.notify(charge("captured"))

    assert (story.open_cases, story.payment.unverified) == (cases, ())


def test_a_refund_that_waited_for_ours_in_vain_is_a_case_if_it_cannot_be_true():
    story, _ = refunding()
    story.notify(refund("succeeded", refund_id=None, currency="EUR"))

    story.run(DAY)

    assert sorted(story.open_cases) == ["amount_mismatch", "stuck_operation"]


@pytest.mark.parametrize("refund_id", [None, "ref_of_another_system"])
def test_a_refund_that_cannot_be_ours_does_not_wait_for_the_answer_to_ours(refund_id):
    story = paid()
    if not refund_id:
        story.notify(refund("pending", number=2, refund_id=None))
    story.take(RequestRefund("ref_1", 300))

    story.notify(refund("succeeded", number=2, refund_id=refund_id))

    assert story.payment.amount_refunded == 300


def test_a_refund_that_a_person_has_not_found_is_written_off_once_its_key_has_expired():
    story, _ = refunding()
    story.run(DAY // 2)
    story.resolve()
    assert story.payment.refunds[0].state == "pending"

    story.run(DAY)

    assert story.payment.refunds[0].failure_reason == "written_off"
