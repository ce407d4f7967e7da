"""Runs that meet each other, a payment's commit or a crash, at the worst moment."""

import asyncio
import io

import pytest

from payonce.settlement import posting
from payonce.settlement.line_stores import ProviderObjectStore
from payonce.settlement.loading import open_files
from payonce.settlement.readers.files import Source
from payonce.settlement.run import reconcile
from tests.integration.settlement.test_adyen_batches import issue
from tests.integration.settlement.test_fees_and_signs import fees_withheld
from tests.support.books import audit
from tests.support.settlements import capture, counts, itemized, line, open_cases, payout, upload

PAYOUT = "po_1AbCdEfGhIjK"


def stall_once(monkeypatch, owner, name):
    """The first caller waits just before it. Gives an event that says so, and one to go on."""
    has_come, may_go, real = asyncio.Event(), asyncio.Event(), getattr(owner, name)

    async def stalling(*arguments, **options):
        monkeypatch.setattr(owner, name, real)
        has_come.set()
        await may_go.wait()
        return await real(*arguments, **options)

    monkeypatch.setattr(owner, name, stalling)
    return has_come, may_go


def overtaken(world, monkeypatch, first, second):
    """The first run has judged its lines when the second stores and posts its own."""
    has_come, may_go = stall_once(monkeypatch, posting, "store_lines")
    # One worker's requests would wait for each other, so this one comes as from the command line.
    listings = world.run(open_files([Source("first", io.BytesIO(first))]))
    running = reconcile(world.service.kernel, "default", listings, accepted_by="Ada")
    stalled = world.loop.create_task(running)
    world.run(has_come.wait())
    upload(world, second)
    may_go.set()
    return world.get(f"/reconciliation/{world.run(stalled).id}").json()


@pytest.mark.each_database
@pytest.mark.parametrize("fee", [300, 450])
def test_two_runs_cannot_both_match_one_capture_under_different_ids(world, monkeypatch, fee):
    payment = world.pay(10000)
    files = [itemized(world, capture(payment, fee)) for _ in range(2)]

    assert counts(overtaken(world, monkeypatch, *files)) == {"duplicate": 1}
    assert (world.balances()["fees"], world.balances()["suspense"]) == (fee, fee - 10000)
    assert (open_cases(world), audit(world)[0]) == (["settlement_mismatch"], [])


@pytest.mark.each_database
def test_an_adyen_file_and_its_correction_that_arrive_at_once_post_once(world, monkeypatch):
    run = overtaken(world, monkeypatch, issue(6), issue(5))

    assert counts(run) == {"amount_mismatch": 2}
    assert (world.balances()["fees"], world.balances()["bank"]) == (500, 4500)
    assert audit(world)[0] == []


def test_a_payout_line_that_is_refused_after_its_run_crashed_has_a_case(world, monkeypatch):
    upload(world, itemized(world, payout(PAYOUT, 900)))
    has_come, _ = stall_once(monkeypatch, posting, "post_due")
    other_amount = itemized(world, line("payout_reversal", 800, source=PAYOUT))
    world.begin("POST", "/reconciliation", other_amount)
    world.run(has_come.wait())
    world.crash()
    world.start()

    upload(world, itemized(world, line("fee", -1)))

    assert (open_cases(world), world.balances()["suspense"]) == (["settlement_mismatch"], -800)
    (found,) = upload(world, other_amount)["exceptions"]
    assert [case["id"] for case in world.items("/cases")] == [found["case_id"]]


def test_a_duplicate_posts_no_fee(world):
    payment = world.pay(10000)
    refund = world.post("/refunds", {"payment_id": payment["id"], "amount": 1000}).json()
    twice = [line("refund", -1000, 25, source=refund["provider_refund_id"]) for _ in range(2)]

    run = upload(world, itemized(world, capture(payment, 300), *twice))

    assert counts(run) == {"matched": 2, "duplicate": 1}
    assert (world.balances()["fees"], world.balances()["suspense"]) == (325, 1025)


@pytest.mark.each_database
def test_a_line_without_a_fee_makes_a_late_fees_commit_decide_again(quiet_world, monkeypatch):
    """On PostgreSQL neither commit sees the other's rows, so both must write the same one."""
    world, load, reads = quiet_world, ProviderObjectStore.load, []
    with fees_withheld(world):
        payment = world.pay(10000)

    async def overtaken_by_the_run(*arguments):
        reads.append(found := await load(*arguments))
        if len(reads) == 1:
            await world.begin("POST", "/reconciliation", itemized(world, capture(payment, 0)))
        return found

    monkeypatch.setattr(ProviderObjectStore, "load", overtaken_by_the_run)
    world.post(f"/payments/{payment['id']}/sync").raise_for_status()

    turns = [found[payment["provider_charge_id"]].revision for found in (reads[0], reads[-1])]
    assert (turns, world.balances().get("fees", 0), audit(world)[0]) == ([0, 1], 0, [])
