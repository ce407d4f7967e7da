"""The direction of a line's money, and its fee."""

import asyncio
import io
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest
from sqlalchemy.dialects import sqlite

from payonce.db.port import Statement, prepare
from payonce.db.sqlite import connect
from payonce.settlement import line_stores, matching, posting, run
from payonce.settlement.loading import open_files
from payonce.settlement.readers.files import Source
from payonce_model.core.calls import Done
from tests.support.books import audit, decide, on_charge, refund
from tests.support.settlements import capture, counts, held, itemized, line, upload


def disputed(world, payment):
    on_charge(world, payment, "dispute")
    return world.items("/disputes")[0]["provider_dispute_id"]


def test_money_that_goes_the_wrong_way_is_a_mismatch(world):
    payment = world.pay(4000)
    refunded = refund(world, payment, 1000).json()["provider_refund_id"]
    other = world.pay(3000)
    lines = (
        capture(payment) | {"gross": -4000},
        line("refund", 1000, source=refunded),
        line("dispute", 3000, source=disputed(world, other)),
        capture(other, fee=3100),  # a net debit is no fault
    )
    result = upload(world, itemized(world, *lines))
    assert counts(result) == {"amount_mismatch": 3, "matched": 1}
    assert [each["theirs"]["amount"] for each in result["exceptions"]] == [-4000, -1000, -3000]


@pytest.mark.each_database
def test_the_lines_fee_is_the_one_in_the_books(world):
    told = capture(world.pay(10000), 3000)
    booked = world.balances()["fees"]
    for fee in (3000, 3000, 1, booked):
        result = upload(world, itemized(world, told | {"fee": fee}))
        difference = {"count": int(fee != booked), "amount": fee - booked}
        assert counts(result) == {"matched": 1}
        assert result["fee_differences"] == ({"USD": difference} if fee != booked else {})
        assert world.get("/report").json()["currencies"][0]["fee_differences"] == difference
        assert (world.balances().get("fees", 0), world.balances()["provider"]) == (fee, 10000 - fee)
        assert audit(world)[0] == []


@pytest.mark.each_database
def test_runs_at_the_same_moment_post_a_difference_once(world):
    content = itemized(world, capture(world.pay(10000), 3000))

    async def reconcile():
        listings = await open_files([Source("day", io.BytesIO(content))])
        await run.reconcile(world.service.kernel, "default", listings)

    async def together():
        await asyncio.gather(*(reconcile() for _ in range(4)))

    world.run(together())
    assert (world.balances()["fees"], audit(world)[0]) == (3000, [])


@pytest.mark.each_database
def test_a_disputes_fees_are_those_of_its_lines(world):
    payment = world.pay()
    source = disputed(world, payment)
    upload(world, itemized(world, capture(payment), line("dispute", -1000, 2000, source=source)))
    assert world.balances()["fees"] == 2000
    decide(world, {"id": source}, "won")
    upload(world, itemized(world, line("dispute_reversal", 1000, -500, source=source)))
    assert (world.balances()["fees"], audit(world)[0]) == (1500, [])


@contextmanager
def fees_withheld(world):
    provider = world.provider()

    def without_fees(call):
        async def told(*arguments):
            return Done(tuple(replace(s, fee=None) for s in (await call(*arguments)).observations))

        return told

    with pytest.MonkeyPatch.context() as patch:
        for name in ("send", "look_up"):
            patch.setattr(provider, name, without_fees(getattr(provider, name)))
        yield


def sync(world, payment):
    world.post(f"/payments/{payment['id']}/sync").raise_for_status()


@pytest.mark.each_database
@pytest.mark.parametrize("fee", [300, 450, 0])
def test_a_fee_that_is_learnt_after_its_line_is_counted_once(quiet_world, fee):
    world = quiet_world
    with fees_withheld(world):
        payment = world.pay(10000)
    upload(world, itemized(world, capture(payment, fee)))
    sync(world, payment)
    assert world.reload(payment)["fee"]["amount"] == 300
    assert (world.balances().get("fees", 0), audit(world)[0]) == (fee, [])


@pytest.mark.each_database
def test_so_is_a_disputes(quiet_world):
    world, payment = quiet_world, quiet_world.pay(10000)
    source = on_charge(world, payment, "dispute")["id"]
    with fees_withheld(world):
        sync(world, payment)
    upload(world, itemized(world, line("dispute", -10000, 2000, source=source)))
    sync(world, payment)
    assert world.items("/disputes")[0]["fee"]["amount"] == 1500
    assert (world.balances()["fees"], audit(world)[0]) == (2300, [])


@pytest.mark.each_database
@pytest.mark.parametrize(("overtaken", "fee"), [("payment", 450), ("payment", 0), ("run", 450)])
def test_a_late_fee_and_its_line_may_overtake_each_other(quiet_world, monkeypatch, fee, overtaken):
    world, read_charges = quiet_world, line_stores.ProviderObjectStore.load
    with fees_withheld(world):
        payment = world.pay(10000)
    requests = [
        (f"/payments/{payment['id']}/sync",),
        ("/reconciliation", itemized(world, capture(payment, fee))),
    ]
    first, second = requests if overtaken == "payment" else requests[::-1]
    has_read, may_write = asyncio.Event(), asyncio.Event()

    async def stalling(*arguments):
        monkeypatch.setattr(line_stores.ProviderObjectStore, "load", read_charges)
        charges = await read_charges(*arguments)
        has_read.set()
        await may_write.wait()
        return charges

    monkeypatch.setattr(line_stores.ProviderObjectStore, "load", stalling)
    stalled = world.begin("POST", *first)
    world.run(has_read.wait())
    world.post(*second).raise_for_status()
    may_write.set()
    world.run(stalled).raise_for_status()
    assert (world.balances().get("fees", 0), audit(world)[0]) == (fee, [])


def test_a_difference_is_taken_back_in_the_currency_that_it_was_posted_in(world):
    told = capture(world.pay(10000), 450)
    for currency in ("USD", "EUR"):
        upload(world, itemized(world, told | {"currency": currency}))
    assert (held(world)["fees", "USD"], held(world)["provider", "EUR"]) == (300, 9550)
    assert (("fees", "EUR") in held(world), audit(world)[0]) == (False, [])


@pytest.mark.sqlite
def test_no_statement_about_lines_reads_a_whole_table(world):
    values = [each for module in (line_stores, matching, posting) for each in vars(module).values()]
    statements = [each for each in values if isinstance(each, Statement)]
    statements.remove(matching._ANY_STORED)  # it stops at the first row
    with closing(connect(world.service.database.path)) as connection:
        steps = [
            step
            for each in (prepare(statement, sqlite.dialect()) for statement in statements)
            for *_, step in connection.execute(
                f"EXPLAIN QUERY PLAN {each.sql}", ["[]"] * len(each.names)
            )
        ]
    whole = [step for step in steps if step.startswith("SCAN") or step.endswith("(merchant_id=?)")]
    assert {step.split()[1] for step in whole} - {"CONSTANT"} == {"given"}
