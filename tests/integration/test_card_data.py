import pytest


@pytest.mark.parametrize(
    "fields",
    [
        {"payment_method": "4242424242424242"},
        {"payment_method": "4242 4242 4242 4241"},
        {"payment_method": "pm_4242424242424242"},
        {"description": "Paid with 4242-4242-4242-4242, 12/30"},
        {"metadata": {"card": "3782 822463 10005"}},
    ],
)
def test_a_card_number_is_refused_and_neither_stored_nor_echoed(world, fields):
    response = world.post("/payments", world.payment_body(**fields))

    assert (response.status_code, world.items("/payments")) == (400, [])
    assert f"`$.{next(iter(fields))}`" in response.text
    assert "4242" not in response.text


def test_other_long_numbers_are_kept(world):
    numbers = ["4242424242424241", "1800000000000", "42424242-4242-4242-4242-424242424242"]
    metadata = {str(place): number for place, number in enumerate(numbers)}

    assert world.pay(metadata=metadata, payment_method="pm_1Q2345")["metadata"] == metadata
