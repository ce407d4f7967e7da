"""The direction of a line's money, and its fee."""

from tests.support.books import on_charge, refund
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
