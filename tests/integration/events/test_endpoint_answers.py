"""What an endpoint can ask for with its answer: to be sent no more, or to be sent less."""

from datetime import datetime
from email.utils import formatdate
from itertools import pairwise

import pytest

from tests.support.receivers import StubNetwork, answering

PAID = ["payment.succeeded"]


@pytest.fixture
def network(monkeypatch):
    return StubNetwork(monkeypatch)


@pytest.fixture
def world(network, make_world):
    return make_world()


def register(world, target="/hook"):
    body = {"url": f"https://shop.example{target}", "event_types": PAID}
    return f"/endpoints/{world.post('/endpoints', body).raise_for_status().json()['id']}"


def with_backlog(world, payments):
    path = register(world)
    world.post(f"{path}/disable").raise_for_status()
    for _ in range(payments):
        world.pay()
    world.post(f"{path}/enable").raise_for_status()
    return path


def paid_events(world):
    return sorted(event["id"] for event in world.items("/events", type=PAID[0]))


def delivered(world):
    return sorted(each["event_id"] for each in world.items("/deliveries", state="succeeded"))


def state_of(response):
    return response.json()["state"], response.json()["disabled_reason"]


@pytest.mark.each_database
def test_410_disables_the_endpoint_and_its_events_wait_until_it_is_enabled(world, network):
    network.answers["/hook"] = answering(410)
    path = with_backlog(world, 30)
    world.advance(1)
    in_flight_together = len(network.received)
    world.stop()
    world.start()
    world.pay()
    world.jump(5 * 86400)

    assert len(network.received) == in_flight_together <= 16
    assert state_of(world.get(path)) == ("disabled", "gone")
    assert {each["state"] for each in world.items("/deliveries")} == {"pending"}

    network.answers["/hook"] = answering(200)
    assert state_of(world.post(f"{path}/enable")) == ("enabled", None)
    world.advance(1)
    assert delivered(world) == paid_events(world)
    assert state_of(world.post(f"{path}/disable")) == ("disabled", "requested")


def test_410_does_not_bring_back_an_endpoint_that_was_deleted_meanwhile(world, network):
    network.answers["/hook"] = answering(410, after=2)
    path = with_backlog(world, 1)
    world.advance(1)
    world.run(world.begin("DELETE", path)).raise_for_status()
    world.advance(3)

    assert world.get(path).status_code == 404


@pytest.mark.parametrize("status", [429, 500, 503])
@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("120", 120),
        ("{in_ten_minutes}", 600),
        ("999999", 86400),
        pytest.param("9" * 5000, 86400, id="huge"),
        ("Fri, 31 Dec 9999 23:59:59 GMT", 86400),
        *((other, 5) for other in ("1", "-60", "1e3", "soon", "", "Sun Nov  6 08:49:37 1994")),
        ("Fri, 31 Dec 99999999999 23:59:59 GMT", 5),
    ],
)
def test_retry_after_puts_off_the_next_attempt_by_a_day_at_most(
    world, network, status, header, seconds
):
    now = world.loop.now() / 1000
    header = header.format(in_ten_minutes=formatdate(now + 600, usegmt=True))
    network.answers["/hook"] = answering(status, f"Retry-After: {header}")
    with_backlog(world, 1)
    world.advance(1)
    (delivery,) = world.items("/deliveries")

    due = datetime.fromisoformat(delivery["next_attempt_at"]).timestamp()
    assert due - now == pytest.approx(seconds, abs=1)


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_holds_back_the_endpoints_other_events_and_nobody_elses(world, network, status):
    network.answers["/hook"] = answering(status, "Retry-After: 90")
    register(world, "/other")
    with_backlog(world, 1)
    world.advance(1)
    network.answers["/hook"] = answering(200)
    for _ in range(5):
        world.pay()
    world.idle(88)
    assert len(network.event_ids()) == 1
    assert sorted(network.event_ids("/other")) == paid_events(world)

    world.advance(3)
    assert delivered(world) == sorted(paid_events(world) * 2)


@pytest.mark.parametrize("status", [429, 502, 504])
def test_an_overloaded_endpoint_gets_one_attempt_after_each_longer_pause(world, network, status):
    network.answers["/hook"] = answering(status, after=0.01)
    with_backlog(world, 40)
    world.advance(185)
    times = [request.at for request in network.received]
    pauses = [round(later - earlier) for earlier, later in pairwise(times)]
    assert pauses == [0] * 15 + [1, 2, 4, 8, 16, 32, 60, 60]

    network.answers["/hook"] = answering(200, after=0.5)
    world.advance(64)  # a minute's pause, then too little for 40 events one at a time
    assert delivered(world) == paid_events(world)


def test_a_success_makes_the_next_pause_short_again(world, network):
    replies = iter([429, 429, 429, 200, 429, 429])
    network.answers["/hook"] = lambda: answering(next(replies, 200))()
    with_backlog(world, 1)
    world.advance(0.5)
    for _ in range(5):
        world.pay()
    world.advance(10)
    times = [request.at for request in network.received[:7]]

    assert [round(later - earlier) for earlier, later in pairwise(times)] == [1, 2, 4, 0, 0, 1]


def test_other_failures_do_not_pause_the_endpoint(world, network):
    network.answers["/hook"] = answering(500, "Retry-After: 600")
    with_backlog(world, 40)
    world.advance(1)

    assert sorted(network.event_ids()) == paid_events(world)


def test_enabling_an_endpoint_ends_its_pause(world, network):
    network.answers["/hook"] = answering(429, "Retry-After: 3600")
    path = with_backlog(world, 1)
    world.advance(1)
    world.pay()
    world.post(f"{path}/enable").raise_for_status()
    world.advance(1)

    assert sorted(network.event_ids()) == paid_events(world)
