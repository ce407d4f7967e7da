"""The rules: what a merchant, the provider, the clock and the machines do to subscriptions."""

import sys
from collections import defaultdict

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from payonce.clock import to_datetime
from payonce_model.core.calls import ChargeSeen, DisputeSeen
from payonce_model.lifecycles.dispute import DisputeState
from payonce_spec import provider
from payonce_spec.provider import Verdict
from tests.stateful.network import FATES, TRAITS
from tests.stateful.payments.machine import instances, pick, picks
from tests.stateful.payments.simulation import DATABASE_FAULTS
from tests.stateful.subscriptions.billing import Billing
from tests.stateful.subscriptions.scenes import SCENES

HOUR, DAY = 3600, 86400
# A garbled reply leaves its payment to a person, which the payments machine covers.
FAULTS = sorted({*FATES, *DATABASE_FAULTS.values()} - {"ok", "reply_garbled"})
MOST_SUBSCRIPTIONS = 3
MOST_ROUNDS = 12

# What befalls the work that a rule begins. What is stalled waits at its commit.
fates = st.sampled_from(["ok", "declined", "reply_lost", "stall", "crash"]) | st.sampled_from(
    FAULTS
)
intervals = st.sampled_from(["week", "day", "month"])
starts = st.sampled_from(
    ["signup", "trial", "order", "old_order", "backdated", "prepaid", "cardless"]
)
references = st.sampled_from(["pro", None])
jumps = st.sampled_from([7 * DAY, DAY, HOUR, 5, 16 * DAY])


def any_of(noun):
    return precondition(lambda machine: machine.books.shelves.all(noun))


def open_disputes(machine):
    return machine.billing.network.objects(DisputeSeen, *provider.DISPUTE_MOVES)


def untouched_charges(machine):
    network = machine.billing.network
    return [
        charge
        for charge in network.captured_charges()
        if not (charge.amount_refunded or network.books[charge.payment_id].disputes)
    ]


