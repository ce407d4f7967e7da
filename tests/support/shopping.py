"""A shop's side of the commerce API."""

import itertools

from payonce.clock import to_datetime
from tests.support.books import audit

_numbers = itertools.count(1)


def made(response, status=201):
    assert response.status_code == status, response.text
    return response.json()


def invalid(response):
    problem = made(response, 400)
    assert problem["code"] == "invalid_request"
    return problem["detail"]


def product(world, price=1000, **fields):
    body = {"sku": f"sku-{next(_numbers)}", "price": price, "currency": "USD", **fields}
    return made(world.post("/products", body))


def promotion(world, **fields):
    return made(world.post("/promotions", {"code": f"CODE{next(_numbers)}", **fields}))


def wallet(world, amount, **fields):
    body = {"kind": "gift_card", "currency": "USD", "amount": amount, **fields}
    return made(world.post("/wallets", body))


def lines(*products, quantity=1):
    return [{"sku": each["sku"], "quantity": quantity} for each in products]


def order(world, *products, quantity=1, promotion=None, customer_id=None):
    body = {
        "customer_id": customer_id or f"cus_{next(_numbers)}",
        "lines": lines(*products, quantity=quantity),
        "promotion_code": promotion and promotion["code"],
    }
    return made(world.post("/orders", body))


def approving(world, order, **changes):
    body = {name: order[name] for name in ("customer_id", "revision", "total")}
    return world.post(f"/orders/{order['id']}/approvals", body | changes)


def checkout_request(world, order, *wallets):
    """The method, path and body of a checkout under a new approval."""
    body = {"approval_id": made(approving(world, order))["id"]}
    body["wallet_ids"] = [each["id"] for each in wallets]
    return "POST", f"/orders/{order['id']}/checkout", body


def checking_out(world, order, *wallets):
    return world.run(world.begin(*checkout_request(world, order, *wallets)))


def check_out(world, order, *wallets):
    return made(checking_out(world, order, *wallets), 200)


def race(world, *requests):
    return world.finish(*[world.begin(*request) for request in requests])


def returning(world, order, *products, quantity=1, **fields):
    body = {"lines": lines(*products, quantity=quantity), **fields}
    return world.post(f"/orders/{order['id']}/returns", body)


def cancel(world, order):
    asked = made(world.post(f"/orders/{order['id']}/cancellations"))
    return made(world.post(f"/cancellations/{asked['id']}/accept"), 200)


PATHS = {
    "prod": "products",
    "price": "prices",
    "promo": "promotions",
    "wal": "wallets",
    "ord": "orders",
    "can": "cancellations",
    "ret": "returns",
    "ful": "fulfilments",
    "pay": "payments",
}


def read(world, id):
    return made(world.get(f"/{PATHS[id.partition('_')[0]]}/{id}"), 200)


def now(world, record, *names):
    current = read(world, record["id"])
    values = tuple(current[name] for name in names)
    return values if len(values) > 1 else values[0]


def payment_of(world, order):
    return read(world, now(world, order, "payment_id"))


def in_seconds(world, seconds):
    return to_datetime(world.loop.now() + seconds * 1000).isoformat()


def assert_audited(world):
    assert audit(world)[0] == []
