"""A run's page tells the truth while it works, and a payout's shows why a proof fails."""

import asyncio

import pytest

from payonce.settlement import matching
from payonce.settlement import run as running
from tests.support.closing import FIRST, days, rows_of
from tests.support.console import fields_of, signed_in, text_of
from tests.support.settlements import capture, itemized, line, payout, statement, upload


@pytest.fixture
def slow_run(world, monkeypatch):
    """It says nothing of its progress for 70 seconds."""

    async def slowly(*arguments):
        await asyncio.sleep(70)
        await judge(*arguments)

    judge = matching.judge
    monkeypatch.setattr(matching, "judge", slowly)
    person, content = signed_in(world, "finance"), itemized(world, capture(world.pay()))
    form = fields_of(person.get("/reconciliation"), "/reconciliation")
    person.begin("/reconciliation", form, files={"files": ("day.csv", content)})
    world.advance(1)
    return f"/reconciliation/{world.items('/reconciliation')[0]['id']}"


def test_only_the_frame_of_a_working_run_reloads_and_the_page_waits_for_its_end(world, slow_run):
    person = signed_in(world, "support")
    assert person.get(slow_run).headers["refresh"] == f"0; url=/console{slow_run}/result"
    assert [person.get(f"{slow_run}/result").status_code for _ in range(2)] == [204, 204]
    frame = person.get(f"{slow_run}/progress")
    assert ("<progress" in frame.text, frame.headers["refresh"]) == (True, "1")
    assert "silent" not in frame.text
    ended = person.get(f"{slow_run}/result")
    assert "These files agree with the books." in text_of(ended)
    frame = person.get(f"{slow_run}/progress")
    assert "See the result" in frame.text
    assert "refresh" not in {**ended.headers, **frame.headers}


def test_a_run_whose_process_died_says_so_within_half_a_minute(world, slow_run):
    world.crash()
    world.start()
    person = signed_in(world)
    world.advance(12)
    assert "may have stopped" in person.read(f"{slow_run}/progress")
    world.advance(20)
    assert "The service stopped during this run." in person.read(slow_run)
    assert world.get(slow_run).json()["state"] == "interrupted"


@pytest.mark.each_database
def test_a_payout_shows_the_line_that_fails_it_and_its_cases_after_they_are_resolved(world):
    payment = world.pay()
    wrong = capture(payment, payout="po_1") | {"gross": 999}
    run = upload(
        world, itemized(world, wrong, capture(world.pay(), payout="po_1"), payout("po_1", 1500))
    )
    person, here = signed_in(world, "support"), f"/payouts/{run['payouts'][0]['id']}"
    shown = f"Capture {payment['provider_charge_id']} $9.99 Amount mismatch {payment['id']}"
    assert f"{shown} Open case" in person.read(here)
    for case in world.items("/cases"):
        world.post(f"/cases/{case['id']}/resolve", {"name": "Ada", "note": case["kind"]})
    said = person.read(here)
    assert f"{shown} Resolved by Ada : settlement_mismatch" in said
    assert "its lines come to 19.99 USD" in said
    assert "Resolved by Ada : payout_mismatch" in said
    rows = rows_of(person.get(f"{here}/lines.csv").content.decode("utf-8-sig"))
    assert sorted(row["net"] for row in rows) == ["-15.00", "10.00", "9.99"]


def test_a_withdrawal_is_reviewed_with_what_only_that_run_lists(world):
    shared = capture(world.pay(), payout="po_1")
    upload(world, itemized(world, shared))
    run = upload(world, itemized(world, shared, line("fee", -250), payout("po_1", 1000)))
    bank = upload(world, statement(FIRST, (1000, "po_1")))
    person, before = signed_in(world, "finance"), world.balances()

    def review(run):
        return person.review(f"/reconciliation/{run['id']}", "withdraw", name="Ada", note="Wrong.")

    assert "entries that no other run lists: 1." in text_of(review(bank))
    asked = review(run)
    assert "Reverses 2 lines that no other run lists, with a net of −$12.50." in text_of(asked)  # noqa: RUF001
    assert world.balances() == before
    assert "Withdrawn by Ada" in text_of(person.send(asked))
    assert world.balances()["provider"] == before["provider"] + 1250
    assert "there is nothing to withdraw" in text_of(review(run))


def test_a_refused_upload_keeps_its_days(world):
    person = signed_in(world, "finance")
    form = fields_of(person.get("/reconciliation"), "/reconciliation") | days(FIRST)
    refused = person.post("/reconciliation", form, files={"files": ("", b"")})
    assert (refused.status_code, refused.text.count(f'value="{FIRST}"')) == (400, 2)


def test_an_upload_is_still_read_after_its_request_has_been_answered(world, monkeypatch):
    async def later(*arguments):
        await asyncio.sleep(5)
        return await load(*arguments)

    load = running.load
    monkeypatch.setattr(running, "load", later)
    person, content = signed_in(world, "finance"), itemized(world, capture(world.pay()))
    form = fields_of(person.get("/reconciliation"), "/reconciliation")
    answer = person.post("/reconciliation", form, files={"files": ("day.csv", content)})
    assert "These files agree with the books." in text_of(answer)
