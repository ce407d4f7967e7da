"""`payonce backup` and `payonce move`, on real installs."""

import asyncio
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import make_url

from payonce.db import moving, schema
from payonce.db.migrate import migrate
from payonce.db.opening import open_database
from payonce.db.sqlite import connect
from payonce.demo.server import wait_until
from payonce.errors import CannotRun
from tests.support.postgres import run_sql
from tests.support.processes import assert_charged_once, everything, run_payonce, serving

LISTS = ("/payments", "/refunds", "/events", "/ledger/postings", "/sandbox/charges")
TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"


def succeeds(folder, *arguments, **settings):
    done = run_payonce(folder, *arguments, **settings)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def refusal(folder, *arguments, **settings):
    done = run_payonce(folder, *arguments, **settings)
    assert done.returncode == 2, done.stdout + done.stderr
    return done.stderr


def test_everything_carries_on_after_a_move(tmp_path, postgres):
    url = postgres.new_database()
    with serving(tmp_path, sandbox_webhooks="off") as shop, ThreadPoolExecutor(1) as pool:
        first = shop.pay(1000, "first")
        shop.post("/refunds", payment_id=first.json()["id"], amount=300).raise_for_status()
        shop.post("/payments", amount=500, currency="EUR", customer_id="Zoë 𝄞", reference="r")
        before = {path: everything(shop, path) for path in LISTS}
        assert "is in use" in refusal(tmp_path, "move", "--to", url)
        pool.submit(shop.pay, 1005, "unfinished")
        assert wait_until(lambda: shop.charge_in_flight("unfinished"))
        shop.server.kill()

        assert "payonce move --undo" in succeeds(tmp_path, "move", "--to", url)
        assert "was moved to postgresql://" in refusal(tmp_path, "keys", "create")
        shop.server.settings["database_url"] = url
        shop.server.start()

        replay = shop.pay(1000, "first")
        assert (replay.content, replay.headers["Idempotent-Replayed"]) == (first.content, "true")
        again = shop.post("/payments", amount=500, currency="EUR", customer_id="c", reference="r")
        assert again.json()["code"] == "reference_in_use"
        assert shop.wait_for_outcome(shop.charge_in_flight("unfinished"))["state"] == "succeeded"
        newest = shop.payment(2000)
        for path, old in before.items():
            assert everything(shop, path)[-len(old) :] == old
        cursor = before["/events"][0]["id"]
        feed = shop.get("/events", order="oldest_first", starting_after=cursor)["data"]
        assert feed[-1]["payment_id"] == newest["id"]
        assert shop.post(f"/payments/{first.json()['id']}/refund").json()["state"] == "refunded"
    succeeds(tmp_path, "audit", database_url=url)

    succeeds(tmp_path, "move", "--undo")
    assert "not empty" in refusal(tmp_path, "move", "--to", url)
    succeeds(tmp_path, "audit")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("CREATE TABLE notes (text)", "left behind: notes"),
        ("INSERT INTO fee_turns VALUES ('m', char(0), 1)", "Cannot move fee_turns"),
        ("INSERT INTO fee_turns VALUES ('m', 'a', 1.5)", "fee_turns"),
    ],
)
def test_a_move_that_cannot_be_whole_changes_nothing(tmp_path, postgres, damage, message):
    url, path = postgres.new_database(), tmp_path / "payonce.db"

    async def attempt():
        await (await open_database(make_url(f"sqlite:///{path}"), migrate)).close()
        with closing(connect(path)) as connection:
            connection.execute(damage)
        source = moving.Source(path, schema.metadata, migrate)
        await moving.move_to_postgres(source, [], make_url(url))

    with pytest.raises(CannotRun, match=message):
        asyncio.run(attempt())
    assert run_sql(url, TABLES) == []
    with pytest.raises(CannotRun, match="no move"):
        moving.undo_move(path)


def test_a_backup_under_load_is_sound_and_reconciliation_finds_what_came_after(tmp_path):
    paid, enough, copy = [], threading.Event(), tmp_path / "copies" / "monday.db"
    copy.parent.mkdir()

    def keep_paying():
        while not enough.is_set() and len(paid) < 20_000:
            paid.append(shop.payment(1000)["id"])

    with serving(tmp_path) as shop, ThreadPoolExecutor(1) as pool:
        client = pool.submit(keep_paying)
        try:
            assert wait_until(lambda: len(paid) > 10)
            earlier = set(paid)
            assert "monday-sandbox.db" in succeeds(tmp_path, "backup", str(copy))
        finally:
            enough.set()
        client.result()
        later = shop.payment(2000)["id"]
        everyone = assert_charged_once(shop).keys()
        (tmp_path / "settlement.csv").write_text(shop.client.get("/sandbox/settlement.csv").text)

    modes = {path.name: path.stat().st_mode & 0o777 for path in copy.parent.iterdir()}
    assert modes == {"monday.db": 0o600, "monday-sandbox.db": 0o600}
    content = copy.read_bytes()
    assert "never overwrites" in refusal(tmp_path, "backup", str(copy))
    assert copy.read_bytes() == content

    for path in tmp_path.glob("payonce.db*"):
        path.unlink()
    shutil.copy(copy, tmp_path / "payonce.db")
    with closing(connect(copy)) as connection:
        kept = {row[0] for row in connection.execute("SELECT id FROM payments")}
    succeeds(tmp_path, "audit")
    run = json.loads(run_payonce(tmp_path, "reconcile", "settlement.csv", "--json").stdout)
    unknown = {e["payment_id"] for e in run["exceptions"] if e["kind"] == "unknown_to_us"}
    assert earlier <= kept
    assert later in unknown
    assert unknown == everyone - kept


def test_a_backup_that_fails_leaves_nothing(tmp_path):
    (tmp_path / "payonce.db").write_text("not a database, but long enough to be read as one")

    assert "not a database" in refusal(tmp_path, "backup", "copy.db")
    assert [path.name for path in tmp_path.iterdir()] == ["payonce.db"]
