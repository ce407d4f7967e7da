"""Real payonce processes, each in a scratch folder and on a free loopback port."""

import subprocess
from contextlib import contextmanager

import httpx

from payonce.demo.server import PAYONCE, TIMEOUT_SECONDS, ServerProcess, environment, wait_until
from payonce.demo.shop import Shop


def run_payonce(folder, *arguments, **settings):
    return subprocess.run(
        [*PAYONCE, *arguments],
        cwd=folder,
        env=environment(settings),
        capture_output=True,
        text=True,
        timeout=2 * TIMEOUT_SECONDS,
    )


@contextmanager
def serving(folder, *options, **settings):
    with ServerProcess(folder, **settings) as server:
        server.start(*options)
        yield Shop(server)


def pay_until_answered(shop, amount, key):
    """What a careful client does: the same key, until there is a final answer."""
    replies = []

    def is_answered():
        try:
            replies.append(shop.pay(amount, key))
        except httpx.TransportError:
            return False
        return replies[-1].status_code not in (409, 503)

    assert wait_until(is_answered), f"the key {key} is stuck"
    assert replies[-1].status_code == 201, replies[-1].text
    return replies[-1].json()


def everything(shop, path):
    page = shop.get(path, limit=100)
    found = page["data"]
    while page["has_more"]:
        page = shop.get(path, limit=100, starting_after=found[-1]["id"])
        found += page["data"]
    return found


def assert_charged_once(shop):
    """When all has settled, the provider took exactly the payments that we call paid."""
    assert wait_until(lambda: not shop.get("/payments", state="processing")["data"])
    payments = everything(shop, "/payments")
    charges = everything(shop, "/sandbox/charges")
    taken = [(c["payment_id"], c["amount_captured"]) for c in charges if c["amount_captured"]]
    paid = [(p["id"], p["amount"]) for p in payments if p["state"] == "succeeded"]
    assert sorted(taken) == sorted(paid)
    return {payment["id"]: payment for payment in payments}
