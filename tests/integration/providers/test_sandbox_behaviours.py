"""The last two digits of the amount choose what the sandbox does with a charge."""

import pytest


@pytest.mark.parametrize("webhooks", ["on", "off"])
@pytest.mark.parametrize(
    ("amount", "answered", "settled", "reason", "calls"),
    [
        (1000, "succeeded", "succeeded", None, 1),
        (1002, "failed", "failed", "insufficient_funds", 1),
        (1003, "requires_action", "requires_action", None, 1),
        (1004, "succeeded", "succeeded", None, 3),
        (1005, "processing", "succeeded", None, 1),
        (1006, "processing", "succeeded", None, 1),
        (1007, "failed", "failed", "provider_unavailable", 4),
        (1008, "processing", "succeeded", None, 1),
        (1009, "processing", "succeeded", None, None),
    ],
)
def test_each_behaviour(make_world, webhooks, amount, answered, settled, reason, calls):
    world = make_world(sandbox_webhooks=webhooks)
    first = world.pay(amount)
    world.advance(10)
    last = world.reload(first)
    keys = world.items("/sandbox/calls", payment_id=first["id"])
    (made,) = [key["calls"] for key in keys if key["operation"] == "charge"]
    taken = [
        charge["amount_captured"] for charge in world.charges(first) if charge["amount_captured"]
    ]

    assert (first["state"], last["state"], last["failure_reason"]) == (answered, settled, reason)
    # A late request races the resend, so either may be the one that charges.
    assert made == calls if calls else made in (1, 2)
    assert taken == ([amount] if settled == "succeeded" else [])
    assert last["amount_captured"] == sum(taken)
    assert world.items("/cases") == []


@pytest.mark.parametrize(
    ("webhooks", "amount", "is_sent"),
    [("on", 1005, True), ("on", 1008, False), ("off", 1005, False)],
)
def test_which_charges_send_a_webhook(make_world, webhooks, amount, is_sent):
    world = make_world(sandbox_webhooks=webhooks)
    payment = world.pay(amount)
    world.advance(5)
    trail = world.items(f"/payments/{payment['id']}/events")

    assert any(entry["type"] == "webhook_received" for entry in trail) == is_sent


def test_the_books_and_timers_survive_a_restart(world):
    payment = world.pay(1006)
    world.stop()
    world.start()
    world.advance(5)

    assert world.reload(payment)["state"] == "succeeded"
    assert world.get("/sandbox/settlement.csv").text.splitlines() == [
        "charge_id,payment_id,amount,currency,status",
        f"{payment['provider_charge_id']},{payment['id']},1006,USD,captured",
    ]
