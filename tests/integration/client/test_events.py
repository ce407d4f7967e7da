"""Following the feed, and checking a delivery."""

import json
import time
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from standardwebhooks import Webhook

from payonce.client import InvalidDelivery, NoAnswer, errors, types, verify_event
from tests.support.front import lost_request, problem
from tests.support.receivers import StubNetwork

SECRET, OTHER_SECRET = "whsec_c2VjcmV0", "whsec_b3RoZXI="


def feed(world, **query):
    return [event["id"] for event in world.items("/events", order="oldest_first", **query)]


def test_following_gives_each_event_once_in_order_and_outlasts_an_outage(connect, front, world):
    world.pay()
    earlier = feed(world)
    events = connect(retry_for=1).events.follow(starting_after=earlier[0])
    seen = [event.id for event in islice(events, len(earlier) - 1)]
    front.faults += [lost_request] * 10 + [problem(503, "unavailable", retry_after=60)]
    for _ in range(40):
        world.pay()
    world.advance(5)
    later = feed(world)

    seen += [event.id for event in islice(events, len(later) - len(earlier))]

    assert len(later) > 100
    assert seen == later[1:]


def test_following_waits_for_an_event_that_has_yet_to_happen(blocking, world, pauses):
    payment = blocking.payments.create(amount=1006, currency="USD", customer_id="c")

    event = next(blocking.events.follow(type="payment.succeeded", poll_seconds=2))

    assert isinstance(event, types.PaymentEvent)
    assert (event.data.id, event.data.state, set(pauses)) == (payment.id, "succeeded", {2})


def test_following_stops_at_a_server_never_reached_and_at_a_revoked_key(connect, front, world):
    client = connect(retry_for=0)
    front.faults += [lost_request] * 2
    with pytest.raises(NoAnswer):
        next(client.events.follow())
    front.faults.clear()
    world.pay()
    events = client.events.follow(type="payment.created")
    next(events)
    front.faults.append(problem(401, "unauthorized"))

    with pytest.raises(errors.Unauthorized):
        next(events)


def test_a_real_delivery_is_verified_into_a_typed_event(make_world, monkeypatch):
    network, world = StubNetwork(monkeypatch), make_world()
    # The signature's library reads the real clock.
    world.clock_error = int(time.time() * 1000) - world.clock()
    hook = {"url": "https://shop.example/hook", "event_types": ["payment.succeeded"]}
    secret = world.post("/endpoints", hook).json()["secret"]
    payment = world.pay()
    world.advance(5)
    (delivery,) = network.received

    event = verify_event(delivery.body, delivery.headers, [OTHER_SECRET, secret])

    assert isinstance(event, types.PaymentEvent)
    assert (event.type, event.data.id) == ("payment.succeeded", payment["id"])


def signed(body, age=timedelta(0)):
    at = datetime.now(UTC) - age
    return {
        "Webhook-Id": "evt_1",
        "Webhook-Timestamp": str(int(at.timestamp())),
        "Webhook-Signature": Webhook(SECRET).sign("evt_1", at, body),
    }


def test_a_changed_stale_or_unsigned_delivery_is_refused():
    body = json.dumps({"id": "evt_1", "type": "payment.succeeded", "data": {"amount": 1}})

    assert verify_event(body, signed(body), SECRET).data.amount == 1
    for given in [
        (body.replace(": 1", ": 9"), signed(body), SECRET),
        (body, signed(body), OTHER_SECRET),
        (body, signed(body, timedelta(minutes=6)), SECRET),
        (body, signed(body) | {"Webhook-Signature": "é"}, SECRET),
        (body, signed(body) | {"Webhook-Timestamp": "nan"}, SECRET),
        (b"\xff", {}, SECRET),
    ]:
        with pytest.raises(InvalidDelivery):
            verify_event(*given)
    for secret in ("", [], None):
        with pytest.raises(ValueError, match="`secret` is empty"):
            verify_event(body, signed(body), secret)
