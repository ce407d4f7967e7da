"""Confirm, cancel, sync and the full refund."""

import pytest


def command(world, payment, verb):
    return world.post(f"/payments/{payment['id']}/{verb}")


def authenticate(world, payment, passed=True):
    path = f"/sandbox/charges/{payment['provider_charge_id']}/authenticate"
    return world.post(path, {"passed": passed})


@pytest.mark.parametrize(("passed", "state"), [(True, "succeeded"), (False, "failed")])
@pytest.mark.parametrize("verb", ["confirm", "sync"])
def test_the_result_of_3d_secure_is_fetched(quiet_world, verb, passed, state):
    payment = quiet_world.pay(1003)
    authenticate(quiet_world, payment, passed)
    after = command(quiet_world, payment, verb).json()

    assert payment["next_action"] is not None
    assert (after["state"], after["next_action"]) == (state, None)
    assert after["version"] > payment["version"]


def test_confirming_after_the_webhook_has_arrived_is_no_error(world):
    payment = world.pay(1003)
    authenticate(world, payment)
    world.advance(1)

    assert world.reload(payment)["state"] == "succeeded"
    assert command(world, payment, "confirm").json()["state"] == "succeeded"


@pytest.mark.parametrize("fields", [{"amount": 1003}, {"amount": 1006}, {"capture": "manual"}])
def test_a_canceled_payment_is_never_charged(world, fields):
    payment = world.pay(**fields)

    assert command(world, payment, "cancel").json()["state"] == "canceled"
    world.advance(5)
    assert [(c["status"], c["amount_captured"]) for c in world.charges(payment)] == [
        ("canceled", 0)
    ]


def test_a_cancel_that_comes_too_late_shows_the_charge(quiet_world):
    payment = quiet_world.pay(1008)

    assert command(quiet_world, payment, "cancel").json()["state"] == "succeeded"


@pytest.mark.parametrize(
    ("amount", "verbs"),
    [(1000, ["confirm", "cancel"]), (1002, ["confirm", "cancel", "refund"]), (1003, ["refund"])],
)
def test_an_illegal_command_changes_nothing(world, amount, verbs):
    payment = world.pay(amount)
    for verb in verbs:
        problem = command(world, payment, verb).json()
        assert (problem["status"], problem["code"]) == (409, "illegal_transition")
        assert problem["state"] == payment["state"]
    assert world.reload(payment) == payment


def test_ten_full_refunds_at_once_refund_once(world):
    payment = world.pay()
    path = f"/payments/{payment['id']}/refund"
    responses = world.finish(*(world.begin("POST", path) for _ in range(10)))
    after = world.reload(payment)

    assert sorted(response.status_code for response in responses) == [200] + [409] * 9
    assert (after["state"], after["amount_refunded"], after["net"]) == ("refunded", 1000, 0)
    assert [(r["amount"], r["state"]) for r in world.items("/refunds")] == [(1000, "succeeded")]
    assert world.charges(payment)[0]["amount_refunded"] == 1000


@pytest.mark.parametrize(("settings", "deadline"), [({}, 3600), ({"action_timeout": 60}, 60)])
def test_abandoned_3d_secure_is_fenced_at_its_deadline(make_world, settings, deadline):
    world = make_world(sandbox_webhooks="off", **settings)
    payment = world.pay(1003)
    world.jump(deadline - 5)
    assert world.reload(payment)["state"] == "requires_action"

    world.jump(5)
    after = world.reload(payment)
    assert (after["state"], after["failure_reason"]) == ("failed", "authentication_abandoned")
    assert authenticate(world, payment).status_code == 409
    assert world.charges(payment)[0]["amount_captured"] == 0
