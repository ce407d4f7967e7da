"""Renewals charge a method that is attached to a Customer, while the customer is away."""

from tests.support.books import DAY
from tests.support.shopping import invalid
from tests.support.stripe_world import CHALLENGES, PAYS, REDIRECTS
from tests.support.subscribing import ask, renewals, subscribe, subscribing

CUSTOMER = "cus_Ada"


def test_each_period_is_charged_to_the_customers_saved_method(shop, stripe):
    stripe.intents.owners[PAYS] = CUSTOMER

    plan = subscribe(shop, PAYS, provider_customer_id=CUSTOMER, interval="week")
    shop.jump(7 * DAY)
    shop.advance(2)

    assert (shop.taken(), renewals(shop, plan, "state")) == ([1500, 1500], ["paid", "paid"])


def test_a_saved_method_that_redirects_is_charged_without_a_return_url(shop):
    plan = subscribe(shop, REDIRECTS, provider_customer_id=CUSTOMER, interval="week")
    shop.jump(7 * DAY)
    shop.advance(2)

    assert (shop.taken(), renewals(shop, plan, "state")) == ([1500, 1500], ["paid", "paid"])


def test_3d_secure_is_a_decline_that_a_new_method_mends(shop, stripe):
    plan = subscribe(shop, CHALLENGES, provider_customer_id=CUSTOMER)

    assert plan["state"] == "past_due"
    # Stripe itself declined it, which it does only when told that the customer is away.
    (charge,) = stripe.books.all("charge")
    assert charge["failure_code"] == "authentication_required"
    assert [intent["status"] for intent in stripe.books.all("payment_intent")] == ["canceled"]
    assert ask(shop, plan, "payment-method", payment_method=PAYS)["state"] == "active"
    assert shop.taken() == [1500]


def test_another_customers_method_is_not_charged(shop, stripe):
    stripe.intents.owners[PAYS] = "cus_Eve"

    assert subscribe(shop, PAYS, provider_customer_id=CUSTOMER)["state"] == "past_due"
    assert shop.taken() == []


def test_what_stripe_would_refuse_later_is_refused_now(shop):
    later = {"anchor_at": "2028-01-31T00:00:00Z"}
    assert "provider_customer_id" in invalid(subscribing(shop, PAYS, **later))
    later["provider_customer_id"] = CUSTOMER
    assert "payment_method" in invalid(subscribing(shop, "visa", **later))
    assert "0.50" in invalid(subscribing(shop, PAYS, amount=10, **later))
