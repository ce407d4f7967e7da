"""Scenes, each of which aims at one law. The tests play every one under every provider, a run may
begin with any, and each planted fault names one that catches it."""

from dataclasses import asdict
from functools import partial

from payonce.kernel.scheduler import prune
from payonce_model.core.calls import ChargeSeen
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState
from payonce_spec import provider
from payonce_spec.invariants.outbox import MAX_ATTEMPTS
from payonce_spec.invariants.responses import Effect
from payonce_spec.provider import Verdict
from tests.stateful.payments import reading
from tests.stateful.payments.openings import DAY, HOUR, MINUTE, OPENINGS, OUTAGES, hear, pay
from tests.stateful.payments.promises import PROMISES
from tests.stateful.payments.simulation import FORGERIES, LIES

# What can follow a charge, each carried through at once. `_unheard` keeps its webhook back.
MOVES = (
    *("refund", "refund_rest", "refund_pending", "refund_too_much", "succeed", "fail", "bounce"),
    *("reissue", "reissue_pending", "resolve", "pay_elsewhere", "dashboard", "dashboard_unheard"),
    *("dispute", "win", "lose", "overturn", "sync"),
)


def play(simulation, payment_id, move, amount=40):
    """A move that is impossible at the provider is skipped. One that we must refuse is tried."""
    simulation.open_all()
    ours, books = simulation.witness.ours(payment_id), simulation.network.books_of(payment_id)
    fate = "deferred" if move.endswith("_pending") else "ok"
    cases = list(simulation.witness.prediction(payment_id).open_cases)
    returned = [refund for refund in ours.refunds if refund.state == "returned"] or ours.refunds
    post = partial(_post, simulation, payment_id, fate)

    def at_provider(parts, statuses, happening, *arguments):
        if found := [seen for seen in parts if seen.status in statuses]:
            hear(simulation, found[-1], happening, *arguments)

    match move.removesuffix("_pending"):
        case "refund" | "refund_too_much":
            amount = ours.amount_refundable + 1 if move == "refund_too_much" else amount
            post("refund", "/refunds", {"payment_id": payment_id, "amount": amount})
        case "refund_rest":
            post("refund", f"/payments/{payment_id}/refund", {})
        case "sync":
            post("sync", f"/payments/{payment_id}/sync", {})
        case "reissue" if returned:
            post("reissue", f"/refunds/{returned[-1].id}/reissue", {})
        case "resolve" | "pay_elsewhere" if cases:
            resolve(simulation, "A", cases[-1], paid_elsewhere=move == "pay_elsewhere")
            simulation.open_all()
        case "succeed" | "fail":
            state = RefundState.SUCCEEDED if move == "succeed" else RefundState.FAILED
            at_provider(books.refunds, ["pending"], provider.move_refund, state)
        case "bounce":
            at_provider(books.refunds, ["succeeded"], provider.move_refund, RefundState.RETURNED)
        case "dashboard" | "dashboard_unheard" if books.charges:
            if amount := min(amount, books.refundable(books.charges[0].subject)):
                tell = (
                    partial(hear, simulation) if move == "dashboard" else simulation.network.change
                )
                tell(books.charges[0], provider.refund_directly, amount)
        case "dispute":
            at_provider(books.charges, ["captured"], provider.open_dispute, amount)
        case "win" | "lose":
            state = DisputeState.WON if move == "win" else DisputeState.LOST
            at_provider(books.disputes, ["open"], provider.move_dispute, state)
        case "overturn":
            at_provider(books.disputes, ["lost"], provider.move_dispute, DisputeState.OVERTURNED)


def resolve(simulation, via, case_id, paid_elsewhere=False):
    body = {"name": "finance", "note": "looked into", "paid_elsewhere": paid_elsewhere}
    simulation.request(via, "resolve", f"/cases/{case_id}/resolve", body, None)


def _post(simulation, payment_id, fate, command, path, body, key=None):
    key = key or simulation.new_id("key")
    sent = simulation.request("A", command, path, body, key, payment_id)
    simulation.open_all(fate)
    return sent


