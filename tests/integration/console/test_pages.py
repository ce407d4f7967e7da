"""What the pages say, and what it costs the database to say it."""

import re
from contextlib import closing

import pytest

from payonce.db import sqlite
from payonce.db.sqlite import connect
from payonce.payments import charged, daily_sums, queries
from payonce.web.console.diagram import draw
from payonce.web.console.formats import money, plural
from payonce_model.core.money import EXPONENTS, Money
from payonce_model.lifecycles import PAYMENT
from tests.support import shopping, subscribing
from tests.support.console import bounced_refund, signed_in
from tests.support.paying import new_link
from tests.support.receivers import StubNetwork, answering


def test_amounts_keep_every_digit_that_iso_4217_gives_them():
    shown = [money(1234567, code) for code in ("USD", "JPY", "CAD", "IQD")]
    assert shown == ["$12,345.67", "¥1,234,567", "CA$12,345.67", "IQD\N{NO-BREAK SPACE}1,234.567"]
    assert money(-5, "EUR") == "\N{MINUS SIGN}€0.05"
    for code in EXPONENTS:
        digits = re.search(r"\d[\d,.]*$", money(10**18 + 1, code))[0]
        assert digits.replace(",", "") == Money(10**18 + 1, code).major


def test_a_count_has_its_plural():
    counts = [plural(1, "wallet entry"), plural(2, "wallet entry"), plural(1000, "day")]
    assert counts == ["1 wallet entry", "2 wallet entries", "1,000 days"]


@pytest.mark.each_database
def test_one_search_finds_a_payment_by_any_of_its_names(world):
    made, person = (
        bounced_refund(world, reference="order 7", customer_id="../a?b"),
        signed_in(world),
    )
    payment, here = made.payment, f"/payments/{made.payment['id']}"
    key = re.search(r"Idempotency key (\S+)", person.read(here))[1]
    for name in (
        f" {payment['id']} ",
        "order 7",
        key,
        payment["provider_charge_id"],
        made.refund["id"],
    ):
        assert person.get("/search", q=name).url.path == f"/console{here}"
    said = person.read("/search", q="../a?b")
    assert "This customer was charged once, for $10.00. $4.00 was refunded." in said
    assert "$4.00 of that came back from their bank, and is still owed to them." in said
    world.pay(reference="../a?b")
    assert "3 results" in person.read("/search", q="../a?b")


def test_the_sentence_counts_every_page_and_says_when_it_stops(make_world, monkeypatch):
    world = make_world(risk_max_attempts=0, sandbox_webhooks="off")
    for number in range(1, 53):
        world.pay(number * 100, customer_id="c")
    world.pay(500, customer_id="c", currency="JPY")
    world.pay(102, customer_id="c")
    person = signed_in(world)
    said = person.read("/customer", id="c")
    assert "was charged 53 times, for ¥500 and $1,378.00 in all. 1 payment ended unpaid." in said
    assert "No two of their charges look alike." in said
    older = re.search(r"after=(\w+)[^>]*>Older", person.get("/customer", id="c").text)[1]
    assert person.read("/customer", id="c", after=older).count("succeeded") == 4
    for module in (charged, queries):
        monkeypatch.setattr(module, "MAX_HISTORY", 3)
    said = person.read("/customer", id="c")
    assert "In their latest 3 payments, this customer was charged twice" in said


def test_an_unknown_outcome_is_never_called_uncharged(quiet_world):
    world, person = quiet_world, signed_in(quiet_world)
    world.pay(1008, customer_id="c")
    said = person.read("/customer", id="c")
    assert "has no confirmed charge, but the outcome of 1 payment is not known yet." in said
    world.advance(20)
    world.pay(1008, customer_id="c")
    said = person.read("/customer", id="c")
    assert "was charged once, for $10.08, but the outcome of 1 payment is not known yet." in said
    assert "$10.08 twice, 20 seconds apart" in said


