"""The calendar says which days are closed, and a day's page leads through what is left."""

import re
from contextlib import closing

import pytest

from payonce.db import sqlite
from payonce.payments import daily_sums
from payonce.providers.port import ListingForbidden
from tests.support.books import audit
from tests.support.closing import FIRST, SECOND, THIRD, close, days, go_to, pay_out, pull, rows_of
from tests.support.console import fields_of, is_review, signed_in, text_of
from tests.support.settlements import capture, itemized, line, payout, statement, upload

DAY = f"/calendar/{FIRST}"


def cells(person, **query):
    """What each day says, after its date."""
    page = person.get("/calendar", **query).raise_for_status().text
    found = re.findall(r'<li><a [^>]*/calendar/([\d-]+)".*?</b>(.*?)</a></li>', page, re.S)
    return {day: " ".join(re.sub(r"<[^>]*>", " ", text).split()) for day, text in found}


def steps(person, day=FIRST):
    page = person.get(f"/calendar/{day}").raise_for_status().text
    return re.findall(r'</h2><span class="badge">([^<]*)', page)


def fetch(person, day=FIRST, **fields):
    form = fields_of(person.get(f"/calendar/{day}"), "/provider")
    return person.post("/reconciliation/provider", form | fields)


@pytest.mark.each_database
def test_a_day_is_fetched_proved_closed_and_exported_from_its_page(world, monkeypatch):
    monkeypatch.setattr(daily_sums, "BLOCK_POSTINGS", 3)
    world.pay(5000)
    pay_out(world, fee=100, quoted=False)
    person = signed_in(world, "finance")
    assert cells(person) == {FIRST: "Today $50.00"}
    go_to(world, f"{SECOND}T09:00Z")
    person = signed_in(world, "finance")
    assert cells(person) == {FIRST: "Open $50.00 Fetch the lines", SECOND: "Today No sales"}
    assert steps(person) == ["To do", *["Not yet"] * 4, "May still change"]

    assert f"Go to {FIRST}" in text_of(fetch(person))
    world.advance(11)
    assert cells(person)[FIRST] == "Open $50.00 Upload the statement"
    assert steps(person)[:5] == ["Done", "To do", "Not yet", "Done", "Not yet"]

    content = world.get("/sandbox/bank-statement.xml").content
    form = fields_of(person.get(DAY), "/reconciliation")
    person.post("/reconciliation", form, files={"files": ("bank.xml", content)})
    assert cells(person)[FIRST] == "Open $50.00 Confirm a bank entry"
    there = re.search(r'href="/console([^"]*)">Check the entry', person.get(DAY).text)[1]
    assert "Confirmed by Zoë." in text_of(person.do(there, "confirm", name="Zoë"))
    assert cells(person)[FIRST] == "Open $50.00 Review and close"
    assert steps(person)[:5] == [*["Done"] * 4, "To do"]

    review = person.review(DAY, "close")
    assert "Locks USD at $50.00 captured and $50.00 net." in text_of(review)
    assert ("Still to do" in review.text, world.items("/books/locks")) == (False, [])
    assert f"The books are closed through {FIRST}." in text_of(person.send(review))
    assert [lock["name"] for lock in world.items("/books/locks")] == ["Zoë"]
    assert (cells(person)[FIRST], steps(person)) == ("Closed $50.00", [*["Done"] * 5, "Final"])
    journal = re.search(r'href="/console([^"]*)">Journal as CSV', person.get(DAY).text)[1]
    rows = rows_of(person.get(journal.replace("&amp;", "&")).content.decode("utf-8-sig"))
    assert {row["date"] for row in rows} == {FIRST}
    assert audit(world)[0] == []


def test_days_are_the_merchants_own_and_a_case_counts_on_the_day_of_its_money(make_world):
    world = make_world(time_zone="Asia/Kathmandu")
    go_to(world, f"{FIRST}T18:14Z")
    early = itemized(world, capture(world.pay(1000)) | {"gross": 999}, capture(world.pay(500)))
    go_to(world, f"{FIRST}T18:15Z")
    world.pay(2000)
    go_to(world, "2027-01-21T09:00Z")
    upload(world, early, **days(FIRST, "2027-01-20"))
    person = signed_in(world, "support")
    shown = cells(person)
    assert shown[FIRST] == "Open $15.00 Resolve 1 case"
    assert shown[SECOND] == "Open $20.00 Resolve 1 case"
    assert shown[THIRD] == "Open No sales Review and close"
    kinds = {day: [each["kind"] for each in world.items("/cases", day=day)] for day in shown}
    assert {day: found for day, found in kinds.items() if found} == {
        FIRST: ["settlement_mismatch"],
        SECOND: ["missing_at_provider"],
    }
    assert "Close the day needs finance" in person.read(DAY)
    assert not re.search(r"\$|case", str(cells(signed_in(world, merchant="other"))))


