"""Payment links, saved wallets and subscriptions at PayPal."""

import html
import re

import pytest

from tests.support.books import DAY
from tests.support.paying import Tab, link_for, link_now, methods_of, new_link, remove
from tests.support.paypal_double import faults, orders
from tests.support.paypal_world import RETURN_URL
from tests.support.subscribing import paying, renewals, subscribe


def at_paypal(tab):
    """The id in the link that the page shows."""
    (url,) = re.findall(r'href="(https://www\.paypal\.invalid[^"]+)"', tab.response.text)
    return html.unescape(url).rpartition("=")[2]


def come_back(tab, url):
    assert url.startswith(tab.url)
    return tab.load(url.removeprefix(tab.url))


def saved_wallet(shop):
    tab = Tab(shop, link_for(shop, customer_id="ada", save_method=True)).pay("paypal")
    come_back(tab, shop.paypal.vault.approve(at_paypal(tab)))
    assert tab.says("Payment method saved")
    (method,) = methods_of(shop)
    return method


def test_two_tabs_of_a_link_lead_to_one_order_and_pay_once(shop, paypal):
    link = new_link(shop)
    first, second = Tab(shop, link), Tab(shop, link)
    assert first.says("Pay $25.00 with PayPal")
    assert "paypal" not in first.response.headers["content-security-policy"]

    first.pay("paypal"), second.pay("paypal")
    assert at_paypal(first) == at_paypal(second)
    back = paypal.orders.approve(at_paypal(first))

    assert all(come_back(tab, back).says("You paid $25.00") for tab in (first, second))
    assert (link_now(shop, link, "state"), shop.taken()) == ("completed", [2500])


def test_a_customer_tries_again_after_a_decline_and_an_old_order_never_pays(shop, paypal):
    tab = Tab(shop, new_link(shop)).pay("paypal")
    abandoned = at_paypal(tab)
    tab.press("abandon").pay("paypal")
    come_back(tab, paypal.orders.approve(at_paypal(tab), orders.REFUSED))
    assert tab.says("declined")

    shop.advance(5)
    tab.load().pay("paypal")
    paypal.orders.approve(abandoned)
    come_back(tab, paypal.orders.approve(at_paypal(tab)))
    shop.deliver()

    assert (tab.says("You paid"), shop.taken(), paypal.orders.holds()) == (True, [2500], [])


def test_a_page_takes_no_token_of_the_vault(shop, paypal):
    tab = Tab(shop, new_link(shop)).pay(paypal.vault.store()["id"])

    assert tab.says("Choose a payment method")
    assert paypal.orders.orders == {}


@pytest.mark.parametrize("is_slow", [False, True])
def test_a_payment_saves_its_wallet_even_if_the_token_comes_later(shop, paypal, is_slow):
    paypal.vault.is_slow = is_slow
    shop.approve(payment := shop.redirect(customer_id="ada", save_method=True))
    assert shop.act(payment, "confirm")["state"] == "succeeded"
    if is_slow:
        assert methods_of(shop) == []
        paypal.orders.finish_vaulting(payment["provider_charge_id"])
        shop.deliver()

    (method,) = methods_of(shop)
    again = shop.pay(700, customer_id="ada", payment_method=method["id"], off_session=True)

    assert (again["state"], shop.taken()) == ("succeeded", [1000, 700])


def test_a_wallet_is_saved_once_without_a_payment_though_answers_are_lost(shop, paypal):
    paypal.fail("setup.create", faults.dropped)
    paypal.fail("vault.create", faults.dropped)

    method = saved_wallet(shop)

    assert (method["state"], len(paypal.vault.setups), len(paypal.vault.tokens)) == ("active", 1, 1)
    assert remove(shop, method["id"])["state"] == "removed"
    assert paypal.vault.tokens == {}


def test_a_setup_that_nobody_approves_fails(shop):
    body = {"customer_id": "ada", "payment_method": "paypal", "return_url": RETURN_URL}
    method = shop.post("/payment-methods", body).json()
    assert (method["state"], method["next_action"]["type"]) == ("pending", "redirect_to_url")

    shop.jump(3700)

    assert shop.get(f"/payment-methods/{method['id']}").json()["state"] == "failed"


def test_a_subscription_renews_until_its_payer_cancels_at_paypal(shop, paypal):
    plan = subscribe(shop, saved_wallet(shop)["id"], customer_id="ada")
    shop.jump(31 * DAY)
    shop.advance(2)
    assert renewals(shop, plan, "state") == ["paid", "paid"]

    paypal.vault.tokens.clear()
    for days in (31, 2, 4):
        shop.jump(days * DAY)

    last = renewals(shop, plan)[-1]
    assert paying(shop, plan, last["period"])["failure_reason"] == "revocation_of_authorization"
    assert (len(shop.taken()), len(paypal.received("order.create"))) == (2, 3)
