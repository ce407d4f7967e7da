"""POST /sandbox/clock: work is done in order, and no real provider meets a moved clock."""

from contextlib import AsyncExitStack, contextmanager
from datetime import datetime, timedelta
from itertools import pairwise
from unittest.mock import AsyncMock

import httpx
import pytest

from payonce.clock import to_datetime
from payonce.errors import CannotRun
from payonce.server import create_app
from payonce.settings import load_settings
from payonce.wiring import open_service
from tests.support import restoring
from tests.support.accounts import config_with
from tests.support.command_line import succeeds
from tests.support.receivers import StubNetwork, answering
from tests.support.shopping import assert_audited

DAY = 86400
STRIPE = {"provider": "stripe", "stripe_api_key": "sk_test_1", "webhook_secret": "whsec_1"}


def advance(world, seconds, **options):
    response = world.post("/sandbox/clock", {"advance_seconds": seconds}, **options)
    assert response.status_code == 200, response.text
    return response.json()


def ahead(world):
    return world.get("/sandbox/clock").json()["seconds_ahead"]


def subscribe(world, **fields):
    body = {"customer_id": "c", "amount": 1500, "currency": "USD", "interval": "month"}
    body |= {"payment_method": "pm_sandbox_normal", **fields}
    return world.post("/subscriptions", body).raise_for_status().json()


def renewals(world, subscription):
    return world.items(f"/subscriptions/{subscription['id']}/renewals")[::-1]


def time(text):
    return datetime.fromisoformat(text)


def with_stripe(tmp_path, table):
    """Its address is never called: no test here gets as far as asking it anything."""
    settings = STRIPE | {"stripe_api_base": "http://127.0.0.1:9"}
    lines = [f"[{table}]", *(f'{name} = "{value}"' for name, value in settings.items())]
    (path := tmp_path / "real.toml").write_text("\n".join(lines))
    return str(path)


@contextmanager
def second_worker(world):
    """Gives a function that makes a request of it."""
    stack, app = AsyncExitStack(), create_app(None)
    opening = open_service(world.settings, background=True, clock=world.clock)
    app.state["service"] = world.run(stack.enter_async_context(opening))
    headers = {"Authorization": f"Bearer {world.key}"}
    yield httpx.AsyncClient(
        transport=httpx.ASGITransport(app), base_url="http://b", headers=headers
    )
    world.run(stack.aclose())


def test_a_year_is_billed_month_by_month_and_its_books_are_whole(make_world):
    world = make_world(daily_pull="on")
    subscription = subscribe(world, trial_days=14)

    moved = advance(world, 365 * DAY)

    assert moved["seconds_ahead"] == 365 * DAY
    periods = renewals(world, subscription)
    assert [(each["period"], each["state"]) for each in periods] == [
        (n, "paid") for n in range(1, 13)
    ]
    for each in periods:
        payment = world.get(f"/payments/{each['payment_id']}").json()
        assert (
            timedelta(0)
            <= time(payment["created_at"]) - time(each["starts_at"])
            < timedelta(seconds=1)
        )
    (warning,) = world.items("/events", type="subscription.trial_ending")
    assert (time(periods[0]["starts_at"]) - time(warning["created_at"])).days in (2, 3)
    assert world.items("/cases") == []
    assert world.get("/recovery").json()["state"] == "normal"
    # The provider's books have the same dates, and every day of them has been pulled.
    last_day = (time(moved["now"]) - timedelta(days=2)).date()
    first_day = time(periods[0]["starts_at"]).date()
    report = world.get("/report", **{"from": str(first_day), "to": str(last_day)}).json()
    assert report["to_do"] == []
    assert_audited(world)


def test_a_declined_renewal_is_retried_on_its_days_and_then_lapses(world):
    subscription = subscribe(world, trial_days=1, payment_method="pm_sandbox_decline")

    advance(world, 60 * DAY)

    tries = [time(each["created_at"]) for each in world.items("/payments")][::-1]
    days = [round((later - earlier) / timedelta(days=1), 3) for earlier, later in pairwise(tries)]
    assert days == subscription["retry_days"]
    assert world.get(f"/subscriptions/{subscription['id']}").json()["state"] == "lapsed"