def test_a_second_charge_at_the_provider_is_in_the_sentence(world):
    payment = world.pay(customer_id="c")
    assert world.webhook("charge.succeeded", payment, charge_id="ch_second") == "conflict"
    said = signed_in(world).read("/customer", id="c")
    assert "charged once, for $10.00, but the provider reports 1 other charge." in said


def test_a_pending_refund_is_not_called_refunded(quiet_world):
    world = quiet_world
    payment, slow = world.pay(customer_id="c"), {"operation": "refund", "behaviour": "pending"}
    world.post(f"/sandbox/charges/{payment['provider_charge_id']}/script", slow)
    world.post(f"/payments/{payment['id']}/refund")
    said = signed_in(world).read("/customer", id="c")
    assert "for $10.00. $10.00 is being refunded, which is not confirmed yet." in said


def test_declines_and_purchases_on_other_days_are_no_look_alikes(world):
    for amount in (1002, 1002, 1000):
        world.pay(amount, customer_id="c")
    world.jump(25 * 3600)
    world.pay(1000, customer_id="c")
    assert "No two of their charges look alike." in signed_in(world).read("/customer", id="c")
    latest = world.items("/payments")[0]["id"]
    assert "No two of their charges look alike." in signed_in(world).read(f"/payments/{latest}")


def test_the_timeline_and_the_diagram_tell_what_happened(world):
    body = world.payment_body(1005)
    (payment, *_) = (world.post("/payments", body, key="k").json() for _ in range(3))
    world.advance(5)
    world.webhook("charge.requires_action", world.reload(payment))
    person, here = signed_in(world), f"/payments/{payment['id']}"
    story = (
        "The payment was requested.*The provider was asked to charge.*The provider did not answer"
        ".*repeated twice.*A webhook arrived, and was applied.*The customer was charged"
        ".*A webhook arrived out of order.*Old news from the provider was ignored"
    )
    assert re.search(story, person.read(here))
    taken = re.findall(r'class="taken"><title>(.*?)</title>', person.get(here).text)
    assert taken == ["created → processing", "processing → succeeded"]


def test_a_payments_page_names_its_provider_and_mode(world):
    assert "Provider sandbox test" in signed_in(world).read(f"/payments/{world.pay()['id']}")


def test_the_diagram_has_every_edge_and_no_overlapping_states():
    diagram = draw(PAYMENT, [])
    assert [(a.source, a.dest) for a in diagram.arrows] == [
        (e.source, e.dest) for e in PAYMENT.edges
    ]
    for node in diagram.nodes:
        assert node.width / 2 <= node.x <= diagram.width - node.width / 2
        beside = (other for other in diagram.nodes if other.y == node.y and other is not node)
        assert all(abs(other.x - node.x) > (other.width + node.width) / 2 for other in beside)


@pytest.mark.each_database
def test_the_overview_keeps_up_with_the_ledger(world, monkeypatch):
    monkeypatch.setattr(daily_sums, "BLOCK_POSTINGS", 3)
    person = signed_in(world)
    for _ in range(2):
        bounced_refund(world)
        world.advance(11)
        (books,) = world.get("/ledger/balances").json()["equations"]
        names = ("captured", "refunded", "charged_back", "net", "fees", "disputed", "owed")
        assert " ".join(money(books[name], "USD") for name in names) in person.read()
    assert "15 Jan: captured $20.00, refunded $8.00" in person.read()
    assert "Open cases 2" in person.read()


def test_the_overview_shows_what_is_stuck_and_what_fails(make_world, monkeypatch):
    async def unreachable(*arguments):
        raise ConnectionError

    network = StubNetwork(monkeypatch)
    network.answers["/hook"] = answering(500)
    world = make_world(sandbox_webhooks="off")
    world.post("/endpoints", {"url": "https://shop.example/hook"}).raise_for_status()
    for method in ("send", "look_up"):
        monkeypatch.setattr(type(world.provider()), method, unreachable)
    payment, person = world.pay(), signed_in(world)
    assert "Stuck payments 0" in person.read()
    world.jump(16 * 60)
    said = person.read()
    for expected in (
        "Stuck payments 1",
        payment["id"],
        "Failing endpoints 1",
        "/hook bad status 500",
    ):
        assert expected in said
    assert "shop.example" not in signed_in(world, "support").read()
    network.answers["/hook"] = answering(200)
    world.jump(3600)
    assert "Failing endpoints 0" in person.read()


