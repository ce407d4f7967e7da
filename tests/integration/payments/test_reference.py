"""A reference is held by one payment until that payment fails or is canceled."""

import pytest


@pytest.mark.parametrize(
    ("fields", "verb", "state", "is_held"),
    [
        ({"amount": 1006}, None, "processing", True),
        ({"amount": 1003}, None, "requires_action", True),
        ({"capture": "manual"}, None, "authorized", True),
        ({}, None, "succeeded", True),
        ({}, "refund", "refunded", True),
        ({"amount": 1002}, None, "failed", False),
        ({"amount": 1003}, "cancel", "canceled", False),
    ],
)
def test_which_states_hold_a_reference(world, fields, verb, state, is_held):
    first = world.pay(reference="order", **fields)
    if verb:
        first = world.post(f"/payments/{first['id']}/{verb}").json()
    second = world.post("/payments", world.payment_body(reference="order"))

    assert (first["state"], second.status_code) == (state, 409 if is_held else 201)
    if is_held:
        assert second.json()["code"] == "reference_in_use"
        assert second.json()["payment_id"] == first["id"]


def test_twenty_keys_at_once_pay_an_order_once(world):
    bodies = [world.payment_body(reference="order") for _ in range(20)]
    responses = world.finish(*(world.begin("POST", "/payments", body) for body in bodies))

    assert sorted(response.status_code for response in responses) == [201] + [409] * 19
    assert len(world.items("/sandbox/charges")) == 1
