"""The payments machine: the rules of `machine.py`, for two merchants, with the rules that need
them, the outbox or the predicting oracle."""

import random

from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from payonce.audit.run import audit_database
from payonce_spec.invariants.obligations import KeptEvent
from payonce_spec.invariants.progress import Fees
from tests.stateful.campaign import Broken
from tests.stateful.payments import ending, reading, scenes
from tests.stateful.payments.machine import (
    PAID,
    Payments,
    having,
    instances,
    outages,
    pick,
    picks,
    steps,
)
from tests.stateful.payments.openings import OUTAGES
from tests.stateful.payments.outbox import STATUSES
from tests.stateful.payments.scenes import MOVES, SCENES
from tests.stateful.payments.simulation import SPARSE
from tests.stateful.payments.two_merchants import PROVIDERS, TwoMerchants

providers = st.sampled_from(PROVIDERS)
moves = st.lists(
    st.tuples(st.sampled_from(MOVES), st.sampled_from([40, 15, 70])), min_size=2, max_size=8
)
own_endpoints = having(lambda simulation: simulation.receivers.own())
foreign_payments = having(lambda simulation: _foreign(simulation))


def end_run(simulation):
    simulation.receivers.recover()
    ending.stop_faults(simulation)
    applicable = {id(account): _applicable(account) for account in simulation.accounts.values()}
    ending.let_time_pass(simulation)
    ending.check_rest(simulation)
    for account in simulation.accounts.values():
        _check_inbox(account, applicable[id(account)])
    ending.tidy_up(simulation)
    ending.check_agreement(simulation)
    simulation.receivers.deliver_the_rest()
    for _ in simulation.each_merchant():
        _check_fees(simulation)
        if simulation.witness.records:
            listed = {name: reading.check_list(simulation, name) for name in reading.LISTS}
            simulation.receivers.check(listed["events"])
    simulation.settle()


def _applicable(account):
    known = {ours.provider_charge_id for ours in account.witness.payments()}
    return {
        event_id
        for event_id, kept in account.witness.kept.items()
        if not kept.closed_at and (kept.is_unread or kept.charge_id in known)
    }


def _check_inbox(account, applicable):
    oracle = account.witness
    for event_id, kept in oracle.kept.items():
        first_at = account.first_arrivals[event_id] - oracle.rules.skew
        heard, age = (
            oracle.heard[f"webhook:{event_id}"],
            kept.closed_at and kept.closed_at - first_at,
        )
        oracle.check(KeptEvent(kept.is_unread, heard, event_id in applicable, age))
        oracle.count("inbox", "applied" if heard else "given_up")
    oracle.raise_failure()


def _check_fees(simulation):
    oracle = simulation.witness
    for ours in oracle.payments(*PAID):
        ids = {ours.provider_charge_id: ours.id} | {d.provider_id: d.id for d in ours.disputes}
        shown = {theirs: oracle.view(each)["fee"] for theirs, each in ids.items()}
        books = simulation.network.books_of(ours.id)
        taken = {s.subject: s.fee.amount for s in books.charges + books.disputes if s.fee}
        oracle.check(Fees({each: fee["amount"] for each, fee in shown.items() if fee}, taken))


def _audit(simulation):
    """It compares the copies in columns and rows too, which no invariant knows of."""
    found, now = [], simulation.loop.now()
    simulation.run(audit_database(simulation.database, None, now, lambda _, f: found.append(f)))
    if found:
        raise Broken(found[0].check, found)


def _foreign(simulation):
    return [
        each for each in simulation.other.witness.records if each not in simulation.witness.records
    ]


