"""Support starts from what a customer knows."""

import re
from datetime import UTC, datetime

import pytest

from tests.support import paying, shopping
from tests.support.console import signed_in, text_of
from tests.support.searching import derived_terms, stored_terms
from tests.support.subscribing import subscribe


def listed(person, path="/search", **query):
    """The payments that a page links to, in order."""
    answer = person.get(path, **query).raise_for_status()
    if answer.url.path.startswith("/console/payments/"):
        return [answer.url.path.rpartition("/")[2]]
    return re.findall(r'href="/console/payments/(pay_\w+)"', answer.text)


def opened(person, q):
    url = person.get("/search", q=q).url
    return url.params["id"] if url.path == "/console/customer" else url.path.rpartition("/")[2]


def travel(world, *moment):
    world.jump(datetime(*moment, tzinfo=UTC).timestamp() - world.loop.now() / 1000 - 1)


@pytest.mark.each_database
def test_a_payment_is_found_by_whatever_its_customer_knows(make_world):
    world = make_world(time_zone="Europe/Berlin", sandbox_webhooks="off")
    travel(world, 2027, 2, 2, 22, 30)
    other = world.pay(1234, currency="JPY", reference="INV00418", customer_id="bo")["id"]
    travel(world, 2027, 2, 2, 23, 30)
    ours = world.pay(
        123450,
        currency="EUR",
        reference="INV00417/Köln",
        customer_id="Zoë@Example.org",
        metadata={"email": "Ada.Lovelace@example.com"},
    )["id"]
    person = signed_in(world, "support")

    for q in (
        *("1234.50", "1234,5", "1.234,50 €", "€1,234.50", "EUR 1 234,50", "1'234.50 eur"),
        *("2027-02-03", "3.2.2027", "2/3/27", "3 Feb", "February 3rd, 2027", "today"),
        *("KÖLN", "inv00417", "417", "00417", "ada.lovelace@EXAMPLE.com", "lovel"),
        *("1234,50 on 3 feb visa ending in 4242", "zoë@example.org 1234.50", "**** 4242 köln"),
        *("köln 1234,50", "today Lovelace"),
    ):
        assert listed(person, q=q) == [ours], q
    for q in ("yesterday", "1234", "¥1,234", "1.234", "418", "BO 4242"):
        assert listed(person, q=q) == [other], q
    assert listed(person, q="4242") == [ours, other]
    for q in ("12.34", "1234.50 yesterday", "31.2.2027", "0", "%", "a\0b", "1 " * 150, "9" * 300):
        assert "Nothing found" in person.read("/search", q=q), q
    assert opened(person, "ZOË@example.ORG") == "Zoë@Example.org"
    assert "Zoë@Example.org" in person.read("/search", q="zoë@ex")
    assert opened(person, ours.upper()) == ours


def test_the_lists_filters_combine_and_keep_their_values_across_pages(make_world, monkeypatch):
    monkeypatch.setattr("payonce.web.console.handlers.PAGE_ROWS", 2)
    world = make_world(time_zone="Pacific/Auckland", sandbox_webhooks="off")
    early = world.pay(1250, description="mug")["id"]
    travel(world, 2027, 1, 20, 12)
    mugs = [world.pay(1250, description="Mug")["id"] for _ in range(3)][::-1]
    declined, _ = world.pay(1002, description="mug"), world.pay(1250)
    person, day = signed_in(world), {"from": "2027-01-21", "to": "2027-01-21"}

    first = person.get("/payments", q="MUG", amount="12,50", card="4242", **day)
    older = re.search(r'href="/console(/payments\?after[^"]*)">Older', first.text)[1]
    assert listed(person, f"/payments?{first.url.query.decode()}") == mugs[:2]
    assert listed(person, older.replace("&amp;", "&")) == mugs[2:]
    assert "21 Jan 2027, 01:00:00" in text_of(first)
    assert listed(person, "/payments", to="2027-01-20") == [early]
    assert listed(person, "/payments", q="mug", state="failed") == [declined["id"]]
    assert "No payment matches" in person.read("/payments", card="1111", to="9999-12-31")
    for query, advice in (
        ({"amount": "twelve"}, "Write the amount like"),
        ({"card": "42"}, "last four digits"),
        ({"from": "2027-02-30"}, "Write the first day like"),
        ({"from": "2027-02-02", "to": "2027-02-01"}, "after the last"),
    ):
        answer = person.get("/payments", q="mug", **query)
        assert (answer.status_code, advice in answer.text) == (400, True)
        assert 'value="mug"' in answer.text


