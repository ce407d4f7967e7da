"""The report answers for its period: closed or open, by the merchant's own days."""

import json
from itertools import pairwise

import pytest
from sqlalchemy import update

from payonce.db.schema import settlement_lines
from tests.support.books import audit, on_charge, refund
from tests.support.closing import (
    FIRST,
    SECOND,
    THIRD,
    command,
    days,
    go_to,
    in_usd,
    pay_out,
    pull,
    reconcile_statement,
    report,
    rows_of,
)
from tests.support.console import signed_in, text_of
from tests.support.settlements import capture, itemized, line, upload


def answer(world, day):
    made = report(world, day)
    return made["status"], [" ".join(sentence.split()[:3]) for sentence in made["to_do"]]


@pytest.mark.each_database
def test_an_untouched_day_one_without_its_statement_and_a_reconciled_one_differ(world):
    refund(world, world.pay(5000), 500)
    on_charge(world, world.pay(2000), "dispute")
    pay_out(world, fee=100)
    assert answer(world, FIRST)[1][0] == "Wait for the"
    go_to(world, f"{SECOND}T09:00Z")
    untouched = ["Reconcile the provider's", *["Get the provider's"] * 3]
    assert answer(world, FIRST) == ("open", untouched)
    pull(world, **days(FIRST))
    assert answer(world, FIRST) == ("open", ["Reconcile the bank"])
    reconcile_statement(world)
    assert answer(world, FIRST) == ("closed", [])
    assert world.get("/report").json()["status"] == "closed"
    assert "Ready to close: nothing is left to do." in signed_in(world).read("/report")


def test_a_day_without_sales_is_open_until_a_listing_shows_that_it_had_none(world):
    go_to(world, f"{THIRD}T09:00Z")
    pull(world, **days(FIRST))
    assert [answer(world, day)[0] for day in ("2027-01-14", FIRST, SECOND)] == [
        "open",
        "closed",
        "open",
    ]
    assert report(world, "2027-01-01", FIRST)["status"] == "closed"


def test_a_case_keeps_open_the_day_of_its_line_until_a_person_resolves_it(world):
    content = itemized(world, capture(world.pay()) | {"gross": 999}, capture(world.pay()))
    go_to(world, f"{THIRD}T09:00Z")
    upload(world, content, **days(FIRST, SECOND))
    assert answer(world, FIRST) == ("open", ["Get the provider's", "Resolve 1 open"])
    assert answer(world, SECOND) == ("closed", [])
    (case,) = world.items("/cases")
    world.post(f"/cases/{case['id']}/resolve", {"name": "Zoë", "note": "Known."})
    assert answer(world, FIRST) == ("closed", [])
    assert in_usd(report(world, FIRST))["joins"]["capture"]["unverified"]["count"] == 1


def test_a_run_that_waits_for_confirmation_is_left_to_do_and_covers_nothing(world):
    world.pay()
    go_to(world, f"{SECOND}T09:00Z")
    upload(world, itemized(world, line("charge", 700, charge="pi_theirs")))
    assert {"Confirm or withdraw", "Reconcile the provider's"} <= set(answer(world, FIRST)[1])


@pytest.mark.each_database
def test_a_days_payouts_and_fees_land_in_that_day_whenever_it_is_reconciled(world):
    go_to(world, "2027-12-31T20:00Z")
    world.pay(5000)
    pay_out(world, fee=100)
    go_to(world, "2028-01-01T09:00Z")
    pull(world, **days("2027-12-31"))
    december = in_usd(report(world, "2027-12-01", "2027-12-31"))
    assert (december["paid_out"], december["equation"]["fees"]) == (4750, 250)
    assert [payout["amount"] for payout in december["payouts"]] == [4750]
    assert report(world, "2028-01-01")["currencies"] == []
    (posting,) = world.items("/ledger/postings", account="bank")
    assert (posting["accounting_date"], posting["provider_account"]) == ("2027-12-31", "default")
    assert (posting["occurred_at"][:13], posting["created_at"][:10]) == (
        "2027-12-31T20",
        "2028-01-01",
    )
    # The ledger's routes go by when a posting was written.
    assert "bank" not in world.balances(as_of="2027-12-31")
    assert world.items("/ledger/postings", account="bank", **days("2028-01-01")) == [posting]
    assert world.balances(provider_account="default") == world.balances()
    assert world.balances(provider_account="other") == {}


