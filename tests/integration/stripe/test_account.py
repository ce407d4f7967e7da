"""A merchant stays with the Stripe account that holds its money."""

from operator import itemgetter

import pytest

from tests.support.books import refund
from tests.support.loopback import Reply
from tests.support.processes import run_payonce, serving
from tests.support.stripe_double import faults
from tests.support.stripe_double.books import ApiError
from tests.support.stripe_double.double import ALWAYS, StripeDouble
from tests.support.stripe_world import PAYS


def forbidden(stripe, call):
    return Reply(403, ApiError("The key lacks a permission.").body)


@pytest.fixture
def stranger():
    with StripeDouble() as double:
        double.books.account["id"] = "acct_stranger"
        yield double


def pay_once(folder, stripe):
    body = {"amount": 1000, "currency": "USD", "customer_id": "c", "payment_method": PAYS}
    with serving(folder, **stripe.settings) as shop:
        paid = shop.server.client.post("/payments", json=body, headers={"Idempotency-Key": "k"})
        shown = itemgetter("state", "provider", "provider_account", "livemode")(paid.json())
        assert shown == ("succeeded", "stripe", "default", False)
        assert "default: stripe, test mode" in shop.server.output


@pytest.mark.parametrize("may_read_account", [True, False])
def test_another_accounts_key_is_refused_at_start(tmp_path, stripe, stranger, may_read_account):
    if not may_read_account:
        for double in (stripe, stranger):
            double.fail("account.retrieve", forbidden, times=ALWAYS)
    pay_once(tmp_path, stripe)
    refused = run_payonce(tmp_path, "serve", **stranger.settings)
    pulled = run_payonce(tmp_path, "reconcile", "--provider", **stranger.settings)

    assert (refused.returncode, pulled.returncode) == (2, 2)
    assert "Restore its key" in refused.stderr
    assert "Restore its key" in pulled.stderr
    assert ("acct_stranger" in refused.stderr) == may_read_account


def restart(shop, **settings):
    shop.stop()
    shop.environ |= {f"PAYONCE_{name.upper()}": value for name, value in settings.items()}
    shop.start()


def test_a_new_key_of_the_same_account_is_accepted_and_a_restart_asks_nothing(shop, stripe):
    payment = shop.pay()
    stripe.api_key = "sk_test_rolled"
    restart(shop, **stripe.settings)
    assert refund(shop, payment, 100).json()["state"] == "succeeded"
    restart(shop)

    assert refund(shop, payment, 100).json()["state"] == "succeeded"
    assert len(stripe.received("account.retrieve")) == 1


def test_a_wrong_key_that_could_not_be_checked_at_start_moves_no_money(shop, stranger):
    shop.pay()
    stranger.api_key = "sk_test_other"
    restart(shop, **stranger.settings)
    payments = [shop.pay(), shop.pay()]

    assert {payment["failure_reason"] for payment in payments} == {"provider_unavailable"}
    assert stranger.received("intent.create") == []
    assert sorted(shop.cases()) == ["cannot_catch_up", "provider_account"]


def test_a_provider_that_does_not_say_whose_the_key_is_stops_no_payment(shop, stripe):
    stripe.fail("account.retrieve", faults.lost, times=ALWAYS)
    stripe.api_key = "sk_test_rolled"
    restart(shop, **stripe.settings)

    assert [shop.pay()["state"], shop.pay()["state"]] == ["succeeded", "succeeded"]
    assert len(stripe.received("account.retrieve")) == 1
