"""Provider webhooks: verified first, applied once, and checked against what we hold."""

from pathlib import Path

import pytest

PING = b'{"id": "evt_1", "type": "account.updated", "created": 1, "data": {}}'


def deliver(world, body, headers, path="/webhooks/provider"):
    response = world.post(path, body, key=None, api_key=None, headers=headers)
    return response.status_code, response.json().get("code") or response.json()["outcome"]


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        (lambda world, body: {}, "signature_missing"),
        (lambda world, body: {"Provider-Signature": "nonsense"}, "signature_malformed"),
        (lambda world, body: world.signature(body, age=301), "signature_stale"),
        (lambda world, body: world.signature(body, age=-301), "signature_stale"),
        (lambda world, body: world.signature(body, secret="other"), "signature_mismatch"),
        (lambda world, body: world.signature(body + b" "), "signature_mismatch"),
    ],
)
def test_a_bad_signature_is_refused_before_parsing_and_uses_up_nothing(quiet_world, headers, code):
    world = quiet_world
    payment = world.pay(1003)
    event = world.event_body("charge.succeeded", payment)

    for body in (event, b"{not json"):
        assert deliver(world, body, headers(world, body)) == (401, code)
    assert world.reload(payment) == payment
    assert deliver(world, event, world.signature(event)) == (200, "applied")


@pytest.mark.parametrize("age", [300, -300])
def test_the_tolerance_is_300_seconds_either_way(world, age):
    response = world.post("/webhooks/provider", PING, headers=world.signature(PING, age=age))

    assert response.json() == {"received": True, "outcome": "unhandled_type"}


def test_a_well_signed_body_that_is_no_event_is_a_400(world):
    nested = b'{"id": "e", "type": "t", "data": ' + b"[" * 100_000
    for body in (b"{", b"[]", nested):
        assert deliver(world, body, world.signature(body))[0] == 400


def test_a_verified_event_whose_data_cannot_be_read_is_acknowledged_and_changes_nothing(world):
    payment = world.pay(1003)

    assert world.webhook("charge.succeeded", payment, amount="1003") == "unhandled_type"
    assert world.reload(payment) == payment


def test_both_secrets_work_during_a_rotation(make_world):
    world = make_world(webhook_secret="new, old")
    headers = [world.signature(PING, secret=secret) for secret in ("new", "old", "older", "")]

    assert [deliver(world, PING, sent)[0] for sent in headers] == [200, 200, 401, 401]


def test_each_merchant_has_its_own_route_secret_and_event_ids(make_world):
    Path("payonce.toml").write_text('[merchants.shop]\nwebhook_secret = "theirs"')
    world = make_world(sandbox_webhooks="off")
    payment, path = world.pay(1003), "/webhooks/provider/shop"
    event = world.event_body("charge.succeeded", payment)
    ours, theirs = world.signature(event), world.signature(event, secret="theirs")

    assert deliver(world, event, ours, path) == (401, "signature_mismatch")
    assert deliver(world, event, theirs) == (401, "signature_mismatch")
    assert deliver(world, event, theirs, path) == (200, "unknown_payment")
    assert deliver(world, event, ours, "/webhooks/provider/default") == (200, "applied")


def test_a_merchant_without_a_secret_does_not_accept_an_empty_one(make_world):
    world = make_world(webhook_secret="")

    assert deliver(world, PING, world.signature(PING, secret="")) == (401, "signature_mismatch")


@pytest.mark.parametrize(
    ("amount", "event_type", "data", "outcome", "state"),
    [
        (1003, "charge.succeeded", {}, "applied", "succeeded"),
        (1003, "charge.failed", {}, "applied", "failed"),
        (1003, "charge.refunded", {}, "applied", "refunded"),
        (1003, "charge.requires_action", {}, "no_op", "requires_action"),
        (1000, "charge.succeeded", {}, "no_op", "succeeded"),
        (1000, "charge.requires_action", {}, "ignored_out_of_order", "succeeded"),
        (1000, "charge.failed", {}, "ignored_out_of_order", "succeeded"),
        (1003, "charge.succeeded", {"payment_id": "pay_x"}, "unknown_payment", "requires_action"),
        (1003, "charge.succeeded", {"amount": 1}, "amount_mismatch", "requires_action"),
        (1003, "charge.succeeded", {"currency": "EUR"}, "amount_mismatch", "requires_action"),
        (1003, "charge.succeeded", {"charge_id": "ch_x"}, "conflict", "requires_action"),
        (1003, "charge.admired", {}, "unhandled_type", "requires_action"),
    ],
)
def test_each_outcome_and_then_its_duplicate(quiet_world, amount, event_type, data, outcome, state):
    world = quiet_world
    payment = world.pay(amount)
    outcomes = [world.webhook(event_type, payment, event_id="evt", **data) for _ in range(2)]
    trail = world.items(f"/payments/{payment['id']}/events")
    ignored = [entry["actor"] for entry in trail if entry["type"] == "transition_ignored"]

    assert outcomes == [outcome, "duplicate"]
    assert world.reload(payment)["state"] == state
    assert ignored == (["webhook:evt"] if outcome == "ignored_out_of_order" else [])
    assert len(world.items("/cases")) == (outcome == "conflict")


def test_twenty_copies_at_once_are_applied_once(quiet_world):
    world = quiet_world
    event = world.event_body("charge.succeeded", world.pay(1003))
    headers = world.signature(event)
    copies = [world.begin("POST", "/webhooks/provider", event, headers=headers) for _ in range(20)]

    assert (
        sorted(r.json()["outcome"] for r in world.finish(*copies))
        == ["applied"] + ["duplicate"] * 19
    )
    assert world.balances()["sales"] == -1003
