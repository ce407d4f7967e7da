"""The same key and body get the same answer, and take effect once."""

import pytest

DAY = 24 * 3600


def is_replay(response):
    return response.headers.get("Idempotent-Replayed") == "true"


def refusal(response):
    return response.status_code, response.json()["code"]


def test_a_post_that_moves_money_needs_a_key(world):
    paid, held = world.pay(), world.pay(capture="manual")
    responses = [
        world.post("/payments", world.payment_body(), key=None),
        world.post(f"/payments/{held['id']}/capture", key=None),
        world.post(f"/payments/{held['id']}/confirm", key=None),
        world.post(f"/payments/{paid['id']}/refund", key=None),
        world.post("/refunds", {"payment_id": paid["id"], "amount": 100}, key=None),
    ]

    assert {refusal(response) for response in responses} == {(400, "idempotency_key_required")}
    assert world.items("/payments") == [held, paid]


@pytest.mark.parametrize("verb", ["cancel", "sync"])
def test_the_other_posts_accept_a_key_without_needing_one(world, verb):
    bare, keyed = (f"/payments/{world.pay(1003)['id']}/{verb}" for _ in range(2))
    first, again = world.post(keyed, key="k"), world.post(keyed, key="k")

    assert world.post(bare, key=None).status_code == 200
    assert (again.status_code, again.content, is_replay(again)) == (200, first.content, True)


@pytest.mark.parametrize("key", ["k", "~" * 255], ids=len)
def test_a_replay_is_the_stored_bytes_in_any_field_order_with_the_key_quoted_or_bare(world, key):
    body = world.payment_body(metadata={"a": "1", "b": "2"})
    reordered = dict(reversed(body.items())) | {"metadata": {"b": "2", "a": "1"}}
    first = world.post("/payments", body, key=key)
    world.post(f"/payments/{first.json()['id']}/refund").raise_for_status()
    again = world.post("/payments", reordered, key=f'"{key}"')

    assert (is_replay(first), is_replay(again)) == (False, True)
    assert (again.status_code, again.content) == (201, first.content)
    assert len(world.items("/sandbox/charges")) == 1


@pytest.mark.parametrize("change", [{"amount": 2000}, {"currency": "EUR"}, {"metadata": {"a": ""}}])
def test_a_key_that_created_something_refuses_another_body_for_good(world, change):
    body = world.payment_body()
    first = world.post("/payments", body, key="k")
    at_once = world.post("/payments", body | change, key="k")
    world.jump(400 * DAY)
    later = world.post("/payments", body | change, key="k")

    assert refusal(at_once) == refusal(later) == (422, "idempotency_key_reused")
    assert world.post("/payments", body, key="k").json()["id"] == first.json()["id"]


def test_a_key_is_scoped_to_its_merchant_and_path(world):
    body = world.payment_body()
    ours = world.post("/payments", body, key="k")
    theirs = world.post("/payments", body, key="k", api_key=world.new_key("other"))
    refunds = [
        world.post(f"/payments/{p['id']}/refund", key="k") for p in (ours.json(), world.pay())
    ]

    assert theirs.json()["id"] != ours.json()["id"]
    assert [(r.json()["state"], is_replay(r)) for r in refunds] == [("refunded", False)] * 2
    assert is_replay(world.post("/payments", body, key="k", api_key=world.new_key()))
    assert is_replay(world.post("/payments/", body, key="k"))


def test_a_refusal_by_the_model_is_stored_for_24_hours(world):
    payment = world.pay(1006)
    path = f"/payments/{payment['id']}/refund"
    first = world.post(path, key="k")
    world.jump(DAY - 60)
    again = world.post(path, key="k")
    world.jump(60)
    expired = world.post(path, key="k")

    assert refusal(first) == (409, "illegal_transition")
    assert (again.status_code, again.content, is_replay(again)) == (409, first.content, True)
    assert (expired.json()["state"], is_replay(expired)) == ("refunded", False)


def test_a_400_a_401_and_a_reference_in_use_leave_the_key_free(world):
    holder, body = world.pay(1003, reference="order"), world.payment_body(reference="order")
    refused = [
        world.post("/payments", body | {"amount": 0}, key="k"),
        world.post("/payments", body, key="k", api_key="wrong"),
        world.post("/payments", body, key="k"),
    ]
    world.post(f"/payments/{holder['id']}/cancel")
    accepted = world.post("/payments", body, key="k")

    assert [response.status_code for response in refused] == [400, 401, 409]
    assert (accepted.json()["state"], is_replay(accepted)) == ("succeeded", False)


def test_a_request_in_progress_names_its_payment_and_is_not_stored(world):
    body = world.payment_body(1005)
    running = world.begin("POST", "/payments", body, key="k")
    world.advance(1)
    early = world.post("/payments", body, key="k")
    (first,) = world.finish(running)

    assert refusal(early) == (409, "request_in_progress")
    assert (early.json()["payment_id"], early.headers["Retry-After"]) == (first.json()["id"], "1")
    assert world.post("/payments", body, key="k").content == first.content


def test_twenty_at_once_under_one_key_make_one_charge(world):
    body = world.payment_body(reference="order")
    responses = world.finish(*(world.begin("POST", "/payments", body, key="k") for _ in range(20)))
    (payment,) = world.items("/payments")

    assert sum(r.status_code == 201 and not is_replay(r) for r in responses) == 1
    assert {refusal(r) for r in responses if r.is_error} <= {(409, "request_in_progress")}
    assert {r.json().get("id") or r.json()["payment_id"] for r in responses} == {payment["id"]}
    assert len(world.items("/sandbox/charges")) == 1


def test_twenty_bodies_at_once_under_one_key_have_one_winner(world):
    requests = [world.begin("POST", "/payments", world.payment_body(), key="k") for _ in range(20)]

    assert sorted(r.status_code for r in world.finish(*requests)) == [201] + [422] * 19
    assert len(world.items("/sandbox/charges")) == 1
