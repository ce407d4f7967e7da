"""What is kept of an event whose object PayPal would not give."""

from tests.support.erasing import places_of
from tests.support.paypal_double import faults


def test_it_is_kept_without_its_contents_and_still_applied(shop, paypal):
    payment = shop.pay()
    paypal.orders.refund_on_website(payment["provider_charge_id"], "2.00")
    paypal.fail("refund.read", faults.server_error)
    event = paypal.new_events()[-1]
    event["resource"] |= {"note_to_payer": "zqx"}

    assert shop.send_webhook(*paypal.signed(event)).status_code == 503
    assert places_of(shop, "zqx") == set()
    shop.jump(61)
    assert shop.reload(payment)["amount_refunded"] == 200
