"""What a Stripe merchant's API refuses, and whom it shows a client secret."""

import pytest

from tests.support.stripe_world import CHALLENGES, PAYS


@pytest.mark.parametrize("fields", [{}, {"return_url": "https://shop.example/back"}])
def test_only_an_admin_is_shown_the_client_secret(shop, fields):
    payment = shop.pay(payment_method=CHALLENGES, **fields)
    secret, path = shop.intent(payment)["client_secret"], f"/payments/{payment['id']}"
    finance = shop.new_key(role="finance")
    shop.post(f"{path}/sync", key="shared")
    replay = shop.post(f"{path}/sync", key="shared", api_key=finance)

    assert payment["next_action"]["client_secret"] == secret
    assert replay.json()["next_action"] == payment["next_action"] | {
        "url": None,
        "client_secret": None,
    }
    for route in (path, "/payments"):
        assert secret in shop.get(route).text
        assert secret not in shop.get(route, api_key=finance).raise_for_status().text


@pytest.mark.parametrize("method", [None, "tok_visa"])
def test_a_payment_needs_a_payment_method(shop, stripe, method):
    response = shop.post("/payments", shop.payment_body(payment_method=method))

    assert (response.status_code, shop.items("/payments"), stripe.calls) == (400, [], [])
    assert "`payment_method`" in response.json()["detail"]


def test_a_capture_or_refund_that_stripe_cannot_take_is_a_400(shop, stripe):
    hold = shop.pay(18600, currency="KWD", capture="manual")
    capture = shop.post(f"/payments/{hold['id']}/capture", {"amount": 18599})
    assert not stripe.received("intent.capture")
    shop.act(hold, "capture")
    refund = shop.post("/refunds", {"payment_id": hold["id"], "amount": 5})

    for response in (capture, refund):
        assert response.status_code == 400
        assert "multiples of 0.010 KWD" in response.json()["detail"]
    assert (shop.items("/refunds"), stripe.received("refund.create")) == ([], [])


def test_a_payment_is_found_by_the_charge_that_settlement_lines_name(shop):
    payment, _ = shop.pay(payment_method=PAYS), shop.pay()
    found = shop.items("/payments", settlement_id=shop.intent(payment)["latest_charge"])

    assert [each["id"] for each in found] == [payment["id"]]
