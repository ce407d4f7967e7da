"""Failover between the adapters for Stripe, Adyen and PayPal, judged by their doubles' books."""

import pytest

from tests.support.accounts import route_of
from tests.support.adyen_double import faults as adyen_faults
from tests.support.paypal_double import faults as paypal_faults
from tests.support.shopping import assert_audited
from tests.support.stripe_double import faults as stripe_faults
from tests.support.three_providers import (
    ADYEN,
    PAYPAL,
    STRIPE,
    ThreeProviderWorld,
    three_providers,
)

LATE = {
    STRIPE: ("intent.confirm", stripe_faults.late),
    ADYEN: ("payments", adyen_faults.late),
    PAYPAL: ("order.create", paypal_faults.late),
}


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.setattr("payonce.background.POLL_SECONDS", 1.0)
    with three_providers() as providers:
        world = ThreeProviderWorld(tmp_path, providers)
        try:
            yield world
            assert_audited(world)
        finally:
            world.close()


@pytest.mark.parametrize(("first", "second"), [(STRIPE, ADYEN), (ADYEN, PAYPAL), (PAYPAL, STRIPE)])
def test_requests_that_arrive_after_the_failover_take_nothing_and_hold_nothing(shop, first, second):
    providers = shop.providers
    providers.at[first].fail(*LATE[first], times=10)
    payment = shop.pay_by(first, second)
    shop.advance(60)

    providers.recover()
    assert len(providers.holds()) == (first != STRIPE)
    shop.deliver()

    assert route_of(shop.reload(payment)) == [(first, "ended"), (second, "captured")]
    assert providers.taken() == {payment["id"]: [(second, 1000)]}
    assert (providers.holds(), shop.items("/cases")) == ([], [])


def test_adyens_webhook_of_a_technical_refusal_does_not_bar_the_third_account(shop):
    providers = shop.providers
    providers.stripe.fail("intent.confirm", stripe_faults.lost, times=10)
    issuer_is_away = providers.adyen.drop_in(refusal=9)
    payment = shop.pay_by(ADYEN, STRIPE, PAYPAL, payment_method=issuer_is_away)

    shop.deliver()
    shop.advance(60)

    assert providers.taken() == {payment["id"]: [(PAYPAL, 1000)]}
