"""The payment page, saved cards and renewals."""

import html
import json
import re
from urllib.parse import urlencode

import pytest

from tests.support.adyen_double import faults
from tests.support.adyen_world import RETURN_URL
from tests.support.books import DAY
from tests.support.paying import Tab, link_for, link_now, methods_of, new_link, remove
from tests.support.subscribing import paying, renewals, subscribe


def offered(tab):
    options = json.loads(re.search("data-options='([^']*)'", tab.response.text)[1])
    return [each["type"] for each in options["methods"]]


def visit_bank(tab, adyen, **options):
    url = html.unescape(re.search('id="bank"[^>]* href="([^"]*)"', tab.response.text)[1])
    result = adyen.books.authenticate(url, **options)
    return "?" + urlencode({"returned": 1, "redirectResult": result})


def save(shop, card):
    body = {"customer_id": "ada", "payment_method": card, "return_url": RETURN_URL}
    return shop.post("/payment-methods", body).raise_for_status().json()


def test_a_customer_is_declined_then_passes_3d_secure_and_pays_once(shop, adyen):
    link = new_link(shop)
    tab, other = Tab(shop, link), Tab(shop, link)
    assert (
        "script-src 'self' https://*.adyen.com" in tab.response.headers["content-security-policy"]
    )
    assert adyen.api_key not in tab.response.text

    assert tab.pay(adyen.drop_in(refusal=12)).says("not enough money")
    back = visit_bank(tab.pay(adyen.drop_in(challenges=True)), adyen)
    other.pay(adyen.drop_in())
    assert tab.load(back).load(back).says("Waiting for your bank")
    shop.deliver()

    assert tab.load().says("You paid $25.00")
    assert (adyen.books.taken(), len(adyen.received("details"))) == ([2500], 1)


def test_the_page_offers_only_methods_that_can_do_what_the_link_asks(shop, adyen):
    adyen.fail("methods", faults.bad_gateway)
    assert offered(Tab(shop, new_link(shop))) == ["scheme"]
    shop.jump(60)

    assert offered(Tab(shop, new_link(shop))) == ["scheme", "ideal"]
    assert offered(Tab(shop, new_link(shop, capture="manual"))) == ["scheme"]
    assert offered(Tab(shop, new_link(shop, save_method=True))) == ["scheme"]
    assert len(adyen.received("methods")) == 2


def test_the_page_takes_no_saved_token(shop, adyen):
    tab = Tab(shop, new_link(shop)).pay(f"{adyen.books.store('ada')}@ada")

    assert tab.says("Choose a payment method first")
    assert adyen.received("payments") == []


@pytest.mark.parametrize("shop_settings", [{"adyen_client_key": ""}])
def test_a_link_needs_the_client_key(shop):
    response = shop.post("/payment-links", shop.payment_body())

    assert (response.status_code, "adyen_client_key" in response.text) == (400, True)


def test_a_card_that_is_saved_at_a_link_renews_and_is_removed_at_adyen(shop, adyen):
    link = link_for(shop, customer_id="ada", save_method=True)
    tab = Tab(shop, link).pay(adyen.drop_in(challenges=True))
    shop.jump(120)
    assert tab.load(visit_bank(tab, adyen)).says("Payment method saved")
    assert shop.deliver() == ["unhandled_type"]
    ((shopper, card, _),) = adyen.books.tokens.values()
    card.challenges, method_id = False, link_now(shop, link, "saved_method_id")

    plan = subscribe(shop, method_id)
    shop.deliver()
    shop.jump(32 * DAY)
    shop.deliver()

    assert (renewals(shop, plan, "state"), adyen.books.taken()) == (["paid"] * 2, [1500] * 2)
    assert adyen.received("payments")[-1].params["shopperReference"] == shopper != "ada"
    adyen.fail("delete_token", faults.dropped)
    assert (remove(shop, method_id)["state"], adyen.books.tokens) == ("removed", {})


def test_a_token_in_a_webhook_counts_only_if_adyen_lists_it_for_that_payment(shop, adyen):
    fields = {"customer_id": "ada", "save_method": True, "return_url": RETURN_URL}
    payment = shop.pay(1000, adyen.drop_in(challenges=True), **fields)
    shopper = adyen.received("payments")[0].params["shopperReference"]
    other = adyen.books.store(shopper)
    adyen.books.authenticate(payment["next_action"]["url"], authorises_at_once=True)
    (item,) = adyen.new_items()
    item["additionalData"]["tokenization.storedPaymentMethodId"] = other

    shop.deliver([item])
    shop.deliver()

    (method,) = methods_of(shop)
    remove(shop, method["id"])
    assert list(adyen.books.tokens) == [other]


def test_a_card_is_saved_by_its_payment_or_after_a_challenge_and_not_if_refused(shop, adyen):
    shop.paid(customer_id="ada", save_method=True)
    assert save(shop, adyen.drop_in(refusal=6))["failure_reason"] == "expired_card"
    method = save(shop, adyen.drop_in(challenges=True))

    result = {"action_result": adyen.books.authenticate(method["next_action"]["url"])}
    shop.post(f"/payment-methods/{method['id']}/confirm", result).raise_for_status()

    assert [each["last4"] for each in methods_of(shop)] == ["1142"] * 2


def test_a_renewal_is_not_tried_again_against_mastercards_advice(shop, adyen):
    plan = subscribe(shop, save(shop, adyen.drop_in(brand="mc"))["id"])
    shop.deliver()
    ((_, card, _),) = adyen.books.tokens.values()
    card.refusal, card.advice = 2, "03 : Do not try again"

    for days in (32, 2, 3, 7):
        shop.jump(days * DAY)

    assert paying(shop, plan, 2)["failure_reason"] == "declined"
    assert len(adyen.received("payments")) == 3
