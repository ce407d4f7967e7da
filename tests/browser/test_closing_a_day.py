"""Finance closes a day, from the calendar to the export, in Chromium."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from payonce.clock import system_clock, to_datetime
from payonce_model.core.time import DAY, HOUR, SECOND
from tests.browser.test_jobs import downloaded, follow, press, says
from tests.support.closing import pay_out, rows_of
from tests.support.processes import ForkedServer, run_payonce
from tests.support.settlements import itemized, line, upload
from tests.support.world import World


class TwoDaysAgo(World):
    def new_loop(self):
        loop = super().new_loop()
        loop.seconds = ((system_clock() // DAY - 2) * DAY + 8 * HOUR - loop.now()) / SECOND
        return loop


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """In place of the week: one day that has ended at any hour, with every step left to do."""
    folder = tmp_path_factory.mktemp("day")
    world = TwoDaysAgo(f"sqlite:///{folder}/payonce.db")
    world.pay(5000)
    pay_out(world, quoted=False)
    upload(
        world, itemized(world, line("novelty", 0)), to=f"{to_datetime(world.clock() + HOUR):%FT%TZ}"
    )
    (statement := folder / "bank.xml").write_bytes(world.get("/sandbox/bank-statement.xml").content)
    day = to_datetime(world.clock()).date()
    world.close()
    with ForkedServer(folder, daily_pull="off") as server:
        server.start()
        yield SimpleNamespace(url=server.url, folder=folder, day=day, statement=statement)


# `demo` comes first, since a world's event loop cannot run beside Playwright's.
def test_finance_closes_a_day_from_the_calendar_to_the_export(demo, sign_in):
    def confirm(said):
        says(page, "This is what will happen")
        press(page, "Confirm")
        expect(page.get_by_role("status")).to_contain_text(said)

    def back_to_the_day():
        follow(page, f"Go to {demo.day}")

    page = sign_in("--role", "finance", "--name", "Zoë")
    follow(page, "Calendar")
    page.get_by_role("link", name="First open day").click()

    press(page, "Fetch from the provider")
    says(page, "These files agree with the books.")
    back_to_the_day()
    page.get_by_label("The bank's statement").set_input_files(demo.statement)
    press(page, "Upload the statement")
    says(page, "suggested")
    back_to_the_day()

    follow(page, "Check the entry")
    follow(page, "Confirm this match…")
    confirm("confirmed")
    back_to_the_day()

    follow(page, "Open the cases")
    page.get_by_label("Kind").select_option("overdue")
    assert rows_of(downloaded(page, page.get_by_role("button", name="Export CSV"))) == []
    page.get_by_role("checkbox").check()
    press(page, "Resolve those ticked…")
    page.get_by_label("What you found").fill("The provider says that it is a notice.")
    press(page, "Review")
    confirm("Resolved 1 case.")

    says(page, "Nothing else is left to do.")
    follow(page, "Close the day…")
    confirm(f"The books are closed through {demo.day}.")
    says(page, f"Closed through {demo.day} by Zoë · Console")
    journal = rows_of(downloaded(page, page.get_by_role("link", name="Journal as CSV")))
    assert {(row["date"], row["credit"]) for row in journal if row["account"] == "sales"} == {
        (str(demo.day), "50.00")
    }

    page.set_viewport_size({"width": 360, "height": 740})
    for path in (f"/calendar/{demo.day}", f"/calendar?month={demo.day:%Y-%m}"):
        page.goto(f"/console{path}")
        says(page, "Closed")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    assert run_payonce(demo.folder, "audit").returncode == 0