def _command(simulation, payment_id, command, fate="ok", key=None, **body):
    path = f"/payments/{payment_id}/{command}"
    return _post(simulation, payment_id, fate, command, path, body, key)


def _after_paying(script):
    """Moves, each with an optional amount after a colon."""

    def scene(simulation):
        payment_id = pay(simulation).payment_id
        for move, _, amount in (word.partition(":") for word in script.split()):
            play(simulation, payment_id, move, int(amount or 40))
        reading.read_back(simulation, "B", payment_id)

    return scene


def ask_to_pay(simulation, via="A", key=None, **fields):
    body = {"amount": 100, "currency": "USD", "customer_id": "cus", **fields}
    return simulation.request(via, "pay", "/payments", body, key or simulation.new_id("key"))


def _pay_at_once(simulation, fate="ok", **fields):
    sent = ask_to_pay(simulation, **fields)
    simulation.open_all(fate)
    return sent


def _work(simulation, *pauses, via="A"):
    for seconds in pauses:
        simulation.advance(seconds)
        simulation.poll(via)
        simulation.open_all()


def _carry(simulation, until):
    """Every task goes on, oldest first, until it is at a gate of this kind."""
    while others := [gate for gate in simulation.gates.waiting if gate.kind != until]:
        simulation.open_gate(simulation.gates.waiting.index(others[-1]))


# Commands.


def _every_command(simulation, payment_id):
    for command in ("refund", "confirm", "confirm", "capture", "cancel", "cancel", "refund"):
        _command(simulation, payment_id, command)


def _commands_in_each_state(simulation):
    for fate, capture in (("ok", "manual"), ("challenged", "automatic"), ("deferred", "automatic")):
        _every_command(simulation, pay(simulation, fate, capture).payment_id)
    _every_command(simulation, pay(simulation, "declined").payment_id)


def _captures(simulation):
    payment_id = pay(simulation, capture="manual").payment_id
    for amount in (101, 49, 80, 80):
        _command(simulation, payment_id, "capture", amount=amount)
    _command(simulation, pay(simulation, capture="manual").payment_id, "cancel")


def _webhook_beats_the_browser(simulation):
    for verdict in (Verdict.APPROVE, Verdict.DECLINE):
        charge = pay(simulation, "challenged").charges[0]
        hear(simulation, charge, provider.conclude_charge, verdict, simulation.network.traits)
        for _ in range(2):
            _command(simulation, charge.payment_id, "confirm")


def _keys(simulation):
    """One key while its request runs, after it, with another body, and on a stored refusal."""
    first = ask_to_pay(simulation, key="a", capture="manual", reference="order-1")
    simulation.run_to_call(0, "ok")
    simulation.finish(simulation.repeat("B", first).name)
    simulation.open_all()
    _pay_at_once(simulation, key="a", capture="manual", reference="order-1")
    _pay_at_once(simulation, key="a", amount=99)
    _pay_at_once(simulation, key="b", reference="order-1")
    for payment_id in first.made:
        _command(simulation, payment_id, "refund", key="a")
        _command(simulation, payment_id, "cancel")
        _pay_at_once(simulation, key="b", reference="order-1")
        simulation.finish(simulation.repeat("B", first).name)
        for hours in (23, 2):
            simulation.advance(hours * HOUR)
            _command(simulation, payment_id, "refund", key="a")


def _commit_fails(simulation):
    for fate in ("database_refuses", "commit_unacknowledged"):
        sent = ask_to_pay(simulation, customer_id=fate)
        simulation.run_to_call(0, fate)
        simulation.open_all()
        simulation.repeat("B", sent)
        simulation.open_all()


def _old_keys(simulation):
    """Clearing away frees no key that made a payment, and forgets no recent webhook."""
    sent = _pay_at_once(simulation, customer_id=simulation.new_id("cus"))
    oracle = simulation.witness
    for days in (6, 2):
        _latest(simulation, None)
        simulation.advance(days * DAY)
        simulation.run(prune(simulation.database, oracle.merchant_id, simulation.loop.now(), 100))
        told, _ = simulation.fetch("B", "POST", sent.path, sent.body, key=sent.key)
        wanted = {"object_id": sent.told.object_id, "replayed": True}
        oracle.check(Effect(f"{sent.name}, again", wanted, asdict(told)))
    _latest(simulation, None)
    # Its first answer is gone, so no later replay could be the same bytes.
    del oracle.requests[sent.name]


