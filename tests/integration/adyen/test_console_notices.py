"""After an action at a provider that answers by webhook, the console does not call it silent."""

from tests.support.adyen_double import faults
from tests.support.console import signed_in


def test_a_capture_that_adyen_has_received_waits_for_its_webhook(shop):
    payment, person = shop.paid(capture="manual"), signed_in(shop)

    said = person.act(payment, "capture")

    assert "The provider has the request to capture, and will report its outcome." in said
    assert "did not answer" not in said
    shop.advance(1)
    assert "This provider reports only by webhook" in person.act(payment, "sync")
    shop.deliver()
    assert shop.reload(payment)["state"] == "succeeded"


def test_a_capture_whose_answer_is_lost_still_says_so(shop, adyen):
    payment = shop.paid(capture="manual")
    adyen.fail("captures", faults.dropped, times=9)

    assert "The provider did not answer, so the money may" in signed_in(shop).act(
        payment, "capture"
    )


def test_a_bank_transfer_is_not_canceled_until_adyen_says_how_it_ended(shop, adyen):
    payment = shop.pay(
        payment_method='{"paymentMethod": {"type": "ideal"}}',
        currency="EUR",
        return_url="https://shop.example/back",
    )

    said = signed_in(shop).act(payment, "cancel")

    assert "It is not canceled until the provider reports that it took no money." in said
    assert "did not answer" not in said
