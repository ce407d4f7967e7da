"""The day closes by itself where it can, and a case is only what needs a person."""

import asyncio
import json
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from payonce.providers.port import IncompleteListing, ListingForbidden
from payonce.providers.sandbox.adapter import SandboxProvider
from payonce.settlement import look_ups, posting
from payonce.wiring import open_service
from tests.support.books import audit, on_charge, shown
from tests.support.closing import FIRST, SECOND, THIRD, command, go_to, pay_out, pull, report
from tests.support.console import fields_of, signed_in
from tests.support.settlements import capture, counts, itemized, line, open_cases, upload


@pytest.fixture
def world(make_world):
    return make_world(daily_pull="on", sandbox_webhooks="off")


def pulled(world):
    runs = reversed(world.items("/reconciliation"))
    return [(run["from"][5:16], run["to"][5:16], run["state"]) for run in runs]


@pytest.mark.each_database
def test_the_day_is_pulled_once_after_it_ends_and_then_it_is_closed(make_world):
    world = make_world(daily_pull="", time_zone="Europe/Berlin")
    world.pay()
    go_to(world, f"{FIRST}T23:59Z")
    assert (pulled(world), report(world, FIRST)["status"]) == ([], "open")
    go_to(world, f"{SECOND}T00:00Z")
    assert pulled(world) == [("01-14T23:00", "01-15T23:00", "finished")]
    assert report(world, FIRST)["status"] == "closed"
    go_to(world, f"{SECOND}T23:59Z")
    assert len(pulled(world)) == 1
    assert audit(world)[0] == []


def test_a_setting_turns_it_off(make_world):
    world = make_world(daily_pull="off")
    other = world.new_key("other")
    world.pay()
    go_to(world, f"{THIRD}T09:00Z")
    assert pulled(world) == world.items("/reconciliation", api_key=other) == []


def test_missed_days_are_made_up_in_a_few_runs_that_overlap(world):
    world.pay()
    pay_out(world)
    go_to(world, f"{SECOND}T09:00Z")
    world.pay()
    go_to(world, "2027-06-01T09:00Z")
    assert [run[:2] for run in pulled(world)] == [
        ("01-15T00:00", "01-16T00:00"),
        ("01-15T00:00", "04-17T00:00"),
        ("04-14T00:00", "06-01T00:00"),
    ]
    assert report(world, SECOND, "2027-05-31")["status"] == "closed"
    assert [each.split(",")[0][:28] for each in report(world, FIRST)["to_do"]] == [
        "Reconcile the bank statement"
    ]


@pytest.mark.each_database
def test_of_two_workers_one_pulls_however_long_it_takes(world, monkeypatch):
    listing = SandboxProvider.settlement_lines

    async def slowly(self, start, end):
        await asyncio.sleep(0 if end > world.loop.now() else 150)
        async for each in listing(self, start, end):
            yield each

    monkeypatch.setattr(SandboxProvider, "settlement_lines", slowly)
    monkeypatch.setattr("payonce.background.POLL_SECONDS", 5)
    world.pay()
    other = AsyncExitStack()
    opening = open_service(world.settings, background=True, clock=world.clock)
    world.run(other.enter_async_context(opening))
    go_to(world, f"{SECOND}T01:00Z")
    world.advance(480)
    world.run(other.aclose())
    assert len(pulled(world)) == 1


def test_a_pull_that_a_crash_cut_short_is_made_again(world, monkeypatch):
    world.pay(5000)
    pay_out(world, fee=100)
    with monkeypatch.context() as patch:
        patch.setattr(posting, "post_due", lambda *arguments: asyncio.Event().wait())
        go_to(world, f"{SECOND}T01:00Z")
        world.crash()
    world.start()
    assert "bank" not in world.balances()
    go_to(world, f"{SECOND}T01:15Z")
    assert [run[2] for run in pulled(world)] == ["interrupted", "finished"]
    assert world.balances() == {"sales": -5000, "fees": 250, "bank": 4750}


