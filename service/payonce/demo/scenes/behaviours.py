from concurrent.futures import ThreadPoolExecutor
from functools import partial

from payonce.demo.findings import ANY, Findings, Line
from payonce.demo.shop import Shop

# The last two digits of the amount choose what the sandbox does.
BEHAVIOURS = {
    1000: ("charges", ("succeeded", "succeeded", 1, 1)),
    1002: ("declines", ("failed", "failed", 1, 0)),
    1003: ("wants 3-D Secure", ("requires_action", "succeeded", 1, 1)),
    1004: ("is down twice, then charges", ("succeeded", "succeeded", 3, 1)),
    1005: ("charges and never answers", ("processing", "succeeded", ANY, 1)),
    1006: ("answers pending", ("processing", "succeeded", 1, 1)),
    1007: ("stays down", ("failed", "failed", 4, 0)),
    1008: ("charges and hangs up", ("processing", "succeeded", ANY, 1)),
    1009: ("gets the request late", ("processing", "succeeded", ANY, 1)),
}


def play(shop: Shop) -> Findings:
    with ThreadPoolExecutor(len(BEHAVIOURS)) as pool:
        lines = list(pool.map(partial(_pay, shop), BEHAVIOURS))
    headings = ("The provider", "First answer", "In the end", "Calls", "Charges")
    return Findings("Whatever the provider does, nobody pays twice", headings, lines)


def _pay(shop: Shop, amount: int) -> Line:
    payment = shop.payment(amount)
    payment_id = payment["id"]
    if payment["state"] == "requires_action":
        shop.post(f"/sandbox/charges/{payment['provider_charge_id']}/authenticate")
        shop.post(f"/payments/{payment_id}/sync")
    last_state = shop.settled(payment_id)["state"]
    seen = (payment["state"], last_state, shop.calls(payment_id), shop.charges(payment_id))
    label, expected = BEHAVIOURS[amount]
    return Line(f"{amount % 100:02} {label}", seen, expected)
