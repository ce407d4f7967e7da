"""Endpoints and deliveries, on a virtual clock and a stubbed network."""

import asyncio
from collections import Counter
from datetime import UTC, datetime

import pytest
from standardwebhooks import Webhook

from payonce.clock import to_instant
from payonce.db.port import Unavailable
from payonce.events import dispatcher
from payonce.events.commands import MAX_ENDPOINTS
from payonce.events.deliveries import Attempt, Delivery, Result, finishing, releasing
from payonce.events.dispatcher import FIRST_WINDOW, MOST_AT_ONCE, ROWS_A_WRITE, Dispatcher
from payonce.events.endpoints import fire
from payonce_model.lifecycles.delivery import PENDING
from tests.support.receivers import StubNetwork, answering, hanging

URL = "https://shop.example/hook"
ATTEMPT_SECONDS = 10
PAID = ["payment.succeeded"]


@pytest.fixture
def network(monkeypatch):
    return StubNetwork(monkeypatch)


@pytest.fixture
def world(network, make_world):
    return make_world()


def register(world, url=URL, **fields):
    return world.post("/endpoints", {"url": url, **fields}).raise_for_status().json()


def feed(world, **query):
    return [event["id"] for event in world.items("/events", order="oldest_first", **query)]


def results(world, **query):
    fields = ("state", "attempts", "last_status", "last_error")
    return [tuple(row[name] for name in fields) for row in world.items("/deliveries", **query)]


def test_an_endpoint_gets_its_merchants_later_events_signed(world, network):
    world.pay()
    endpoint = register(world)
    register(world, "https://shop.example/paid", event_types=PAID)
    world.post("/payments", world.payment_body(), api_key=world.new_key("other"))
    payment = world.pay()
    world.advance(1)

    assert sorted(network.event_ids()) == sorted(feed(world, payment_id=payment["id"]))
    assert network.event_ids("/paid") == feed(world, payment_id=payment["id"], type=PAID[0])
    assert set(results(world)) == {("succeeded", 1, 200, None)}
    request = next(request for request in network.received if request.target == "/hook")
    event_id, at = request.headers["webhook-id"], int(request.headers["webhook-timestamp"])
    signed = Webhook(endpoint["secret"]).sign(
        event_id, datetime.fromtimestamp(at, UTC), request.body
    )
    assert request.headers["webhook-signature"] == signed
    assert request.body == world.get(f"/events/{event_id}").content


def test_only_registration_shows_the_secret_and_its_key_registers_once(world):
    racing = [world.begin("POST", "/endpoints", {"url": URL}, key="k") for _ in range(3)]
    answers = world.finish(*racing)
    world.jump(7 * 86400 - 60)
    answers.append(world.post("/endpoints", {"url": URL}, key="k"))
    endpoint = answers[0].json()

    assert len({answer.content for answer in answers}) == 1
    assert endpoint.pop("secret").startswith("whsec_")
    assert world.items("/endpoints") == [world.get(f"/endpoints/{endpoint['id']}").json()]
    assert world.items("/endpoints") == [endpoint]


def test_the_limit_holds_under_concurrency_and_deleting_makes_room(world):
    racing = [world.begin("POST", "/endpoints", {"url": URL}) for _ in range(MAX_ENDPOINTS + 2)]
    codes = [answer.json().get("code") for answer in world.finish(*racing)]
    world.run(world.begin("DELETE", f"/endpoints/{world.items('/endpoints')[0]['id']}"))

    assert (codes.count(None), codes.count("too_many_endpoints")) == (MAX_ENDPOINTS, 2)
    assert register(world)["state"] == "enabled"


def test_bad_registrations_are_refused(world, network):
    network.names["inside.example"] = ["10.0.0.1"]
    for body in (
        {"url": "https://inside.example"},
        {"url": URL, "event_types": ["payment.paid"]},
        {"url": URL, "event_types": []},
    ):
        assert world.post("/endpoints", body).json()["code"] == "invalid_request"
    assert world.items("/endpoints") == []


def test_endpoints_and_resending_are_for_their_own_merchants_admins(world):
    path = f"/endpoints/{register(world)['id']}"
    world.pay()
    world.advance(1)
    resend = f"/deliveries/{world.items('/deliveries')[0]['id']}/resend"
    calls = [("GET", path), ("POST", f"{path}/disable"), ("DELETE", path), ("POST", resend)]

    for key, status in ((world.new_key(role="finance"), 403), (world.new_key("other"), 404)):
        assert {world.run(world.begin(*call, api_key=key)).status_code for call in calls} == {
            status
        }


