"""An open dispute is exposure, a lost one is loss, and a fee is neither."""

import pytest

from tests.support.books import (
    DAY,
    audit,
    decide,
    listed,
    movements,
    on_charge,
    refund,
    refusal,
    shown,
)

FIGURES = ("amount_disputed", "amount_charged_back", "net", "amount_refundable")


def test_an_open_dispute_is_exposure_and_stops_refunds_until_it_is_won(world):
    payment = world.pay(10000)
    dispute = on_charge(world, payment, "dispute", amount=3000)

    assert shown(world, payment, *FIGURES[:3]) == (3000, 0, 10000)
    assert world.balances() == {"sales": -10000, "disputed": 3000, "fees": 1800, "provider": 5200}
    assert refusal(refund(world, payment, 100)) == "payment_disputed"
    assert refusal(world.post(f"/payments/{payment['id']}/refund")) == "payment_disputed"

    decide(world, dispute, "won")
    assert movements(world, payment)[1:] == [("dispute_opened", 3000), ("dispute_won", 3000)]
    assert refund(world, payment, 10000).json()["state"] == "succeeded"


def test_a_dispute_lost_in_part_lowers_net_by_that_part_and_not_by_its_fee(world):
    payment = world.pay(10000)
    decide(world, on_charge(world, payment, "dispute", amount=3000), "lost")

    assert shown(world, payment, "state", *FIGURES) == ("succeeded", 0, 3000, 7000, 7000)
    assert listed(world, "/disputes", payment, "fee") == [({"amount": 1500, "currency": "USD"},)]
    balances = {"sales": -10000, "chargebacks": 3000, "fees": 1800, "provider": 5200}
    assert world.balances() == balances


def test_a_loss_overturned_the_next_day_is_reversed_by_a_further_posting(world):
    payment = world.pay(10000)
    dispute = on_charge(world, payment, "dispute", amount=3000)
    decide(world, dispute, "lost")
    world.jump(DAY)
    decide(world, dispute, "won")

    assert listed(world, "/disputes", payment, "state") == [("overturned",)]
    assert shown(world, payment, *FIGURES) == (0, 0, 10000, 10000)
    assert movements(world, payment)[2:] == [("dispute_lost", 3000), ("dispute_overturned", 3000)]


@pytest.mark.parametrize(
    ("outcome", "posted"), [("won", []), ("open", [("dispute_opened", 10000)])]
)
def test_an_inquiry_moves_nothing_unless_it_becomes_a_dispute(world, outcome, posted):
    payment = world.pay(10000)
    before = world.balances()
    inquiry = on_charge(world, payment, "dispute", inquiry=True)

    assert listed(world, "/disputes", payment, "state") == [("inquiry",)]
    assert world.balances() == before
    decide(world, inquiry, outcome)
    assert listed(world, "/disputes", payment, "state") == [(outcome,)]
    assert movements(world, payment)[1:] == posted


def test_disputes_of_one_amount_on_one_payment_are_kept_apart(world):
    payment = world.pay(10000)
    first, second, _ = (on_charge(world, payment, "dispute", amount=2000) for _ in range(3))
    decide(world, second, "lost")
    decide(world, first, "won")

    assert listed(world, "/disputes", payment, "state") == [("won",), ("lost",), ("open",)]
    assert shown(world, payment, *FIGURES[:3]) == (2000, 2000, 8000)
    assert audit(world)[0] == []


@pytest.mark.parametrize(("refunded", "lost", "net"), [(0, 10400, -400), (10000, 10000, -10000)])
def test_net_can_be_negative(world, refunded, lost, net):
    payment = world.pay(10000)
    if refunded:
        refund(world, payment, refunded)
    decide(world, on_charge(world, payment, "dispute", amount=lost), "lost")

    assert shown(world, payment, *FIGURES) == (0, lost, net, 0)
    assert world.get("/ledger/balances").json()["equations"][0]["net"] == net
    assert audit(world)[0] == []
