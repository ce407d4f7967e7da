"""Set pieces. Blind choices seldom get far into a lifecycle, or use up every attempt, so a run
may jump to such a place and carry on from there."""

from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState
from payonce_spec import provider

MINUTE, HOUR, DAY = 60, 3600, 86400


def pay(simulation, fate="ok", capture="automatic"):
    """Returns the provider's books for the new payment."""
    simulation.open_all()
    customer = simulation.new_id("cus")
    body = {"amount": 100, "currency": "USD", "customer_id": customer, "capture": capture}
    sent = simulation.request("A", "pay", "/payments", body, simulation.new_id("key"))
    if simulation.network.traits.two_step:
        simulation.run_to_call(0, "ok")
    simulation.run_to_call(0, fate)
    simulation.open_all()
    return simulation.network.books_of(min(sent.made))


def _refund(simulation, fate):
    payment_id = pay(simulation).payment_id
    body = {"payment_id": payment_id, "amount": 40}
    simulation.request("A", "refund", "/refunds", body, simulation.new_id("key"), payment_id)
    simulation.open_all(fate)
    return simulation.network.books_of(payment_id)


def hear(simulation, seen, happening, *arguments, **options):
    simulation.network.change(seen, happening, *arguments, **options)
    simulation.deliver("A", len(simulation.network.events) - 1)
    simulation.open_all()


def _returned(simulation):
    refund = _refund(simulation, "ok").refunds[0]
    hear(simulation, refund, provider.move_refund, RefundState.RETURNED)


def _disputed(simulation, *statuses, inquiry=False):
    charge = pay(simulation).charges[0]
    hear(simulation, charge, provider.open_dispute, 30, inquiry=inquiry)
    for status in statuses:
        dispute = simulation.network.books_of(charge.payment_id).disputes[0]
        hear(simulation, dispute, provider.move_dispute, DisputeState(status))


def _authenticated(simulation, capture):
    """At the provider, which has not told us yet."""
    charge, network = pay(simulation, "challenged", capture).charges[0], simulation.network
    network.change(charge, provider.conclude_charge, provider.Verdict.APPROVE, network.traits)


def _canceled(simulation):
    payment_id = pay(simulation, "challenged").payment_id
    simulation.request("A", "cancel", f"/payments/{payment_id}/cancel", {}, None, payment_id)
    simulation.open_all()


def _capturing(simulation):
    payment_id = pay(simulation, capture="manual").payment_id
    path, key = f"/payments/{payment_id}/capture", simulation.new_id("key")
    simulation.request("A", "capture", path, {"amount": 80}, key, payment_id)


UNKNOWN_OPENINGS = {
    "charged_unknown": lambda simulation: pay(simulation, "error_after_effect"),
    "charge_on_its_way": lambda simulation: pay(simulation, "lands_late"),
    "refunded_unknown": lambda simulation: _refund(simulation, "error_after_effect"),
    "refund_on_its_way": lambda simulation: _refund(simulation, "lands_late"),
}
OPENINGS = {
    "nothing": lambda simulation: None,
    "paid": pay,
    "authorized": lambda simulation: pay(simulation, capture="manual"),
    "challenged": lambda simulation: pay(simulation, "challenged"),
    "declined": lambda simulation: pay(simulation, "declined"),
    "refund_returned": _returned,
    "canceled": _canceled,
    "authenticated": lambda simulation: _authenticated(simulation, "automatic"),
    "authenticated_manual": lambda simulation: _authenticated(simulation, "manual"),
    "capturing": _capturing,
    "disputed": _disputed,
    "inquired": lambda simulation: _disputed(simulation, inquiry=True),
    "charged_back": lambda simulation: _disputed(simulation, "open", "lost", inquiry=True),
    **UNKNOWN_OPENINGS,
}

# The fate of every send and of every look-up, and the pauses between the worker's rounds.
OUTAGES = {
    "refuses_everything": ("not_processed", "not_processed", [2] * 4),
    "refuses_sends": ("not_processed", None, [2] * 4),
    "loses_sends": ("error_before_effect", None, [2] * 4 + [16 * MINUTE]),
    "delays_sends": ("lands_late", "not_processed", [2] * 9),
    "loses_replies": ("error_after_effect", "not_processed", [2] * 4 + [16 * MINUTE]),
    "blind_after_a_day": (None, "not_processed", [25 * HOUR, 2]),
}
