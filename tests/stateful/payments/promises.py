"""Scenes in which one thing goes wrong, or nothing, so that the manual says exactly what follows:
what the trail tells, when the provider is asked, and what a webhook is answered."""

from collections import Counter
from itertools import pairwise

from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState
from payonce_spec import provider
from payonce_spec.invariants.responses import Effect
from payonce_spec.provider import Verdict
from tests.stateful.payments.openings import DAY, HOUR, MINUTE, hear, pay


def _expect(simulation, what, found, **predicted):
    simulation.witness.check(Effect(what, predicted, found))
    simulation.settle()


def _expect_trail(simulation, payment_id, **counts):
    trail = simulation.items(f"/payments/{payment_id}/events")
    told = Counter(entry["type"] for entry in trail)
    _expect(simulation, f"the trail of {payment_id}", {k: told[k] for k in counts}, **counts)


def _ask(simulation, payment_id, command, fate="ok"):
    path, key = f"/payments/{payment_id}/{command}", simulation.new_id("key")
    sent = simulation.request("A", command, path, {}, key, payment_id)
    simulation.open_all(fate)
    return sent


def _open_cases(simulation):
    return sorted(c["kind"] for c in simulation.witness.cases.values() if c["state"] == "open")


def _refused_calls(simulation):
    """After four refusals a capture or a refund is given up, and may be asked for again."""
    payment_id = pay(simulation, capture="manual").payment_id
    oracle, refusals = simulation.witness, ("not_processed", None, [1] * 4)
    _ask(simulation, payment_id, "capture", "not_processed")
    simulation.endure(*refusals)
    failure = "capture_failed:provider_unavailable"
    _expect(
        simulation, "a hold", oracle.view(payment_id), state="authorized", failure_reason=failure
    )
    _expect_trail(simulation, payment_id, attempt_not_processed=4, operation_abandoned=1)
    _ask(simulation, payment_id, "capture", "not_processed")
    _expect(simulation, "a capture", oracle.view(payment_id), failure_reason=None)
    simulation.endure(None, None, [1])
    _ask(simulation, payment_id, "refund", "not_processed")
    simulation.endure(*refusals)
    latest = oracle.view(payment_id)["latest_refund"]
    _expect(simulation, "a refund", latest, state="failed", failure_reason="provider_unavailable")
    _ask(simulation, payment_id, "sync", "not_processed")
    _expect_trail(simulation, payment_id, operation_abandoned=2, look_up_failed=1, requested=3)


def _unknown_is_looked_up_first(simulation):
    payment_id = pay(simulation, "error_after_effect").payment_id
    _expect_trail(simulation, payment_id, attempt_unknown=1)
    for seconds, state in ((0.9, "processing"), (0.1, "succeeded")):
        simulation.endure("request_lost", None, [seconds])
        _expect(simulation, "a payment", simulation.witness.view(payment_id), state=state)
    _expect_trail(simulation, payment_id, attempt_started=1 + simulation.network.traits.two_step)


def _look_ups_double(simulation):
    """Each piece of news starts them again, at half the provider's timeout."""
    books = pay(simulation, "challenged")
    payment_id, network = books.payment_id, simulation.network

    def expect_pauses(count):
        times = [simulation.loop.now()]
        for _ in range(count):
            times.append(simulation.witness.records[payment_id].look_up_at)
            simulation.endure(None, None, [(times[-1] - times[-2]) / 1000])
        found = {"pauses": [later - earlier for earlier, later in pairwise(times)]}
        pauses = [1000 * min(2**step, 6 * HOUR) for step in range(count)]
        _expect(simulation, "look-ups", found, pauses=pauses)

    expect_pauses(3)
    hear(simulation, books.charges[0], provider.conclude_charge, Verdict.APPROVE, network.traits)
    _ask(simulation, payment_id, "sync")
    _ask(simulation, payment_id, "refund", "deferred")
    expect_pauses(3)
    hear(simulation, network.books_of(payment_id).charges[0], provider.open_dispute, 30)
    simulation.endure(None, None, [1])
    found = {"pause": simulation.witness.records[payment_id].look_up_at - simulation.loop.now()}
    _expect(simulation, "the next look-up", {"is_soon": found["pause"] <= 4000}, is_soon=True)


def _old_news(simulation):
    """Every event again: the latest says nothing new, and the others are behind."""
    books = pay(simulation, "challenged")
    payment_id, network = books.payment_id, simulation.network
    network.change(books.charges[0], provider.conclude_charge, Verdict.APPROVE, network.traits)
    _ask(simulation, payment_id, "sync")

    def expect_outcome(status, outcome):
        index = max(i for i, seen in enumerate(network.events) if seen.status == status)
        simulation.deliver("A", index)
        simulation.open_all()
        told = simulation.events[f"evt_{index}_None"].responses[-1]
        _expect(simulation, f"a webhook that says {status}", {"code": told.code}, code=outcome)

    expect_outcome("requires_action", "ignored_out_of_order")
    expect_outcome("captured", "no_op")
    _ask(simulation, payment_id, "refund", "deferred")
    (refund,) = network.books_of(payment_id).refunds
    network.change(refund, provider.move_refund, RefundState.SUCCEEDED)
    expect_outcome("succeeded", "applied")
    expect_outcome("pending", "ignored_out_of_order")
    network.change(books.charges[0], provider.open_dispute, 30)
    (dispute,) = network.books_of(payment_id).disputes
    network.change(dispute, provider.move_dispute, DisputeState.WON)
    expect_outcome("won", "applied")
    expect_outcome("open", "ignored_out_of_order")
    _expect_trail(simulation, payment_id, transition_ignored=3, doubt_raised=1, doubt_cleared=1)


