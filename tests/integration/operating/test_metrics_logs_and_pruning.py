"""Metrics, logs, limits and pruning."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import structlog
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import func, select
from structlog.testing import capture_logs

from payonce.db.schema import idempotency_keys, webhook_events
from payonce.demo.server import ServerProcess, wait_until
from payonce.errors import CannotRun
from payonce.events import deliveries
from payonce.events.deliveries import Attempt, Delivery, Result
from payonce.settings import load_settings
from payonce.web import admission, problems
from payonce_model.core.calls import Unknown

DAY = 24 * 3600


def figures(text):
    """Each metric's name with the sum of its samples."""
    totals = {}
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            name = sample.name.removeprefix("payonce_")
            totals[name] = totals.get(name, 0) + sample.value
    return totals


def metrics(world, **options):
    return figures(world.get("/metrics", **options).raise_for_status().text)


def count(world, table):
    return world.run(world.service.database.query(select(func.count()).select_from(table)))[0][0]


@pytest.mark.each_database
def test_an_unknown_operation_is_counted_and_aged_until_it_settles(quiet_world):
    world, provider = quiet_world, quiet_world.provider()

    async def silent(*arguments):
        return Unknown("timed out")

    provider.send = provider.look_up = silent
    world.pay()
    world.advance(3)
    during = metrics(world)
    del provider.send, provider.look_up
    world.advance(5)

    assert (during["unknown_operations"], during["unknown_operation_age_seconds"]) == (1, 3)
    assert metrics(world)["unknown_operations"] == 0


@pytest.mark.each_database
def test_a_stray_charge_shows_until_its_case_is_cleared_and_only_to_its_merchant(quiet_world):
    world = quiet_world
    body = world.event_body("charge.succeeded", world.pay(), charge_id="ch_second")
    world.advance(2)
    world.post("/webhooks/provider", body, headers=world.signature(body))
    world.jump(59)
    before, others = metrics(world), metrics(world, api_key=world.new_key("other"))
    world.post(f"/cases/{world.items('/cases')[0]['id']}/resolve", {"name": "a", "note": "b"})
    after = metrics(world)

    assert (before["unexplained_charges"], before["open_case_age_seconds"]) == (1, 60)
    assert 2 <= before["webhook_lag_seconds"] == before["webhook_lag_max_seconds"] < 3
    assert (others["unexplained_charges"], others["open_cases"]) == (0, 0)
    assert (after["open_cases"], after["case_clear_seconds_sum"]) == (0, 60)
    assert world.get("/metrics", api_key=None).status_code == 401


@pytest.mark.each_database
def test_the_outbox_backlog_counts_what_an_endpoint_has_not_accepted(make_world):
    world = make_world(endpoint_allowed_hosts="127.0.0.1")

    async def refuse(*arguments):
        return Result(500, "bad_status")

    world.service.dispatcher.sender.send = refuse
    world.post("/endpoints", {"url": "http://127.0.0.1/never-dialled"}).raise_for_status()
    world.pay()
    at_once = metrics(world)["outbox_backlog"]
    world.advance(2)

    assert at_once == metrics(world)["outbox_backlog"] == len(world.items("/events"))


def test_metrics_and_logs_from_two_real_workers(tmp_path):
    with ServerProcess(tmp_path, webhook_secret="whsec_hush") as server:
        server.start("--workers", "2")
        assert wait_until(lambda: server.output.count("worker_started") == 2)

        def pay(number):
            body = {"amount": 1000, "currency": "USD", "customer_id": f"private-{number}"}
            headers = {**server.client.headers, "Idempotency-Key": str(number)}
            return httpx.post(f"{server.url}/payments", json=body, headers=headers, trust_env=False)

        with ThreadPoolExecutor(8) as threads:
            responses = list(threads.map(pay, range(24)))
        text = server.client.get("/metrics").text
        assert server.stop() == 0

    paid = "\n".join(line for line in text.splitlines() if 'route="/payments"' in line)
    assert figures(paid)["request_seconds_count"] == 24
    log = server.output[server.output.index("/console\n") :].splitlines()[1:]
    lines = [line for line in map(json.loads, log) if line["event"] == "request"]
    assert {(line["request_id"], line["payment_id"]) for line in lines} == {
        (response.headers["X-Request-Id"], response.json()["id"]) for response in responses
    }
    for secret in ("whsec_hush", "po_test_", "private-"):
        assert secret not in "".join(log)