class Subscriptions(RuleBasedStateMachine):
    # If set, every run begins with this scene, and not with one subscription.
    scene = None

    def __init__(self, store, reached=None):
        super().__init__()
        self._store, self._reached = store, defaultdict(set) if reached is None else reached
        self.billing = None

    @initialize(
        traits=st.sampled_from(sorted(TRAITS)),
        skew=st.sampled_from([0, 3_000, -3_000, 600_000, -600_000]),
        interval=intervals,
        start=starts,
        reference=references,
        fate=fates,
    )
    def begin(self, traits, skew, interval, start, reference, fate):
        self.billing = Billing(self._store, self._reached, traits=traits, skew=skew)
        self.books = self.billing.witness
        self.books.count("clock", "ahead" if skew > 0 else "behind" if skew else "agreed")
        if self.scene:
            SCENES[self.scene](self)
        else:
            self.start("A", interval, start, reference, fate)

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
    @rule(via=instances, interval=intervals, start=starts, reference=references, fate=fates)
    def subscribe(self, via, interval, start, reference, fate):
        self.books.count("rule", "subscribe")
        self.start(via, interval, start, reference, fate)

    @precondition(lambda self: len(self.books.subscriptions) < MOST_SUBSCRIPTIONS)
    @rule(first=st.sampled_from(["declined", "stall", "not_processed", "reply_lost"]), fate=fates)
    def sign_up_again(self, first, fate):
        """One reference, on both instances. If the first is stalled, the two race."""
        self.books.count("rule", "sign_up_again")
        reference = self.billing.new_id("plan")
        self.start("A", "week", "signup", reference, first)
        self.start("B", "week", "signup", reference, fate)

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

    @precondition(lambda self: self.books.subscriptions)
    @rule(
        via=instances,
        index=picks,
        amount=st.sampled_from([2400, 700, 1500]),
        interval=st.none() | intervals,
        when=st.sampled_from(["now", "now", "period_end"]),
        fate=fates,
    )
    def change(self, via, index, amount, interval, when, fate):
        self.books.count("rule", "change")
        path = f"/subscriptions/{pick(self.books.subscriptions, index).id}/change"
        self._post(via, path, fate, amount=amount, interval=interval, when=when)

    @precondition(lambda self: self.books.subscriptions)
    @rule(via=instances, index=picks, verb=st.sampled_from(["pause", "resume"]), fate=fates)
    def pause_or_resume(self, via, index, verb, fate):
        self.books.count("rule", "pause_or_resume")
        self._post(via, f"/subscriptions/{pick(self.books.subscriptions, index).id}/{verb}", fate)

    @rule(days=st.sampled_from([7, 1]))
    def report_cards_stolen(self, days):
        self.books.count("rule", "report_cards_stolen")
        self.billing.work_with_stolen_cards([days * DAY, DAY])

    @any_of("renewal")
    @rule(via=instances, index=picks, verb=st.sampled_from(["collect", "waive"]), fate=fates)
    def decide_on_a_period(self, via, index, verb, fate):
        """Mostly one that is unpaid, and now and then any."""
        self.books.count("rule", "decide_on_a_period")
        shelves = self.books.shelves
        renewals = (index < 5 and shelves.all("renewal", "unpaid")) or shelves.all("renewal")
        self._post(via, f"/renewals/{pick(renewals, index).id}/{verb}", fate)

    @precondition(lambda self: self.books.shelves.cases)
    @rule(
        via=instances, index=picks, paid_elsewhere=st.sampled_from([False, False, True]), fate=fates
    )
    def resolve_a_case(self, via, index, paid_elsewhere, fate):
        """Mostly one that is open, and now and then any."""
        self.books.count("rule", "resolve_a_case")
        shelves = self.books.shelves
        case_id = pick([*((index < 5 and shelves.open_cases) or shelves.cases)], index)
        body = {"name": "finance", "note": "looked into", "paid_elsewhere": paid_elsewhere}
        self._post(via, f"/cases/{case_id}/resolve", fate, **body)

    @rule(days=st.sampled_from([7, 1]))
    def lower_the_limit(self, days):
        self.books.count("rule", "lower_the_limit")
        self.billing.limit_amounts(1499)
        self.billing.work([days * DAY])
        self.start("B", "week", "signup", None, "ok")
        self.billing.limit_amounts(1500)

    @rule(days=st.sampled_from([7, 1]))
    def lose_the_account(self, days):
        self.books.count("rule", "lose_the_account")
        self.billing.work_with_a_bad_account([days * DAY, 1, 1, 1])

    @precondition(untouched_charges)
    @rule(
        via=instances,
        index=picks,
        how=st.sampled_from(["open", "lost", "refund"]),
        kept=st.sampled_from([0, 0, 1]),
        days=st.sampled_from([31, 0]),
    )
    def take_money_back(self, via, index, how, kept, days):
        self.books.count("rule", "take_money_back")
        network, charge = self.billing.network, pick(untouched_charges(self), index)
        happening = provider.refund_directly if how == "refund" else provider.open_dispute
        network.change(charge, happening, charge.amount - kept)
        if how == "lost":
            (dispute,) = network.books[charge.payment_id].disputes
            network.change(dispute, provider.move_dispute, DisputeState.LOST)
        self._post(via, f"/payments/{charge.payment_id}/sync", "ok")
        # The next period matters most, and chance alone would seldom reach it.
        self.billing.work([days * DAY])

    @precondition(open_disputes)
    @rule(via=instances, index=picks, way=picks)
    def decide_a_dispute(self, via, index, way):
        self.books.count("rule", "decide_a_dispute")
        dispute = pick(open_disputes(self), index)
        outcome = pick(provider.DISPUTE_MOVES[dispute.status], way)
        self.billing.network.change(dispute, provider.move_dispute, outcome)
        self._post(via, f"/payments/{dispute.payment_id}/sync", "ok")

    @any_of("order")
    @rule(via=instances, index=picks, by_return=st.booleans())
    def undo_an_order(self, via, index, by_return):
        self.books.count("rule", "undo_an_order")
        order = pick(self.books.shelves.all("order"), index)
        if by_return:
            lines = [{"sku": order.lines[0].sku, "quantity": 1}]
            self._post(via, f"/orders/{order.id}/returns", "ok", lines=lines)
        elif asked_id := self.billing.ask(f"/orders/{order.id}/cancellations").get("id"):
            self._post(via, f"/cancellations/{asked_id}/accept", "ok")

    @precondition(lambda self: self.billing.network.late)
    @rule()
    def land_late(self):
        self.books.count("rule", "land_late")
        self.billing.network.land(0)

    def start(self, via, interval, start, reference, fate):
        plan = {"amount": 1500, "currency": "USD", "interval": interval, "time_zone": "Asia/Tokyo"}
        plan |= {"customer_id": "ada", "payment_method": "pm", "reference": reference}
        if start == "old_order" and (orders := self.books.shelves.all("order")):
            plan["order_id"] = orders[-1].id
        elif start in ("order", "old_order"):
            plan["order_id"] = self.billing.paid_order()["id"]
        elif start == "cardless":
            plan |= {"payment_method": None, "trial_days": 1}
        elif start == "prepaid":
            plan["paid_through_at"] = to_datetime(self.billing.loop.now() + HOUR * 1000).isoformat()
        elif start != "signup":
            seconds = HOUR if start == "trial" else -2 * DAY
            plan["anchor_at"] = to_datetime(self.billing.loop.now() + seconds * 1000).isoformat()
        self._post(via, "/subscriptions", fate, **plan)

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
            now, subscriptions = billing.loop.now(), self.books.subscriptions
            if not any(each.attempt or each.is_due(now) for each in subscriptions):
                break
        self.books.check_settled()
