"""A payment link, when its merchant has several provider accounts."""

import re

import pytest

from payonce.providers.vault import VaultUnavailable
from tests.support import shopping, subscribing
from tests.support.accounts import config_with, taken, way
from tests.support.paying import (
    CHALLENGES,
    DECLINES,
    Tab,
    link_for,
    link_now,
    methods_of,
    new_link,
    way_at,
)
from tests.support.stripe_double.double import StripeDouble
from tests.support.stripe_world import StripeWorld

pytestmark = pytest.mark.sqlite
DOWN = "pm_sandbox_down"
REROUTED = "The form below uses another payment service."


def attempts(world):
    return [(p["provider_account"], p["state"]) for p in reversed(world.items("/payments"))]


def at_paypal(tab):
    return re.search(r'=(\w+)">Continue to PayPal', tab.response.text)[1]


def come_back(tab, address):
    return tab.load(f"?{address.partition('?')[2]}")


def test_two_card_forms_are_one_and_an_outage_brings_the_other(both):
    tab = Tab(both, new_link(both))
    assert tab.choices == {}

    tab.pay(DOWN)
    assert tab.says("could not be reached. Nothing was charged")
    assert tab.says(REROUTED)
    assert "backup" not in tab.response.text

    assert tab.pay(CHALLENGES).press("pass").says("You paid $25.00")
    assert attempts(both) == [("default", "failed"), ("backup", "succeeded")]
    assert taken(both, both.items("/payments")[0]) == [("backup", 2500)]


def test_a_decline_stays_at_its_account(both):
    tab = Tab(both, new_link(both)).pay(DECLINES)

    assert not tab.says(REROUTED)
    tab.pay()
    assert attempts(both) == [("default", "failed"), ("default", "succeeded")]


def test_once_each_account_has_failed_they_take_turns(both):
    tab = Tab(both, new_link(both)).pay(DOWN).pay(DOWN)

    assert not tab.says(REROUTED)
    tab.pay()
    assert [account for account, _ in attempts(both)] == ["default", "backup", "default"]


def test_a_lost_answer_offers_no_other_account(both):
    link = new_link(both)
    tab, other = Tab(both, link), Tab(both, link)
    assert tab.pay("pm_sandbox_late").says("Waiting for your bank")

    other.way, other.next_attempt = way_at(both, "backup"), 2
    other.pay()
    both.idle(60)

    assert attempts(both) == [("default", "succeeded")]


def test_an_account_that_is_known_to_be_down_is_offered_last(both):
    link = new_link(both)
    for _ in range(2):
        both.pay(payment_method=DOWN, fallbacks=[way("normal")])

    assert Tab(both, link).way == way_at(both, "backup")
    both.idle(31)
    assert Tab(both, link).way == way_at(both, "default")


@pytest.mark.parametrize("call", ["create_customer", "set_up"])
def test_a_method_is_saved_at_the_next_account_if_the_first_cannot_be_asked(both, call):
    async def refuse(*arguments):
        raise VaultUnavailable("it is down")

    plan = subscribing.subscribe(both, None, trial_days=1)
    setattr(both.provider(), call, refuse)
    tab = Tab(both, link_for(both, subscription_id=plan["id"])).pay()

    assert tab.says(REROUTED)
    assert tab.pay().says("Payment method saved")
    assert [each["provider_account"] for each in methods_of(both)] == ["backup"]
    both.jump(86_400)
    assert subscribing.standing(both, plan, "provider_account") == ("backup",)
    assert attempts(both) == [("backup", "succeeded")]


def test_a_customer_chooses_paypal_for_an_order_and_comes_back_to_it(with_paypal, paypal):
    world = with_paypal
    order = shopping.order(world, shopping.product(world))
    tab = Tab(world, link_for(world, order_id=order["id"]))
    assert list(tab.choices) == ["Card", "PayPal"]
    assert not re.search("wallet|spare", tab.response.text)

    tab.choose("PayPal").pay("paypal")
    assert tab.choices == {}
    come_back(tab, paypal.orders.approve(at_paypal(tab)))

    assert tab.says("You paid $10.00")
    assert (shopping.now(world, order, "state"), world.taken()) == ("paid", [1000])


def test_a_renewal_that_is_paid_at_another_account_moves_its_subscription(with_paypal, paypal):
    world = with_paypal
    plan = subscribing.after_a_trial(world, DECLINES, provider_customer_id="cus_at_default")
    (renewal_id,) = subscribing.renewals(world, plan, "id")
    tab = Tab(world, link_for(world, renewal_id=renewal_id)).choose("PayPal").pay("paypal")

    come_back(tab, paypal.orders.approve(at_paypal(tab)))

    names = "state", "provider_account", "provider_customer_id"
    assert subscribing.standing(world, plan, *names) == ("active", "wallet", None)


def test_after_an_outage_a_card_is_asked_for_again_before_paypal(with_paypal):
    tab = Tab(with_paypal, new_link(with_paypal)).pay(DOWN)

    assert (list(tab.choices), tab.way) == (["Card", "PayPal"], way_at(with_paypal, "spare"))
    assert list(tab.pay(DOWN).choices) == ["PayPal", "Card"]
    assert tab.says("Pay $25.00 with PayPal")


@pytest.mark.parametrize(("amount", "currency"), [(2500, "NGN"), (1050, "HUF")])
def test_an_account_that_cannot_take_the_amount_is_not_offered(with_paypal, amount, currency):
    world = with_paypal
    plan = subscribing.subscribe(world, None, trial_days=1, amount=amount, currency=currency)
    links = new_link(world, amount, currency=currency), link_for(world, subscription_id=plan["id"])

    for link in links:
        tab = Tab(world, link)
        assert tab.choices == {}
        tab.way = way_at(world, "wallet")
        assert tab.pay("paypal").says("Choose a payment method")
        assert link_now(world, link, "attempts") == 0


def test_a_page_loads_only_the_chosen_providers_scripts(tmp_path):
    """And a link that the preferred account cannot take is offered at the other."""
    with StripeDouble() as stripe:
        settings = {
            "config": config_with(tmp_path, backup={}),
            "stripe_publishable_key": "pk_test_1",
        }
        world = StripeWorld(f"sqlite:///{tmp_path}/payonce.db", stripe, **settings)
        try:
            usual, tiny = (Tab(world, new_link(world, amount)) for amount in (2500, 5))
            for tab, is_stripe in ((usual, True), (tiny, False)):
                policy = tab.response.headers["content-security-policy"]
                assert ("stripe.com" in policy, "<script" in tab.response.text) == (is_stripe,) * 2
            assert usual.pay().says("Choose a payment method")
            assert tiny.pay().says("You paid $0.05")
        finally:
            world.close()
