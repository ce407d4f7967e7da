"""Word of a charge that can no longer be the payment's own."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import Done
from payonce_model.payments.inputs import Answered, Sync
from tests.support.changes import POLICY
from tests.support.story import Story, charge, refund
from tests.support.two_accounts import (
    BLIND,
    BY_ID,
    CAPTURED,
    HELD,
    OUTAGE,
    WithFallbacks,
    capturing,
)


def moved_on():
    story = WithFallbacks(BLIND, POLICY, POLICY)
    story.meet(OUTAGE)
    return story


def test_a_late_hold_is_released_where_it_is_and_the_payment_goes_on():
    story = moved_on()

    assert [story.notify(HELD), story.notify(HELD)] == ["applied", "no_op"]

    assert story.calls == [("default", "charge"), ("second", "charge"), ("default", "cancel")]
    assert (story.payment.charge_status, len(story.payment.params.fallbacks)) == (None, 1)


def test_a_late_answer_counts_as_a_webhook_would():
    story = moved_on()

    story.take(Answered(story.changes[0].call, Done((HELD,))))

    assert story.calls[-1] == ("default", "cancel")


@pytest.mark.parametrize(
    ("seen", "held"),
    [
        (CAPTURED, 1000),
        (charge("captured", amount_captured=600, amount_refunded=100), 500),
        (charge("captured"), 1000),
        (charge("refunded"), 0),
    ],
)
def test_a_capture_at_an_account_that_was_left_goes_to_suspense_there(seen, held):
    story = moved_on()

    assert story.notify(seen) == "conflict"

    assert (story.cases, story.balance("suspense")) == (["stray_charge"], held)
    assert {each.provider_account for each in story.all("postings")} == {"default"}
    assert [each.listed for each in story.payment.suspense] == [True]
    assert (story.payment.is_open, story.payment.params.fallbacks) == (True, ())


@pytest.mark.parametrize(
    ("seen", "outcome", "fallbacks"),
    [
        (charge("pending"), "ignored_out_of_order", 1),
        (refund("succeeded"), "ignored_out_of_order", 1),
        (charge("authorized", charge_id=None), "ignored_out_of_order", 1),
        (charge("canceled"), "no_op", 1),
        (charge("declined", failure_reason="acquirer_error"), "no_op", 1),
        (charge("declined", failure_reason="stolen_card"), "no_op", 0),
    ],
)
def test_other_word_from_there_is_noted_and_a_decline_is_heeded(seen, outcome, fallbacks):
    story = moved_on()

    assert story.notify(seen) == outcome

    assert (story.trail[-1], story.change.call) == ("transition_ignored", None)
    assert story.change.audit[-1].from_state == "processing"
    assert (story.route[-1], len(story.payment.params.fallbacks)) == (("second", "open"), fallbacks)


def test_a_second_hold_at_the_payments_own_account_is_released_and_not_captured():
    story = capturing()

    story.notify(replace(HELD, charge_id="pi_2"))

    assert [(each.kind, each.charge_id) for each in story.sent[1:]] == [
        ("capture", "pi_1"),
        ("cancel", "pi_2"),
    ]


def test_a_capture_after_the_end_is_checked_where_it_can_be_looked_up():
    story = Story(policy=BY_ID)
    story.meet(OUTAGE)

    story.notify(CAPTURED)

    assert (story.cases, len(story.payment.unverified)) == ([], 1)


def test_with_a_fence_a_hold_after_the_end_is_checked_by_a_look_up():
    story = Story()
    story.meet(OUTAGE)

    story.notify(HELD)

    assert (story.payment.releases, len(story.payment.unverified)) == ((), 1)


def test_a_late_hold_is_released_even_if_it_names_no_payment():
    story = moved_on()

    story.notify(replace(HELD, payment_id=None))

    assert story.calls[-1] == ("default", "cancel")


def test_a_second_hold_that_a_look_up_shows_is_released():
    story = capturing(BY_ID)

    story.look_up(HELD, replace(HELD, charge_id="pi_2"))

    assert (story.sent[-1].kind, story.sent[-1].charge_id) == ("cancel", "pi_2")


def test_no_account_is_asked_about_a_capture_at_another():
    story = moved_on()

    story.notify(CAPTURED)
    assert story.payment.look_up_at is None
    story.take(Sync())

    assert (story.change.call.account, story.change.call.charge_ids) == ("second", ())


def test_a_late_look_up_at_an_account_that_was_left_decides_nothing_of_the_next():
    story, pending = WithFallbacks(POLICY, POLICY), charge("pending")
    story.notify(pending)
    look_up = story.change.call
    story.take(Answered(story.changes[0].call, OUTAGE))
    story.notify_at("second", pending)

    story.take(Answered(look_up, Done(())))

    assert (story.cases, len(story.payment.unverified)) == ([], 1)
