"""Erasing a customer whose payments are at Stripe."""

from tests.support import settlements
from tests.support.erasing import erase, places_of
from tests.support.stripe_double import faults

ADA = "zqx-ada"


def test_nothing_that_stripe_says_afterwards_brings_them_back(shop, stripe):
    paid = shop.pay(customer_id=ADA, reference="zqx-1", description="zqx", save_method=True)
    intent = shop.intent(paid)
    words = "zqx", intent["customer"], intent["payment_method"]

    assert erase(shop, ADA)["completed_at"]
    assert stripe.books.get("payment_method", intent["payment_method"])["customer"] is None
    shop.deliver()
    assert shop.act(paid, "refund")["state"] == "refunded"
    shop.act(paid, "sync")
    shop.deliver()
    assert settlements.counts(settlements.pull(shop)) == {"matched": 2}
    shop.jump(7200)

    assert places_of(shop, *words) == set()


def test_an_unread_event_is_kept_without_its_contents_and_still_applied(shop, stripe):
    paid = shop.pay(customer_id=ADA, reference="zqx-1")
    erase(shop, ADA)
    stripe.new_events()
    stripe.disputes.open(paid["provider_charge_id"])
    event = stripe.new_events()[0] | {"api_version": "2020-08-27"}
    event["data"]["object"]["evidence"] = {"customer_name": "zqx"}
    stripe.fail("dispute.retrieve", faults.bad_gateway)

    assert shop.run(shop.begin_webhook(event)).status_code == 503
    assert places_of(shop, "zqx") == set()
    shop.jump(61)
    assert len(shop.items("/disputes")) == 1
