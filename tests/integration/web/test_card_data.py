import pytest

from tests.support.console import bounced_refund, fields_of, signed_in

GROUPED = "4242 4242 4242 4242"


@pytest.mark.parametrize(
    "fields",
    [
        {"payment_method": "4242424242424242"},
        {"payment_method": "4242 4242 4242 4241"},
        {"payment_method": "pm_4242424242424242"},
        {"description": "Paid with 4242-4242-4242-4242, 12/30"},
        {"metadata": {"card": "3782 822463 10005"}},
        {"reference": "4242 4242 4242 4242"},
        {"customer_id": "card 4242-4242-4242-4242"},
    ],
)
def test_a_card_number_is_refused_and_neither_stored_nor_echoed(world, fields):
    response = world.post("/payments", world.payment_body(**fields))

    assert (response.status_code, world.items("/payments")) == (400, [])
    assert f"`$.{next(iter(fields))}`" in response.text
    assert "4242" not in response.text


@pytest.mark.parametrize("field", ["payment_method", "provider_customer_id"])
@pytest.mark.parametrize("path", ["/payments", "/orders/ord_1/checkout"])
def test_a_card_number_in_any_fallback_is_refused(world, path, field):
    fallbacks = [{"provider_account": "b"}, {"provider_account": "c", field: GROUPED}]
    body = world.payment_body() if path == "/payments" else {"approval_id": "apr_1"}

    response = world.post(path, body | {"fallbacks": fallbacks})

    assert (response.status_code, world.items("/payments")) == (400, [])
    assert f"card number; never send one - at `$.fallbacks[1].{field}`" in response.text
    assert "4242" not in response.text


def test_other_long_numbers_are_kept(world):
    numbers = ["4242424242424241", "1800000000000", "42424242-4242-4242-4242-424242424242"]
    metadata = {str(place): number for place, number in enumerate(numbers)}

    assert world.pay(metadata=metadata, payment_method="pm_1Q2345")["metadata"] == metadata


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/wallets", {"kind": "credit", "currency": "USD", "amount": 1, "customer_id": GROUPED}),
        ("/orders", {"customer_id": GROUPED, "lines": [{"sku": "mug", "quantity": 1}]}),
        ("/endpoints", {"url": "https://shop.example", "description": "4242424242424242"}),
        ("/cases/case_1/resolve", {"name": "Ada", "note": "Paid to 4242424242424242"}),
        ("/orders/ord_1/cancellations", {"reason": GROUPED}),
        ("/payments/pay_1/confirm", {"action_result": GROUPED}),
        ("/payment-methods/mth_1/confirm", {"action_result": GROUPED}),
    ],
)
def test_every_route_refuses_a_card_number(world, path, body):
    response = world.post(path, body)

    assert (response.status_code, "card number" in response.text) == (400, True)


def test_the_console_refuses_a_card_number_in_a_note(world):
    here = f"/cases/{bounced_refund(world).case['id']}"
    person = signed_in(world, "finance")
    form = fields_of(person.get(here), "/resolve") | {"name": "Ada", "note": GROUPED}

    assert "card number" in person.post(f"{here}/resolve", form).text
    assert world.items("/cases", state="resolved") == []


def test_a_numeric_id_is_kept_even_if_it_could_be_a_card_number(world):
    number = "4000000000000002"

    assert world.pay(customer_id=number, reference=number)["reference"] == number
