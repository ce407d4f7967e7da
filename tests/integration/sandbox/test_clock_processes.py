"""The moved clock, with the sandbox in a process of its own."""

from contextlib import closing
from datetime import datetime

from payonce.clock import to_datetime
from payonce.db.sqlite import connect
from tests.support.processes import ForkedServer, run_payonce

DAY = 86400


def test_both_processes_keep_the_moved_time_when_they_are_killed(tmp_path):
    with (
        ForkedServer(tmp_path, "sandbox") as sandbox,
        ForkedServer(tmp_path, sandbox_url=sandbox.url) as service,
    ):

        def start():
            sandbox.start("--webhook-url", f"{service.url}/webhooks/provider")
            service.start()

        def post(path, key, **body):
            sent = service.client.post(path, json=body, headers={"Idempotency-Key": key})
            return sent.raise_for_status().json()

        start()
        plan = {"customer_id": "c", "amount": 1500, "currency": "USD", "interval": "week"}
        # Each renewal waits for one of the sandbox's own timers.
        made = post("/subscriptions", "sub", **plan, payment_method="pm_sandbox_pending")
        post("/sandbox/clock", "first", advance_seconds=8 * DAY)
        service.kill()
        sandbox.kill()
        start()
        moved = post("/sandbox/clock", "second", advance_seconds=7 * DAY)

        assert moved["seconds_ahead"] == 15 * DAY
        assert "the clock is moved" in service.output
        renewals = service.client.get(f"/subscriptions/{made['id']}/renewals").json()["data"]
        assert [each["state"] for each in renewals] == ["paid"] * 3
        history = service.client.get("/sandbox/balance-history.csv").text
        assert all(
            f"{datetime.fromisoformat(each['starts_at']):%Y-%m-%d}" in history for each in renewals
        )
        assert service.client.get("/cases").json()["data"] == []

    # A backup is dated by the clock that its hold will go by.
    assert run_payonce(tmp_path, "backup", "copy.db").returncode == 0
    with closing(connect(tmp_path / "copy.db")) as copy:
        copied_at = copy.execute("SELECT copied_at FROM installs").get
    assert to_datetime(copied_at) >= datetime.fromisoformat(moved["now"])
