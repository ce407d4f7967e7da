"""A restore that lost a failover to Adyen. No listing shows it, so the hold is its only sign."""

from contextlib import closing

import pytest

from tests.support.accounts import config_with
from tests.support.adyen_double.double import AdyenDouble
from tests.support.books import audit
from tests.support.paypal_double import faults
from tests.support.paypal_double.double import ALWAYS, PayPalDouble
from tests.support.paypal_world import PayPalWorld
from tests.support.restoring import lost, resume


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("payonce.background.POLL_SECONDS", 1.0)
    with PayPalDouble() as paypal, AdyenDouble() as adyen:
        config_with(tmp_path, backup=adyen.settings)
        with closing(PayPalWorld(f"sqlite:///{tmp_path}/payonce.db", paypal)) as world:
            world.adyen, adyen.clock = adyen, paypal.clock
            yield world
            assert audit(world)[0] == []


def hear_from_adyen(shop):
    for item in shop.adyen.books.items[:]:
        body = shop.adyen.signed(item)
        path = "/webhooks/provider/default/backup"
        shop.post(path, body, key=None, api_key=None).raise_for_status()


def test_the_first_account_is_not_asked_again_once_it_is_back(shop):
    paypal, adyen = shop.paypal, shop.adyen
    paypal.fail("order.create", faults.lost, times=ALWAYS)
    fallback = {"provider_account": "backup", "payment_method": adyen.drop_in()}
    payment = shop.pay(fallbacks=[fallback])
    with lost(shop, holds=["default"]):
        shop.advance(60)
        hear_from_adyen(shop)
        assert shop.reload(payment)["state"] == "succeeded"
        paypal.recover()

    resume(shop)
    shop.advance(20)

    assert (shop.taken(), adyen.books.taken()) == ([], [1000])
    assert (shop.reload(payment)["state"], shop.cases()) == ("processing", ["stuck_operation"])
