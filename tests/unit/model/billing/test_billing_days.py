"""Which day a subscription bills on, by the real calendar."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from payonce.billing.calendar import period_end
from payonce.clock import to_instant
from payonce_model.billing import changing, periods, subscriptions
from payonce_model.billing.records import Interval, Renewal
from payonce_model.core.time import DAY
from tests.support.club import PLAN
from tests.support.market import Market, refusal

MONTHLY = replace(PLAN, amount=3100, interval=Interval.MONTH, interval_count=1)


def on(day):
    return to_instant(datetime.fromisoformat(day).replace(tzinfo=UTC))


def subscribed(today, plan=MONTHLY, **start):
    market = Market()
    market.now = on(today)
    command = subscriptions.Subscribe("sub", "cus", plan, "pm", **start)
    market.do(subscriptions.create, command, period_end)
    return market


def change(market, *, later=False, **plan):
    return market.do(changing.change, changing.PlanChange("sub", later, **plan), period_end)


def next_ends(subscription, count=2):
    ends = []
    for _ in range(count):
        subscription = periods.following(subscription, subscription.period_ends_at, period_end)
        ends.append(subscription.period_ends_at)
    return ends


def test_one_from_elsewhere_keeps_the_billing_day_of_its_original_anchor():
    paid_through_at = on("2027-02-28")
    market = subscribed("2027-02-10", anchor_at=on("2026-10-31"), paid_through_at=paid_through_at)
    moved = market["sub"]

    assert (moved.state, moved.trial_ends_at, market.all(Renewal)) == ("active", None, [])
    assert (moved.period_starts_at, moved.due_at) == (on("2027-01-31"), paid_through_at)
    assert (moved.access_until_at, moved.is_signup) == (paid_through_at, False)
    assert next_ends(moved) == [on("2027-03-31"), on("2027-04-30")]


@pytest.mark.parametrize("side", [-1, 1])
def test_what_was_paid_elsewhere_ends_less_than_a_day_from_a_billing_time(side):
    def moved(off_by):
        start = {"anchor_at": on("2026-10-15"), "paid_through_at": on("2027-02-15") + off_by}
        return subscribed("2027-02-10", **start)["sub"]

    assert next_ends(moved(side * (DAY - 1)), 1) == [on("2027-03-15")]
    assert refusal(moved, side * DAY) == "Invalid"


def test_an_original_anchor_is_within_ten_years():
    start = {"anchor_at": on("2016-02-15"), "paid_through_at": on("2027-02-15")}

    assert refusal(subscribed, "2027-02-10", **start) == "Invalid"


def test_a_trial_is_counted_in_days_whatever_the_plan():
    market = subscribed("2027-01-17", replace(MONTHLY, interval_count=3), trial_days=14)

    assert market["sub"].trial_ends_at == on("2027-01-31")
    assert next_ends(market["sub"]) == [on("2027-04-30"), on("2027-07-31")]


def test_doubling_a_monthly_price_of_31_with_21_days_left_costs_21():
    market = subscribed("2027-01-01")
    market.charge()
    market.now = on("2027-01-11")
    change(market, amount=6200)

    assert (market.payment.amount, market["sub"].period_ends_at) == (2100, on("2027-02-01"))


@pytest.mark.parametrize(
    ("interval", "ends"),
    [
        (Interval.YEAR, ["2028-02-29", "2029-02-28"]),
        (Interval.WEEK, ["2027-03-07", "2027-03-14"]),
    ],
)
def test_the_billing_day_stays_between_months_and_years_and_weeks_count_anew(interval, ends):
    market = subscribed("2027-01-31")

    assert next_ends(change(market, later=True, interval=interval)) == list(map(on, ends))


def test_a_change_now_to_weeks_counts_from_the_start_of_the_period():
    market = subscribed("2027-02-10", anchor_at=on("2026-10-31"), paid_through_at=on("2027-02-28"))

    assert change(market, interval=Interval.WEEK).period_ends_at == on("2027-02-14")


def test_a_change_of_price_alone_keeps_the_end_of_the_time_that_was_paid_for():
    paid_through_at = on("2027-02-15") + DAY // 2
    market = subscribed("2027-02-10", anchor_at=on("2026-10-15"), paid_through_at=paid_through_at)

    assert change(market, amount=6200).period_ends_at == paid_through_at


def test_a_charges_description_gives_back_a_new_interval():
    market = subscribed("2027-01-01")
    market.charge()
    before, after = market["sub"], change(market, amount=31000, interval=Interval.YEAR)
    rebuilt, _ = periods.as_described(before, periods.describe(after, market.all(Renewal)[-1]))

    assert rebuilt.plan == after.plan