def test_retries_back_off_for_three_days_and_a_failed_delivery_can_be_resent(world, network):
    network.answers["/hook"] = answering(500)
    register(world, event_types=PAID)
    world.pay()
    world.advance(1)
    while due := (delivery := world.items("/deliveries")[0])["next_attempt_at"]:
        world.jump(datetime.fromisoformat(due).timestamp() - world.loop.now() / 1000)
    times = [request.at for request in network.received]

    assert results(world) == [("failed", 13, 500, "bad_status")]
    assert 4.5 <= times[1] - times[0] <= 6
    assert 64 <= (times[-1] - times[0]) / 3600 <= 79
    assert len({request.headers["webhook-timestamp"] for request in network.received}) == 13

    network.answers["/hook"] = answering(204)
    assert world.post(f"/deliveries/{delivery['id']}/resend").status_code == 201
    world.advance(1)
    assert results(world, state="succeeded") == [("succeeded", 1, 204, None)]
    assert network.event_ids() == [delivery["event_id"]] * 14


def test_deliveries_that_fail_together_are_not_retried_together(world, network):
    network.answers["/hook"] = answering(503)
    register(world)
    for _ in range(4):
        world.pay()
    world.advance(1)

    assert len({delivery["next_attempt_at"] for delivery in world.items("/deliveries")}) > 3


def test_an_endpoint_that_hangs_holds_up_neither_payments_nor_another(world, network):
    network.answers["/dead"] = hanging
    dead = register(world, "https://shop.example/dead")
    register(world)
    started = world.loop.seconds
    for _ in range(FIRST_WINDOW):
        world.pay()
        world.advance(0.2)

    assert world.loop.seconds - started < ATTEMPT_SECONDS
    assert sorted(network.event_ids()) == sorted(feed(world))
    assert len(network.event_ids("/dead")) == FIRST_WINDOW
    assert len(results(world, endpoint_id=dead["id"])) == len(feed(world))
    world.advance(ATTEMPT_SECONDS)
    assert ("pending", 1, None, "timeout") in results(world, endpoint_id=dead["id"])


def test_a_crash_in_the_middle_of_an_attempt_loses_nothing(world, network):
    network.answers["/hook"] = hanging
    register(world, event_types=PAID)
    world.pay()
    world.advance(1)
    world.pay()  # not yet fanned out
    world.crash()
    network.answers["/hook"] = answering(200)
    world.start()
    world.advance(21)

    first, second = feed(world, type=PAID[0])
    assert network.event_ids() == [first, second, first]
    assert results(world) == [("succeeded", 1, 200, None)] * 2


