"""A real server against someone else's reading of Stripe, webhooks and all."""

import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from payonce.demo.server import TIMEOUT_SECONDS, wait_until
from tests.support.processes import ForkedServer, run_payonce

SCRIPT = Path(__file__).parents[2] / "support" / "localstripe_server.py"
API_KEY, SECRET = "sk_test_local", "whsec_local"
CHALLENGED_CARD = {"number": "4000000000003220", "exp_month": 12, "exp_year": 2099, "cvc": "123"}


@pytest.fixture
def localstripe(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-P", SCRIPT, str(listener.fileno())]
        process = subprocess.Popen(command, cwd=tmp_path, pass_fds=[listener.fileno()])
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    options = {"timeout": TIMEOUT_SECONDS, "trust_env": False, "auth": (API_KEY, "")}
    try:
        with httpx.Client(base_url=url, **options) as client:
            yield client
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def payonce(localstripe, tmp_path):
    settings = {"stripe_api_key": API_KEY, "stripe_api_base": str(localstripe.base_url)}
    with ForkedServer(tmp_path, provider="stripe", webhook_secret=SECRET, **settings) as server:
        server.start()
        endpoint = {"url": f"{server.url}/webhooks/provider", "secret": SECRET}
        localstripe.post("/_config/webhooks/payonce", json=endpoint).raise_for_status()
        yield server.client


def test_a_charge_a_refund_a_decline_a_hold_and_a_challenge(localstripe, payonce, tmp_path):
    def post(path, key, **body):
        headers = {"Idempotency-Key": key}
        return payonce.post(path, json=body, headers=headers).raise_for_status().json()

    def pay(name, method, **fields):
        terms = {"amount": 1000, "currency": "EUR", "customer_id": name, "payment_method": method}
        return post("/payments", name, **terms, **fields)

    def theirs(payment):
        return localstripe.get(f"/v1/payment_intents/{payment['provider_charge_id']}").json()

    def ours(payment, suffix=""):
        return payonce.get(f"/payments/{payment['id']}{suffix}").json()

    paid = pay("paid", "pm_card_visa")
    assert (paid["state"], theirs(paid)["status"]) == ("succeeded", "succeeded")
    assert post("/refunds", "part", payment_id=paid["id"], amount=300)["state"] == "succeeded"
    unasked = {"payment_intent": paid["provider_charge_id"], "amount": 200}
    localstripe.post("/v1/refunds", data=unasked).raise_for_status()
    assert post(f"/payments/{paid['id']}/sync", "sync")["net"] == 500

    declined = pay("declined", "pm_card_chargeCustomerFail")
    assert (declined["state"], theirs(declined)["status"]) == ("failed", "canceled")

    for verb, state in [("capture", "succeeded"), ("cancel", "canceled")]:
        held = pay(verb, "pm_card_visa", capture="manual")
        assert held["state"] == "authorized"
        assert post(f"/payments/{held['id']}/{verb}", verb)["state"] == state
        assert theirs(held)["status"] == state

    card = localstripe.post("/v1/payment_methods", json={"type": "card", "card": CHALLENGED_CARD})
    challenged = pay("challenged", card.raise_for_status().json()["id"])
    answer = {"client_secret": challenged["next_action"]["client_secret"], "success": "true"}
    path = f"/v1/payment_intents/{challenged['provider_charge_id']}/_authenticate"
    localstripe.post(path, data=answer).raise_for_status()
    assert wait_until(lambda: ours(challenged)["state"] == "succeeded")
    assert "webhook:evt_" in str(ours(challenged, "/events"))
    # It cannot list intents by their time.
    assert [case["kind"] for case in payonce.get("/cases").json()["data"]] == ["cannot_catch_up"]
    audit = run_payonce(tmp_path, "audit")
    assert audit.returncode == 0, audit.stdout + audit.stderr
