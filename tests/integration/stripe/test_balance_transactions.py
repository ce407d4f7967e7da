"""After a pull, `provider` is what Stripe says that it holds, whatever it has listed."""

import pytest

from payonce.recovery.importing import Import
from tests.support.settlements import counts, open_cases, pull
from tests.support.stripe_world import PAYS, PENDS


def assert_agrees(shop):
    (stated,) = shop.run(shop.provider().balances())
    assert shop.balances(currency="USD").get("provider", 0) == stated.amount


def strangers_charge(stripe, amount=5000, **metadata):
    fields = {"amount": amount, "currency": "usd", "payment_method": PAYS, "metadata": metadata}
    intent = stripe.intents.create(fields)
    return stripe.intents.confirm(intent["id"], {"return_url": "https://shop.example/"})


def alone(stripe, kind, category, amount, currency="usd"):
    return stripe.books.move({"id": None, "currency": currency}, kind, category, amount)


def list_while_pending(shop, stripe):
    payment = shop.pay(5000, payment_method=PENDS)
    charge = stripe.books.get("charge", shop.intent(payment)["latest_charge"])
    stripe.intents.fees_are_late = True
    charge["balance_transaction"] = stripe.books.move(charge, "payment", "charge", 5000, 40)["id"]
    run = pull(shop)
    assert (run["exceptions"], run["other_lines"]) == ([], {"pending": 1})
    assert shop.balances() == {"in_transit": -4960, "provider": 4960}
    return payment, charge


def test_a_pending_bank_debit_is_in_transit_until_its_payment_succeeds(shop, stripe):
    payment, _ = list_while_pending(shop, stripe)

    stripe.intents.settle(payment["provider_charge_id"])
    shop.deliver()

    assert shop.balances() == {"sales": -5000, "fees": 40, "provider": 4960}
    assert shop.cases() == []


def test_a_bank_debit_that_fails_leaves_only_its_fee(shop, stripe):
    payment, charge = list_while_pending(shop, stripe)
    stripe.intents.settle(payment["provider_charge_id"], "insufficient_funds")
    stripe.books.move(charge, "payment_failure_refund", "charge_failure", -5000)
    shop.deliver()
    shop.advance(5)

    assert counts(pull(shop)) == {"matched": 2}
    assert (shop.balances(), shop.cases()) == ({"fees": 40, "provider": -40}, [])


@pytest.mark.parametrize(
    "tags", [{"payonce_install": "ins_other"}, {"payonce_merchant_id": "another"}]
)
def test_a_charge_that_is_tagged_as_somebody_elses_raises_no_case_nor_does_its_dispute(
    shop, stripe, tags
):
    stripe.disputes.open(strangers_charge(stripe, **tags)["id"])

    assert pull(shop)["other_lines"] == {"external": 2}
    assert (shop.balances().keys(), shop.cases()) == ({"external", "provider"}, [])
    assert_agrees(shop)


def test_importing_a_charge_reverses_what_its_lines_posted(shop, stripe):
    stripe.refunds.in_dashboard(strangers_charge(stripe)["id"], 1000)
    assert counts(pull(shop)) == {"unknown_to_us": 2}

    merchant = shop.run(shop.service.merchants.get("default"))
    shop.run(Import(shop.service.kernel, merchant, 0, lambda progress: None).run())

    assert shop.balances() == {"sales": -5000, "refunds": 1000, "fees": 175, "provider": 3825}
    assert open_cases(shop) == []


def test_a_minimum_balance_is_a_reserve_and_a_debt_is_a_negative_payout(shop, stripe):
    alone(stripe, "payout_minimum_balance_hold", "payout_minimum_balance_hold", -700)
    alone(stripe, "financing_paydown", "financing_paydown", -200)
    stripe.payouts.make()

    run = pull(shop)

    assert (run["exceptions"], run["payouts"][0]["proofs"]["lines"]["status"]) == ([], "proven")
    assert shop.balances() == {"reserve": 700, "adjustments": 200, "bank": -900}


@pytest.mark.parametrize("currency", ["ugx", "xyz"])
def test_a_line_in_an_unreadable_currency_is_one_exception(shop, stripe, currency):
    shop.pay(5000)
    alone(stripe, "charge", "charge", 123400, currency)

    assert counts(pull(shop)) == counts(pull(shop)) == {"matched": 1, "unreadable": 1}
    (case,) = shop.items("/cases")
    assert f"a charge with a net of 123400 in {currency}" in case["summary"]
    assert_agrees(shop)
