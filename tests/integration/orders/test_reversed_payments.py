"""An order whose payment goes back without a return: by a direct refund or a chargeback."""

import pytest

from tests.support.books import at_provider, decide, on_charge, refund, refusal, script, send_back
from tests.support.console import signed_in
from tests.support.shopping import (
    cancel,
    check_out,
    made,
    now,
    order,
    payment_of,
    product,
    returning,
    wallet,
)


def ship(world, paid):
    return world.post(f"/orders/{paid['id']}/ship")


def charge_back(world, payment, **body):
    dispute = on_charge(world, payment, "dispute", **body)
    decide(world, dispute, "lost")
    return dispute


WAYS = {
    "refund": lambda world, payment: made(refund(world, payment, payment["amount"])),
    "dashboard": lambda world, payment: on_charge(
        world, payment, "refund", amount=payment["amount"]
    ),
    "chargeback": charge_back,
    "both": lambda world, payment: (
        made(refund(world, payment, 100)),
        charge_back(world, payment, amount=payment["amount"] - 100),
    ),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("credit", [0, 400])
def test_an_order_whose_payment_went_back_shows_it_and_does_not_ship(shop, way, credit):
    wallets = [wallet(shop, credit)] if credit else []
    paid = check_out(shop, order(shop, product(shop)), *wallets)

    WAYS[way](shop, payment_of(shop, paid))

    assert refusal(ship(shop, paid)) == "illegal_transition"
    told = shop.items("/events", object_id=paid["id"])[0]["data"]
    assert told["amount_repaid"] == now(shop, paid, "amount_repaid") == 1000 - credit
    page = signed_in(shop).read(f"/commerce/orders/{paid['id']}")
    assert f"{(1000 - credit) // 100}.00 went back" in page
    assert "This order cannot ship" in page

    refunds = shop.items("/refunds")
    assert cancel(shop, paid)["state"] == "completed"
    assert (now(shop, paid, "amount_repaid"), shop.items("/refunds")) == (1000, refunds)
    assert [now(shop, each, "balance") for each in wallets] == [credit] * len(wallets)


def test_an_order_ships_after_a_partial_refund(shop):
    paid = check_out(shop, order(shop, product(shop)))
    made(refund(shop, payment_of(shop, paid), 999))

    assert made(ship(shop, paid), 200)["state"] == "shipped"
    assert now(shop, paid, "amount_repaid") == 999


def test_a_full_refund_stops_shipping_while_it_is_pending_and_after_it_comes_back(shop):
    paid = check_out(shop, order(shop, product(shop)))
    script(shop, payment_of(shop, paid), "refund", "pending")
    pending = made(refund(shop, payment_of(shop, paid), 1000))
    assert (pending["state"], ship(shop, paid).status_code) == ("pending", 409)

    shop.advance(5)
    send_back(shop, pending)

    assert (now(shop, paid, "amount_repaid"), ship(shop, paid).status_code) == (0, 409)


def test_an_order_ships_after_a_full_refund_that_failed(shop):
    paid = check_out(shop, order(shop, product(shop)))
    script(shop, payment_of(shop, paid), "refund", "decline")

    assert made(refund(shop, payment_of(shop, paid), 1000))["state"] == "failed"
    assert ship(shop, paid).status_code == 200


@pytest.mark.parametrize("outcomes", [["won"], ["lost", "won"]])
def test_a_disputed_order_ships_only_once_the_dispute_is_won(shop, outcomes):
    paid = check_out(shop, order(shop, product(shop)))
    dispute = on_charge(shop, payment_of(shop, paid), "dispute")

    for outcome in outcomes:
        assert refusal(ship(shop, paid)) == "illegal_transition"
        decide(shop, dispute, outcome)

    assert (now(shop, paid, "amount_repaid"), ship(shop, paid).status_code) == (0, 200)


def test_what_is_kept_ships_when_returns_have_repaid_the_whole_card(shop):
    item = product(shop)
    paid = check_out(shop, order(shop, item, quantity=2), wallet(shop, 1999))
    made(returning(shop, paid, item))

    assert at_provider(shop, payment_of(shop, paid)) == (1, 1)
    assert ship(shop, paid).status_code == 200


def test_an_order_that_has_shipped_is_delivered_after_a_chargeback(shop):
    paid = check_out(shop, order(shop, product(shop)))
    made(ship(shop, paid), 200)
    charge_back(shop, payment_of(shop, paid))

    assert shop.post(f"/orders/{paid['id']}/deliver").status_code == 200


@pytest.mark.parametrize("is_decided", [True, False])
@pytest.mark.parametrize("noun", ["return", "cancellation"])
def test_what_the_card_got_back_twice_is_withheld_from_wallets_until_it_is_won(
    shop, noun, is_decided
):
    item, credit = product(shop), wallet(shop, 400)
    paid = check_out(shop, order(shop, item), credit)
    payment = payment_of(shop, paid)
    made(refund(shop, payment, 250))
    dispute = on_charge(shop, payment, "dispute", amount=600)
    if is_decided:
        decide(shop, dispute, "lost")

    repaid = made(returning(shop, paid, item)) if noun == "return" else cancel(shop, paid)

    assert (now(shop, credit, "balance"), now(shop, paid, "amount_withheld")) == (150, 250)
    assert now(shop, paid, "amount_repaid") == (1000 if is_decided else 400)

    decide(shop, dispute, "won")
    shop.advance(5)

    assert (now(shop, credit, "balance"), at_provider(shop, payment)) == (400, (600, 600))
    assert now(shop, paid, "amount_repaid", "amount_withheld") == (1000, 0)
    assert now(shop, repaid, "state", "amount") == ("completed", 1000)
