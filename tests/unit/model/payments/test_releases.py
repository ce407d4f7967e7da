"""Giving back a hold that will never be captured."""

from dataclasses import replace

import pytest

from payonce_model.core.calls import CaptureMode, NextAction, NotProcessed, Received, Unknown
from payonce_model.core.time import DAY, HOUR
from payonce_model.payments.inputs import Cancel, Tick
from payonce_model.payments.records import Release
from payonce_model.payments.schedule import due_at
from tests.support.story import Story, charge
from tests.support.two_accounts import BLIND, BY_ID, CAPTURED, HELD, OUTAGE, WithFallbacks, kinds

GONE, DECLINED = charge("canceled"), charge("declined")


def releasing(policy=BLIND):
    story = Story(HELD, policy=policy, capture=CaptureMode.MANUAL)
    story.take(Cancel())
    return story


def fearing():
    """Its charge was with the bank, and may yet become a hold."""
    story = Story(charge("pending"), policy=BY_ID)
    story.take(Cancel())
    return story


@pytest.mark.parametrize(
    ("policy", "first"), [(BY_ID, BY_ID.attempt_span), (BLIND, BLIND.webhook_timeout // 16)]
)
def test_each_try_has_its_own_key_and_the_pauses_double_up_to_a_limit(policy, first):
    story, pauses = releasing(policy), []
    assert story.change.call.deadline_at == story.now + policy.attempt_span
    assert story.trail[-1] == "attempt_started"
    assert "release_started" in story.trail

    for _ in range(15):
        story.meet(Received())
        pauses.append(story.wait())

    assert pauses == [min(first << n, 6 * HOUR) for n in range(15)]
    assert [each.key for each in story.sent[1:4]] == [f"pay_1:release:0:{n}" for n in (1, 2, 3)]
    assert story.change.call.attempt == 16


def test_no_try_begins_while_the_last_may_be_out():
    story = releasing(replace(BLIND, webhook_timeout=16))

    assert due_at(story.payment) == story.now + BLIND.attempt_span


@pytest.mark.parametrize("news", [GONE, CAPTURED])
def test_it_ends_when_the_hold_has_gone(news):
    story = releasing()

    story.notify(news)
    assert "release_ended" in story.trail
    story.notify(news)

    assert story.payment.releases == (Release("default", "pi_1", None, None, 1, True),)
    assert "release_ended" not in story.trail


@pytest.mark.parametrize("news", [DECLINED, HELD, replace(GONE, charge_id="pi_2")])
def test_other_news_does_not_end_it(news):
    story = releasing()
    before = story.payment.releases[0]

    story.notify(news)

    assert story.payment.releases[0] == before


def test_it_becomes_a_case_when_the_hold_should_have_lapsed():
    story = releasing()
    story.now += 7 * DAY - 1
    story.take(Tick())
    assert story.cases == []

    story.wait()

    assert (story.open_cases, due_at(story.payment)) == (["hold_standing"], None)
    assert story.payment.releases[0].give_up_at is None


def test_it_is_given_up_at_the_very_end_of_its_time():
    story = releasing()

    story.now += 7 * DAY
    story.take(Tick())

    assert story.cases == ["hold_standing"]


def test_two_accounts_may_have_one_id_for_their_holds():
    story = WithFallbacks(BLIND, BLIND)
    story.meet(OUTAGE), story.meet(OUTAGE)

    story.notify(HELD), story.notify_at("second", HELD)
    story.wait(), story.wait()

    assert [account for account, kind in story.calls if kind == "cancel"] == [
        "default",
        "second",
    ] * 2


def test_a_hold_is_tried_once_before_it_is_a_case():
    story = WithFallbacks(BLIND, BLIND)
    story.meet(OUTAGE)
    story.notify(HELD)
    (release,) = story.payment.releases
    untried = replace(release, attempts=0, due_at=story.now)
    story.changes[-1] = replace(story.change, result=replace(story.payment, releases=(untried,)))
    story.now += 8 * DAY

    story.take(Tick())

    assert (story.calls[-1], story.cases) == (("default", "cancel"), [])


def test_word_of_a_hold_that_had_lapsed_already_starts_nothing():
    story = Story(HELD, policy=BLIND, capture=CaptureMode.MANUAL)
    story.notify(GONE)

    assert story.notify(HELD) == "no_op"

    assert (kinds(story), due_at(story.payment)) == (["charge"], None)


def test_a_hold_that_is_only_feared_is_given_up_without_a_case():
    story = fearing()

    story.run(8 * DAY)

    assert (story.payment.state, kinds(story)[1], story.cases) == ("canceled", "cancel", [])
    assert due_at(story.payment) is None


@pytest.mark.parametrize(("news", "outcome"), [(GONE, "no_op"), (DECLINED, "applied")])
def test_word_of_a_feared_hold_is_old_only_if_it_was_canceled(news, outcome):
    story = fearing()
    assert "any hold of pi_1" in str(story.change.audit)
    story.answer(news)

    assert story.notify(HELD) == outcome


def test_a_confirm_that_never_left_leaves_no_hold_to_fear():
    story = Story(charge("requires_action", is_approved=True), policy=BY_ID)
    story.meet(NotProcessed("429", retry_after=HOUR))

    story.take(Cancel())

    assert story.payment.releases == ()


def test_where_a_cancel_is_answered_no_lapsed_hold_is_remembered():
    story = Story(HELD, policy=BY_ID, capture=CaptureMode.MANUAL)

    story.look_up(GONE)

    assert (story.payment.state, story.payment.releases) == ("canceled", ())


def test_a_feared_hold_that_appears_is_released_at_once_under_a_new_key():
    story = fearing()
    story.answer(DECLINED)
    assert due_at(story.payment) is None

    assert story.notify(HELD) == "applied"

    assert story.sent[-1].key == "pay_1:release:0:2"
    assert [each.is_seen for each in story.payment.releases] == [True]


@pytest.mark.parametrize(
    ("policy", "first"),
    [
        (BLIND, charge("pending")),
        (BY_ID, charge("requires_action", next_action=NextAction("redirect"))),
    ],
)
def test_no_hold_is_feared_where_a_webhook_will_tell_or_none_was_asked_for(policy, first):
    story = Story(first, policy=policy)

    story.take(Cancel())

    assert (story.payment.state, story.payment.releases) == ("canceled", ())


def test_a_charge_with_no_id_cannot_be_released():
    story = Story(policy=BY_ID)
    story.meet(Unknown("timeout"))

    story.take(Cancel())

    assert (story.payment.state, story.payment.releases) == ("canceled", ())


def test_two_holds_are_released_apart():
    story = releasing()

    story.notify(replace(HELD, charge_id="pi_2"))
    story.notify(GONE)

    assert (story.sent[-1].key, story.sent[-1].charge_id) == ("pay_1:release:1:1", "pi_2")
    assert [each.due_at is None for each in story.payment.releases] == [True, False]


def test_a_second_cancel_does_not_begin_the_release_of_a_feared_hold_again():
    story = Story(charge("pending"), policy=BY_ID, payment_method="ideal")

    story.take(Cancel()), story.take(Cancel())

    assert kinds(story) == ["charge", "cancel"]