class PaymentService(Payments):
    ending = staticmethod(end_run)

    @initialize(
        scene=st.sampled_from(list(SCENES)),
        provider=providers,
        other_provider=providers,
        as_rival=st.booleans(),
        skew=st.sampled_from([0, 3000, -3000]),
        gates_reads=st.sampled_from([False, False, False, True]),
        outage=st.sampled_from([None] * 6) | st.none() | outages,
    )
    def begin(
        self,
        scene,
        provider,
        other_provider="one_step",
        as_rival=False,
        skew=0,
        gates_reads=False,
        outage=None,
        is_audited=False,
    ):
        if is_audited:
            self.ending = lambda simulation: (end_run(simulation), _audit(simulation))
        both = (other_provider, provider) if as_rival else (provider, other_provider)
        self.simulation = TwoMerchants(
            self._store, self._reached, providers=both, skew=skew, gates_reads=gates_reads
        )
        if as_rival:
            self.simulation.switch()
        SCENES[scene](self.simulation)
        if outage:
            self.simulation.endure(*OUTAGES[outage])

    @property
    def witness(self):
        return self.simulation.witness

    @property
    def network(self):
        return self.simulation.network

    # Clients.

    @rule(
        via=instances,
        key=st.sampled_from([None, "a", "b"]),
        reference=st.sampled_from([None, "order-1"]),
        capture=st.sampled_from(["automatic", "manual"]),
        amount=st.sampled_from([100, 100, 101]),
        both=st.booleans(),
        then=steps,
    )
    def pay(self, via, key, reference, capture, amount, both, then):
        """For one merchant, or for both under the same names."""
        fields = {"capture": capture, "amount": amount}
        fields |= {"reference": reference} if reference else {}
        for _ in self.simulation.each_merchant() if both else [None]:
            scenes.ask_to_pay(self.simulation, via, key, **fields)
        self._then(then)

    @having(lambda simulation: simulation.witness.records)
    @rule(
        via=instances,
        index=picks,
        command=st.sampled_from(["confirm", "capture", "cancel", "refund"]),
        key=st.sampled_from([None, "a"]),
        then=steps,
    )
    def command_anyway(self, via, index, command, key, then):
        """Whatever state the payment is in."""
        self._command(via, command, (), index, lambda ours: {}, key)
        self._then(then)

    @having(lambda simulation: simulation.witness.payments(*PAID))
    @rule(index=picks, moves=moves)
    def refund_and_dispute(self, index, moves):
        payment_id = pick(self.witness.payments(*PAID), index).id
        for move, amount in moves:
            scenes.play(self.simulation, payment_id, move, amount)
        self._then([])

    @having(lambda simulation: simulation.witness.cases)
    @rule(via=instances, index=picks, paid_elsewhere=st.booleans(), then=steps)
    def resolve_case(self, via, index, paid_elsewhere, then):
        scenes.resolve(self.simulation, via, pick(list(self.witness.cases), index), paid_elsewhere)
        self._then(then)

    @having(lambda simulation: simulation.witness.records)
    @rule(via=instances, index=picks, name=st.sampled_from(reading.LISTS), by_state=st.booleans())
    def read(self, via, index, name, by_state):
        ours = pick(self.witness.payments(), index)
        reading.read_back(self.simulation, via, ours.id)
        wanted = {"state": ours.state} if name == "payments" else {"payment_id": ours.id}
        reading.check_list(self.simulation, name, via, limit=3, **wanted if by_state else {})
        self._then([])

    # Merchants.

    @rule()
    def switch_merchant(self):
        self.simulation.switch()
        self._then([])

    @foreign_payments
    @rule(via=instances, index=picks, by_webhook=st.booleans())
    def reach_for_the_other(self, via, index, by_webhook):
        reach = reading.deliver_foreign_webhooks if by_webhook else reading.ask_for_foreign_objects
        reach(self.simulation, via, pick(_foreign(self.simulation), index))
        self._then([])

    # The database and the inbox.

    @having(lambda simulation: len(simulation.gates.waiting) > 1)
    @rule(then=steps)
    def commit_together(self, then):
        self.simulation.open_together()
        self._then(then)

    @having(lambda simulation: simulation.network.events)
    @rule(via=instances, index=picks, form=st.sampled_from(SPARSE), then=steps)
    def deliver_sparse_webhook(self, via, index, form, then):
        self.simulation.deliver(via, pick(range(len(self.network.events)), index), form)
        self._then(then)

    # The outbox.

    @having(lambda simulation: not simulation.receivers.own())
    @rule(
        via=instances,
        event_types=st.sampled_from([None, ["payment.succeeded", "refund.created"]]),
        status=st.sampled_from(STATUSES),
    )
    def register_endpoint(self, via, event_types, status):
        self.simulation.receivers.register(via, event_types, status)
        self._then([])

    @own_endpoints
    @rule(
        via=instances,
        index=picks,
        what=st.sampled_from([*STATUSES, "enable", "disable", "resend", "delete"]),
        then=steps,
    )
    def change_endpoint(self, via, index, what, then):
        receivers = self.simulation.receivers
        endpoint = pick(receivers.own(), index)
        if what in STATUSES:
            endpoint.status = what
        elif what == "resend":
            receivers.resend(via, endpoint, index)
        else:
            receivers.switch(via, endpoint, what)
        for name in "AB":
            self.simulation.dispatch(name)
        self._then(then)


def play(store, scene, provider, reached=None, **options):
    """One scene and the ending, without Hypothesis."""
    # The service draws its pauses from here, and Hypothesis would have seeded it.
    random.seed(0)
    machine = PaymentService(store, reached)
    try:
        machine.begin(scene, provider, **options)
    finally:
        machine.teardown()
