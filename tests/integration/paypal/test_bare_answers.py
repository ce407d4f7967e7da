"""PayPal with no more than its OpenAPI files promise: optional fields absent, and lists closed."""

import pytest

from tests.support.books import listed, refund, shown
from tests.support.loopback import Reply
from tests.support.paypal_double import faults
from tests.support.paypal_double.double import ALWAYS


def keeping(is_kept):
    def fault(paypal, call):
        reply = paypal.process(call)
        body = {name: value for name, value in reply.body.items() if is_kept(name)}
        return Reply(reply.status, body, reply.headers)

    return fault


minimal = keeping(lambda name: name in ("id", "status", "links"))
without_related_ids = keeping(lambda name: name != "supplementary_data")
unlinked = keeping(lambda name: name not in ("supplementary_data", "links"))


def late_hold(shop, paypal):
    paypal.fail("order.create", faults.late, *[faults.lost] * 100)
    payment = shop.pay()
    shop.advance(300)
    paypal.catch_up()
    assert (shown(shop, payment, "state"), len(paypal.orders.holds())) == (("failed",), 1)


def test_answers_with_only_an_id_and_a_status_pay_and_refund_at_once(shop, paypal):
    for name in ("order.create", "order.authorize", "hold.capture", "capture.refund"):
        paypal.fail(name, minimal, times=ALWAYS)
    saved, approved = shop.pay(700), shop.redirect(800)
    shop.approve(approved)

    assert (saved["state"], shop.act(approved, "confirm")["state"]) == ("succeeded", "succeeded")
    assert refund(shop, saved, 200).json()["state"] == "succeeded"
    assert shop.agrees_with_paypal()


def test_a_refund_that_cannot_be_read_back_has_not_failed(shop, paypal):
    payment = shop.pay()
    paypal.fail("capture.refund", minimal)
    paypal.fail("refund.read", faults.refused("INVALID_RESOURCE_ID", 404))

    refund(shop, payment, 200)
    shop.advance(10)

    assert listed(shop, "/refunds", payment, "state") == [("succeeded",)]
    assert shop.agrees_with_paypal()


def test_a_dispute_and_a_refund_find_their_payment_by_links_alone(shop, paypal):
    for name in ("hold.read", "capture.read"):
        paypal.fail(name, without_related_ids, times=ALWAYS)
    payment = shop.pay()
    paypal.orders.refund_on_website(payment["provider_charge_id"], "3.00")
    paypal.disputes.open(payment["provider_charge_id"], "7.00")

    shop.deliver()

    assert listed(shop, "/refunds", payment, "amount") == [(300,)]
    assert listed(shop, "/disputes", payment, "amount") == [(700,)]


@pytest.mark.parametrize("is_named_by_event", [True, False])
def test_a_late_hold_is_voided_whether_its_link_or_its_event_names_its_order(
    shop, paypal, is_named_by_event
):
    paypal.fail("hold.read", unlinked if is_named_by_event else without_related_ids, times=ALWAYS)
    late_hold(shop, paypal)
    events = paypal.new_events()
    if not is_named_by_event:
        events = [event | {"resource": {"id": event["resource"]["id"]}} for event in events]

    shop.deliver(events)

    assert paypal.orders.holds() == []


def test_a_list_that_is_not_found_is_a_case_and_stops_no_payment(shop, paypal):
    paypal.fail("event.list", faults.refused("INVALID_RESOURCE_ID", 404), times=ALWAYS)
    shop.stop()
    shop.start()

    payment = shop.redirect()
    shop.approve(payment)
    shop.deliver()
    shop.advance(3)

    assert (shown(shop, payment, "state"), shop.cases()) == (("succeeded",), ["cannot_catch_up"])
