"""Every order is a hold at first, so after a restore only its tag says what was asked for."""

import pytest

from tests.support.books import shown
from tests.support.paypal_double import faults
from tests.support.restoring import lost, resume


@pytest.mark.parametrize("is_capture_on_its_way", [False, True])
def test_an_automatic_payments_hold_is_voided_unless_its_capture_lands(
    shop, paypal, is_capture_on_its_way
):
    paypal.fail("hold.capture", faults.late if is_capture_on_its_way else faults.lost)
    with lost(shop, holds=["default"]):
        payment = shop.pay(reference="order-1")
    assert shown(shop, payment, "state", "capture") == ("processing", "automatic")
    paypal.catch_up()

    resume(shop)
    shop.advance(10)

    expected = ("succeeded", [1000]) if is_capture_on_its_way else ("failed", [])
    assert (shop.reload(payment)["state"], shop.taken()) == expected
    assert len(paypal.received("hold.capture")) == 1
    assert (paypal.orders.holds(), shop.cases()) == ([], [])


def test_a_manual_payment_that_was_captured_in_full_comes_back_as_manual(shop):
    with lost(shop, holds=["default"]):
        payment = shop.act(shop.pay(capture="manual"), "capture")

    assert shown(shop, payment, "state", "capture") == ("succeeded", "manual")
