"""The arithmetic of a change of plan, and when one is allowed."""

import pytest

from payonce_model.billing import changing, periods
from payonce_model.billing.records import Interval, Renewal
from payonce_model.core.time import DAY, HOUR
from tests.support.changes import NOW
from tests.support.club import PERIOD, Club, calendar
from tests.support.market import refusal

ILLEGAL = "illegal_transition"


def change(club, amount=None, count=None, *, later=False, limits=(1, 1)):
    command = changing.PlanChange("sub", later, amount, count and Interval.DAY, count)
    club.limit(minimum_charge=limits[0], step=limits[1])
    return club.do(changing.change, command, calendar)


def ten_days_in():
    club = Club("captured")
    club.now += 10 * DAY
    return club


@pytest.mark.parametrize(
    ("amount", "count", "limits", "charged", "credit", "ends_in"),
    [
        (2000, None, (1, 1), 667, 0, 30),
        (500, None, (1, 1), 0, 333, 30),
        (2000, None, (50, 10), 660, -7, 30),
        (1030, None, (50, 1), 0, -20, 30),
        (1800, 60, (1, 1), 1500 - 667, 0, 60),
        (700, 7, (1, 1), 0, 667 - 400, 14),
        (700, 5, (1, 1), 700 - 667, 0, 15),
    ],
)
def test_a_proration_is_the_difference_for_the_time_left(
    amount, count, limits, charged, credit, ends_in
):
    club = ten_days_in()
    changed, proration = change(club, amount, count, limits=limits), club.all(Renewal)[-1]
    assert (proration.amount, changed.credit) == (charged, credit)
    assert (proration.starts_at, proration.ends_at) == (club.now, NOW + ends_in * DAY)
    if charged:
        club.charge()
    assert club.sub.access_until_at == proration.ends_at
    club.tick()
    assert club.all(Renewal)[-1].amount == (amount - credit) // limits[1] * limits[1]


def test_changing_there_and_back_costs_nothing():
    club = ten_days_in()
    change(club, 500)
    assert (change(club, 1000).credit, club.periods[1:]) == (0, [("paid", 0)] * 2)


def test_a_change_in_a_trial_is_free_and_a_canceled_trial_gives_no_more_access():
    club = Club(trial_days=2)
    assert club.events == ["subscription.created", "subscription.trial_ending"]
    changed = change(club, 2000)
    assert (changed.plan.amount, changed.access_until_at, club.periods) == (2000, NOW + 2 * DAY, [])
    club.now += HOUR
    assert club.cancel().access_until_at == club.now


def test_asking_for_the_present_plan_withdraws_a_change_that_waits():
    club = ten_days_in()
    assert change(club, 2000, later=True).next_plan.amount == 2000
    assert change(club, 1000, later=True).next_plan is None


def test_only_a_subscription_that_is_paid_up_is_prorated_or_paused():
    club = Club()
    assert (
        refusal(change, club, 2000) == refusal(club.do, changing.pause, "sub", calendar) == ILLEGAL
    )
    club.charge()
    club.dispute("open", 1000)
    assert refusal(change, club, 2000) == ILLEGAL
    assert refusal(change, Club(paid_through_at=NOW + 2 * PERIOD), 2000) == "Invalid"


def test_a_pause_that_ends_within_the_paid_period_changes_nothing():
    club = ten_days_in()
    assert club.do(changing.pause, "sub", calendar).due_at is None
    assert club.cancel(at_period_end=True).due_at == NOW + PERIOD
    resumed = club.do(changing.resume, "sub", calendar)
    assert (resumed.state, resumed.cancel_at, resumed.due_at) == ("active", None, NOW + PERIOD)
    assert club.periods == [("paid", 1)]


def test_a_charges_description_gives_back_its_period_and_its_plan():
    club = ten_days_in()
    before, after = club.sub, change(club, 1850, 60, limits=(50, 10))
    rebuilt, renewal = periods.as_described(before, periods.describe(after, club.all(Renewal)[-1]))
    for name in ("plan", "period", "period_ends_at", "cycle_starts_at", "counts_from_at", "limits"):
        assert getattr(rebuilt, name) == getattr(after, name)
    assert (renewal.kind, renewal.amount, renewal.price, renewal.unused) == (
        "proration",
        870,
        875,
        667,
    )
