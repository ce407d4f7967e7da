"""Authorising, and then capturing, cancelling or letting the hold lapse."""

import pytest

from tests.support.books import (
    DAY,
    at_provider,
    audit,
    movements,
    on_charge,
    refund,
    refusal,
    script,
    shown,
)


def hold(world):
    payment = world.pay(10000, capture="manual")
    assert (payment["state"], movements(world, payment)) == ("authorized", [])
    return payment, f"/payments/{payment['id']}"


@pytest.mark.parametrize(("body", "taken"), [(None, 10000), ({"amount": 8000}, 8000)])
def test_both_sides_show_what_was_captured_and_no_more_can_be_refunded(world, body, taken):
    payment, path = hold(world)
    captured = world.post(f"{path}/capture", body).json()
    world.advance(5)

    assert (captured["state"], captured["amount_captured"]) == ("succeeded", taken)
    assert at_provider(world, payment) == (taken, 0)
    assert movements(world, payment) == [("capture", taken)]
    assert refusal(refund(world, payment, taken + 1)) == "refund_exceeds_payment"
    assert refusal(world.post(f"{path}/capture", {"amount": 1})) == "illegal_transition"
    assert refusal(world.post(f"{path}/cancel")) == "illegal_transition"


def test_more_than_the_hold_cannot_be_captured(world):
    payment, path = hold(world)
    response = world.post(f"{path}/capture", {"amount": 10001})

    assert refusal(response) == "capture_exceeds_authorization"
    assert world.reload(payment) == payment


@pytest.mark.parametrize("ending", ["cancel", "lapse", "a week passes"])
def test_a_released_hold_moves_nothing_and_cannot_be_captured(world, ending):
    payment, path = hold(world)
    if ending == "cancel":
        world.post(f"{path}/cancel")
    elif ending == "lapse":
        on_charge(world, payment, "lapse")
    else:
        world.jump(7 * DAY)

    assert shown(world, payment, "state") == ("canceled",)
    assert refusal(world.post(f"{path}/capture")) == "illegal_transition"
    assert (at_provider(world, payment), movements(world, payment)) == ((0, 0), [])


@pytest.mark.parametrize("behaviour", ["silent", "dropped", "late"])
@pytest.mark.parametrize(
    ("operation", "state", "taken"), [("capture", "succeeded", 10000), ("cancel", "canceled", 0)]
)
def test_an_unknown_outcome_is_learned(quiet_world, behaviour, operation, state, taken):
    world = quiet_world
    payment, path = hold(world)
    script(world, payment, operation, behaviour)
    world.advance(0.5)  # or the request would race the hold's first look-up
    answer = world.post(f"{path}/{operation}").json()
    world.advance(20)

    # A hold is being watched, so a look-up settles a silent call before the call times out.
    told = (state, None) if behaviour == "silent" else ("authorized", operation)
    assert (answer["state"], answer["pending_action"]) == told
    assert shown(world, payment, "state", "pending_action") == (state, None)
    assert at_provider(world, payment) == (taken, 0)
    assert world.balances().get("sales", 0) == -taken


@pytest.mark.parametrize(
    ("first", "second", "behaviour", "state", "taken"),
    [
        ("capture", "cancel", "silent", "succeeded", 10000),
        ("capture", "cancel", "late", "canceled", 0),
        ("cancel", "capture", "silent", "canceled", 0),
        ("cancel", "capture", "late", "canceled", 0),
    ],
)
def test_a_race_ends_as_it_did_at_the_provider(quiet_world, first, second, behaviour, state, taken):
    world = quiet_world
    payment, path = hold(world)
    script(world, payment, first, behaviour)
    earlier = world.begin("POST", f"{path}/{first}")
    world.advance(0.5)
    world.finish(earlier, world.begin("POST", f"{path}/{second}"))
    world.advance(20)

    assert shown(world, payment, "state", "amount_captured") == (state, taken)
    assert at_provider(world, payment) == (taken, 0)
    assert world.items("/cases") == audit(world)[0] == []


def test_a_capture_that_never_took_effect_says_so_until_one_does(quiet_world):
    world = quiet_world
    payment = world.pay(capture="manual")
    script = {"operation": "capture", "behaviour": "down"}
    world.post(f"/sandbox/charges/{payment['provider_charge_id']}/script", script)
    answers = [world.post(f"/payments/{payment['id']}/capture").json() for _ in range(2)]

    assert [(answer["state"], answer["failure_reason"]) for answer in answers] == [
        ("authorized", "capture_failed:provider_unavailable"),
        ("succeeded", None),
    ]
