"""One payment, told input by input to the model alone."""

from collections import Counter
from dataclasses import replace

import pytest

from payonce_model.core.calls import (
    ChargeSeen,
    ChargeStatus,
    DisputeSeen,
    Done,
    LookUp,
    RefundSeen,
    Send,
    Unknown,
)
from payonce_model.core.cases import Resolution
from payonce_model.core.money import Money
from payonce_model.core.refusals import Refusal
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments.inputs import Answered, Notified, RequestRefund, Sync, Tick
from payonce_model.payments.records import PaymentParams
from payonce_model.payments.schedule import due_at
from payonce_spec.deciding import decide, open_payment
from tests.support.changes import NOW, POLICY

TWO_STEP = replace(POLICY, traits=replace(POLICY.traits, decline_is_final=False, two_step=True))


def charge(status, **fields):
    return replace(ChargeSeen("pay_1", "pi_1", ChargeStatus(status), 1000, "USD"), **fields)


def refund(status, amount=300, number=1, **fields):
    ids = ("pay_1", "pi_1", f"re_{number}", f"ref_{number}")
    return replace(RefundSeen(*ids, RefundState(status), amount, "USD"), **fields)


def dispute(status, amount=400, **fields):
    seen = DisputeSeen("pay_1", "pi_1", "dp_1", DisputeState(status), amount, "USD")
    return replace(seen, **fields)


PAID = charge("captured", amount_captured=1000, fee=Money(55, "EUR"), settlement_id="ch_1")


class Story:
    """A payment of 10.00 USD, whose first call is out unless `first_reply` answers it."""

    def __init__(self, *first_reply, policy=POLICY, **params):
        self.now, self.policy, self.changes = NOW, policy, []
        params = PaymentParams(1000, "USD", "cus_1", **params)
        self.changes += [open_payment("pay_1", params, NOW, policy)]
        if first_reply:
            self.answer(*first_reply)

    @property
    def change(self):
        return self.changes[-1]

    @property
    def payment(self):
        return self.change.result

    def all(self, field):
        return [each for change in self.changes for each in getattr(change, field)]

    @property
    def postings(self):
        return [(p.movement, p.amount, p.currency) for p in self.all("postings")]

    @property
    def cases(self):
        return [case.kind for case in self.all("cases")]

    @property
    def open_cases(self):
        resolved = {resolution.case_id for resolution in self.all("resolutions")}
        return [case.kind for case in self.all("cases") if case.id not in resolved]

    @property
    def events(self):
        """Of the last change, as is `trail`."""
        return [event.type for event in self.change.events]

    @property
    def trail(self):
        return [entry.type for entry in self.change.audit]

    @property
    def sent(self):
        return [change.call.request for change in self.changes if isinstance(change.call, Send)]

    def balance(self, account):
        balances = Counter()
        for posting in self.all("postings"):
            balances[posting.source] -= posting.amount
            balances[posting.destination] += posting.amount
        return balances[account]

    def take(self, input):
        self.changes.append(decide(self.payment, input, self.now, self.policy))

    def refusal(self, command):
        with pytest.raises(Refusal) as raised:
            self.take(command)
        return raised.value.code

    def meet(self, answer):
        self.take(Answered(self.change.call, answer))

    def answer(self, *reports):
        self.meet(Done(reports))

    def notify(self, seen, *listing):
        """The outcome of a webhook: given a listing, after the look-up that it must cause."""
        self.take(Notified(seen))
        if listing:
            assert isinstance(self.change.call, LookUp)
            self.answer(*listing)
        return dict(self.change.outcomes)[seen]

    def look_up(self, *listing):
        self.take(Sync())
        self.answer(*listing)

    def resolve(self):
        self.take(Resolution(self.all("cases")[-1].id, "finance", "checked"))

    def wait(self):
        """Until something is next due. Returns how long that was."""
        waited = max(0, due_at(self.payment) - self.now)
        self.now += waited
        self.take(Tick())
        return waited

    def run(self, duration, *listing):
        """Every look-up gives this listing, and no send is answered. Returns how many were made."""
        end, look_ups = self.now + duration, 0
        while self.change.call or (due_at(self.payment) or end) < end:
            if isinstance(self.change.call, LookUp):
                look_ups += 1
                self.answer(*listing)
            elif isinstance(self.change.call, Send):
                self.meet(Unknown("no answer"))
            else:
                self.wait()
        self.now = end
        return look_ups


def refunding(*statuses, amount=300):
    story = Story(PAID)
    story.take(RequestRefund("ref_1", amount))
    story.answer(refund(statuses[0], amount))
    for status in statuses[1:]:
        story.notify(refund(status, amount))
    return story


def moved(story):
    """Each posting after the capture and its fee."""
    return [(movement, amount) for movement, amount, _ in story.postings[2:]]