@pytest.mark.parametrize("webhooks", ["on", "off"])
def test_payments_in_flight_settle_and_deadlines_pass(make_world, webhooks):
    world = make_world(sandbox_webhooks=webhooks)
    pending, dropped, challenged = (world.pay(amount) for amount in (1006, 1008, 1003))
    held = world.pay(capture="manual")

    def states():
        return [world.reload(each)["state"] for each in (pending, dropped, challenged, held)]

    advance(world, 60)
    assert states() == ["succeeded", "succeeded", "requires_action", "authorized"]
    advance(world, 8 * DAY)
    assert states() == ["succeeded", "succeeded", "failed", "canceled"]
    assert world.charges(held)[0]["status"] == "canceled"


def test_an_open_dispute_reaches_its_deadline_without_a_look_up_every_six_hours(world, monkeypatch):
    payment = world.pay()
    world.post(f"/sandbox/charges/{payment['provider_charge_id']}/dispute").raise_for_status()
    simulator = world.provider().sandbox
    monkeypatch.setattr(simulator, "look_up", look_up := AsyncMock(wraps=simulator.look_up))

    advance(world, 365 * DAY)

    (overdue,) = world.items("/cases", kind="overdue")
    waited = time(overdue["created_at"]) - time(payment["created_at"])
    assert timedelta(days=120) <= waited < timedelta(days=120, minutes=1)
    assert 0 < look_up.await_count < 30


def test_every_sandbox_account_follows_it(make_world, tmp_path):
    world = make_world(config=config_with(tmp_path, backup={}))
    held = [world.pay(capture="manual", provider_account=name) for name in ("default", "backup")]

    advance(world, 8 * DAY)

    assert [world.reload(each)["state"] for each in held] == ["canceled"] * 2
    assert [each["status"] for each in world.items("/sandbox/charges")] == ["canceled"] * 2


def test_a_dispute_whose_webhook_is_lost_is_found_before_the_answer(quiet_world):
    payment = quiet_world.pay()
    quiet_world.post(f"/sandbox/charges/{payment['provider_charge_id']}/dispute").raise_for_status()

    advance(quiet_world, 600)

    assert quiet_world.reload(payment)["amount_disputed"] == 1000


def test_signatures_go_by_the_real_time_in_both_directions(world, monkeypatch):
    network = StubNetwork(monkeypatch)
    world.post("/endpoints", {"url": "https://shop.example/hook"}).raise_for_status()
    moved = advance(world, 30 * DAY)
    payment = world.pay(1003)

    assert world.webhook("charge.requires_action", payment)
    world.post(f"/sandbox/charges/{payment['provider_charge_id']}/authenticate")
    world.advance(0.6)  # sooner than the first look-up, so the sandbox's webhook told it

    assert world.reload(payment)["state"] == "succeeded"
    delivery = network.received[-1]
    assert abs(int(delivery.headers["webhook-timestamp"]) - world.loop.now() / 1000) < 2
    assert time(delivery.event["created_at"]) >= time(moved["now"])


def test_every_attempt_at_a_delivery_is_made(world, monkeypatch):
    network = StubNetwork(monkeypatch)
    network.answers["/hook"] = answering(500)
    endpoint = {"url": "https://shop.example/hook", "event_types": ["payment.succeeded"]}
    world.post("/endpoints", endpoint).raise_for_status()
    world.pay()

    advance(world, 4 * DAY)

    assert len(network.received) == 13
    assert [each["state"] for each in world.items("/deliveries")] == ["failed"]


def test_a_repeated_request_moves_it_once_however_far_it_has_gone(world):
    first = advance(world, 40 * DAY, key="move")
    assert advance(world, 40 * DAY, key="move") == first
    advance(world, 40 * DAY)
    world.advance(1)  # the stored reply is cleared away

    assert advance(world, 40 * DAY, key="move")["seconds_ahead"] == ahead(world) == 80 * DAY
    assert world.post("/sandbox/clock", {"advance_seconds": 1}, key="move").status_code == 422


def test_a_move_that_a_crash_cuts_short_is_finished_by_its_retry(world):
    # Its provider never answers, so each renewal takes time in which to crash.
    subscription = subscribe(world, trial_days=1, payment_method="pm_sandbox_silent")
    world.begin("POST", "/sandbox/clock", {"advance_seconds": 100 * DAY}, key="move")
    world.advance(4)
    world.crash()
    world.start()
    assert 0 < ahead(world) < 100 * DAY

    advance(world, 100 * DAY, key="move")

    assert ahead(world) == 100 * DAY
    assert [each["state"] for each in renewals(world, subscription)] == ["paid"] * 4
    assert len(world.items("/sandbox/charges")) == 4


