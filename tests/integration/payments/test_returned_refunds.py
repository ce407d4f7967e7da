"""What is owed after a refund comes back, when other things happen around it."""

import pytest

from tests.support.books import audit, decide, on_charge
from tests.support.console import signed_in


def play(world, payment, verb, **body):
    path = f"/sandbox/charges/{payment['provider_charge_id']}/{verb}"
    return world.post(path, body).raise_for_status().json()


def refund(world, payment, amount):
    return world.post("/refunds", {"payment_id": payment["id"], "amount": amount}).json()


def bounce(world, made):
    world.post(f"/sandbox/refunds/{made['provider_refund_id']}/return").raise_for_status()


def sync(world, payment):
    return world.post(f"/payments/{payment['id']}/sync").json()


@pytest.mark.parametrize("syncs_between", [False, True])
@pytest.mark.parametrize(("returned_first", "expected"), [(True, (300, 100)), (False, (500, 300))])
def test_the_books_do_not_depend_on_when_we_looked(
    quiet_world, syncs_between, returned_first, expected
):
    world = quiet_world
    payment = world.pay()
    ours = refund(world, payment, 300)
    happenings = [lambda: bounce(world, ours), lambda: play(world, payment, "refund", amount=200)]
    for happening in happenings if returned_first else reversed(happenings):
        happening()
        if syncs_between:
            sync(world, payment)
    now = sync(world, payment)

    assert (now["amount_refunded"], now["amount_owed"]) == expected


def test_a_debt_that_the_customer_has_charged_back_is_not_asked_for_again(quiet_world):
    world = quiet_world
    payment = world.pay()
    bounce(world, refund(world, payment, 1000))
    dispute = play(world, payment, "dispute")
    sync(world, payment)

    def cases_after(outcome):
        world.post(f"/sandbox/disputes/{dispute['id']}/decide", {"outcome": outcome})
        sync(world, payment)
        return [(case["state"], case["note"]) for case in world.items("/cases")]

    recovered = ("resolved", "The customer has it back through a chargeback. Do not pay it again.")
    assert cases_after("lost") == [recovered]
    assert cases_after("won") == [("open", None), recovered]


def test_a_debt_paid_in_the_dashboard_is_not_reissued(quiet_world):
    world = quiet_world
    payment = world.pay()
    ours = refund(world, payment, 300)
    bounce(world, ours)
    sync(world, payment)
    play(world, payment, "refund", amount=300)

    assert world.post(f"/refunds/{ours['id']}/reissue").json()["code"] == "refund_exceeds_payment"
    assert world.charges(payment)[0]["amount_refunded"] == 300


def test_a_refund_that_the_provider_rejects_makes_us_ask_why(quiet_world):
    payment = quiet_world.pay()
    play(quiet_world, payment, "refund", amount=600)

    assert refund(quiet_world, payment, 600)["state"] == "failed"
    assert quiet_world.reload(payment)["amount_refundable"] == 400


def owed_in_the_books(world):
    assert audit(world)[0] == []
    (currency,) = world.get("/report").json()["currencies"]
    assert currency["closes"]
    balances = world.balances()
    return -balances.get("refunds_owed", 0), -balances.get("refunds_cleared", 0)


def test_a_chargeback_takes_a_debt_off_the_books_until_it_is_overturned(world):
    payment = world.pay()
    bounce(world, refund(world, payment, 300))
    world.advance(2)
    assert owed_in_the_books(world) == (300, 0)

    dispute = on_charge(world, payment, "dispute", amount=299)
    decide(world, dispute, "lost")
    assert owed_in_the_books(world) == (1, 299)

    decide(world, dispute, "won")
    assert owed_in_the_books(world) == (300, 0)


def test_net_loses_a_returned_refund_once_when_a_chargeback_pays_it(world):
    payment = world.pay()
    bounce(world, refund(world, payment, 300))
    world.advance(2)
    dispute = on_charge(world, payment, "dispute", amount=300)

    def figures_after(outcome):
        decide(world, dispute, outcome)
        (equation,) = world.get("/ledger/balances").json()["equations"]
        figures = equation["cleared"], equation["net"]
        latest = world.items("/events", object_id=payment["id"])[0]["data"]
        for view in (world.reload(payment), latest):
            assert (view["amount_cleared"], view["net"]) == figures
        return figures

    assert figures_after("lost") == (300, 700)
    assert "$10.00 $3.00 $3.00 $3.00 $7.00" in signed_in(world).read()
    assert "cleared" in world.get("/report.csv").text
    assert figures_after("won") == (0, 700)


def test_a_debt_that_was_paid_elsewhere_leaves_the_books(world):
    bounce(world, refund(world, world.pay(), 300))
    world.advance(2)
    (case,) = world.items("/cases")
    resolution = {"name": "finance", "note": "By transfer.", "paid_elsewhere": True}
    world.post(f"/cases/{case['id']}/resolve", resolution).raise_for_status()

    assert owed_in_the_books(world) == (0, 300)
    (payment,) = world.items("/payments")
    assert (payment["net"], payment["amount_paid_elsewhere"]) == (1000, 300)