def test_it_backs_off_while_the_provider_is_away_and_the_report_says_why(world, monkeypatch):
    asked = []

    async def away(self, start, end):
        asked.append(world.loop.now() // 60_000)
        raise IncompleteListing("The provider is away.")
        yield

    world.pay()
    with monkeypatch.context() as patch, capture_logs() as logs:
        patch.setattr(SandboxProvider, "settlement_lines", away)
        go_to(world, f"{SECOND}T01:00Z")
        for _ in range(20):
            world.jump(60)
    assert [minute - asked[0] for minute in asked] == [0, 1, 3, 7, 15]
    assert [each["event"] for each in logs].count("daily_pull_failed") == 1
    assert "The daily pull failed: The provider is away." in report(world, FIRST)["to_do"][0]
    assert (pulled(world), open_cases(world)) == ([], [])
    world.jump(15 * 60)
    world.advance(2)
    assert report(world, FIRST)["status"] == "closed"


def test_a_key_that_may_not_list_is_tried_once_a_day_and_quietly(world, monkeypatch):
    asked = []

    async def forbidden(self, start, end):
        asked.append(end)
        raise ListingForbidden("The key may not list.")
        yield

    monkeypatch.setattr(SandboxProvider, "settlement_lines", forbidden)
    with capture_logs() as logs:
        for time in (f"{SECOND}T01:00Z", f"{SECOND}T23:00Z", f"{THIRD}T02:00Z"):
            go_to(world, time)
    assert len(asked) == len(set(asked)) == 2
    assert "daily_pull_failed" not in [each["event"] for each in logs]
    assert (pulled(world), open_cases(world)) == ([], [])


def test_it_waits_while_our_clock_and_the_providers_disagree(world, monkeypatch):
    gate = world.service.merchants.if_known("default").gate
    with monkeypatch.context() as patch:
        patch.setattr(gate, "clock_error", lambda now: 10**9)
        go_to(world, f"{SECOND}T09:00Z")
        assert pulled(world) == []
    world.advance(2)
    assert len(pulled(world)) == 1


def history(world):
    """In a layout whose refunds and chargebacks name their charge."""
    categories = {"capture": "charge", "refund": "refund", "chargeback": "dispute"}
    listed = world.run(world.provider().sandbox.lines("default"))
    rows = (
        line(categories[n.kind], n.gross, n.fee, charge=n.charge_id, source=n.source_id or "")
        for n in listed
    )
    return itemized(world, *rows)


def by_the_console(world):
    person = signed_in(world)
    form = fields_of(person.get("/reconciliation"), "/reconciliation")
    person.post("/reconciliation", form, files={"files": ("day.csv", history(world))})


def by_the_command(world):
    Path("day.csv").write_bytes(history(world))
    assert json.loads(command(world, "reconcile", "day.csv", "--json").stdout)["exceptions"] == []


WAYS = {
    "daily": lambda world: go_to(world, f"{SECOND}T01:00Z"),
    "pull": pull,
    "upload": lambda world: upload(world, history(world)),
    "console": by_the_console,
    "command": by_the_command,
}


@pytest.mark.sqlite
@pytest.mark.parametrize("way", WAYS)
def test_a_run_looks_up_what_its_lines_disagree_with_and_raises_no_case(world, way, monkeypatch):
    # Catching up would tell the payments by itself.
    monkeypatch.setattr("payonce.recovery.watch.Watcher.run_once", lambda self: asyncio.sleep(0))
    refunded, disputed, untouched = world.pay(), world.pay(), world.pay()
    on_charge(world, refunded, "refund", amount=300)
    on_charge(world, disputed, "dispute")
    WAYS[way](world)
    (run,) = world.items("/reconciliation")
    assert (counts(run), world.items("/cases")) == ({"matched": 5}, [])
    assert shown(world, refunded, "amount_refunded") == (300,)
    assert shown(world, disputed, "amount_disputed") == (1000,)
    assert "sync" not in world.get(f"/payments/{untouched['id']}/events").text
    assert not {"suspense", "external"} & {
        p["destination"] for p in world.items("/ledger/postings")
    }


def test_what_a_look_up_does_not_explain_is_a_case(world):
    content = itemized(world, capture(world.pay()), capture(world.pay()) | {"gross": 999})
    assert counts(upload(world, content)) == {"matched": 1, "amount_mismatch": 1}
    assert open_cases(world) == ["settlement_mismatch"]


def test_a_provider_that_hangs_holds_a_run_for_a_stated_time(world, monkeypatch):
    lines = [capture(world.pay()) | {"gross": 999} for _ in range(6)]
    monkeypatch.setattr(look_ups, "AT_ONCE", 1)
    monkeypatch.setattr(look_ups, "TIME_ALLOWED", 3000)
    monkeypatch.setattr(SandboxProvider, "look_up", lambda *arguments: asyncio.Event().wait())
    began = world.loop.seconds
    run = upload(world, itemized(world, capture(world.pay()), *lines))
    assert (run["summary"]["amount_mismatch"], round(world.loop.seconds - began)) == (6, 4)