def test_a_payouts_case_and_a_waiting_run_show_on_their_days(world):
    sale = capture(world.pay(), payout="po_1")
    content = itemized(world, sale, payout("po_1", 900))
    go_to(world, f"{THIRD}T09:00Z")
    upload(world, content, **days(FIRST))
    upload(world, statement(FIRST, (900, "po_1")))
    upload(world, itemized(world, line("charge", 700, charge="pi_theirs")), **days(SECOND))
    person = signed_in(world)
    assert cells(person) == {
        FIRST: "Open $10.00 Resolve 1 case",
        SECOND: "Open No sales Fetch the lines Confirm a run",
        THIRD: "Today No sales",
    }
    assert "1 open case" in person.read("/cases", day=FIRST)
    assert "Open the run" in person.read(f"/calendar/{SECOND}")


def test_a_movement_that_the_fetched_lines_lack_is_left_to_do(world):
    content, _ = itemized(world, capture(world.pay())), world.pay(700)
    go_to(world, f"{SECOND}T09:00Z")
    upload(world, content, **days(FIRST))
    person = signed_in(world)
    assert "1, for 7.00 USD. See their cases The provider may list it" in person.read(DAY)
    assert steps(person)[::4] == ["To do", "Not yet"]


def test_closing_says_what_is_left_of_every_day_it_takes_and_notices_a_change(world):
    world.pay()
    go_to(world, "2027-01-18T09:00Z")
    close(world, "2027-01-14").raise_for_status()
    person = signed_in(world, "finance")
    review = person.review(f"/calendar/{THIRD}", "close", name="Zoë")
    assert f"Closes every day from {FIRST} through {THIRD}, for good." in text_of(review)
    assert "Still to do: Get the provider's line for each capture" in text_of(review)
    pull(world, **days(FIRST, THIRD))
    changed = person.send(review)
    assert (changed.status_code, is_review(changed)) == (409, True)
    assert len(world.items("/books/locks")) == 1
    person.send(changed)
    assert [text.split()[0] for text in cells(person).values()] == [*["Closed"] * 3, "Today"]
    assert "Every day that has ended is closed." in person.read("/calendar")
    assert "is closed already" in text_of(person.do(DAY, "close"))


def test_a_fetch_acts_once_and_says_why_it_cannot(world, monkeypatch):
    async def forbidden(*arguments):
        raise ListingForbidden("The key may not list.")
        yield

    go_to(world, f"{SECOND}T09:00Z")
    person = signed_in(world, "finance")
    with monkeypatch.context() as patch:
        patch.setattr(type(world.provider()), "settlement_lines", forbidden)
        assert "The key may not list. Nothing was imported." in text_of(fetch(person))
    refused = fetch(person, to="soon")
    assert (refused.status_code, 'value="soon"' in refused.text) == (400, True)
    assert fetch(person, **days(THIRD)).status_code == 400
    form = person.token() | days(FIRST, SECOND) | {"once": "same"}
    for _ in range(2):
        person.post("/reconciliation/provider", form).raise_for_status()
    assert [run["state"] for run in world.items("/reconciliation")] == ["finished"]


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/calendar?month=2027-13", 400),
        ("/calendar?month=0001-01", 400),
        ("/calendar?month=1970-01", 200),
        ("/calendar?month=9998-12", 200),
        ("/calendar/2027-02-30", 404),
        ("/calendar/9999-12-31/close", 404),
        ("/cases?day=0001-01-01", 200),
        ("/cases?day=15.01.2027", 400),
    ],
)
def test_a_month_or_day_that_is_none_is_refused(world, path, status):
    assert signed_in(world).get(path).status_code == status


@pytest.mark.sqlite
def test_the_calendar_reads_no_growing_table_whole(world, monkeypatch):
    """SQLite is given fixed statistics, so these are the plans at any size."""
    upload(world, itemized(world, capture(world.pay(), payout="po_1"), payout("po_1", 900)))
    go_to(world, f"{THIRD}T09:00Z")
    person, asked, read_all = signed_in(world), [], sqlite.SqliteDatabase._read_all

    def watched(database, sql, values):
        asked.append((sql, values))
        return read_all(database, sql, values)

    monkeypatch.setattr(sqlite.SqliteDatabase, "_read_all", watched)
    assert "Upload the statement" in cells(person)[FIRST]
    with closing(sqlite.connect(world.service.database.path)) as connection:
        plans = [connection.execute(f"EXPLAIN QUERY PLAN {sql}", v).fetchall() for sql, v in asked]
    large = r"(SCAN|SEARCH) (payments|postings|settlement_lines|cases)"
    reads = [step for plan in plans for *_, step in plan if re.match(large, step)]
    assert len(reads) > 5
    assert [step for step in reads if " AND " not in step] == []