@pytest.mark.sqlite
def test_no_page_reads_all_of_a_growing_table(world, monkeypatch):
    """SQLite is given fixed statistics, so these are the plans at any size."""
    made, person, asked = bounced_refund(world, customer_id="c"), signed_in(world), []
    listed = (
        "balance_transaction_id,reporting_category,currency,gross,fee,net,payment_intent_id,"
        f"automatic_payout_id\ntxn_1,charge,usd,10,0.3,9.7,{made.payment['provider_charge_id']},po_1"
    )
    world.post("/reconciliation", listed.encode() + b"\n").raise_for_status()
    card = shopping.wallet(world, 500)
    order = shopping.check_out(world, shopping.order(world, shopping.product(world)), card)
    read_all = sqlite.SqliteDatabase._read_all

    def watched(database, sql, values):
        # A merchant has a handful of endpoints, and a few sums for thousands of postings.
        if "FROM endpoints" not in sql and "FROM daily_sums" not in sql:
            asked.append((sql, values))
        return read_all(database, sql, values)

    monkeypatch.setattr(sqlite.SqliteDatabase, "_read_all", watched)
    for path in (
        "",
        "/payments",
        "/payments?state=failed",
        f"/payments/{made.payment['id']}",
        "/customer?id=c",
        "/payments?q=c+10,00+today&state=succeeded&card=4242",
        "/payments?from=2027-01-01&to=2027-01-20",
        "/search?q=x",
        "/search?q=none+such",
        "/cases",
        "/cases?state=all&kind=overdue",
        f"/cases/{made.case['id']}",
        "/reconciliation",
        "/payouts",
        "/commerce/orders",
        "/commerce/orders?customer=c",
        f"/commerce/orders/{order['id']}",
        "/commerce/wallets?state=active",
        f"/commerce/wallets/{card['id']}",
    ):
        person.read(path)
    assert any("payouts.batch =" in sql for sql, _ in asked)
    with closing(connect(world.service.database.path)) as connection:
        for sql, values in asked:
            for *_, step in connection.execute(f"EXPLAIN QUERY PLAN {sql}", values):
                walk = r"SCAN (?!batch|CONSTANT ROW|given)|.*AUTOMATIC|.*\(merchant_id=\?\)"
                # A merchant's keys are few, and each page reads their names.
                assert not re.match(walk, step) or step.startswith("SEARCH api_keys "), sql
                if re.search(r"\(merchant_id=\? AND position[<>]", step):
                    # Walking in order is bounded only if every row that it meets is wanted.
                    filters = set(re.findall(r"\w+\.(\w+) (?:=|IN)", sql)) - {"merchant_id"}
                    assert not filters, (step, sql)


@pytest.mark.parametrize(
    ("currency", "heading"), [("USD", "$12.50 USD"), ("KWD", "KWD 1.250"), ("CHF", "CHF 12.50")]
)
def test_a_heading_names_its_currency_once(world, currency, heading):
    money_in = {"amount": 1250, "currency": currency}
    order = shopping.order(world, shopping.product(world, 1250, currency=currency))
    person = signed_in(world)

    for path in (
        f"/payments/{world.pay(**money_in)['id']}",
        f"/commerce/orders/{order['id']}",
        f"/commerce/wallets/{shopping.wallet(world, **money_in)['id']}",
        f"/commerce/subscriptions/{subscribing.subscribe(world, **money_in)['id']}",
        f"/commerce/payment_links/{new_link(world, **money_in)['id']}",
    ):
        markup = re.search(r"<h1.*</h1>", person.get(path).text, re.S)[0]
        shown = " ".join(re.sub("<[^>]+>", " ", markup).split())
        assert (shown.startswith(heading), shown.count(currency)) == (True, 1), path