def _doubt_becomes_a_case(simulation):
    charge = pay(simulation).charges[0]
    simulation.deliver("A", len(simulation.network.events) - 1, "wrong_amount")
    simulation.open_all("not_processed")
    for seconds, cases in ((14 * MINUTE, []), (2 * MINUTE, ["unverified_event"])):
        simulation.endure(None, "not_processed", [seconds])
        _expect(simulation, "a doubt", {"cases": _open_cases(simulation)}, cases=cases)
    _ask(simulation, charge.payment_id, "sync")
    _expect(simulation, "an answered doubt", {"cases": _open_cases(simulation)}, cases=[])


def _client_waits_through_a_refusal(simulation):
    """It is answered with the outcome of the retry."""
    payment_id = pay(simulation, capture="manual").payment_id
    for command, state in (("capture", "succeeded"), ("refund", "refunded")):
        sent = _ask(simulation, payment_id, command, "not_processed")
        simulation.advance(0.2)
        simulation.open_all()
        _expect(simulation, command, {"state": sent.told and sent.told.state}, state=state)


def _surprising_refusals(simulation):
    """The provider knows something that we do not, so it is asked at once."""
    oracle, network = simulation.witness, simulation.network
    charge = pay(simulation).charges[0]
    network.change(charge, provider.refund_directly, 100)
    _ask(simulation, charge.payment_id, "refund")
    _expect(simulation, "a payment", oracle.view(charge.payment_id), state="refunded")
    hold = pay(simulation, capture="manual").charges[0]
    network.change(hold, provider.lapse)
    _ask(simulation, hold.payment_id, "capture")
    _expect(simulation, "a hold", oracle.view(hold.payment_id), state="canceled")


def _reasons_are_the_providers(simulation):
    payment_id, network = pay(simulation).payment_id, simulation.network
    _ask(simulation, payment_id, "refund", "declined")
    for theirs in network.books_of(payment_id).refunds:
        latest = simulation.witness.view(payment_id)["latest_refund"]
        _expect(simulation, "a refund", latest, failure_reason=theirs.failure_reason)
    for fate, capture, seconds, reason in (
        ("challenged", "automatic", HOUR, "authentication_abandoned"),
        ("ok", "manual", 7 * DAY, "authorization_expired"),
    ):
        payment_id = pay(simulation, fate, capture).payment_id
        for pause, found in ((seconds - 1, None), (1, reason)):
            simulation.endure(None, None, [pause])
            _expect(simulation, "a wait", simulation.witness.view(payment_id), failure_reason=found)


def _both_steps_share_one_window(simulation):
    body = {"amount": 100, "currency": "USD", "customer_id": "cus"}
    simulation.request("A", "pay", "/payments", body, "a")
    simulation.open_all("not_processed")
    simulation.advance(10 * MINUTE)
    simulation.run_to_call(0, "ok")
    simulation.open_all("not_processed")
    simulation.endure(None, None, [6 * MINUTE])


def _stuck_then_heard(command):
    """A call of unknown outcome is a case after 15 minutes, which closes when the outcome comes."""

    def scene(simulation):
        capture = "manual" if command in ("capture", "cancel") else "automatic"
        payment_id = pay(simulation, capture=capture).payment_id
        _ask(simulation, payment_id, command, "error_after_effect")
        for pauses, cases in (([2] * 4 + [14 * MINUTE], []), ([2 * MINUTE], ["stuck_operation"])):
            simulation.endure("error_after_effect", "not_processed", pauses)
            _expect(simulation, command, {"cases": _open_cases(simulation)}, cases=cases)
        _expect_trail(simulation, payment_id, fence_started=int(command == "cancel"))
        simulation.endure(None, None, [DAY, MINUTE])
        _expect(simulation, f"{command}, later", {"cases": _open_cases(simulation)}, cases=[])

    return scene


PROMISES = {
    "refused_calls": _refused_calls,
    "unknown_is_looked_up_first": _unknown_is_looked_up_first,
    "look_ups_double": _look_ups_double,
    "client_waits_through_a_refusal": _client_waits_through_a_refusal,
    "surprising_refusals": _surprising_refusals,
    "reasons_are_the_providers": _reasons_are_the_providers,
    "both_steps_share_one_window": _both_steps_share_one_window,
    "old_news": _old_news,
    "doubt_becomes_a_case": _doubt_becomes_a_case,
    **{
        f"stuck_{command}": _stuck_then_heard(command)
        for command in ("capture", "cancel", "refund")
    },
}