def _bad_requests(simulation):
    reading.send_bad_requests(simulation, "A", pay(simulation).payment_id, "a")
    _pay_at_once(simulation, key="a")


# Races.


def _race(simulation):
    simulation.open_together()
    simulation.open_all()


def _racing_payments(shared):
    def scene(simulation):
        name = simulation.new_id("race")
        for via in "ABA":
            fields = {"customer_id": name if shared == "key" else simulation.new_id("cus")}
            ask_to_pay(simulation, via, **fields | ({shared: name} if shared else {}))
        while simulation.gates.waiting:
            simulation.open_together()
            _carry(simulation, until="commit")

    return scene


def _racing_refunds(simulation):
    payment_id = pay(simulation).payment_id
    body = {"payment_id": payment_id, "amount": 60}
    for via in "AB":
        simulation.request(via, "refund", "/refunds", body, simulation.new_id("key"), payment_id)
    simulation.open_all()


def _racing_resolutions(simulation):
    payment_id = pay(simulation).payment_id
    for move in ("refund", "bounce"):
        play(simulation, payment_id, move)
    for case_id in simulation.witness.prediction(payment_id).open_cases:
        for via in "AB":
            resolve(simulation, via, case_id, paid_elsewhere=True)
    simulation.open_all()


def _racing_workers(simulation):
    """Two requests find one attempt due, and a third comes while it is out."""
    payment_id = pay(simulation, "error_before_effect").payment_id
    sync = "sync", f"/payments/{payment_id}/sync", {}, None, payment_id
    simulation.advance(1.5)
    for via in "AB":
        simulation.request(via, *sync)
        _carry(simulation, until="reply")
    _carry(simulation, until="commit")
    _carry(simulation, until="send")
    simulation.finish(simulation.request("B", *sync).name)
    simulation.open_all()


def _stalled(simulation):
    ask_to_pay(simulation, customer_id=simulation.new_id("cus"))
    simulation.stall_after_commit()
    simulation.open_all()


def _resumed_too_late(simulation):
    pay(simulation, "error_before_effect")
    _work(simulation, HOUR)


def _outage(opening, outage):
    def scene(simulation):
        OPENINGS[opening](simulation)
        simulation.endure(*OUTAGES[outage])

    return scene


# Risk.


def _velocity_race(simulation):
    _pay_at_once(simulation)
    for via in "ABA":
        ask_to_pay(simulation, via)
    _race(simulation)


def _what_counts_as_an_attempt(simulation):
    rules = simulation.witness.rules
    for amount in (rules.amount_limit + 1, rules.amount_limit):
        _pay_at_once(simulation, "declined", amount=amount)
    ask_to_pay(simulation)
    simulation.endure(*OUTAGES["refuses_sends"])
    for _ in range(rules.max_attempts):
        _pay_at_once(simulation, "declined")
    for seconds in (rules.window / 1000 - 20, 30):
        simulation.advance(seconds)
        _pay_at_once(simulation, "declined")


# Merchants.


def _same_names(simulation):
    """Both use one key, reference and customer, and the first uses up its attempts."""
    for _ in range(simulation.witness.rules.max_attempts - 1):
        _pay_at_once(simulation, "declined")
    for _ in simulation.each_merchant():
        amount = simulation.witness.rules.amount_limit
        _pay_at_once(simulation, key="a", reference="order-1", amount=amount)
    for _ in simulation.each_merchant():
        reading.check_list(simulation, "payments", reference="order-1")


def _trespass(simulation):
    simulation.receivers.register("A")
    payment_id = pay(simulation).payment_id
    for move in ("refund", "bounce", "dispute"):
        play(simulation, payment_id, move)
    _work(simulation, 0.3)
    simulation.switch()
    reading.ask_for_foreign_objects(simulation, "B", payment_id)
    simulation.switch()


