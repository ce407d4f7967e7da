"""`payonce sandbox` as a process of its own, with the service as its client."""

import json

import aiohttp
import pytest

from payonce.demo.scenes import provider_failures
from payonce.demo.server import wait_until
from payonce.demo.shop import Shop
from tests.support.processes import ForkedServer, everything


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with (
        ForkedServer(tmp_path_factory.mktemp("sandbox"), "sandbox") as sandbox,
        ForkedServer(tmp_path_factory.mktemp("service"), sandbox_url=sandbox.url) as server,
    ):
        sandbox.start("--webhook-url", f"{server.url}/webhooks/provider")
        server.start()
        yield Shop(server), sandbox


def test_every_behaviour_works_over_http_and_leaves_the_log_quiet(pair):
    shop, sandbox = pair

    assert [line for line in provider_failures(shop).lines if not line.is_right] == []
    assert {json.loads(line)["event"] for line in sandbox.output.splitlines()[1:]} == {"request"}
    assert "Traceback" not in shop.server.output
    assert not list(shop.server.folder.glob("*sandbox*"))


def test_08_really_drops_the_connection(pair):
    shop, _ = pair
    shop.payment(2008)

    assert aiohttp.ClientPayloadError.__name__ in shop.server.output


def test_what_is_played_at_the_provider_arrives_by_webhook(pair):
    shop, _ = pair
    payment = shop.payment(5000)
    charge, path = f"/sandbox/charges/{payment['provider_charge_id']}", f"/payments/{payment['id']}"

    refund = shop.post(f"{charge}/refund", amount=1000).json()
    assert wait_until(lambda: shop.get(path)["amount_refunded"] == 1000)
    shop.post(f"/sandbox/refunds/{refund['id']}/return")
    assert wait_until(lambda: shop.get(path)["amount_owed"] == 1000)
    dispute = shop.post(f"{charge}/dispute", amount=2000).json()
    shop.post(f"/sandbox/disputes/{dispute['id']}/decide", outcome="lost")
    assert wait_until(lambda: shop.get(path)["amount_charged_back"] == 2000)

    assert "webhook:" in shop.client.get(f"{path}/events").text
    assert shop.post(f"{charge}/authenticate").json()["code"] == "illegal_transition"
    assert shop.post("/sandbox/charges/ch_none/lapse").status_code == 404


def test_it_forgets_a_customer_who_is_erased(pair):
    shop, sandbox = pair
    shop.post("/payments", amount=1000, currency="USD", customer_id="ada", reference="zqx-1")

    assert shop.post("/customers/ada/erase").json()["completed_at"]
    held = [file.read_bytes() for file in sandbox.folder.glob("*.db*")]
    assert {b"zqx" in each for each in held} == {False}


def test_its_books_survive_a_kill(pair):
    shop, sandbox = pair
    payment = shop.payment(7000)
    charges = everything(shop, "/sandbox/charges")

    sandbox.kill()
    assert shop.client.get("/sandbox/charges").status_code == 503
    assert shop.payment(7100)["failure_reason"] == "provider_unavailable"
    sandbox.start("--webhook-url", f"{shop.server.url}/webhooks/provider")

    assert everything(shop, "/sandbox/charges") == charges
    assert f"{payment['id']},7000,USD,captured" in shop.client.get("/sandbox/settlement.csv").text


def test_it_converts_carries_other_activity_and_states_its_balance(pair):
    shop, _ = pair
    rate = {"currency": "GBP", "settlement_currency": "CHF", "rate": "1.5"}
    shop.post("/sandbox/conversions", **rate).raise_for_status()
    shop.post("/payments", amount=10000, currency="GBP", customer_id="cus_gbp").raise_for_status()
    shop.post("/sandbox/activity", kind="adjustment", amount=-50, currency="chf").raise_for_status()

    assert {"amount": 14500, "currency": "CHF"} in shop.get("/sandbox/balance")["data"]
    assert shop.post("/sandbox/conversions", **rate | {"rate": "0"}).status_code == 400
    assert shop.post("/sandbox/conversions", **rate | {"currency": "XYZ"}).status_code == 400
