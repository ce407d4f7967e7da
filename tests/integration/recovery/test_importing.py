"""Moving in: an account's earlier charges become payments, once each."""

import pytest

from payonce.providers.port import IncompleteListing
from tests.support.books import DAY, refund, shown
from tests.support.command_line import invoke, succeeds
from tests.support.restoring import run_import
from tests.support.shopping import made
from tests.support.stripe_double import faults
from tests.support.world import World


def earlier_charge(stripe, amount, payment_method="pm_card_visa", **params):
    params |= {"amount": amount, "currency": "usd", "payment_method": payment_method}
    params["automatic_payment_methods"] = {"enabled": True, "allow_redirects": "never"}
    return stripe.intents.confirm(stripe.intents.create(params)["id"], {})["id"]


def test_charges_come_with_their_refunds_and_disputes_and_can_be_refunded(stripe_shop, stripe):
    shop = stripe_shop
    plain = earlier_charge(stripe, 1000, customer="cus_ada", description="A kettle")
    stripe.refunds.in_dashboard(earlier_charge(stripe, 2000), 500)
    stripe.disputes.open(earlier_charge(stripe, 3000))
    earlier_charge(stripe, 4000, capture_method="manual")
    shop.jump(3 * DAY)
    shop.pay(5000)

    assert [run_import(shop).imported, run_import(shop).imported] == [3, 0]

    names = ("amount", "amount_refunded", "amount_disputed", "origin")
    assert sorted(tuple(p[name] for name in names) for p in shop.items("/payments")) == [
        (1000, 0, 0, "imported"),
        (2000, 500, 0, "imported"),
        (3000, 0, 3000, "imported"),
        (5000, 0, 0, "api"),
    ]
    (found,) = shop.items("/payments", provider_charge_id=plain)
    assert (found["customer_id"], found["description"]) == ("cus_ada", "A kettle")
    assert found["created_at"].startswith("2027-01-15")
    assert made(refund(shop, found, 400))["state"] == "succeeded"
    assert shop.get("/recovery").json()["state"] == "normal"


def test_nothing_that_is_imported_is_announced_as_a_new_sale_or_refund(stripe_shop, stripe):
    stripe.refunds.in_dashboard(earlier_charge(stripe, 2000), 500)

    run_import(stripe_shop)

    assert sorted(e["type"] for e in stripe_shop.items("/events")) == [
        "payment.imported",
        "refund.imported",
    ]


def test_it_takes_only_what_is_since_its_time_and_then_follows_it(stripe_shop, stripe):
    earlier_charge(stripe, 1000)
    stripe_shop.jump(DAY)
    since, intent_id = stripe_shop.loop.now() - 2000, earlier_charge(stripe, 2000)
    run_import(stripe_shop, since)
    (payment,) = stripe_shop.items("/payments")

    stripe.new_events()
    stripe.refunds.in_dashboard(intent_id, 300)
    stripe_shop.deliver()

    assert shown(stripe_shop, payment, "amount", "amount_refunded") == (2000, 300)


def test_an_import_that_is_cut_short_goes_on_from_where_it_was(stripe_shop, stripe):
    shop, stripe.books.largest_page = stripe_shop, 2
    for number in range(8):
        earlier_charge(stripe, 1000 + number)
        shop.jump(3600)
    stripe.fail("intent.list", *[faults.healthy] * 3, faults.bad_gateway)
    with pytest.raises(IncompleteListing):
        run_import(shop)
    earlier_charge(stripe, 2000)

    rest = run_import(shop)

    assert (rest.imported, rest.listed) == (3, 4)
    assert len(shop.items("/payments")) == 9


def test_the_command_takes_in_another_installs_payments_under_their_ids(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = f"sqlite:///{tmp_path}/payonce.db"
    old = World(url)
    payment = old.pay(reference="order-1")
    old.close()
    for path in tmp_path.glob("payonce.db*"):
        path.unlink()
    succeeds(url, "keys", "create")

    result = invoke(url, "import", "--from", "2020-01-01T00:00:00Z")

    assert "Imported 1 of 1 charges" in result.stdout
    assert "1 read, 1 imported, back to Fri, 15 Jan 2027" in result.stderr
    new = World(url)
    assert shown(new, payment, "reference", "origin") == ("order-1", "imported")
    new.close()
