"""The checks that the doubles rely on do find fault."""

import pytest

from tests.support.provider_specs import Spec, needs_specs

pytestmark = needs_specs

ADYEN = Spec("adyen-CheckoutService-v72.json")
PAYPAL = Spec("paypal-payments_payment_v2.json")
CAPTURE = {"merchantAccount": "Shop", "amount": {"currency": "EUR", "value": 100}}
REFUND = "/v2/payments/captures/1/refund"


def test_requests_that_follow_the_files_pass():
    assert ADYEN.check_request("POST", "/payments/A/captures", {}, CAPTURE) == []
    amount = {"currency_code": "USD", "value": "1.00"}
    assert PAYPAL.check_request("POST", REFUND, {}, {"amount": amount}) == []


@pytest.mark.parametrize(
    ("method", "target", "headers", "body", "complaint"),
    [
        ("POST", "/payments/A/captures", {}, CAPTURE | {"amont": 1}, "amont"),
        ("POST", "/payments/A/captures", {}, {"merchantAccount": "Shop"}, "amount"),
        ("POST", "/payments/A/captures", {"idempotency-key": "k"}, [], "object"),
        ("POST", "/payments/A/captures?x=1", {}, CAPTURE, "unknown parameter x"),
        ("DELETE", "/storedPaymentMethods/A?merchantAccount=S", {}, None, "lacks shopperReference"),
        ("GET", "/payments/A", {}, None, "has no GET"),
    ],
)
def test_a_request_that_breaks_the_file_is_named(method, target, headers, body, complaint):
    assert complaint in " ".join(ADYEN.check_request(method, target, headers, body))


def test_wrong_answers_and_webhooks_are_named():
    assert "Paid" in ADYEN.check_response("POST", "/payments", 200, {"resultCode": "Paid"})[0]
    assert "never answers" in ADYEN.check_response("POST", "/payments", 201, {})[0]
    assert "DONE" in PAYPAL.check_response("POST", REFUND, 201, {"status": "DONE"})[0]
    assert PAYPAL.check_schema("money", {"currency_code": "USD", "value": 1})
    assert Spec("adyen-Webhooks-v1.json").check_webhook("/CAPTURE", {"live": False})
