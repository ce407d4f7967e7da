"""Payments at a provider that errs. Its scenes say exactly what each step must do; its rules mix
the same mistakes at random, under the laws that hold whatever a provider says."""

import sys
from collections import defaultdict
from contextlib import suppress

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from payonce_model.core.calls import ChargeSeen, DisputeSeen, RefundSeen
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState
from payonce_spec import provider
from tests.stateful.payments import ending
from tests.stateful.payments.machine import pick, picks
from tests.stateful.scripted import aftermath, calls, charges, failover, holding
from tests.stateful.scripted.story import BOTH, DAY, MINUTE, SCENES, Story

# Importing each registers its scenes.
SCENE_MODULES = charges, calls, aftermath, failover, holding
HAPPENINGS = (
    (provider.repeat_charge,),
    (provider.refund_directly, 30),
    (provider.open_dispute, 30),
    (provider.repeat_refund,),
    (provider.pay_failed_refund,),
    (provider.move_refund, RefundState.RETURNED),
    (provider.raise_dispute_fee,),
    (provider.move_dispute, DisputeState.LOST),
)
MISTAKES = ({"amount": 99}, {"currency": "EUR"}, {"payment_id": None}, {"charge_id": "ch_other"})

fates = st.sampled_from(["ok", "ok", "declined", "challenged", "deferred", "error_after_effect"])
kinds = st.sampled_from([ChargeSeen, RefundSeen, DisputeSeen])
with_objects = precondition(lambda machine: machine.story.books.listing)


class Scripted(RuleBasedStateMachine):
    def __init__(self, store, reached=None):
        super().__init__()
        self._store, self._reached = store, defaultdict(set) if reached is None else reached
        self.story = None

    @initialize(traits=st.sampled_from(BOTH), scene=st.none(), fate=fates)
    def begin(self, traits, scene, fate="ok"):
        self.story = Story(self._store, self._reached, traits)
        if scene:
            SCENES[scene][0](self.story)
        else:
            self.story.pay(fate)

    def teardown(self):
        if self.story is None:
            return
        failure = sys.exception()
        try:
            if failure is None:
                ending.check_what_is_stored(self.story)
                self.story.settle()
            else:
                failure.add_note("\n  ".join(["The story:", *self.story.witness.story]))
        finally:
            self.story.close()

    def _did(self, rule):
        self._reached["rule"].add(rule)

    @rule(command=st.sampled_from(["refund", "cancel", "confirm", "sync"]), fate=fates)
    def ask(self, command, fate):
        self.story.ask(command, fate, **{"amount": 40} if command == "refund" else {})
        self._did("ask")

    @with_objects
    @rule(happening=st.sampled_from(HAPPENINGS), index=picks)
    def provider_acts(self, happening, index):
        with suppress(provider.Impossible):
            self.story.happen(pick(self.story.books.listing, index), *happening)
        self.story.sync()
        self._did("provider_acts")

    @with_objects
    @rule(index=picks, mistake=st.just({}) | st.sampled_from(MISTAKES))
    def hear(self, index, mistake):
        self.story.hear(pick(self.story.books.listing, index), **mistake)
        self._did("hear")

    @rule(kind=kinds, how=st.sampled_from([*MISTAKES[:3], "obscure", "conceal", None]))
    def provider_errs(self, kind, how):
        if isinstance(how, dict):
            self.story.misreport(kind, **how)
        elif how:
            getattr(self.story, how)(kind)
        else:
            self.story.tell_the_truth()
        self.story.sync()
        self._did("provider_errs")

    @precondition(lambda machine: machine.story.cases)
    @rule(index=picks)
    def resolve(self, index):
        self.story.resolve(pick(self.story.cases, index)["kind"])
        self._did("resolve")

    @rule(seconds=st.sampled_from([2, 16 * MINUTE, 15 * DAY]))
    def wait(self, seconds):
        self.story.wait(seconds)
        self._did("wait")