@pytest.fixture
def berlin(make_world):
    """With a payment on each side of both midnights of a day that has 23 hours."""
    world = make_world(time_zone="Europe/Berlin")
    times = ("03-27T22:59", "03-27T23:00", "03-28T21:59", "03-28T22:00")
    for amount, time in zip((1000, 2000, 4000, 8000), times, strict=True):
        go_to(world, f"2027-{time}Z")
        world.pay(amount)
    return world


@pytest.mark.sqlite
def test_a_plain_date_means_the_merchants_day_in_the_api_the_commands_and_the_console(berlin):
    day, stated = days("2027-03-28"), "Period: 2027-03-28 (Europe/Berlin)"
    made = berlin.get("/report", **day).json()
    assert (made["from"], made["to"]) == ("2027-03-27T23:00:00Z", "2027-03-28T22:00:00Z")
    assert in_usd(made)["equation"]["captured"] == 6000
    assert [each["amount"] for each in berlin.items("/payments", **day)] == [4000, 2000]
    assert berlin.balances(as_of="2027-03-28")["sales"] == -7000
    assert rows_of(berlin.get("/report.csv", **day).text)[0]["item"] == stated

    printed = command(berlin, "report", "--from", day["from"], "--to", day["to"], "--json").stdout
    assert json.loads(printed)["currencies"] == made["currencies"]
    assert stated in command(berlin, "report", "--from", day["from"], "--to", day["to"]).stdout

    person = signed_in(berlin)
    page = person.read("/report", **day)
    assert (stated in page, "USD $60.00" in page) == (True, True)
    assert stated in person.read("/report")
    saved = person.get("/report.csv", **day)
    assert stated in saved.text
    assert "2027-03-28-to-2027-03-28.csv" in saved.headers["content-disposition"]


def test_times_divide_a_day_so_that_each_posting_is_in_one_period(berlin):
    cuts = ["2027-03-27T00:00:00Z", "2027-03-28T00:00:00Z", "2027-03-28T12:00:00Z", "2027-03-29"]
    periods = pairwise(cuts)
    captured = [
        sum(each["equation"]["captured"] for each in report(berlin, *period)["currencies"])
        for period in periods
    ]
    assert captured == [3000, 0, 12000]


@pytest.mark.parametrize("period", [days(SECOND, FIRST), days("2027-02-30"), days("15.01.2027")])
def test_a_period_that_is_none_is_refused_on_the_page_that_asked_for_it(world, period):
    assert world.get("/report", **period).status_code == 400
    page = signed_in(world).get("/report", **period)
    assert (page.status_code, "Make the report" in text_of(page)) == (400, True)


def test_the_first_and_last_days_of_the_calendar_are_all_time(make_world):
    world = make_world(time_zone="Pacific/Kiritimati")
    world.pay()
    assert in_usd(report(world, "0001-01-01", "9999-12-31"))["equation"]["captured"] == 1000


@pytest.mark.each_database
def test_a_ledger_that_is_not_what_the_lines_come_to_keeps_the_day_open(world):
    refund(world, world.pay(), 100)
    go_to(world, f"{SECOND}T09:00Z")
    pull(world, **days(FIRST))
    assert answer(world, FIRST) == ("closed", [])
    damage = update(settlement_lines).where(settlement_lines.c.kind == "refund").values(net=-107)
    world.run(world.service.database.change(damage))
    assert answer(world, FIRST) == ("open", ["Run payonce audit:"])
    assert in_usd(report(world, FIRST))["beyond_lines"] == {"default": 7}
    assert audit(world)[0]
