"""Every time on a console page is in the merchant's zone, and says so."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.support import shopping, subscribing
from tests.support.closing import FIRST, close, days, go_to, pull
from tests.support.console import bounced_refund, signed_in, text_of
from tests.support.paying import new_link

pytestmark = pytest.mark.sqlite


@pytest.mark.parametrize(("zone", "name"), [("Asia/Tokyo", "JST"), ("Asia/Dubai", "UTC+04")])
def test_each_time_is_local_and_names_its_zone(make_world, zone, name):
    world = make_world(time_zone=zone)
    bounced, order = bounced_refund(world), shopping.order(world, shopping.product(world))
    records = {
        "orders": order,
        "wallets": shopping.wallet(world, 500, expires_at="9999-12-31T23:59:59Z"),
        "subscriptions": subscribing.subscribe(world),
        "payment_links": new_link(world),
    }
    paths = ["/payments", f"/payments/{bounced.payment['id']}", f"/cases/{bounced.case['id']}"]
    for kind, record in records.items():
        paths += f"/commerce/{kind}", f"/commerce/{kind}/{record['id']}"
    person = signed_in(world)

    for path in paths:
        page = person.get(path).raise_for_status()
        times = re.findall(r'<time datetime="([^"]+)">([^<]+)</time>', page.text)
        assert times, path
        for at, shown in times:
            assert shown.endswith(f" {name}"), path
            if not at.startswith("9999"):
                assert f"{datetime.fromisoformat(at).astimezone(ZoneInfo(zone)):%Y, %T}" in shown
        # A subscription bills by a time zone of its own.
        assert "subscriptions/" in path or not re.search(r"UTC(?!\+)", text_of(page)), path


def test_the_report_gives_its_times_in_the_merchants_zone(make_world):
    world = make_world(time_zone="Asia/Tokyo")
    world.pay()
    go_to(world, "2027-01-15T16:30Z")
    pull(world, **days(FIRST))
    close(world, FIRST, name="Zoë").raise_for_status()

    exported = world.get("/report.csv", **days(FIRST)).text
    page = signed_in(world).read("/report", **days(FIRST, "2027-01-16"))

    for said in (
        "at 2027-01-16 01:30 JST.",
        "at 2027-01-16 01:30 JST, and",
        "read 2027-01-16 01:30",
    ):
        assert said in exported
    assert "No complete listing covers the time from 2027-01-16T00:00:00+09:00" in page
    assert "UTC" not in exported + page
