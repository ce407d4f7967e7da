"""`GET /events`."""

import re
from pathlib import Path

from payonce.events.feed import EVENT_TYPES


def test_every_version_of_every_object_is_an_event(world):
    payment = world.pay()
    refund = world.post("/refunds", {"payment_id": payment["id"], "amount": 100}).json()
    world.post(f"/sandbox/charges/{payment['provider_charge_id']}/dispute").raise_for_status()
    world.pay(1002)
    world.advance(1)
    dispute = world.items("/disputes")[0]

    for now in (world.reload(payment), refund, dispute):
        events = world.items("/events", object_id=now["id"])
        assert [event["version"] for event in events] == list(range(now["version"], 0, -1))
        assert events[0]["data"] == now
        assert world.get(f"/events/{events[0]['id']}").json() == events[0]
    about = {event["object_id"] for event in world.items("/events", payment_id=payment["id"])}
    assert about == {payment["id"], refund["id"], dispute["id"]}
    assert [e["object_id"] for e in world.items("/events", type="refund.created")] == [refund["id"]]
    assert {event["type"] for event in world.items("/events")} <= set(EVENT_TYPES)


def test_a_poller_among_concurrent_payments_sees_each_event_once_and_in_order(world):
    seen, query = [], {"order": "oldest_first", "limit": 7}
    for amount in (1000, 1005, 1006, 1008, 1002):
        paying = [world.begin("POST", "/payments", world.payment_body(amount)) for _ in range(4)]
        seen += world.get("/events", **query).json()["data"]
        if seen:
            query["starting_after"] = seen[-1]["id"]
        world.finish(*paying)
    world.idle(30)
    seen += world.items("/events", **query)

    assert len(seen) >= 40
    assert seen == world.items("/events")[::-1]


def test_a_misspelt_filter_or_a_strange_cursor_is_refused(world):
    for query in ({"type": "payment.succeded"}, {"starting_after": "evt_1"}, {"order": "up"}):
        assert world.get("/events", **query).json()["code"] == "invalid_request"


def test_another_merchant_sees_no_events(world):
    world.pay()
    other, event = world.new_key("other"), world.items("/events")[0]

    assert world.items("/events", api_key=other) == []
    assert world.get(f"/events/{event['id']}", api_key=other).status_code == 404


def test_the_docs_name_every_type():
    page = (Path(__file__).parents[3] / "docs/events.md").read_text()
    nouns = "|".join({name.partition(".")[0] for name in EVENT_TYPES})

    assert set(re.findall(rf"`((?:{nouns})\.\w+)`", page)) == set(EVENT_TYPES)
