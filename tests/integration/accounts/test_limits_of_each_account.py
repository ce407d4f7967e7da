"""Each route uses the account that will move the money, and that account's limits.

PayPal takes no NGN, and only whole forints. The sandbox takes anything.
"""

import pytest

from tests.support import shopping, subscribing
from tests.support.accounts import route_of, taken, way
from tests.support.shopping import invalid, made

pytestmark = pytest.mark.sqlite


def checking_out(world, order, *wallets, **fields):
    _, path, body = shopping.checkout_request(world, order, *wallets)
    return world.post(path, body | fields)


def save(world, account):
    body = {"customer_id": "ada", **way("normal", account)}
    return made(world.post("/payment-methods", body))


def in_vault(paypal):
    return {"provider_account": "wallet", "payment_method": paypal.vault.store()["id"]}


def test_a_checkout_fails_over_and_saves_its_method_where_it_paid(both):
    order = shopping.order(both, shopping.product(both), customer_id="ada")
    how = {"payment_method": "pm_sandbox_down", "fallbacks": [way("normal")], "save_method": True}

    assert made(checking_out(both, order, **how), 200)["state"] == "paid"

    payment = shopping.payment_of(both, order)
    assert [account for account, _ in route_of(payment)] == ["default", "backup"]
    assert taken(both, payment) == [("backup", 1000)]
    assert [each["provider_account"] for each in both.items("/payment-methods")] == ["backup"]


def test_a_wrong_account_is_refused_by_each_route(both):
    order = shopping.order(both, shopping.product(both), customer_id="ada")
    plan, method = subscribing.subscribe(both), save(both, "backup")["id"]
    for fields, cause in (
        (way("normal", "other"), "one of default, backup"),
        ({"provider_account": "default", "payment_method": method}, "works only there"),
    ):
        assert cause in invalid(checking_out(both, order, **fields))
        assert cause in invalid(subscribing.subscribing(both, **fields))
        assert cause in invalid(both.post(f"/subscriptions/{plan['id']}/payment-method", fields))
    assert "one of" in invalid(checking_out(both, order, fallbacks=[way("normal", "other")]))
    assert "once" in invalid(checking_out(both, order, fallbacks=[way("normal", "default")]))
    body = {"customer_id": "ada", **way("normal", "other")}
    assert "one of" in invalid(both.post("/payment-methods", body))
    assert shopping.now(both, order, "state", "payment_id") == ("open", None)


@pytest.mark.parametrize("is_fallback", [False, True])
def test_the_cards_part_and_its_refund_fit_the_account(with_paypal, paypal, is_fallback):
    world, how = with_paypal, in_vault(paypal)
    if is_fallback:
        how = {"payment_method": "pm_sandbox_down", "fallbacks": [how]}
    mug = shopping.product(world, 1000, currency="HUF")
    order = shopping.order(world, mug, quantity=2)

    made(checking_out(world, order, shopping.wallet(world, 750, currency="HUF"), **how), 200)
    made(shopping.returning(world, order, mug))

    payment = shopping.payment_of(world, order)
    assert (payment["provider_account"], payment["amount"]) == ("wallet", 1300)
    assert payment["amount_refunded"] == 600


def test_a_fallback_that_could_not_pay_is_refused_at_checkout(with_paypal, paypal):
    order = shopping.order(with_paypal, shopping.product(with_paypal, currency="NGN"))

    assert "NGN" in invalid(checking_out(with_paypal, order, fallbacks=[in_vault(paypal)]))
    assert with_paypal.items("/payments") == []


def test_a_subscription_is_held_to_the_limits_of_its_own_account(with_paypal, paypal):
    world, odd = with_paypal, {"amount": 1050, "currency": "HUF"}
    assert "HUF" in invalid(subscribing.subscribing(world, **in_vault(paypal), **odd))

    at_paypal = subscribing.subscribe(world, **in_vault(paypal), amount=1000, currency="HUF")
    path = f"/subscriptions/{at_paypal['id']}"
    assert (at_paypal["provider_account"], world.taken()) == ("wallet", [1000])
    assert "HUF" in invalid(world.post(f"{path}/change", {"amount": 1050, "when": "now"}))
    world.jump(86_400)
    subscribing.ask(world, at_paypal, "change", amount=2000, when="now")
    assert world.taken() == [1000, 900]

    elsewhere = subscribing.subscribe(world, **odd)
    path = f"/subscriptions/{elsewhere['id']}/payment-method"
    assert "HUF" in invalid(world.post(path, in_vault(paypal)))
    assert subscribing.standing(world, elsewhere, "provider_account") == ("default",)


def test_a_subscription_goes_where_its_method_is(both):
    def give(**fields):
        given = subscribing.ask(both, plan, "payment-method", **fields)
        return given["provider_account"], given["provider_customer_id"]

    plan = subscribing.subscribe(both, save(both, "backup")["id"], interval="day")

    assert plan["provider_account"] == "backup"
    assert give(payment_method="pm_1") == ("backup", None)
    assert give(payment_method="pm_2", provider_customer_id="cus_2") == ("default", "cus_2")
    assert give(payment_method="pm_3") == ("default", "cus_2")
    assert give(payment_method="pm_4", provider_account="backup") == ("backup", None)
    both.jump(86_400)
    assert [each["provider_account"] for each in both.items("/payments")] == ["backup"] * 2


def test_a_renewal_does_not_fall_back_on_an_account_that_cannot_take_it(with_paypal, paypal):
    world = with_paypal
    save(world, "spare")
    body = {"customer_id": "ada", "provider_account": "wallet", "payment_method": "paypal"}
    newest = made(world.post("/payment-methods", body | {"return_url": "https://shop.example"}))
    paypal.vault.approve(newest["next_action"]["url"].rpartition("=")[2])
    assert made(world.post(f"/payment-methods/{newest['id']}/confirm"), 200)["state"] == "active"

    subscribing.subscribe(world, "pm_sandbox_down", currency="NGN")

    (payment,) = world.items("/payments")
    assert [account for account, _ in route_of(payment)] == ["default", "spare"]
