"""Payment links and saved methods, as staff see and make them."""

import re

from tests.support import shopping
from tests.support.console import form_in, signed_in, text_of
from tests.support.paying import Tab, link_now, methods_of, new_link
from tests.support.subscribing import DECLINES, PAYS, after_a_trial, standing, subscribe

LINKS = "/commerce/payment_links"


def tab_at(world, page):
    return Tab(world, {"url": re.search(r"http://\S+/pay/\S+", text_of(page))[0]})


def test_a_link_is_made_once_paid_and_tied_to_its_payment_and_method(world):
    person = signed_in(world)
    form = person.open(LINKS, "new")
    typed = {"customer": "ada", "amount": "12,50", "currency": "eur", "save": "yes"}
    page = [person.send(form, description="<b>Repair</b>", **typed) for _ in range(2)][-1]
    tab_at(world, page).pay()

    (link,), (method,) = world.items("/payment-links"), methods_of(world)
    said = person.read(f"{LINKS}/{link['id']}")
    assert "€12.50 EUR completed" in said
    assert "/pay/" not in said
    assert "<b>Repair</b>" in person.read(LINKS)
    paid = person.get(f"/payments/{link['payment_id']}").text
    for here in (f"{LINKS}/{link['id']}", f"/commerce/payment_methods/{method['id']}"):
        assert f'href="/console{here}"' in paid
        assert signed_in(world, merchant="other").get(here).status_code == 404


def test_a_link_that_is_refused_keeps_its_form(world):
    person = signed_in(world)
    typed = {"customer": "ada", "amount": "12", "currency": "EUR", "description": "Repair"}
    for wrong in ({"currency": "EURO"}, {"days": "91"}, {"days": "x"}, {"customer": " "}):
        answer = person.do(LINKS, "new", **typed | wrong)
        assert (answer.status_code, form_in(answer)[1]["description"]) == (400, "Repair")
    assert world.items("/payment-links") == []


def test_a_link_that_is_paid_during_its_review_is_not_expired(world):
    person, unused, used = signed_in(world), new_link(world), new_link(world)
    review = person.open(f"{LINKS}/{used['id']}", "expire")
    Tab(world, used).pay()

    assert "Nothing was done." in text_of(person.send(review))
    assert "The link has expired." in text_of(person.do(f"{LINKS}/{unused['id']}", "expire"))
    assert [link_now(world, each, "state") for each in (used, unused)] == ["completed", "expired"]


def test_an_order_and_a_renewal_are_paid_at_links_that_staff_make(world):
    plan, order = after_a_trial(world, DECLINES), shopping.order(world, shopping.product(world))
    person, here = signed_in(world), f"/commerce/subscriptions/{plan['id']}"
    for page in (f"/commerce/orders/{order['id']}", here):
        tab_at(world, person.do(page, "link")).pay()
        assert "Payment links" in person.read(page)

    assert (shopping.now(world, order, "state"), *standing(world, plan, "state")) == (
        "paid",
        "active",
    )
    tab_at(world, person.do(here, "method-link")).pay()
    assert standing(world, plan, "payment_method") == (methods_of(world)[0]["id"],)


def test_removing_a_method_names_the_subscription_that_it_pays_for(world):
    body = {"customer_id": "ada", "payment_method": PAYS}
    method, person = shopping.made(world.post("/payment-methods", body)), signed_in(world)
    plan = subscribe(world, method["id"])
    assert method["id"] in person.get("/commerce/payment_methods").text

    review = person.open(f"/commerce/payment_methods/{method['id']}", "remove")

    assert f"{plan['id']} uses it, and cannot renew." in text_of(review)
    assert "The method was removed." in text_of(person.send(review))
    assert [each["id"] for each in methods_of(world, state="removed")] == [method["id"]]
