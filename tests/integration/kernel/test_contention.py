"""Many requests for one record at once: all succeed, for work that grows with their number."""

from unittest.mock import AsyncMock

import pytest

from payonce.db.port import Conflict

CROWD = 100


def spending(world):
    wallet = world.post("/wallets", {"kind": "credit", "currency": "USD", "amount": CROWD}).json()
    return f"/wallets/{wallet['id']}/entries", {"type": "spend", "amount": 1}


def reserving(world):
    budget = world.post("/budgets", {"limit": CROWD, "currency": "USD"}).json()
    return f"/budgets/{budget['id']}/reservations", {"sku": "demo-call", "quantity": 1}


def refunding(world):
    return "/refunds", {"payment_id": world.pay(CROWD)["id"], "amount": 1}


@pytest.mark.parametrize(("request_for", "tries"), [(spending, 2), (reserving, 2), (refunding, 10)])
def test_a_crowd_does_not_try_once_for_each_rival(quiet_world, monkeypatch, request_for, tries):
    path, body = request_for(quiet_world)
    write = AsyncMock(wraps=quiet_world.service.database.write)
    monkeypatch.setattr(quiet_world.service.database, "write", write)

    replies = quiet_world.finish(*(quiet_world.begin("POST", path, body) for _ in range(CROWD)))

    assert {reply.status_code for reply in replies} == {201}
    assert quiet_world.post(path, body).status_code == 409
    assert write.call_count < tries * CROWD


def test_a_request_that_always_loses_is_told_to_come_back(quiet_world, monkeypatch):
    path, body = spending(quiet_world)
    with monkeypatch.context() as patch:
        patch.setattr(quiet_world.service.database, "write", AsyncMock(side_effect=Conflict))
        refused = quiet_world.post(path, body, key="patient")

    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    assert quiet_world.post(path, body, key="patient").status_code == 201
