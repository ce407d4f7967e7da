"""The arithmetic of a change of plan, and when one is allowed."""

from dataclasses import replace

import pytest

from payonce_model.billing import changing, periods, renewing, subscriptions
from payonce_model.billing.records import Interval, Renewal
from payonce_model.core.time import DAY, HOUR
from tests.support.changes import NOW
from tests.support.club import PERIOD, PLAN, Club
from tests.support.market import refusal
from tests.unit.model.billing.plans import change, pause, resume, ten_days_in

ILLEGAL = "illegal_transition"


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
    assert refusal(change, club, 2000) == refusal(pause, club) == ILLEGAL
    club.charge()
    club.dispute("open", 1000)
    assert refusal(change, club, 2000) == ILLEGAL
    assert refusal(change, Club(paid_through_at=NOW + 2 * PERIOD), 2000) == "Invalid"


def test_a_pause_that_ends_within_the_paid_period_changes_nothing():
    club = ten_days_in()
    assert pause(club).due_at is None
    assert club.cancel(at_period_end=True).due_at == NOW + PERIOD
    resumed = resume(club)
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


@pytest.mark.parametrize(
    ("asked", "interval", "count"),
    [({}, "day", 30), ({"interval": Interval.WEEK}, "week", 1), ({"interval_count": 2}, "day", 2)],
)
def test_an_interval_alone_has_a_count_of_one(asked, interval, count):
    plan = changing.PlanChange("sub", False, **asked).applied_to(PLAN)

    assert plan == replace(PLAN, interval=interval, interval_count=count)


def test_a_change_at_the_periods_end_is_the_next_renewals_price():
    club = ten_days_in()
    assert (change(club, 2000, 60, later=True).plan, club.periods) == (PLAN, [("paid", 1)])
    club.tick()

    renewal = club.all(Renewal)[1]
    assert (renewal.kind, renewal.amount, renewal.ends_at) == ("regular", 2000, NOW + 3 * PERIOD)
    assert (club.sub.plan.amount, club.sub.next_plan) == (2000, None)


def test_a_change_now_is_announced_and_withdraws_the_one_that_waits():
    club = ten_days_in()
    change(club, 3000, later=True)

    assert (change(club, 2000).next_plan, "subscription.changed" in club.events) == (None, True)


def test_a_new_plan_is_within_the_merchants_limit():
    assert refusal(change, ten_days_in(), 10_000_01, later=True) == "Invalid"


def test_no_change_is_taken_until_a_cancellation_that_waits_is_undone():
    club = ten_days_in()
    assert refusal(resume, club) == ILLEGAL
    club.cancel(at_period_end=True)
    assert refusal(change, club, 2000, later=True) == ILLEGAL

    assert resume(club).cancel_at is None
    assert change(club, 2000, later=True).next_plan.amount == 2000


def test_one_that_has_ended_forgets_its_pause_and_its_next_plan_and_takes_no_change():
    club = ten_days_in()
    change(club, 2000, later=True)
    pause(club)
    ended = club.cancel()

    assert (ended.state, ended.paused_at, ended.next_plan) == ("canceled", None, None)
    assert refusal(resume, club) == refusal(change, club, 2000, later=True) == ILLEGAL


def test_a_period_that_was_refunded_is_not_prorated():
    club = ten_days_in()
    club.refund_at_provider(1000)

    assert refusal(change, club, 500) == ILLEGAL


def test_a_trial_is_not_paused():
    assert refusal(pause, Club(trial_days=7)) == ILLEGAL


def test_one_is_not_paused_while_a_period_is_due_though_no_worker_has_begun_it():
    club = Club("captured")
    club.now += PERIOD

    assert refusal(pause, club) == ILLEGAL


def test_one_is_neither_paused_nor_prorated_while_an_old_period_is_being_collected():
    club = Club("captured")
    club.tick(2 * PERIOD)
    club.charge()
    club.do(subscriptions.collect, club.sub.renewal_id(2))

    assert refusal(pause, club) == refusal(change, club, 2000) == ILLEGAL


def test_a_change_waits_until_a_long_backlog_is_begun(monkeypatch):
    monkeypatch.setattr(renewing, "PERIODS_AT_ONCE", 1)
    club = Club("captured")
    club.now += 2 * PERIOD
    assert refusal(change, club, 2000, later=True) == ILLEGAL

    club.now -= 1
    assert change(club, 2000, later=True).period == 2


def test_a_change_by_a_clock_that_is_behind_is_prorated_from_the_periods_start():
    club = Club("captured")
    club.now -= HOUR
    change(club, 2000)

    proration = club.all(Renewal)[1]
    assert (proration.starts_at, proration.amount) == (NOW, 1000)


def test_a_second_change_in_a_period_is_prorated_over_the_whole_period():
    club = ten_days_in()
    change(club, 2000)
    club.charge()
    club.now += 5 * DAY
    change(club, 3000)
    assert club.all(Renewal)[-1].amount == 500

    club.charge()
    club.tick()
    club.charge()
    club.now += 15 * DAY
    change(club, 4000)
    assert club.all(Renewal)[-1].amount == 500


@pytest.mark.parametrize(("amount", "charged"), [(1074, 0), (1075, 50)])
def test_a_proration_is_charged_from_the_providers_minimum_up(amount, charged):
    club = ten_days_in()
    change(club, amount, limits=(50, 1))

    assert club.all(Renewal)[-1].amount == charged


def test_a_paid_change_to_a_shorter_interval_ends_access_with_the_new_period():
    club = ten_days_in()
    change(club, 700, 5)
    assert club.sub.access_until_at == NOW + PERIOD

    club.charge()
    assert club.sub.access_until_at == NOW + 15 * DAY


@pytest.mark.parametrize("late_by", [0, 100 * DAY])
def test_resuming_after_the_paid_time_charges_a_whole_period_and_moves_the_billing_day(late_by):
    club = ten_days_in()
    assert (pause(club).state, club.sub.paused_at) == ("paused", club.now)
    club.tick(20 * DAY + late_by)
    assert club.periods == [("paid", 1)]

    resumed, renewal = resume(club), club.all(Renewal)[-1]
    assert (resumed.state, resumed.paused_at, resumed.counts_from_at) == ("active", None, club.now)
    assert (renewal.kind, renewal.amount, renewal.attempts) == ("resumption", 1000, 1)
    assert (renewal.starts_at, renewal.ends_at) == (club.now, club.now + PERIOD)


def test_a_paused_one_whose_paid_time_is_over_ends_at_once_when_canceled_at_the_periods_end():
    club = ten_days_in()
    pause(club)
    club.now += 2 * PERIOD
    ended = club.cancel(at_period_end=True)

    assert (ended.state, ended.cancel_at) == ("canceled", club.now)
