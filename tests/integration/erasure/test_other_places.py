"""What is kept of a customer outside payonce's records: the sandbox's books, and what waits."""

import subprocess

import pytest
from sqlalchemy import func, select, update

from payonce.codec import encode
from payonce.db.opening import is_sqlite, sqlite_path
from payonce.db.schema import webhook_events
from payonce.errors import Problem
from payonce.providers.sandbox import store
from payonce.providers.sandbox.adapter import SandboxProvider
from payonce.storage import sandbox_books_path
from tests.support import restoring, settlements
from tests.support.erasing import erase, places_of
from tests.support.shopping import made

ADA = "zqx-ada"
TEXTS = {
    "customer_id": ADA,
    "description": "zqx tea",
    "metadata": {"zqx": "zqx"},
    "payment_method": "pm_zqx",
    "return_url": "https://shop.example/zqx",
}


def books_of(world):
    """The sandbox's rows; on SQLite, the bytes of its file and its log."""
    if not is_sqlite(url := world.settings.database_url):
        rows = world.run(world.service.database.query(select(store.charges.c.record)))
        return repr([row[0] for row in rows]).encode()
    path = sandbox_books_path(sqlite_path(url))
    return subprocess.run(["cat", path, f"{path}-wal"], capture_output=True, check=True).stdout


@pytest.mark.each_database
def test_the_sandbox_forgets_them_and_keeps_their_money(shop):
    paid = shop.pay(reference="zqx-1", save_method=True, **TEXTS)
    shop.pay(1002, reference="zqx-2", **TEXTS)
    # Their webhooks, which name the method, have yet to be sent.
    shop.pay(customer_id="bob", reference="bobs-own")
    assert b"zqx" in books_of(shop)

    assert erase(shop, ADA)["completed_at"]

    assert (b"zqx" in books_of(shop), b"bobs-own" in books_of(shop)) == (False, True)
    assert made(shop.post(f"/payments/{paid['id']}/refund"), 200)["state"] == "refunded"
    shop.advance(2)
    assert settlements.counts(settlements.pull(shop)) == {"matched": 3}
    assert (b"zqx" in books_of(shop), places_of(shop, "zqx")) == (False, set())


def test_a_request_that_has_yet_to_reach_the_sandbox_is_forgotten_too(shop):
    late = shop.pay(1009, reference="zqx-1", **TEXTS)
    assert made(shop.post(f"/payments/{late['id']}/cancel"), 200)["state"] == "canceled"

    erase(shop, ADA)
    assert b"zqx" not in books_of(shop)
    shop.advance(2)
    assert b"zqx" not in books_of(shop)


def test_it_waits_for_a_sandbox_that_is_away(shop, monkeypatch):
    async def away(self, payment_ids):
        raise Problem(503, "unavailable", "The sandbox cannot be reached.")

    paid = shop.pay(reference="zqx-1", **TEXTS)
    with monkeypatch.context() as patch:
        patch.setattr(SandboxProvider, "forget", away)
        assert erase(shop, ADA)["waiting_for"] == [paid["id"]]
    shop.jump(61)

    assert len(shop.items("/events", type="erasure.completed")) == 1
    assert b"zqx" not in books_of(shop)


def test_a_forgotten_charge_that_a_restore_lost_is_rebuilt_and_not_made_again(shop):
    body = {"amount": 1000, "currency": "USD", "reference": "zqx-1", "save_method": True, **TEXTS}
    with restoring.lost(shop, marked=True):
        paid = made(shop.post("/payments", body, key="zqx-key"))
        erase(shop, ADA)
    shop.advance(2)

    assert shop.reload(paid)["state"] == "succeeded"
    assert places_of(shop, "zqx") == set()
    assert shop.post("/payments", body).json()["code"] == "reference_in_use"
    assert made(shop.post("/payments", body, key="zqx-key"))["id"] == paid["id"]
    assert len(shop.items("/sandbox/charges")) == 1


def test_a_file_that_waits_keeps_no_reference(shop):
    header = "Company Account,Merchant Account,Psp Reference,Merchant Reference,Creation Date,"
    header += "TimeZone,Type,Modification Reference,Gross Currency,Gross Debit (GC),"
    header += "Gross Credit (GC),Net Currency,Net Debit (NC),Net Credit (NC),Commission (NC),"
    header += "Markup (NC),Scheme Fees (NC),Interchange (NC),Batch Number"
    row = f"Co,Shop,PSP1,zqx-1,{settlements.today(shop)} 00:00:00,UTC,Settled,MOD1,"
    row += "USD,,10.00,USD,,9.70,0.30,,,,7"
    shop.pay(reference="zqx-1", **TEXTS)
    run = settlements.upload(shop, f"{header}\n{row}\n".encode())
    assert run["state"] == "needs_confirmation"

    erase(shop, ADA)

    assert places_of(shop, "zqx") == set()
    assert settlements.counts(settlements.act_on(shop, run, "confirm"))["unknown_to_us"] == 1


def test_a_webhook_that_waits_for_its_charge_loses_the_card(shop):
    paid = shop.pay(customer_id=ADA)
    shop.advance(1)
    method = {"type": "card", "token": "pm_zqx"}
    data = {"charge_id": "ch_early", "amount": 1000, "currency": "USD", "method": method}
    body = encode({"id": "evt_1", "type": "charge.succeeded", "data": data})
    shop.post("/webhooks/provider", body, key=None, api_key=None, headers=shop.signature(body))
    # As it would be had it come before the reply that named its charge.
    renamed = func.replace(webhook_events.c.report, "ch_early", paid["provider_charge_id"])
    shop.run(shop.service.database.change(update(webhook_events).values(report=renamed)))
    assert ("webhook_events", "zqx") in places_of(shop, "zqx")

    erase(shop, ADA)

    assert places_of(shop, "zqx") == set()
    shop.jump(61)
    assert shop.items("/cases") == []


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/payments", {"amount": 1000, "currency": "USD"}),
        ("/payment-links", {"amount": 1000, "currency": "USD"}),
        ("/payment-methods", {"payment_method": "pm_sandbox_normal"}),
        ("/subscriptions", {"amount": 100, "currency": "USD", "interval": "day", "trial_days": 1}),
        ("/orders", {"lines": [{"sku": "mug", "quantity": 1}]}),
        ("/wallets", {"kind": "credit", "amount": 1000, "currency": "USD"}),
        ("/budgets", {"limit": 1000, "currency": "USD"}),
    ],
)
def test_nothing_new_is_made_under_a_tombstone(shop, path, body):
    shop.pay(customer_id=ADA)
    tombstone = erase(shop, ADA)["customer_id"]

    assert (
        "$.customer_id" in made(shop.post(path, body | {"customer_id": tombstone}), 400)["detail"]
    )
