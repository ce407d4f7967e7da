"""Values as Adyen's own examples have them, which the double does not make."""

import pytest

from tests.support.adyen_double.books import Card


@pytest.mark.parametrize("token", ["8416038790273850", "9915003646742627"])
def test_a_token_of_16_digits_is_no_card_number(shop, adyen, token):
    adyen.books.tokens[token] = "shopper", Card(), None

    payment = shop.paid(payment_method=token, provider_customer_id="shopper")

    assert (payment["state"], adyen.books.taken()) == ("succeeded", [1000])


@pytest.mark.parametrize("number", ["4111111145551142", "4111111145551143", "8171999927660000"])
def test_a_card_number_is_no_token(shop, adyen, number):
    body = shop.payment_body(payment_method=number, provider_customer_id="shopper")

    assert "card number" in shop.post("/payments", body).json()["detail"]
    assert adyen.calls == []


def test_a_second_chargeback_has_a_case_though_that_of_its_reversal_was_resolved(shop, adyen):
    payment = shop.paid()
    item = adyen.books.items[0] | {"pspReference": "QFQTPCQ8HXSKGK82"}
    item = {name: item[name] for name in item.keys() - {"operations", "additionalData"}}

    for code in ("CHARGEBACK_REVERSED", "SECOND_CHARGEBACK"):
        shop.deliver([item | {"eventCode": code}])

        (case,) = shop.items("/cases", state="open")
        assert (case["payment_id"], code in case["summary"]) == (payment["id"], True)
        note = {"name": "Ada", "note": "Seen at Adyen"}
        shop.post(f"/cases/{case['id']}/resolve", note).raise_for_status()
