"""A signing secret is kept only as long as its endpoint."""

import pytest
from sqlalchemy import select

from payonce.db.port import Unavailable
from payonce.db.schema import endpoints, idempotency_keys
from tests.support.receivers import StubNetwork

BODY = {"url": "https://shop.example/hook", "description": 'Caf\u00e9 ,"secret":"x"'}


@pytest.fixture
def world(monkeypatch, make_world):
    StubNetwork(monkeypatch)
    return make_world()


def stored(world):
    tables = [
        world.run(world.service.database.query(select(t))) for t in (endpoints, idempotency_keys)
    ]
    return repr([tuple(row) for rows in tables for row in rows])


def delete(world, endpoint):
    return world.run(world.begin("DELETE", f"/endpoints/{endpoint['id']}"))


@pytest.mark.each_database
def test_deleting_an_endpoint_takes_its_secret_out_of_its_stored_reply(world):
    first, kept = (world.post("/endpoints", BODY, key=key) for key in ("first", "kept"))
    secret = first.json()["secret"]
    assert delete(world, first.json()).json()["state"] == "deleted"
    replay = world.post("/endpoints", BODY, key="first")

    assert secret not in stored(world)
    assert (replay.status_code, replay.headers["Idempotent-Replayed"]) == (201, "true")
    assert replay.text == first.text.replace(f',"secret":"{secret}"', "")
    assert world.post("/endpoints", BODY, key="kept").content == kept.content
    assert delete(world, first.json()).json()["state"] == "deleted"


def test_one_commit_deletes_the_endpoint_and_its_secret(world, monkeypatch):
    async def only_once(writes):
        monkeypatch.setattr(database, "write", away)
        await write(writes)

    async def away(*arguments):
        raise Unavailable("away")

    endpoint = world.post("/endpoints", BODY).json()
    database, write = world.service.database, world.service.database.write
    monkeypatch.setattr(database, "write", only_once)
    monkeypatch.setattr(database, "change", away)

    assert delete(world, endpoint).status_code == 200
    assert endpoint["secret"] not in stored(world)


def test_an_endpoint_registered_without_a_key_can_be_deleted(world):
    endpoint = world.post("/endpoints", BODY, key=None).json()

    assert delete(world, endpoint).status_code == 200
    assert endpoint["secret"] not in stored(world)


def test_a_replay_after_the_reply_is_pruned_shows_the_endpoint_as_deleted(world):
    deleted = delete(world, world.post("/endpoints", BODY, key="key").json())
    world.jump(8 * 86400)
    replay = world.post("/endpoints", BODY, key="key")

    assert (replay.status_code, replay.json()) == (201, deleted.json())