def test_a_failure_is_logged_by_its_route_and_not_its_path(world, monkeypatch):
    async def broken(*arguments):
        raise RuntimeError

    monkeypatch.setattr("payonce.kernel.execute.Kernel.load", broken)
    # A logger that another test has used keeps its processors, and would not be captured.
    monkeypatch.setattr(problems, "log", structlog.get_logger())
    with capture_logs() as logs:
        response = world.get("/payments/private@example.com")

    assert response.status_code == 500
    assert [line["route"] for line in logs] == ["/payments/{payment_id}"]
    assert "private" not in str(logs)


@pytest.mark.each_database
def test_a_rate_limit_is_shared_by_workers_and_spares_other_merchants(make_world):
    world = make_world(rate_limit=40)
    other_key = world.new_key("other")
    world.advance(1 - world.loop.seconds % 1)
    statuses = [world.get("/cases").status_code for _ in range(30)]
    # As another worker would, with nothing in its memory.
    world.service.admission._allowances.clear()
    statuses += [world.get("/cases").status_code for _ in range(30)]
    refused = world.post("/payments", world.payment_body(), key="k")

    assert statuses == [200] * 40 + [429] * 20
    assert (refused.json()["code"], refused.headers["Retry-After"]) == ("rate_limited", "1")
    assert world.get("/cases", api_key=other_key).status_code == 200
    world.advance(1)
    assert world.post("/payments", world.payment_body(), key="k").status_code == 201


def test_too_many_requests_at_once_are_refused_without_doing_anything(world, monkeypatch):
    monkeypatch.setattr(admission, "MAX_IN_FLIGHT", 3)
    responses = world.finish(
        *(world.begin("POST", "/payments", world.payment_body(1005)) for _ in range(5))
    )

    assert [response.status_code for response in responses] == [201] * 3 + [503] * 2
    assert (responses[4].json()["code"], responses[4].headers["Retry-After"]) == ("overloaded", "1")
    assert len(world.items("/payments")) == 3


@pytest.mark.each_database
def test_old_responses_and_deliveries_are_pruned_and_keys_stay_bound(world):
    body = world.payment_body(1006)
    first = world.post("/payments", body, key="k").json()
    world.post(f"/payments/{first['id']}/capture", key="refused")
    now, write = world.loop.now(), world.service.database.write
    new = [Delivery(name, now, "evt_1") for name in ("done", "pending")]
    world.run(write([deliveries.queueing("default", "end_1", new, now)]))
    done = deliveries.finishing(
        "default", [Attempt(new[0], now, Result(200, None), "succeeded", None)]
    )
    world.run(write([done]))
    world.advance(3)
    world.jump(6 * DAY)
    assert world.post("/payments", body, key="k").json() == first
    assert count(world, webhook_events) > 0

    world.jump(25 * DAY)
    late = world.post("/payments", body, key="k")

    assert (late.status_code, late.headers["Idempotent-Replayed"]) == (201, "true")
    assert (late.json()["id"], late.json()["state"]) == (first["id"], "succeeded")
    assert (count(world, idempotency_keys), count(world, webhook_events)) == (1, 0)
    assert [delivery["id"] for delivery in world.items("/deliveries")] == ["pending"]


@pytest.mark.each_database
def test_a_request_that_fails_leaves_no_key_to_prune(world):
    path, body = "/cases/case_none/resolve", {"name": "finance desk", "note": "Seen."}
    statuses = [world.post(path, body, key="k").status_code for _ in range(2)]
    world.jump(31 * DAY)

    assert statuses == [404, 404]
    assert count(world, idempotency_keys) == 0


def test_a_misspelled_setting_is_named_and_a_platforms_own_are_left_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    load_settings({"PAYONCE_PORT": "tcp://10.0.0.1:80", "PAYONCE_TEST_DATABASE_URL": "x"})

    with pytest.raises(CannotRun, match="Did you mean PAYONCE_WEBHOOK_SECRET"):
        load_settings({"PAYONCE_WEBHOOK_SECRETS": "x"})


def test_an_endpoints_key_outlives_its_stored_secret(make_world):
    world = make_world(endpoint_allowed_hosts="127.0.0.1")
    body = {"url": "http://127.0.0.1/never-dialled"}
    first = world.post("/endpoints", body, key="k").json()
    world.jump(8 * DAY)
    late = world.post("/endpoints", body, key="k")

    assert (late.status_code, late.json()["id"]) == (201, first["id"])
    assert first["secret"] not in late.text
