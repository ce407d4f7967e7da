"""A subscription's first charge, made while its customer is there, and its reference."""

import pytest

from payonce_model.billing import subscriptions
from payonce_model.billing.records import Renewal, SubscriptionReference
from payonce_model.core.refusals import ReferenceInUse
from payonce_model.core.time import DAY, HOUR, MINUTE
from payonce_model.lifecycles.subscription import PENDING
from tests.support.changes import NOW
from tests.support.club import PERIOD, PLAN, Club, calendar


@pytest.mark.parametrize(("ahead", "is_signup"), [(MINUTE - 1, True), (MINUTE, False)])
def test_an_anchor_less_than_a_minute_ahead_is_no_trial(ahead, is_signup):
    assert Club(anchor_at=NOW + ahead).sub.is_signup == is_signup


def test_a_failed_signup_lapses_after_a_day_and_owes_nothing():
    club = Club("declined")
    club.tick()

    assert (club.now, club.sub.state, club.sub.end_reason) == (NOW + DAY, "lapsed", "signup_failed")
    assert (club.all(Renewal)[0].state, club.cases) == ("waived", [])


def test_a_signup_is_charged_again_only_because_of_a_new_method():
    club = Club()
    assert club.sub.attempt.prompt == "schedule"
    club.charge("declined")
    club.now += DAY
    club.replace_method()

    assert club.sub.attempt.prompt == "new_method"


@pytest.mark.parametrize(("status", "second"), [("captured", "unpaid"), ("declined", "waived")])
def test_a_period_that_passes_during_a_signups_charge_is_owed_only_if_that_pays(status, second):
    club = Club("pending")
    club.tick(2 * PERIOD)
    assert club.periods == [("signup_failed", 1), ("missed", 0), ("due", 0)]

    club.charge(status)
    assert club.all(Renewal)[1].state == second


def test_an_old_signup_that_was_to_be_retried_in_an_hour_waits_its_day_uncharged():
    club = Club("declined")
    club.rewrite(state=PENDING, retry_at=NOW + HOUR)
    club.tick(HOUR)

    assert (club.periods, club.sub.due_at) == ([("due", 1)], NOW + DAY)


def old_signup_with_a_missed_period():
    club = Club.after_a_trial()
    club.refuse()
    club.tick(PERIOD)
    club.refuse()
    club.rewrite(created_at=club.sub.anchor_at)
    return club


def test_an_old_signup_that_was_left_pending_lapses_and_its_missed_periods_are_waived():
    club = old_signup_with_a_missed_period()
    club.tick()

    assert (club.sub.state, club.cases) == ("lapsed", [])
    assert [each.state for each in club.all(Renewal)] == ["waived", "waived"]


def test_a_declined_collection_waives_nothing_of_a_signup():
    club = old_signup_with_a_missed_period()
    club.do(subscriptions.collect, club.all(Renewal)[0].id)
    club.charge("declined")

    assert club.all(Renewal)[0].state == "unpaid"


def subscribe_again(club):
    command = subscriptions.Subscribe("other", "cus", PLAN, "pm", reference="pro")
    return club.do(subscriptions.create, command, calendar)


def test_a_reference_that_is_in_use_is_refused_with_its_holder():
    with pytest.raises(ReferenceInUse) as refused:
        subscribe_again(Club("captured", reference="pro"))

    assert refused.value.code == "reference_in_use"
    assert refused.value.about == {"subscription_id": "sub"}


def test_a_second_signup_ends_the_failed_one_whose_reference_it_takes():
    club = Club("declined", reference="pro")
    subscribe_again(club)

    assert club["sub"].state == "lapsed"
    assert [each.subscription_id for each in club.all(SubscriptionReference)] == ["other"]


def test_collecting_an_old_period_does_not_hold_an_ended_subscriptions_reference():
    club = Club("captured", reference="pro")
    club.now += PERIOD
    club.cancel(at_period_end=True)
    club.tick(PERIOD)
    club.do(subscriptions.collect, club.all(Renewal)[1].id)

    assert subscribe_again(club).reference == "pro"
