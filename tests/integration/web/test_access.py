"""Who may see and do what: merchants, roles and keys."""

import re

import pytest

from payonce.kernel.api_keys import find_key, revoke_key


def test_another_merchants_objects_are_not_found_and_not_listed(world):
    payment, other = world.pay(), world.new_key("other")
    refund = world.post("/refunds", {"payment_id": payment["id"], "amount": 100}).json()
    charge = f"/sandbox/charges/{payment['provider_charge_id']}"
    world.post(f"{charge}/dispute").raise_for_status()
    world.advance(1)
    world.webhook("charge.succeeded", payment, charge_id="ch_second")
    lists = ["/payments", "/refunds", "/disputes", "/cases"]
    objects = [f"{path}/{world.items(path)[0]['id']}" for path in lists]
    verbs = ("confirm", "capture", "cancel", "sync", "refund")
    posts = {f"{objects[0]}/{verb}": None for verb in verbs} | {
        "/refunds": {"payment_id": payment["id"], "amount": 100},
        f"/refunds/{refund['id']}/reissue": None,
        f"{objects[3]}/resolve": {"name": "finance", "note": "seen"},
        f"{charge}/refund": None,
    }

    for path in [*objects, f"{objects[0]}/events"]:
        assert (world.get(path).status_code, world.get(path, api_key=other).status_code) == (
            200,
            404,
        )
    for path, body in posts.items():
        assert world.post(path, body, api_key=other).status_code == 404, path
    for path in [*lists, "/ledger/postings", "/ledger/balances", "/sandbox/charges"]:
        assert world.items(path, api_key=other) == []
    assert world.get("/payments", api_key=other, starting_after=payment["id"]).status_code == 400


def test_merchants_share_no_references_or_attempt_counts(make_world):
    world = make_world(risk_max_attempts=1)
    body = world.payment_body(reference="order")

    for key in (world.new_key("other"), world.key):
        assert world.post("/payments", body, api_key=key).json()["state"] == "succeeded"


@pytest.mark.parametrize(
    ("role", "allowed"),
    [
        ("support", {"sync"}),
        ("finance", {"sync", "refund", "resolve"}),
        ("admin", {"sync", "refund", "resolve", "create", "confirm", "capture", "cancel"}),
    ],
)
def test_what_each_role_may_do(world, role, allowed):
    key, path = world.new_key(role=role), f"/payments/{world.pay()['id']}"
    paths = {verb: f"{path}/{verb}" for verb in ("sync", "refund", "confirm", "capture", "cancel")}
    paths |= {"create": "/payments", "resolve": "/cases/case_1/resolve"}

    assert world.get(path, api_key=key).status_code == 200
    assert {v for v, p in paths.items() if world.post(p, api_key=key).status_code != 403} == allowed


def test_only_health_and_provider_webhooks_are_open(world):
    paths = world.get("/schema/openapi.json", api_key=None).json()["paths"]
    opened = set()
    for path, methods in paths.items():
        for method in methods:
            request = world.begin(method.upper(), re.sub(r"{\w+}", "x", path), api_key=None)
            if world.run(request).headers.get("WWW-Authenticate") != "Bearer":
                opened.add(path)

    assert opened == {
        "/health",
        "/webhooks/provider",
        "/webhooks/provider/{merchant_id}",
        "/webhooks/provider/{merchant_id}/{account}",
    }


def test_a_revoked_key_stops_at_once_even_for_a_replay(world):
    key, body, database = world.new_key(), world.payment_body(), world.service.database
    world.post("/payments", body, key="k", api_key=key).raise_for_status()
    found = world.run(find_key(database, key))
    world.run(revoke_key(database, found, world.loop.now()))

    assert world.post("/payments", body, key="k", api_key=key).json()["code"] == "unauthorized"
    assert world.get("/payments").status_code == 200


@pytest.mark.sqlite
def test_a_key_shows_its_mode_and_is_not_stored(world, tmp_path):
    world.pay()
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("*.db*"))

    assert world.key.startswith("po_test_")
    assert b"po_test_" in stored
    assert world.key[-32:].encode() not in stored