def test_a_paused_endpoint_catches_up_once_however_many_workers_race(world, network):
    path = f"/endpoints/{register(world)['id']}"
    world.post(f"{path}/disable").raise_for_status()
    for _ in range(ROWS_A_WRITE // 2):
        world.pay()
    world.advance(1)
    assert network.received == []

    world.post(f"{path}/enable").raise_for_status()
    others = [Dispatcher(world.service.kernel, world.service.dispatcher.sender) for _ in range(3)]
    world.finish(*(world.loop.create_task(other.run_once()) for other in others))
    world.advance(2)
    assert len(feed(world)) > ROWS_A_WRITE
    assert sorted(network.event_ids()) == sorted(feed(world))


def test_deleting_an_endpoint_ends_its_deliveries(world, network):
    network.answers["/hook"] = answering(500)
    path = f"/endpoints/{register(world, event_types=PAID)['id']}"
    world.pay()
    world.advance(1)
    world.run(world.begin("DELETE", path)).raise_for_status()
    world.pay()
    world.advance(10)

    assert len(network.received) == 1
    assert results(world) == [("failed", 1, None, "endpoint_deleted")]
    assert world.post(f"{path}/enable").status_code == world.get(path).status_code == 404
    resend = f"/deliveries/{world.items('/deliveries')[0]['id']}/resend"
    assert world.post(resend).json()["code"] == "endpoint_deleted"


def test_an_idle_poll_is_one_read(world, monkeypatch):
    register(world, event_types=["payment.created"])
    world.pay()
    world.advance(1)
    database, calls = world.service.database, []
    dispatcher = Dispatcher(world.service.kernel, world.service.dispatcher.sender)

    async def poll():
        await dispatcher.run_once()
        await dispatcher.pool.drain()

    def spy(name, real):
        return lambda *arguments: calls.append((name, asyncio.current_task())) or real(*arguments)

    for name in ("get", "query", "write", "change"):
        monkeypatch.setattr(database, name, spy(name, getattr(database, name)))
    polling = world.loop.create_task(poll())
    world.advance(1)

    assert [name for name, task in calls if task is polling] == ["get"]
    assert {name for name, _ in calls} <= {"get", "query"}


def test_nothing_past_the_horizon_is_shown_or_sent_until_it_moves(world, network, monkeypatch):
    register(world)
    database = world.service.database
    before = world.run(database.horizon("default"))
    with monkeypatch.context() as patch:
        patch.setattr(database, "horizon", lambda merchant_id: asyncio.sleep(0, before))
        world.pay()
        world.advance(1)
        assert feed(world) == network.event_ids() == []
    world.advance(1)

    assert sorted(network.event_ids()) == sorted(feed(world)) != []


def test_a_worker_that_outlived_its_claim_changes_nothing(world, network):
    network.answers["/hook"] = answering(500)
    register(world, event_types=PAID)
    world.pay()
    world.advance(1)
    (delivery,) = world.items("/deliveries")
    due_at = to_instant(datetime.fromisoformat(delivery["next_attempt_at"]))
    held = Delivery(delivery["id"], due_at, delivery["event_id"])
    world.advance(6)
    late = Attempt(held, due_at, Result(None, "timeout"), PENDING, 0)
    for report in (finishing("default", [late]), releasing("default", [held])):
        world.run(world.service.database.write([report]))
    world.advance(1)

    assert results(world) == [("pending", 2, 500, "bad_status")]


def with_backlog(world, payments):
    """Returns the path of an endpoint that has just been enabled."""
    path = f"/endpoints/{register(world)['id']}"
    world.post(f"{path}/disable").raise_for_status()
    for _ in range(payments):
        world.pay()
    world.advance(1)
    world.post(f"{path}/enable").raise_for_status()
    return path


def test_a_backlog_goes_in_few_commits_over_a_bounded_few_connections(world, network, monkeypatch):
    network.answers["/hook"] = answering(200, after=0.05)
    with_backlog(world, 2 * MOST_AT_ONCE)
    database, commits = world.service.database, []
    for name in ("write", "change"):
        real = getattr(database, name)
        monkeypatch.setattr(database, name, lambda *a, real=real: commits.append(a) or real(*a))
    world.advance(1)

    assert sorted(network.event_ids()) == sorted(feed(world))
    assert len(network.dialled) == MOST_AT_ONCE
    assert len(commits) < len(network.received) / 10


@pytest.mark.each_database
def test_what_queued_behind_a_sudden_hang_is_given_back_and_costs_no_attempt(world, network):
    replies = iter([answering(200)] * 200 + [hanging] * MOST_AT_ONCE)
    network.answers["/hook"] = lambda: next(replies, answering(200))()
    with_backlog(world, MOST_AT_ONCE)
    world.advance(ATTEMPT_SECONDS + 2)
    assert set(network.event_ids()) == set(feed(world))
    world.advance(6)

    assert len(network.received) == len(feed(world)) + MOST_AT_ONCE
    assert Counter(results(world)) == {
        ("succeeded", 1, 200, None): len(feed(world)) - MOST_AT_ONCE,
        ("succeeded", 2, 200, None): MOST_AT_ONCE,
    }


@pytest.mark.parametrize(("by_another_worker", "seconds"), [(False, 0), (True, 1)])
def test_no_attempt_begins_after_its_endpoint_is_disabled(
    world, network, by_another_worker, seconds
):
    def slows_down():
        return answering(200, after=0.7 if len(network.received) > 200 else 0)()

    network.answers["/hook"] = slows_down
    path = with_backlog(world, MOST_AT_ONCE)
    world.advance(0.5)
    if by_another_worker:
        world.run(fire(world.service.database, "default", path.split("/")[-1], "disable"))
    else:
        world.post(f"{path}/disable").raise_for_status()
    disabled_at = world.loop.seconds
    world.advance(5)
    assert by_another_worker or len(network.received) < len(feed(world))
    assert network.received[-1].at <= disabled_at + seconds

    world.post(f"{path}/enable").raise_for_status()
    world.advance(10)
    assert sorted(network.event_ids()) == sorted(feed(world))


@pytest.mark.parametrize(("method", "action"), [("POST", "/disable"), ("DELETE", "")])
def test_what_was_being_claimed_as_its_endpoint_stopped_is_not_sent(
    world, network, monkeypatch, method, action
):
    async def slow_to_arrive(*arguments):
        events = await unseen_events(*arguments)
        await asyncio.sleep(0.5)
        return events

    unseen_events = dispatcher.unseen_events
    monkeypatch.setattr(dispatcher, "unseen_events", slow_to_arrive)
    path = with_backlog(world, 1)
    world.advance(0.3)
    world.run(world.begin(method, path + action)).raise_for_status()
    world.advance(5)

    assert network.received == []
    assert [attempts for _, attempts, _, _ in results(world)] == [0] * len(feed(world))


def test_a_result_that_cannot_be_recorded_is_sent_again(world, network, monkeypatch):
    async def away(writes):
        raise Unavailable("away")

    network.answers["/hook"] = answering(200, after=2)
    register(world, event_types=PAID)
    world.pay()
    world.advance(1)
    with monkeypatch.context() as patch:
        patch.setattr(world.service.database, "write", away)
        world.advance(2)
    world.advance(22)

    assert network.event_ids() == feed(world, type=PAID[0]) * 2
    assert results(world) == [("succeeded", 1, 200, None)]
