"""A shop's side of the subscriptions API."""

from tests.support.books import decide, on_charge
from tests.support.shopping import in_seconds, made, read

PAYS, DECLINES = "pm_sandbox_normal", "pm_sandbox_decline"
PLAN = {"customer_id": "ada", "amount": 1500, "currency": "USD", "interval": "month"}


def subscribing(world, payment_method=PAYS, **fields):
    return world.post("/subscriptions", PLAN | {"payment_method": payment_method} | fields)


def subscribe(world, payment_method=PAYS, **fields):
    return made(subscribing(world, payment_method, **fields))


def after_a_trial(world, payment_method, **fields):
    """Its first period has just begun, and its customer is long gone."""
    plan = subscribe(world, payment_method, anchor_at=in_seconds(world, 3600), **fields)
    world.jump(3600)
    return plan


def ask(world, subscription, verb, **body):
    return made(world.post(f"/subscriptions/{subscription['id']}/{verb}", body), 200)


def standing(world, subscription, *names):
    current = made(world.get(f"/subscriptions/{subscription['id']}"), 200)
    return tuple(current[name] for name in names)


def renewals(world, subscription, name=None):
    """Oldest first."""
    found = world.items(f"/subscriptions/{subscription['id']}/renewals")
    return [each[name] if name else each for each in reversed(found)]


def paying(world, subscription, period):
    """The latest payment for that period."""
    (renewal,) = (each for each in renewals(world, subscription) if each["period"] == period)
    return read(world, renewal["payment_id"])


def charge_back(world, payment, **fields):
    dispute = on_charge(world, payment, "dispute", **fields)
    decide(world, dispute, "lost")
    return dispute


def taken(world):
    """From the sandbox's own books."""
    charges = world.items("/sandbox/charges")
    return [charge["amount_captured"] for charge in charges if charge["amount_captured"]]


def open_cases(world):
    return [case["kind"] for case in world.items("/cases", state="open")]
