"""PayPal's webhooks: who may send one, and that what it says is never believed."""

from tests.support.books import listed, refund
from tests.support.paypal_double import faults


def refusal(shop, body, headers):
    response = shop.send_webhook(body, headers)
    return response.status_code, response.json()["code"]


def test_a_signature_must_be_paypals_for_this_body_and_this_webhook(shop, paypal):
    shop.pay()
    event = paypal.new_events()[-1]
    body, headers = paypal.signed(event)
    paypal.calls.clear()

    for code, arguments in [
        ("mismatch", paypal.signed(event, webhook_id="ANOTHERWEBHOOK")),
        ("mismatch", (body, headers | {"paypal-transmission-time": "2020-01-01T00:00:00Z"})),
        ("mismatch", (body, headers | {"paypal-transmission-id": "another"})),
        ("malformed", (body, headers | {"paypal-auth-algo": "SHA1withRSA"})),
        ("malformed", (body, headers | {"paypal-transmission-sig": "not base64"})),
    ]:
        assert refusal(shop, *arguments) == (401, f"signature_{code}")
    assert [call.name for call in paypal.calls] == ["certificate"]
    assert shop.send_webhook(body, headers).status_code == 200


def test_a_certificate_comes_only_from_the_configured_hosts_own_folder(shop, paypal):
    shop.pay()
    body, headers = paypal.signed(paypal.new_events()[-1])
    good, base = headers["paypal-cert-url"], paypal.server.url
    paypal.calls.clear()

    # Each leads to the double, which would show any request that was made.
    for url in (
        good.replace("127.0.0.1", "localhost"),
        good.replace("//", "//user@"),
        f"{base}/v1/notifications/certs/../../oauth2/token",
        f"{base}/v2/checkout/orders/{paypal.certificate_id}",
        f"{good}?x=1",
    ):
        assert refusal(shop, body, headers | {"paypal-cert-url": url})[0] == 401

    assert paypal.calls == []


def test_made_up_certificates_cost_few_requests_and_stop_no_known_one(shop, paypal):
    shop.pay()
    first, second = (paypal.signed(event) for event in paypal.new_events()[-2:])
    assert shop.send_webhook(*first).status_code == 200

    body, headers = second
    made_up = ({"paypal-cert-url": headers["paypal-cert-url"] + str(n)} for n in range(5))
    statuses = [refusal(shop, body, headers | each)[0] for each in made_up]

    assert (statuses, len(paypal.received("certificate"))) == ([401, 503, 503, 503, 503], 2)
    assert shop.send_webhook(*second).status_code == 200


def test_a_new_certificate_is_fetched_even_if_that_fails_at_first(shop, paypal):
    shop.pay()
    first, second = paypal.new_events()[-2:]
    shop.deliver([first])
    paypal.certificate_id = "CERT-rotated"
    paypal.fail("certificate", faults.bad_gateway)

    assert refusal(shop, *paypal.signed(second)) == (503, "unavailable")
    shop.advance(6)

    assert shop.deliver([second]) == ["no_op"]


def test_a_well_signed_event_that_lies_changes_nothing(shop, paypal):
    payment = shop.pay(capture="manual")
    event = paypal.new_events()[-1]
    lie = event["resource"] | {"status": "VOIDED"}

    shop.deliver([event | {"event_type": "PAYMENT.AUTHORIZATION.VOIDED", "resource": lie}])
    capture = {"id": "NOSUCHCAPTURE", "status": "COMPLETED"}
    outcomes = shop.deliver(
        [
            event | {"id": f"WH-{n}", "event_type": "PAYMENT.CAPTURE.COMPLETED", "resource": given}
            for n, given in enumerate((lie | capture, {"id": "../../x"}, {"id": 7}, {}))
        ]
    )

    # The first names a true order, which is read and shows nothing new.
    assert outcomes == ["no_op", *["unknown_payment"] * 3]
    assert (shop.reload(payment)["state"], shop.balances(), shop.cases()) == ("authorized", {}, [])


def test_events_may_come_late_in_any_order_and_twice(shop, paypal):
    shop.approve(payment := shop.redirect())
    order_id = shop.act(payment, "confirm")["provider_charge_id"]
    refund(shop, payment, 100)
    paypal.orders.refund_on_website(order_id, "2.00")
    paypal.disputes.decide(paypal.disputes.open(order_id, "3.00"), "RESOLVED_BUYER_FAVOUR")

    events = paypal.new_events()
    shop.deliver(events[::-1])
    assert set(shop.deliver(events)) == {"duplicate"}

    assert listed(shop, "/refunds", payment, "amount") == [(100,), (200,)]
    assert listed(shop, "/disputes", payment, "state", "amount") == [("lost", 300)]
    assert shop.agrees_with_paypal()


def test_an_event_whose_object_cannot_be_read_is_kept_and_read_later(shop, paypal):
    payment = shop.pay()
    paypal.orders.refund_on_website(payment["provider_charge_id"], "2.00")
    paypal.fail("refund.read", faults.server_error)

    assert refusal(shop, *paypal.signed(paypal.new_events()[-1])) == (503, "unavailable")
    shop.jump(61)

    assert listed(shop, "/refunds", payment, "amount") == [(200,)]


def test_other_programs_payments_and_other_events_are_accepted_and_left_alone(shop, paypal):
    paypal.orders.sell_elsewhere("5.00", custom_id="theirs")
    paypal.books.announce("INVOICING.INVOICE.PAID", "invoices", {})

    assert shop.deliver() == ["unknown_payment", "unknown_payment", "unhandled_type"]
    assert shop.items("/payments") == shop.cases() == []
