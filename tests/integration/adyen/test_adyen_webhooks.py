"""What a webhook must have to be believed, and what cannot be changed in one."""

import json

import pytest

from tests.support.books import shown
from tests.support.settlements import open_cases

PUBLISHED_KEY = "44782DEF547AAA06C910C43932B1EB0C71FC68D9D0C057550C48EC2ACF6BA056"


def capture_of(shop):
    payment = shop.pay()
    return payment, shop.adyen.new_items()[-1]


def changed(body, place=0, **fields):
    parsed = json.loads(body)
    parsed["notificationItems"][place]["NotificationRequestItem"] |= fields
    return json.dumps(parsed).encode()


def refusal(response):
    return response.status_code, response.json()["code"]


@pytest.mark.parametrize("shop_settings", [{"webhook_secret": f"{'AB' * 32},{PUBLISHED_KEY}"}])
def test_adyens_published_example_is_accepted_under_either_of_two_keys(shop):
    item = {
        "pspReference": "7914073381342284",
        "merchantAccountCode": "TestMerchant",
        "merchantReference": "TestPayment-1407325143704",
        "amount": {"value": 1130, "currency": "EUR"},
        "eventCode": "AUTHORISATION",
        "success": "true",
        "additionalData": {"hmacSignature": "coqCmt/IZ4E3CzPvMY8zTjQVL5hYJUiBRg8UU+iCWo0="},
    }
    body = {"live": "false", "notificationItems": [{"NotificationRequestItem": item}]}

    assert shop.send_webhook(json.dumps(body).encode()).json()["outcome"] == "unknown_payment"


def test_one_item_that_is_not_signed_refuses_the_whole_body(shop, adyen):
    payment, item = capture_of(shop)
    body = adyen.signed(item, item)
    edits = {
        "pspReference": "OTHER",
        "originalReference": "OTHER",
        "merchantAccountCode": "Other",
        "merchantReference": "pay_other",
        "amount": {"currency": "USD", "value": 1},
        "eventCode": "REFUND",
        "success": "false",
    }

    for code, bodies in {
        "signature_mismatch": [
            adyen.signed(item, key="00" * 32),
            changed(body, 1, additionalData={"hmacSignature": "é"}),
            *(changed(body, 1, **{name: value}) for name, value in edits.items()),
        ],
        "signature_missing": [changed(body, 1, additionalData={})],
        "signature_malformed": [
            b"not JSON",
            b"[" * 100_000,
            b'{"live": "false", "notificationItems": []}',
            changed(body, 1, pspReference="A:B"),
        ],
    }.items():
        assert {refusal(shop.send_webhook(each)) for each in bodies} == {(401, code)}
    assert shown(shop, payment, "state") == ("processing",)


@pytest.mark.parametrize("shop_settings", [{"adyen_webhook_login": "adyen:s3cret"}])
def test_a_login_that_is_set_is_required(shop, adyen):
    _, item = capture_of(shop)

    for headers in ({}, {"Authorization": "Basic YWR5ZW46d3Jvbmc="}):
        assert shop.send_webhook(adyen.signed(item), **headers).status_code == 401
    assert shop.deliver([item], Authorization="Basic YWR5ZW46czNjcmV0") == ["applied"]


def test_a_copy_with_other_unsigned_fields_is_a_duplicate(shop, adyen):
    _, item = capture_of(shop)
    shop.deliver([item])

    copy = item | {"eventDate": "2031-01-01T00:00:00Z", "reason": "Transaction Recaptured"}

    assert shop.deliver([copy]) == ["duplicate"]


def test_another_mode_or_account_moves_nothing_and_does_not_use_up_the_true_item(shop, adyen):
    payment, item = capture_of(shop)

    shop.send_webhook(adyen.signed(item, live="true")).raise_for_status()
    shop.deliver([item | {"merchantAccountCode": "Other"}])

    assert shown(shop, payment, "state") == ("processing",)
    assert shop.deliver([item]) == ["applied"]


def test_a_capture_of_another_amount_goes_to_suspense(shop):
    payment, item = capture_of(shop)

    outcomes = shop.deliver([item | {"amount": {"currency": "USD", "value": 999}}])

    assert (outcomes, open_cases(shop)) == (["amount_mismatch"], ["amount_mismatch"])
    assert shown(shop, payment, "amount_captured") == (0,)


@pytest.mark.parametrize(
    "fields", [{"eventCode": "CANCEL_OR_REFUND"}, {"amount": {"currency": "ISK", "value": 150}}]
)
def test_what_the_signed_fields_do_not_explain_is_a_case(shop, fields):
    _, item = capture_of(shop)

    shop.deliver([item | fields])

    assert (open_cases(shop), shop.balances()) == (["unknown_status"], {})
