from datetime import datetime

import pytest

from payonce.billing.calendar import period_end
from payonce.clock import to_instant
from payonce_model.billing.records import Interval, Plan

NEW_YORK = "America/New_York"
CASES = {
    "month ends": ("UTC", "month", 1, "2028-01-31T09Z", {1: "2028-02-29T09Z", 2: "2028-03-31T09Z"}),
    "quarters": ("UTC", "month", 3, "2026-11-30T09Z", {1: "2027-02-28T09Z", 2: "2027-05-30T09Z"}),
    "a leap day": ("UTC", "year", 1, "2028-02-29T09Z", {1: "2029-02-28T09Z", 4: "2032-02-29T09Z"}),
    "the zone's own date": ("Asia/Tokyo", "month", 1, "2027-02-28T15Z", {1: "2027-03-31T15Z"}),
    "summer time": ("Europe/Paris", "week", 2, "2027-03-20T09+01", {1: "2027-04-03T09+02"}),
    "a skipped time": (
        *(NEW_YORK, "day", 1, "2027-03-13T02:30-05"),
        {1: "2027-03-14T03:30-04", 2: "2027-03-15T02:30-04"},
    ),
    "a repeated time": (NEW_YORK, "day", 1, "2027-11-06T01:30-04", {1: "2027-11-07T01:30-04"}),
    "from its repeat": (NEW_YORK, "year", 1, "2027-11-07T01:30-05", {5: "2032-11-07T01:30-04"}),
}


def at(text):
    return to_instant(datetime.fromisoformat(text))


@pytest.mark.parametrize("name", CASES)
def test_periods_are_counted_from_the_anchor(name):
    zone, interval, count, anchor, ends = CASES[name]
    plan = Plan(1, "USD", Interval(interval), count, zone)

    assert {period: period_end(plan, at(anchor), period) for period in ends} == {
        period: at(end) for period, end in ends.items()
    }
