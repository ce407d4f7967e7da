"""The direction of a line's money, and its fee."""

import asyncio
import io

import pytest

from payonce.reconciliation import run
from payonce.reconciliation.lines import Source
from payonce.reconciliation.loading import open_files
from tests.support.books import audit, decide, on_charge, refund
from tests.support.settlements import capture, counts, itemized, line, upload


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
        await run.reconcile(world.service.database, "default", listings, clock=world.loop.now)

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
