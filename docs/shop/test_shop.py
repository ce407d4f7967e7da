from uuid import uuid4

import httpx
import pytest


@pytest.fixture
def browser(shop):
    with httpx.Client(base_url=shop.url, trust_env=False, timeout=60) as client:
        yield client


def new_form():
    return {"id": str(uuid4()), "customer": "ada"}


def test_an_order_is_charged_and_shipped_once_whatever_goes_wrong(payonce_server, shop, browser):
    payonce_server.lose_reply("/payment-links")
    payonce_server.repeat_deliveries()
    payonce_server.reorder_deliveries()
    form = new_form()

    for _click in range(2):
        link_url = browser.post("/orders", data=form).headers["location"]
        payonce_server.pay_link(link_url, "dropped")

    payonce_server.assert_no_double_charge()
    assert shop.shipped == [form["id"]]


def test_a_declined_card_ships_nothing_and_neither_does_a_forgery(payonce_server, shop, browser):
    form = new_form()

    payonce_server.pay_link(browser.post("/orders", data=form).headers["location"], "decline")
    payonce_server.advance(days=2)
    forged = {"type": "payment_link.completed", "data": {"reference": form["id"]}}

    assert browser.post("/webhooks", json=forged).status_code == 400
    assert shop.shipped == []


def test_a_member_who_joins_in_two_tabs_pays_once_a_month(payonce_server, shop, browser):
    payonce_server.reorder_deliveries()
    for _tab in range(2):
        payonce_server.pay_link(browser.post("/members", data=new_form()).headers["location"])

    now = payonce_server.advance(days=14 + 70)
    shop.now = lambda: now

    payonce_server.assert_no_double_charge()
    assert [each.amount_captured for each in payonce_server.client.payments.list()] == [1500] * 3
    assert "is a member until" in browser.get("/members/ada").text


def test_a_member_who_never_gives_a_card_lapses(payonce_server, shop, browser):
    browser.post("/members", data=new_form())

    now = payonce_server.advance(days=30)
    shop.now = lambda: now

    assert shop.membership_of("ada").state == "lapsed"
    assert "is not a member" in browser.get("/members/ada").text


def test_a_customer_may_go_back_and_join_under_another_name(browser):
    form = new_form()
    browser.post("/members", data=form)

    assert browser.post("/members", data=form | {"customer": "bob"}).status_code == 303
