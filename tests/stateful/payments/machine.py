"""The rules: everything that clients, the provider, the network and the machines may do.

Most rules end with `then`, a few steps of whatever is waiting at a gate. So a request is left
half done as often as not, and the next rule runs in the middle of it.

Other machines inherit these rules. `service_machine.py` runs them for payments.
"""

import sys
from collections import defaultdict

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from payonce_model.core.calls import ChargeSeen, DisputeSeen, RefundSeen
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState
from payonce_spec import provider
from payonce_spec.provider import Verdict
from tests.stateful.network import FATES, TRAITS
from tests.stateful.payments.ending import end_run, resolve
from tests.stateful.payments.openings import DAY, HOUR, MINUTE, OPENINGS, OUTAGES, UNKNOWN_OPENINGS
from tests.stateful.payments.simulation import DATABASE_FAULTS, FORGERIES, LIES, Simulation

PAID = ("succeeded", "partially_refunded", "refunded")
OPEN = ("processing", "requires_action", "authorized")

instances = st.sampled_from("AB")
picks = st.integers(0, 5)
fates = st.sampled_from(["ok", *FATES, *DATABASE_FAULTS.values()])
# How far to take a waiting task, which one, and to what fate.
steps = st.lists(
    st.tuples(st.sampled_from(["call", "gate", "all", "stall"]), picks, fates), max_size=4
)
flaws = st.lists(st.sampled_from(LIES + FORGERIES), min_size=1, max_size=4)
pauses = st.sampled_from([0.3, 1.5, 5, 16 * MINUTE, 2 * HOUR, 25 * HOUR, 8 * DAY])
outages = st.sampled_from(list(OUTAGES))
# Of what is left: all of it by omission, all by name, most, a little, and one unit too much.
shares = st.sampled_from([None, "all", "most", "some", "too_much"])


def pick(options, index):
    return options[-1 - index % len(options)]


