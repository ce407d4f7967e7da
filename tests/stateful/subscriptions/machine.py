"""The rules: what a merchant, the provider, the clock and the machines do to subscriptions."""

import sys
from collections import defaultdict

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from payonce_model.payments.observations import ChargeSeen
from payonce_spec import provider
from payonce_spec.provider import Verdict
from tests.stateful.machine import instances, pick, picks
from tests.stateful.network import FATES, TRAITS
from tests.stateful.simulation import DATABASE_FAULTS
from tests.stateful.subscriptions.billing import Billing

HOUR, DAY = 3600, 86400
# A garbled reply leaves its payment to a person, which the payments machine covers.
FAULTS = sorted({*FATES, *DATABASE_FAULTS.values()} - {"ok", "reply_garbled"})
MOST_SUBSCRIPTIONS = 2
MOST_ROUNDS = 12

# What befalls the work that a rule begins. What is stalled waits at its commit.
fates = st.sampled_from(["ok", "declined", "reply_lost", "stall", "crash"]) | st.sampled_from(
    FAULTS
)
intervals = st.sampled_from(["week", "day", "month"])
jumps = st.sampled_from([7 * DAY, DAY, HOUR, 5, 16 * DAY])


def unpaid(machine):
    return [renewal for renewal in machine.books.renewals if renewal.state == "unpaid"]


class Subscriptions(RuleBasedStateMachine):
    def __init__(self, store, reached=None):
        super().__init__()
        self._store, self._reached = store, defaultdict(set) if reached is None else reached
        self.billing = None

    @initialize(
        traits=st.sampled_from(sorted(TRAITS)),
        skew=st.sampled_from([0, 3_000, -3_000, 600_000, -600_000]),
        interval=intervals,
        fate=fates,
    )
    def begin(self, traits, skew, interval, fate):
        self.billing = Billing(self._store, self._reached, traits=traits, skew=skew)
        self.books = self.billing.witness
        self.books.count("clock", "ahead" if skew > 0 else "behind" if skew else "agreed")
        self._subscribe("A", interval, fate)

    @invariant()
    def the_records_agree(self):
        self.books.check_now()

    def teardown(self):
        if self.billing is None:
            return
        try:
            if sys.exception() is None:
                self._settle()
        except AssertionError as failure:
            failure.add_note("\n  ".join(["The story:", *self.books.story]))
            raise
        finally:
            self.billing.close()

    @precondition(lambda self: len(self.books.subscriptions) < MOST_SUBSCRIPTIONS)
    @rule(via=instances, interval=intervals, fate=fates)
    def subscribe(self, via, interval, fate):
        self.books.count("rule", "subscribe")
        self._subscribe(via, interval, fate)

    @rule(seconds=jumps, pollers=st.sampled_from(["AB", "A", "B", "BA"]), fate=fates)
    def let_time_pass(self, seconds, pollers, fate):
        self.books.count("rule", "let_time_pass")
        self.billing.advance(seconds)
        for via in pollers:
            self.billing.poll(via)
        self._meet(pollers[-1], fate)

    @rule(sends=st.sampled_from(["declined", "not_processed"]), days=st.sampled_from([4, 1]))
    def endure(self, sends, days):
        """Long enough to use up the retry schedule, which chance alone would seldom do."""
        self.books.count("rule", "endure")
        for _ in range(days):
            self.billing.work([days * DAY] + [1] * 3 * (sends == "not_processed"), sends)
            self.books.check_now()

    @precondition(lambda self: self.books.subscriptions)
    @rule(via=instances, index=picks, fate=fates)
    def replace_method(self, via, index, fate):
        self.books.count("rule", "replace_method")
        path = f"/subscriptions/{pick(self.books.subscriptions, index).id}/payment-method"
        self._post(via, path, fate, payment_method=self.billing.new_id("pm"))

    @precondition(lambda self: self.books.subscriptions)
    @rule(via=instances, index=picks, when=st.sampled_from(["now", "period_end"]), fate=fates)
    def cancel(self, via, index, when, fate):
        self.books.count("rule", "cancel")
        path = f"/subscriptions/{pick(self.books.subscriptions, index).id}/cancel"
        self._post(via, path, fate, when=when)

    @precondition(unpaid)
    @rule(via=instances, index=picks, verb=st.sampled_from(["collect", "waive"]), fate=fates)
    def decide_on_a_period(self, via, index, verb, fate):
        self.books.count("rule", "decide_on_a_period")
        self._post(via, f"/renewals/{pick(unpaid(self), index).id}/{verb}", fate)

    @precondition(lambda self: self.billing.network.late)
    @rule()
    def land_late(self):
        self.books.count("rule", "land_late")
        self.billing.network.land(0)

    def _subscribe(self, via, interval, fate):
        plan = {"amount": 1500, "currency": "USD", "interval": interval, "time_zone": "Asia/Tokyo"}
        self._post(via, "/subscriptions", fate, customer_id="ada", payment_method="pm", **plan)

    def _post(self, via, path, fate, **body):
        self.billing.post(via, path, body)
        self._meet(via, fate)

    def _meet(self, via, fate):
        billing = self.billing
        if fate == "stall":
            return
        # A two-step charge is created first, and it is the second call that moves money.
        if billing.network.traits.two_step and fate != "not_processed":
            billing.run_to_call(0, "ok")
        billing.run_to_call(0, "ok" if fate == "crash" else fate)
        if fate == "crash":
            billing.crash(via)
        billing.open_all()

    def _settle(self):
        billing, network = self.billing, self.billing.network
        billing.open_all()
        for round_number in range(MOST_ROUNDS):
            for seen in network.objects(ChargeSeen, "pending"):
                network.change(seen, provider.conclude_charge, Verdict.APPROVE, network.traits)
            billing.work([HOUR * 2 ** min(round_number, 3), 5])
            self.books.check_now()
            now, subscriptions = billing.loop.now(), self.books.subscriptions
            if not any(each.attempt or each.is_due(now) for each in subscriptions):
                break
        self.books.check_settled()