def _foreign_webhooks(simulation):
    payment_id = pay(simulation, "challenged").payment_id
    simulation.switch()
    reading.deliver_foreign_webhooks(simulation, "A", payment_id)
    simulation.switch()


# The provider's webhooks.


def _latest(simulation, *flaws, fate="ok"):
    for flaw in flaws:
        simulation.deliver("A", len(simulation.network.events) - 1, flaw)
        simulation.open_all(fate)


def _repeated_webhook(simulation):
    pay(simulation)
    simulation.deliver("A", len(simulation.network.events) - 1)
    simulation.run_to_call(0, "ok")
    _latest(simulation, None, *FORGERIES)


def _webhook_commit_fails(simulation):
    pay(simulation)
    simulation.deliver("A", len(simulation.network.events) - 1)
    _carry(simulation, until="committed")
    simulation.open_gate(0, "commit_unacknowledged")


def _false_webhooks(simulation):
    pay(simulation)
    payment_id = pay(simulation).payment_id
    _latest(simulation, *LIES)
    for move in ("refund", "dispute"):
        play(simulation, payment_id, move)
        _latest(simulation, *LIES)


def _stale_webhooks(simulation):
    payment_id = pay(simulation, "challenged").payment_id
    stale = len(simulation.network.events) - 1
    _command(simulation, payment_id, "cancel")
    simulation.deliver("A", stale)
    simulation.open_all()


def _early_webhook(simulation):
    """With one step it names a charge whose id we have not heard."""
    pay(simulation, "error_after_effect")
    _latest(simulation, "unnamed", "unnamed")
    _work(simulation, 2)


def _unread_webhook(simulation):
    """Only Stripe has thin events."""
    charge = pay(simulation).charges[0]
    simulation.network.change(charge, provider.open_dispute, 30)
    _latest(simulation, "thin", fate="error_before_effect")
    simulation.endure(None, "not_processed", [2 * MINUTE, 2 * DAY])


def _customer_tries_again(simulation):
    """Behind our back, on a charge that was declined, if the provider lets them."""
    ask_to_pay(simulation, customer_id=simulation.new_id("cus"))
    for _ in range(1 + simulation.network.traits.two_step):
        simulation.run_to_call(0, "declined")
    for charge in simulation.network.objects(ChargeSeen, "declined"):
        if provider.can_still_pay(charge, traits := simulation.network.traits):
            simulation.network.change(charge, provider.conclude_charge, Verdict.APPROVE, traits)
    simulation.open_all()


# Deadlines.


def _deadlines(simulation):
    pay(simulation, "challenged")
    pay(simulation, "deferred")
    payment_id = pay(simulation).payment_id
    for move in ("refund_pending", "dispute"):
        play(simulation, payment_id, move)
    _work(simulation, 59 * MINUTE, 2 * MINUTE, 13 * DAY, DAY)
    for move in ("pay_elsewhere", "resolve"):
        play(simulation, payment_id, move)
    _work(simulation, 105 * DAY, 2 * DAY)
    for move in ("succeed", "win"):
        play(simulation, payment_id, move)


def _overdue_refund(simulation):
    payment_id = pay(simulation).payment_id
    play(simulation, payment_id, "refund_pending")
    _work(simulation, 15 * DAY)


# The outbox.


def _endpoints_of_both(simulation):
    for _ in simulation.each_merchant():
        pay(simulation)
        simulation.receivers.register("A")
        simulation.receivers.register("B", ["payment.succeeded"], 500)
        pay(simulation)
    for via in "AB":
        simulation.dispatch(via)
    _race(simulation)


def _endpoint_is_switched(simulation):
    receivers = simulation.receivers
    endpoint = receivers.register("A", status=410)
    pay(simulation)
    _work(simulation, 0.3, 30)
    endpoint.status = 429
    receivers.switch("B", endpoint, "enable")
    _work(simulation, 0.3)
    receivers.resend("A", endpoint, 0)
    receivers.switch("B", endpoint, "disable")
    _work(simulation, 2 * MINUTE)