@pytest.mark.each_database
def test_two_workers_share_the_clock_and_their_moves_add_up(world):
    subscription = subscribe(world)
    with second_worker(world) as other:
        advance(world, DAY)
        assert world.run(other.get("/sandbox/clock")).json()["seconds_ahead"] == DAY

        body = {"advance_seconds": 35 * DAY}
        there = world.loop.create_task(other.post("/sandbox/clock", json=body))
        answers = world.finish(there, world.begin("POST", "/sandbox/clock", body))

        assert sorted(each.json()["seconds_ahead"] for each in answers) == [36 * DAY, 71 * DAY]
        assert world.run(other.get("/sandbox/clock")).json()["seconds_ahead"] == 71 * DAY
    assert [each["state"] for each in renewals(world, subscription)] == ["paid"] * 3
    assert len(world.items("/sandbox/charges")) == 3
    assert world.items("/cases") == []


def test_a_move_ends_though_payments_keep_arriving(world, monkeypatch):
    monkeypatch.setattr("payonce.sandbox.clock.EXACT_STOPS", 5)
    simulator = world.provider().sandbox
    set_clock, payments = simulator.set_clock, []

    async def pay_at_each_stop(offset):
        ahead = await set_clock(offset)
        payments.append(await world.begin("POST", "/payments", world.payment_body()))
        assert len(payments) < 20
        return ahead

    monkeypatch.setattr(simulator, "set_clock", pay_at_each_stop)

    assert advance(world, DAY)["seconds_ahead"] == DAY


@pytest.mark.sqlite
def test_a_restore_does_not_take_the_clock_back_and_its_hold_keeps_renewals_waiting(world):
    subscription = subscribe(world)
    with restoring.lost(world):
        advance(world, 35 * DAY)
    assert (ahead(world), restoring.recovery_of(world)["state"]) == (35 * DAY, "held")

    advance(world, 35 * DAY)
    assert len(world.items("/sandbox/charges")) == 2
    restoring.resume(world)

    assert [each["state"] for each in renewals(world, subscription)] == ["paid"] * 3
    assert len(world.items("/sandbox/charges")) == 3


def test_commands_go_by_the_moved_clock(world):
    url = world.environ["PAYONCE_DATABASE_URL"]
    advance(world, 365 * DAY)
    world.stop()
    # Commands run on the real time, which is not the virtual one.
    next_month = (datetime.now().astimezone() + timedelta(days=30)).date()

    assert str(next_month) in succeeds(url, "close", "--through", str(next_month))

    world.start()
    assert time(world.get("/sandbox/clock").json()["now"]) == to_datetime(
        world.clock() + 365 * DAY * 1000
    )


@pytest.mark.parametrize("span", [-1, 1.5, "60", None, 3661 * DAY])
def test_a_bad_span_is_refused(world, span):
    assert world.post("/sandbox/clock", {"advance_seconds": span}).status_code == 400
    assert ahead(world) == 0


def test_only_an_admin_moves_it(world):
    finance = world.new_key(role="finance")

    assert world.post("/sandbox/clock", {"advance_seconds": 1}, api_key=finance).status_code == 403


REAL_TABLES = ["merchants.shop", "merchants.default.accounts.backup"]


@pytest.mark.parametrize("table", REAL_TABLES)
def test_a_real_account_cannot_be_added_to_a_moved_clock(world, tmp_path, table):
    advance(world, 1)
    world.stop()
    world.environ["PAYONCE_CONFIG"] = with_stripe(tmp_path, table)

    with pytest.raises(
        CannotRun, match=r"clock was moved 1 seconds ahead.*never be used with stripe"
    ):
        world.start()

    del world.environ["PAYONCE_CONFIG"]
    world.start()
    assert advance(world, 1)["seconds_ahead"] == 2


@pytest.mark.parametrize("table", REAL_TABLES)
def test_it_cannot_be_moved_once_any_instance_has_a_real_account(world, tmp_path, table):
    advance(world, 0)
    settings = load_settings(world.environ | {"PAYONCE_CONFIG": with_stripe(tmp_path, table)})

    async def start_elsewhere():
        async with open_service(settings, background=False):
            pass

    world.run(start_elsewhere())
    refused = world.post("/sandbox/clock", {"advance_seconds": 1})

    assert (refused.status_code, ahead(world)) == (404, 0)
    assert "real provider" in refused.json()["detail"]
