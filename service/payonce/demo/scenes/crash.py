from concurrent.futures import ThreadPoolExecutor

from payonce.demo.findings import Findings, Line
from payonce.demo.server import wait_until
from payonce.demo.shop import SETTLE_SECONDS, Shop

# The provider charges this amount and never answers, which holds the request open.
AMOUNT = 7505
KEY = "order-3"


def play(shop: Shop) -> Findings:
    with ThreadPoolExecutor(1) as pool:
        request = pool.submit(shop.pay, AMOUNT, KEY)
        wait_until(lambda: shop.charge_in_flight(KEY), SETTLE_SECONDS)
        payment = shop.get("/payments", idempotency_key=KEY)["data"][0]
        payment_id = payment["id"]
        charged = (payment["state"], shop.charges(payment_id))
        shop.server.kill()
    client_saw = "no answer" if request.exception() else request.result().status_code

    shop.server.settings["sandbox_webhooks"] = "off"
    shop.server.start()
    recovered = (shop.settled(payment_id)["state"], shop.charges(payment_id))

    retry = shop.pay(AMOUNT, KEY)
    which = "same" if retry.json().get("id") == payment_id else "another"
    retried = (f"{retry.status_code} {which} payment", shop.charges(payment_id))
    lines = [
        Line("The provider has charged, and not yet answered", charged, ("processing", 1)),
        Line("kill -9; the client gets", (client_saw, ""), ("no answer", "")),
        Line("Restarted with webhooks off, it recovers", recovered, ("succeeded", 1)),
        Line("The client retries with its key", retried, ("201 same payment", 1)),
    ]
    return Findings("The server is killed mid-charge", ("Step", "Result", "Charges"), lines)