def share_of(share, left):
    return share and max(1, {"all": left, "most": left * 3 // 5, "some": 1}.get(share, left + 1))


def having(condition):
    return precondition(lambda machine: condition(machine.simulation))


def at_provider(kind, *statuses):
    return having(lambda simulation: simulation.network.objects(kind, *statuses))


class Payments(RuleBasedStateMachine):
    ending = staticmethod(end_run)

    def __init__(self, store, reached=None):
        super().__init__()
        self._store = store
        self._reached = defaultdict(set) if reached is None else reached
        self.simulation = None

    @initialize(
        traits=st.sampled_from(list(TRAITS)),
        skew=st.sampled_from([0, 3000, -3000]),
        gates_reads=st.sampled_from([False, False, False, True]),
        opening=st.sampled_from(list(OPENINGS)),
        outage=st.none() | outages,
    )
    def begin(self, traits, skew, gates_reads, opening, outage):
        self.simulation = Simulation(
            self._store, self._reached, traits=traits, skew=skew, gates_reads=gates_reads
        )
        self.witness, self.network = self.simulation.witness, self.simulation.network
        OPENINGS[opening](self.simulation)
        if outage:
            self.simulation.endure(*OUTAGES[outage])

    def teardown(self):
        if self.simulation is None:
            return
        failure = sys.exception()
        try:
            if failure is None:
                self.ending(self.simulation)
        except AssertionError as error:
            failure = error
            raise
        finally:
            if isinstance(failure, AssertionError):
                failure.add_note("\n  ".join(["The story:", *self.witness.story]))
            self.simulation.close()

    def _then(self, then):
        self.witness.count("rule", sys._getframe(1).f_code.co_name)
        self.simulation.settle()
        for reach, index, fate in then:
            if reach == "gate":
                self.simulation.open_gate(index, fate)
            elif reach == "call":
                self.simulation.run_to_call(index, fate)
            elif reach == "stall":
                self.simulation.stall_after_commit()
            else:
                self.simulation.open_all(fate)

    def _command(self, via, command, states, index, body, key):
        """Mostly on a payment that is eligible, and now and then on any."""
        eligible = self.witness.payments(*states) if index < 5 else []
        ours = pick(eligible or self.witness.payments(), index)
        body, path = body(ours), f"/payments/{ours.id}/{command}"
        body = {name: value for name, value in body.items() if value is not None}
        if command == "refund" and body:
            body, path = {"payment_id": ours.id, **body}, "/refunds"
        key = key or self.simulation.new_id("key")
        self.simulation.request(via, command, path, body, key, ours.id)

    # Clients.

    @rule(
        via=instances,
        key=st.sampled_from([None, "a", "b"]),
        reference=st.sampled_from([None, "order-1"]),
        capture=st.sampled_from(["automatic", "manual"]),
        then=steps,
    )
    def pay(self, via, key, reference, capture, then):
        body = {"amount": 100, "currency": "USD", "customer_id": "cus", "capture": capture}
        body |= {"reference": reference} if reference else {}
        key = key or self.simulation.new_id("key")
        self.simulation.request(via, "pay", "/payments", body, key)
        self._then(then)

    @rule(count=st.integers(2, 4), shared=st.sampled_from(["key", "reference", None]), then=steps)
    def race_payments(self, count, shared, then):
        """For one customer, whose velocity limit is three."""
        name = self.simulation.new_id("race")
        body = {"amount": 100, "currency": "USD", "customer_id": "cus"}
        body |= {"reference": name} if shared else {}
        for via in ("AB" * 2)[:count]:
            key = name if shared == "key" else self.simulation.new_id("key")
            self.simulation.request(via, "pay", "/payments", body, key)
        self._then(then)

    @having(lambda simulation: simulation.witness.requests)
    @rule(via=instances, index=picks, then=steps)
    def retry(self, via, index, then):
        self.simulation.repeat(via, pick(list(self.witness.requests.values()), index))
        self._then(then)

    @having(lambda simulation: simulation.witness.payments(*PAID))
    @rule(via=instances, index=picks, share=shares, key=st.sampled_from([None, "a"]), then=steps)
    def refund(self, via, index, share, key, then):
        def body(ours):
            return {"amount": share_of(share, ours.amount_refundable)}

        self._command(via, "refund", PAID, index, body, key)
        self._then(then)

    @having(lambda simulation: simulation.witness.payments(*PAID))
    @rule(index=picks, then=steps)
    def race_refunds(self, index, then):
        for via in "AB":
            self._command(via, "refund", PAID, index, lambda ours: {"amount": 60}, None)
        self._then(then)

    @having(lambda simulation: simulation.witness.payments("authorized"))
    @rule(via=instances, index=picks, share=shares, then=steps)
    def capture(self, via, index, share, then):
        def body(ours):
            return {"amount": share_of(share, ours.amount)}

        self._command(via, "capture", ["authorized"], index, body, None)
        self._then(then)

    @having(lambda simulation: simulation.witness.payments(*OPEN))
    @rule(via=instances, index=picks, then=steps)
    def cancel(self, via, index, then):
        self._command(via, "cancel", OPEN, index, lambda ours: {}, None)
        self._then(then)

    @having(lambda simulation: simulation.witness.payments("requires_action"))
    @rule(via=instances, index=picks, then=steps)
    def confirm(self, via, index, then):
        self._command(via, "confirm", ["requires_action"], index, lambda ours: {}, None)
        self._then(then)

    @having(lambda simulation: simulation.witness.records)
    @rule(via=instances, index=picks, then=steps)
    def sync(self, via, index, then):
        self._command(via, "sync", (), index, lambda ours: {}, None)
        self._then(then)

    @having(lambda simulation: _returned(simulation))
    @rule(via=instances, index=picks, then=steps)
    def reissue(self, via, index, then):
        ours, refund = pick(_returned(self.simulation), index)
        key = self.simulation.new_id("key")
        self.simulation.request(via, "reissue", f"/refunds/{refund.id}/reissue", {}, key, ours.id)
        self._then(then)

    @having(lambda simulation: _open_cases(simulation))
    @rule(via=instances, index=picks, then=steps)
    def resolve_case(self, via, index, then):
        resolve(self.simulation, via, pick(_open_cases(self.simulation), index))
        self._then(then)

    # Time and the machines.

    @having(lambda simulation: simulation.gates.waiting)
    @rule(then=steps.filter(bool))
    def carry_on(self, then):
        self._then(then)

    @rule(via=instances, seconds=pauses, then=steps)
    def wait(self, via, seconds, then):
        """Whatever is at a gate stalls there meanwhile."""
        self.simulation.advance(seconds)
        self.simulation.poll(via)
        self._then(then)

    @having(lambda simulation: simulation.gates.waiting)
    @rule(via=instances)
    def crash(self, via):
        self.simulation.crash(via)
        self._then([])

    @rule(outage=outages)
    def outage(self, outage):
        self.simulation.endure(*OUTAGES[outage])
        self._then([])

    @rule(opening=st.sampled_from(list(OPENINGS)), then=steps)
    def open_another(self, opening, then):
        OPENINGS[opening](self.simulation)
        self._then(then)

    @rule(opening=st.sampled_from(list(UNKNOWN_OPENINGS)), outage=outages, then=steps)
    def unknown_meets_outage(self, opening, outage, then):
        UNKNOWN_OPENINGS[opening](self.simulation)
        self.simulation.endure(*OUTAGES[outage])
        self._then(then)

    # The provider.

    @having(lambda simulation: simulation.network.late)
    @rule(index=picks)
    def land_late_request(self, index):
        self.network.land(index % len(self.network.late))
        self._then([])

    @having(lambda simulation: simulation.network.events)
    @rule(via=instances, index=picks, copies=st.integers(1, 2), then=steps)
    def deliver_webhook(self, via, index, copies, then):
        for _ in range(copies):
            self.simulation.deliver(via, pick(range(len(self.network.events)), index))
        self._then(then)

    @having(lambda simulation: simulation.network.events)
    @rule(via=instances, count=st.integers(2, 6))
    def deliver_backlog(self, via, count):
        """Newest first, so that each is stale by the time that it comes."""
        for index in reversed(range(len(self.network.events))[-count:]):
            self.simulation.deliver(via, index)
            self.simulation.open_all()
        self._then([])

    @having(lambda simulation: simulation.network.events)
    @rule(via=instances, index=picks, flaws=flaws, then=steps)
    def deliver_false_webhook(self, via, index, flaws, then):
        for flaw in flaws:
            self.simulation.deliver(via, pick(range(len(self.network.events)), index), flaw)
        self._then(then)

    @having(lambda simulation: _unfinished_charges(simulation))
    @rule(index=picks, verdict=st.sampled_from(list(Verdict)), then=steps)
    def charge_moves(self, index, verdict, then):
        charge = pick(_unfinished_charges(self.simulation), index)
        if charge.status == "authorized":
            self.network.change(charge, provider.lapse)
        else:
            self.network.change(charge, provider.conclude_charge, verdict, self.network.traits)
        self._announce(then)
        self._then(then)

    @at_provider(RefundSeen, "pending", "succeeded")
    @rule(index=picks, succeeds=st.booleans(), then=steps)
    def refund_moves(self, index, succeeds, then):
        refund = pick(self.network.objects(RefundSeen, "pending", "succeeded"), index)
        outcome = RefundState.SUCCEEDED if succeeds else RefundState.FAILED
        status = outcome if refund.status == "pending" else RefundState.RETURNED
        self.network.change(refund, provider.move_refund, status)
        self._announce(then)
        self._then(then)

    @at_provider(ChargeSeen, "captured")
    @rule(
        index=picks,
        what=st.sampled_from(["dispute", "inquiry", "refund"]),
        amount=st.sampled_from([30, 100, 130]),
        then=steps,
    )
    def happens_without_us(self, index, what, amount, then):
        charge = pick(self.network.objects(ChargeSeen, "captured"), index)
        left = self.network.books[charge.payment_id].refundable(charge.subject)
        if what == "refund" and left:
            self.network.change(charge, provider.refund_directly, min(amount, left))
        else:
            self.network.change(charge, provider.open_dispute, amount, inquiry=what == "inquiry")
        self._announce(then)
        self._then(then)

    @at_provider(DisputeSeen, *provider.DISPUTE_MOVES)
    @rule(index=picks, way=picks, then=steps)
    def dispute_moves(self, index, way, then):
        dispute = pick(self.network.objects(DisputeSeen, *provider.DISPUTE_MOVES), index)
        status = DisputeState(pick(provider.DISPUTE_MOVES[dispute.status], way))
        self.network.change(dispute, provider.move_dispute, status)
        self._announce(then)
        self._then(then)

    def _announce(self, then):
        """The webhook comes at once if there are steps to take it forward; else late or never."""
        if then:
            self.simulation.deliver("A", len(self.network.events) - 1)


def _returned(simulation):
    payments = simulation.witness.payments()
    return [(ours, r) for ours in payments for r in ours.refunds if r.state == "returned"]


def _open_cases(simulation):
    records = simulation.witness.records.values()
    return [c.case_id for payment in records for c in payment.cases if not c.resolved]


def _unfinished_charges(simulation):
    network = simulation.network
    charges = network.objects(ChargeSeen, "pending", "requires_action", "authorized", "declined")
    return [charge for charge in charges if provider.can_still_pay(charge, network.traits)]