def test_a_partial_capture_is_listed_and_found_as_what_was_captured(world):
    held = world.pay(64000, capture="manual", reference="stay")
    world.post(f"/payments/{held['id']}/capture", {"amount": 40000}).raise_for_status()
    world.pay(description="stay")
    person = signed_in(world)

    assert listed(person, q="400") == listed(person, q="640.00") == [held["id"]]
    assert "$400.00 of $640.00 held" in person.read("/payments")
    assert "$400.00, succeeded" in person.read("/search", q="stay")
    assert world.items("/payments", amount=40000) == []


@pytest.mark.each_database
def test_orders_plans_and_links_are_found_by_their_own_words(world):
    mug, card = shopping.product(world, 1999), shopping.wallet(world, 5000)
    order = shopping.check_out(world, shopping.order(world, mug), card)
    shipping = world.post(f"/orders/{order['id']}/ship", {"tracking": "1Z 999 AA1"})
    shipping.raise_for_status()
    plan = subscribe(world, reference="pro-77", metadata={"email": "cy@example.net"})
    link = paying.new_link(world, description="Deposit", customer_id="Dee")
    person = signed_in(world, "support")

    for q in ("1z999aa1", "1Z 999 AA1", "1Z9 99AA 1", "19,99"):
        assert f'/commerce/orders/{order["id"]}"' in person.get("/search", q=q).text, q
    for q in ("PRO 77", "cy@example.net"):
        assert f'/commerce/subscriptions/{plan["id"]}"' in person.get("/search", q=q).text, q
    assert link["id"] in person.read("/search", q="deposit")
    assert opened(person, "dee") == "Dee"
    assert stored_terms(world) == derived_terms(world)


def test_every_kind_of_id_leads_somewhere(world):
    payment = world.pay(customer_id="ada", save_method=True, payment_method="pm_card")
    world.webhook("charge.succeeded", payment, charge_id="ch_Stray")
    (case,), (method,) = world.items("/cases"), paying.methods_of(world)
    event = world.items("/events", payment_id=payment["id"])[0]
    lines = (
        "balance_transaction_id,reporting_category,currency,gross,fee,net,payment_intent_id\n"
        f"txn_1,charge,usd,10,0.3,9.7,{payment['provider_charge_id']}\n"
    )
    run = world.post("/reconciliation", lines.encode()).raise_for_status().json()
    link, mug, person = paying.new_link(world), shopping.product(world), signed_in(world)

    assert opened(person, "ch_Stray") == case["id"]
    assert opened(person, event["id"]) == opened(person, "txn_1") == payment["id"]
    assert opened(person, method["id"]) == method["id"]
    assert opened(person, method["provider_customer_id"]) == "ada"
    assert opened(person, run["id"]) == run["id"]
    assert opened(person, link["id"]) in ("ada", link["id"])
    assert f"{mug['id']} Product" in person.read("/search", q=mug["id"])


def test_a_reference_that_is_also_an_amount_hides_neither(world):
    named, priced = world.pay(reference="25")["id"], world.pay(2500)["id"]

    assert listed(signed_in(world), q="25") == [named, priced]


def test_a_long_run_of_mask_characters_finds_nothing(world):
    assert "Nothing found" in signed_in(world).read("/search", q="x" * 200)
