"""Finance closes a day, from the calendar to the export, in Chromium and on the demo's week."""

import csv
import io
import re
from datetime import date, timedelta
from pathlib import Path

from playwright.sync_api import expect

from tests.browser.test_jobs import downloaded, follow, press, says
from tests.support.processes import run_payonce


def test_finance_closes_a_day_from_the_calendar_to_the_export(sign_in, demo):
    def open_day(day, waits_for):
        page.goto(f"/console/calendar?month={day:%Y-%m}")
        page.locator(f".calendar a[href$='{day}']").filter(has_text=waits_for).click()

    def confirm(said):
        says(page, "This is what will happen")
        press(page, "Confirm")
        expect(page.get_by_role("status")).to_contain_text(said)

    page = sign_in("--role", "finance", "--name", "Zoë")
    statement = next(Path(each) for each in demo.files if each.endswith(".xml"))
    last = date.fromisoformat(statement.stem.removeprefix("bank-"))
    follow(page, "Calendar")
    says(page, "No day is closed yet.")

    open_day(last - timedelta(2), "Resolve 1 case")
    follow(page, "Open the cases")
    page.get_by_role("checkbox").check()
    press(page, "Resolve those ticked…")
    page.get_by_label("What you found").fill("Taken by phone, at the provider.")
    press(page, "Review")
    confirm("Resolved 1 case.")

    open_day(last - timedelta(1), "Confirm a bank entry")
    follow(page, "Check the entry")
    follow(page, "Confirm this match…")
    confirm("confirmed")
    says(page, "Confirmed by Zoë.")

    open_day(last, "Fetch the lines")
    press(page, "Fetch from the provider")
    says(page, "These files agree with the books.")
    follow(page, f"Go to {last}")
    page.get_by_label("The bank's statement").set_input_files(statement)
    press(page, "Upload the statement")
    says(page, "These files agree with the books.")
    follow(page, f"Go to {last}")
    says(page, "Nothing else is left to do.")
    follow(page, "Close the day…")
    confirm(f"The books are closed through {last}.")
    says(page, re.compile(f"Closed through {last} by Zoë"))

    journal = downloaded(page, page.get_by_role("link", name="Journal as CSV"))
    assert {row["date"] for row in csv.DictReader(io.StringIO(journal))} == {str(last)}
    page.set_viewport_size({"width": 360, "height": 740})
    open_day(last, "Closed")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert run_payonce(demo.folder, "audit").returncode == 0