def _endpoint_stays_down(simulation):
    receivers = simulation.receivers
    down, deleted = (receivers.register("A", ["payment.created"], 500) for _ in range(2))
    pay(simulation)
    _work(simulation, 0.3)
    for _ in range(2):
        receivers.switch("A", deleted, "delete")
    receivers.resend("A", deleted, 0)
    _work(simulation, *[27 * HOUR] * MAX_ATTEMPTS)
    receivers.resend("A", down, 0)


def _dispatcher_is_cut_short(simulation):
    simulation.receivers.register("A")
    pay(simulation)
    simulation.dispatch("A")
    _carry(simulation, until="committed")
    simulation.crash("A")
    simulation.advance(30)
    simulation.dispatch("B")
    _carry(simulation, until="post")
    simulation.advance(11)


SCENES = {
    **OPENINGS,
    "commands_in_each_state": _commands_in_each_state,
    "captures": _captures,
    "webhook_beats_the_browser": _webhook_beats_the_browser,
    "keys": _keys,
    "old_keys": _old_keys,
    "commit_fails": _commit_fails,
    "bad_requests": _bad_requests,
    "refunds": _after_paying(
        "refund_pending:30 refund_too_much fail refund_pending succeed refund_rest refund_rest"
    ),
    "disputes": _after_paying(
        "dispute refund win dispute:30 lose refund_too_much overturn dashboard refund_rest"
    ),
    "reissues": _after_paying(
        "refund reissue bounce resolve reissue_pending reissue pay_elsewhere fail reissue bounce"
        " refund:10 dashboard:15 reissue"
    ),
    "paid_elsewhere": _after_paying("refund bounce dashboard:10 pay_elsewhere reissue refund_rest"),
    "paid_in_the_dashboard": _after_paying("refund bounce dashboard_unheard reissue"),
    "debt_charged_back": _after_paying(
        "refund bounce dispute:30 reissue lose reissue_pending overturn succeed reissue"
    ),
    "all_charged_back": _after_paying(
        "refund bounce dispute:100 dispute lose lose overturn reissue"
    ),
    "charged_back_then_returned": _after_paying("refund dispute:100 lose bounce reissue overturn"),
    "racing_payments": _racing_payments(None),
    "racing_for_a_key": _racing_payments("key"),
    "racing_for_a_reference": _racing_payments("reference"),
    "racing_refunds": _racing_refunds,
    "racing_resolutions": _racing_resolutions,
    "racing_workers": _racing_workers,
    "stalled": _stalled,
    "resumed_too_late": _resumed_too_late,
    "charge_then_refusals": _outage("charged_unknown", "refuses_everything"),
    "charge_then_a_blind_day": _outage("charged_unknown", "blind_after_a_day"),
    "charge_then_lost_replies": _outage("charged_unknown", "loses_replies"),
    "late_charge_then_refusals": _outage("charge_on_its_way", "refuses_sends"),
    "late_refund_then_lost_sends": _outage("refund_on_its_way", "loses_sends"),
    "capture_then_lost_sends": _outage("capturing", "loses_sends"),
    "velocity_race": _velocity_race,
    "what_counts_as_an_attempt": _what_counts_as_an_attempt,
    "same_names": _same_names,
    "trespass": _trespass,
    "foreign_webhooks": _foreign_webhooks,
    "repeated_webhook": _repeated_webhook,
    "webhook_commit_fails": _webhook_commit_fails,
    "false_webhooks": _false_webhooks,
    "stale_webhooks": _stale_webhooks,
    "early_webhook": _early_webhook,
    "unread_webhook": _unread_webhook,
    "customer_tries_again": _customer_tries_again,
    "deadlines": _deadlines,
    "overdue_refund": _overdue_refund,
    "endpoints_of_both": _endpoints_of_both,
    "endpoint_is_switched": _endpoint_is_switched,
    "endpoint_stays_down": _endpoint_stays_down,
    "dispatcher_is_cut_short": _dispatcher_is_cut_short,
    **PROMISES,
}
