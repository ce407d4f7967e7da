"""A market with one subscription, of 10.00 USD for each 30 days."""

from dataclasses import replace

from payonce_model.billing import renewing, subscriptions
from payonce_model.billing.records import Interval, Plan, Renewal, Subscription
from payonce_model.core.calls import NotProcessed
from payonce_model.core.records import Record
from payonce_model.core.time import DAY, HOUR
from payonce_model.payments.inputs import Answered
from tests.support.changes import NOW
from tests.support.stall import Stall

PERIOD = 30 * DAY
PLAN = Plan(1000, "USD", Interval.DAY, 30, "UTC", "Coffee")


def calendar(plan, anchor_at, periods):
    return anchor_at + periods * plan.interval_count * DAY


class Club(Stall):
    def __init__(self, status=None, **start):
        super().__init__()
        self.subscribe(**start)
        if status:
            self.charge(status)

    @classmethod
    def after_a_trial(cls, status=None):
        club = cls(anchor_at=NOW + HOUR)
        club.tick()
        if status:
            club.charge(status)
        return club

    def subscribe(self, customer="cus", **start):
        command = subscriptions.Subscribe("sub", customer, PLAN, "pm", "cus_there", **start)
        return self.do(subscriptions.create, command, calendar)

    def tick(self, after=None):
        self.now = self.sub.due_at if after is None else self.now + after
        self.do(lambda draft: renewing.tick(draft, draft.read(Subscription, self.sub.id), calendar))

    def cancel(self, at_period_end=False):
        return self.do(subscriptions.cancel, "sub", calendar, at_period_end=at_period_end)

    def replace_method(self, customer=None):
        return self.do(subscriptions.replace_method, "sub", "pm_new", customer, calendar)

    def refuse(self, reason="provider_unavailable"):
        self.tell(Answered(self.change.call, NotProcessed("refused", reason)))

    def rewrite(self, **fields):
        """As release 0.1.0 may have stored it."""
        self.stored[Record, self.sub.id] = replace(self.sub, **fields)

    @property
    def sub(self):
        return self.all(Subscription)[-1]

    @property
    def periods(self):
        return [(each.unpaid_reason or each.state, each.attempts) for each in self.all(Renewal)]
