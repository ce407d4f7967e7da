"""A trial: its notice, the access that it gives, and what follows one without a method."""

import pytest

from payonce_model.billing import subscriptions
from payonce_model.billing.records import Renewal
from payonce_model.core.time import DAY, HOUR, MINUTE
from tests.support.changes import NOW
from tests.support.club import PERIOD, PLAN, Club, calendar
from tests.support.market import refusal

ENDING = "subscription.trial_ending"


class Cardless(Club):
    def subscribe(self, **start):
        command = subscriptions.Subscribe("sub", "cus", PLAN, None, **start)
        return self.do(subscriptions.create, command, calendar)


@pytest.mark.parametrize("start", [{"trial_days": 7}, {"anchor_at": NOW + 7 * DAY}])
def test_a_trial_gives_notice_once_three_days_before_it_ends(start):
    club = Club(**start)
    assert (ENDING in club.events, club.sub.access_until_at) == (False, NOW + 7 * DAY)

    club.tick()
    assert (club.now, club.events) == (NOW + 4 * DAY, [ENDING])
    assert (club.sub.due_at, club.sub.state) == (NOW + 7 * DAY, "pending")


@pytest.mark.parametrize(
    "start", [{"anchor_at": NOW + 3 * DAY}, {"paid_through_at": NOW + 7 * DAY}]
)
def test_neither_a_near_anchor_nor_time_paid_elsewhere_gives_notice(start):
    club = Club(**start)

    assert (ENDING in club.events, [club.sub.due_at]) == (False, [*start.values()])


def test_no_notice_is_given_of_a_trial_that_is_over():
    club = Club(trial_days=7)
    club.tick(7 * DAY)

    assert (ENDING in club.events, club.periods) == (False, [("due", 1)])


def test_no_notice_is_given_of_a_trial_that_was_canceled():
    club = Club(trial_days=7)
    club.cancel()
    club.tick(4 * DAY)

    assert ENDING not in club.events


def test_a_trial_that_is_canceled_after_its_end_gave_access_only_until_then():
    club = Club.after_a_trial("declined")
    club.now += HOUR

    assert club.cancel().access_until_at == NOW + HOUR


def test_a_signup_gives_no_access_until_it_is_paid():
    assert Club("pending").sub.access_until_at is None


@pytest.mark.parametrize(
    "start", [{}, {"anchor_at": NOW + MINUTE - 1}, {"paid_through_at": NOW + DAY}]
)
def test_only_a_trial_begins_without_a_method(start):
    assert refusal(Cardless, **start) == "Invalid"
    assert Cardless(anchor_at=NOW + MINUTE).sub.is_in_trial


@pytest.mark.parametrize(("retry_days", "days"), [((1, 2, 4), 7), ((), 1)])
def test_a_trial_without_a_method_waits_for_its_customer_and_lapses_owing_nothing(retry_days, days):
    club = Cardless(trial_days=1, retry_days=retry_days)
    club.tick()
    assert (club.sub.state, club.sub.needs_customer, club.change) == ("past_due", True, None)

    club.tick()
    assert (club.now, club.sub.end_reason) == (NOW + (1 + days) * DAY, "no_payment_method")
    assert (club.all(Renewal)[0].state, club.cases, club.sub.needs_customer) == (
        "waived",
        [],
        False,
    )


def test_a_period_that_ends_before_any_method_is_given_is_not_owed():
    club = Cardless(trial_days=1, retry_days=(30, 30))
    club.tick()
    club.tick(PERIOD)

    assert (club.periods, club.cases) == ([("no_payment_method", 0), ("due", 0)], [])


def test_a_method_that_is_given_after_the_trial_is_charged_at_once():
    club = Cardless(trial_days=1)
    club.tick()
    assert not club.replace_method().needs_customer

    club.charge()
    assert (club.sub.state, club.sub.left_to_customer_at) == ("active", None)


def test_a_period_that_waits_for_a_method_is_waived_as_canceled():
    club = Cardless(trial_days=1)
    club.tick()
    club.cancel()

    assert club.periods == [("canceled", 0)]
