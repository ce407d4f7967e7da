"""A merchant's side of budgets, and the person who signs its catalogs."""

import json

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from payonce.billing.catalogs import CatalogFile, file_of, public_key_of, signed
from payonce.codec import decode, encode
from tests.support.shopping import made

KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
TRUSTED = f"finance={public_key_of(KEY)}"


def unsigned(price="1", year=2020, merchant="default"):
    prices = [{"sku": "demo-call", "currency": "USD", "unit_price": price}]
    return {"merchant": merchant, "effective_at": f"{year}-01-01T00:00:00Z", "prices": prices}


def sign(catalog, key=KEY):
    document = decode(json.dumps(catalog), CatalogFile).document()
    return json.loads(encode(file_of(signed(document, key))))


def budget(world, limit=100, **fields):
    return made(world.post("/budgets", {"limit": limit, "currency": "USD", **fields}))


def reserving(budget, quantity, sku="demo-call", **fields):
    body = {"sku": sku, "quantity": quantity, **fields}
    return f"/budgets/{budget['id']}/reservations", body


def reserve(world, budget, quantity, **fields):
    return made(world.post(*reserving(budget, quantity, **fields)))


def settle(world, reservation, quantity, **fields):
    return world.post(f"/reservations/{reservation['id']}/settle", {"quantity": quantity, **fields})


def figures(world, budget, *names):
    shown = made(world.get(f"/budgets/{budget['id']}"), 200)
    return tuple(shown[name] for name in names or ("spent", "reserved"))
