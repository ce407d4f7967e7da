"""A shop's side of the subscriptions API."""

from tests.support.shopping import made

PAYS, DECLINES = "pm_sandbox_normal", "pm_sandbox_decline"
PLAN = {"customer_id": "ada", "amount": 1500, "currency": "USD", "interval": "month"}


def subscribing(world, payment_method=PAYS, **fields):
    return world.post("/subscriptions", PLAN | {"payment_method": payment_method} | fields)


def subscribe(world, payment_method=PAYS, **fields):
    return made(subscribing(world, payment_method, **fields))


def ask(world, subscription, verb, **body):
    return made(world.post(f"/subscriptions/{subscription['id']}/{verb}", body), 200)


def standing(world, subscription, *names):
    current = made(world.get(f"/subscriptions/{subscription['id']}"), 200)
    return tuple(current[name] for name in names)


def renewals(world, subscription, name=None):
    """Oldest first."""
    found = world.items(f"/subscriptions/{subscription['id']}/renewals")
    return [each[name] if name else each for each in reversed(found)]


def taken(world):
    """From the sandbox's own books."""
    charges = world.items("/sandbox/charges")
    return [charge["amount_captured"] for charge in charges if charge["amount_captured"]]


def open_cases(world):
    return [case["kind"] for case in world.items("/cases", state="open")]
