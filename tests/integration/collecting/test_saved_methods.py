"""Saved methods with the sandbox; and a refund's reason and a dispute's deadline."""

from datetime import datetime, timedelta

import pytest

from tests.support.books import on_charge
from tests.support.paying import CHALLENGES, DECLINES, PAYS, PENDS, methods_of, remove
from tests.support.shopping import (
    assert_audited,
    checkout_request,
    invalid,
    made,
    order,
    payment_of,
    product,
)
from tests.support.subscribing import taken


@pytest.fixture
def world(world):
    yield world
    assert_audited(world)


def save(world, token=PAYS, **options):
    body = {"customer_id": "ada", "payment_method": token}
    return made(world.post("/payment-methods", body, **options))


def paying_with(world, method_id, customer_id="ada", **fields):
    body = world.payment_body(customer_id=customer_id, payment_method=method_id, **fields)
    return world.post("/payments", body)


@pytest.mark.parametrize("off_session", [False, True])
def test_a_method_saved_by_a_payment_pays_again(world, off_session):
    first = world.pay(customer_id="ada", save_method=True)
    (method,) = methods_of(world)

    second = made(paying_with(world, method["id"], off_session=off_session))

    assert (method["brand"], method["last4"], method["payment_id"]) == ("visa", "4242", first["id"])
    assert first["saved_method_id"] == second["saved_method_id"] == method["id"]
    assert (second["state"], len(methods_of(world))) == ("succeeded", 1)


def test_only_a_payment_that_is_approved_saves_its_method(world):
    world.pay(customer_id="ada")
    world.pay(customer_id="ada", payment_method=DECLINES, save_method=True)
    challenged = world.pay(customer_id="ada", payment_method=CHALLENGES, save_method=True)
    assert methods_of(world) == []

    world.post(f"/payments/{challenged['id']}/confirm")

    assert [each["payment_id"] for each in methods_of(world)] == [challenged["id"]]


def test_a_method_that_needs_its_customer_fails_only_off_session(world):
    method = save(world, CHALLENGES)
    assert (method["state"], method["next_action"]["type"]) == ("pending", "three_d_secure")
    assert paying_with(world, method["id"]).status_code == 404
    assert world.post(f"/payment-methods/{method['id']}/confirm").json()["state"] == "active"

    absent = made(paying_with(world, method["id"], off_session=True))

    assert absent["failure_reason"] == "authentication_required"
    assert made(paying_with(world, method["id"]))["state"] == "requires_action"


def test_a_method_serves_only_its_own_customer_and_merchant(world):
    method, other = save(world), world.new_key("other")
    method_, path, body = checkout_request(world, order(world, product(world), customer_id="eve"))

    answers = [
        paying_with(world, method["id"], "eve"),
        world.run(world.begin(method_, path, body | {"payment_method": method["id"]})),
        world.get(f"/payment-methods/{method['id']}", api_key=other),
        paying_with(world, "mth_unknown"),
    ]

    assert [each.status_code for each in answers] == [404] * 4
    assert (taken(world), methods_of(world, "eve")) == ([], [])


def test_a_checkout_saves_a_method_and_the_next_charges_it_off_session(world):
    first, second = (order(world, product(world), customer_id="ada") for _ in "12")
    _, path, body = checkout_request(world, first)
    world.post(path, body | {"payment_method": PAYS, "save_method": True})
    (method,) = methods_of(world)

    _, path, body = checkout_request(world, second)
    paid = made(world.post(path, body | {"payment_method": method["id"], "off_session": True}), 200)

    assert (paid["state"], payment_of(world, second)["saved_method_id"]) == ("paid", method["id"])


def test_a_removed_method_is_neither_listed_nor_charged(world):
    method = save(world)

    assert remove(world, method["id"])["state"] == remove(world, method["id"])["state"] == "removed"
    assert (methods_of(world), len(methods_of(world, state="removed"))) == ([], 1)
    assert paying_with(world, method["id"]).status_code == 404


def test_a_repeated_request_saves_one_method(world):
    assert save(world, key="k")["id"] == save(world, key="k")["id"]
    assert len(methods_of(world)) == 1


def test_setups_end_without_a_browser(world):
    declined, slow, abandoned = (save(world, token) for token in (DECLINES, PENDS, CHALLENGES))
    world.jump(3600)

    ended = {each["id"]: each["failure_reason"] for each in methods_of(world, state="failed")}
    assert ended == {declined["id"]: "card_declined", abandoned["id"]: "authentication_abandoned"}
    assert [each["id"] for each in methods_of(world)] == [slow["id"]]


def test_nobody_who_is_absent_agrees_to_saving(world):
    assert "present" in invalid(paying_with(world, PAYS, off_session=True, save_method=True))


def test_refunds_keep_their_reasons(world):
    payment = world.pay()
    part = {"payment_id": payment["id"], "amount": 100}
    assert "reason" in invalid(world.post("/refunds", part | {"reason": "because"}))

    world.post("/refunds", part | {"reason": "defective"})
    world.post(f"/payments/{payment['id']}/refund", {"reason": "duplicate"})

    assert [each["reason"] for each in world.items("/refunds")] == ["duplicate", "defective"]


def test_a_dispute_shows_when_its_evidence_is_due(world):
    on_charge(world, world.pay(), "dispute")
    world.advance(2)

    (dispute,) = world.items("/disputes")
    opened_at, due_at = (
        datetime.fromisoformat(dispute[n]) for n in ("created_at", "evidence_due_at")
    )
    assert timedelta(days=14, seconds=-5) < due_at - opened_at <= timedelta(days=14)
