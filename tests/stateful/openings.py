"""Where a run begins. Blind choices seldom get far into a lifecycle, so some runs start there."""

from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments.observations import ChargeSeen, RefundSeen
from payonce_spec import provider


def _pay(simulation, fate="ok", capture="automatic"):
    body = {"amount": 100, "currency": "USD", "customer_id": "cus", "capture": capture}
    simulation.request("A", "pay", "/payments", body | {"reference": "order-1"}, "a")
    if simulation.network.traits.two_step:
        simulation.run_to_call(0, "ok")
    simulation.run_to_call(0, fate)
    simulation.open_all()


def _refund(simulation, fate):
    _pay(simulation)
    body = {"payment_id": "pay_1", "amount": 40}
    simulation.request("A", "refund", "/refunds", body, "a", "pay_1")
    simulation.open_all(fate)


def _hear(simulation, kind, status, happening, *arguments):
    network = simulation.network
    network.change(network.objects(kind, status)[0], happening, *arguments)
    simulation.deliver("A", len(network.events) - 1)
    simulation.open_all()


def _returned(simulation):
    _refund(simulation, "ok")
    _hear(simulation, RefundSeen, "succeeded", provider.move_refund, RefundState.RETURNED)


def _disputed(simulation):
    _pay(simulation)
    _hear(simulation, ChargeSeen, "captured", provider.open_dispute, 30)


OPENINGS = {
    "nothing": lambda simulation: None,
    "paid": _pay,
    "authorized": lambda simulation: _pay(simulation, capture="manual"),
    "challenged": lambda simulation: _pay(simulation, "challenged"),
    "challenged_manual": lambda simulation: _pay(simulation, "challenged", "manual"),
    "declined": lambda simulation: _pay(simulation, "declined"),
    "charged_unknown": lambda simulation: _pay(simulation, "error_after_effect"),
    "charge_on_its_way": lambda simulation: _pay(simulation, "lands_late"),
    "refunded_unknown": lambda simulation: _refund(simulation, "error_after_effect"),
    "refund_on_its_way": lambda simulation: _refund(simulation, "lands_late"),
    "refund_returned": _returned,
    "disputed": _disputed,
}
