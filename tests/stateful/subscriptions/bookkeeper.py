"""The oracle: our rows, against the spec's invariants, the provider's books and what was asked."""

from collections import Counter
from contextlib import nullcontext
from itertools import pairwise

from payonce.db import schema
from payonce.db.port import Statement
from payonce.features import KINDS
from payonce.kernel.journal import events_in
from payonce_model.billing.records import Renewal, Subscription, reference_id_of
from payonce_model.payments.records import Payment
from payonce_spec.describing import describe_subscription
from payonce_spec.invariants import check
from tests.stateful.campaign import Broken

CHECKS = (
    "the_provider_takes_once_a_period",
    "nothing_starts_after_a_cancellation",
    "nothing_starts_during_a_dispute",
    "we_agree_with_the_provider",
    "the_present_period_is_billed",
)
_SELECTS = {
    name: Statement(getattr(schema, name).select())
    for name in ("records", "payments", "cases", "journal")
}


class Bookkeeper:
    def __init__(self, billing, reached):
        self.story = []
        self.subscriptions, self.renewals, self.payments = [], [], {}
        self._billing, self._reached = billing, reached
        self._is_stale = False
        self.orders = []
        self._seen_when_canceled, self._seen_when_disputed = {}, {}

    def say(self, line):
        self.story.append(line)

    def count(self, category, name):
        self._reached[category].add(name)

    def require(self, name, holds, evidence):
        self.count("premise", name)
        if not holds:
            raise Broken(name, evidence)

    async def committed(self, label, writes):
        self._is_stale = True

    def books_changed(self, payment_id):
        self._is_stale = True

    def sending(self, key):
        """The payments machine checks each send."""
        return nullcontext()

    def answered(self, path, body, status, content):
        self.say(f"{path} is answered {status} {content.get('code') or content.get('state')}")
        if content.get("code") == "reference_in_use":
            self.count("answer", "reference_in_use")
            assert body["reference"], content
        else:
            assert status < 300 or status == 503 or content["code"] == "illegal_transition", content
        if status == 200 and "when" in body:
            assert content["cancel_at"], content

    def raise_failure(self):
        for instance in self._billing.instances.values():
            for task in instance.tasks:
                if task.done() and not task.cancelled():
                    task.result()
            instance.tasks = [task for task in instance.tasks if not task.done()]

    def rows(self, table):
        rows = self._billing.run(self._billing.database.query(_SELECTS[table]))
        return sorted(rows, key=lambda row: row["position"])

    def check_now(self):
        if not self._is_stale:
            return
        self._is_stale = False
        records = [KINDS.records.read(row) for row in self.rows("records")]
        self.subscriptions = [each for each in records if isinstance(each, Subscription)]
        self.renewals = [each for each in records if isinstance(each, Renewal)]
        by_id = {each.id: each for each in records}
        self.orders = [by_id[each.parent_id] for each in self.subscriptions if each.parent_id]
        self.payments = {
            row["id"]: KINDS.stores[Payment].read(row) for row in self.rows("payments")
        }
        cases = {row["id"]: row["kind"] for row in self.rows("cases")}
        self._reached["case"].update(cases.values())
        if taken := Counter(self.payments[each].params.owner_id for each in self._taken()):
            self.require("the_provider_takes_once_a_period", max(taken.values()) == 1, taken)
        for subscription in self.subscriptions:
            order = by_id.get(subscription.parent_id)
            billed = describe_subscription(
                subscription,
                self._family(subscription),
                cases,
                order,
                order and self.payments[order.card.payment_id],
                by_id.get(reference_id_of(subscription.reference)),
            )
            check(billed, self._reached["premise"])
            unasked = sum(not each.by_a_person for each in billed.tries)
            for dispute in (
                d for p in billed.proceeds for d in self.payments[p.payment_id].disputes
            ):
                if dispute.state == "open":
                    seen = self._seen_when_disputed.setdefault(dispute.id, unasked)
                    self.require("nothing_starts_during_a_dispute", unasked == seen, billed)
            if billed.has_ended:
                seen = self._seen_when_canceled.setdefault(billed.id, unasked)
                self.require("nothing_starts_after_a_cancellation", unasked == seen, billed)

    def _family(self, subscription):
        for renewal in self.renewals:
            if renewal.parent_id == subscription.id:
                yield (
                    renewal,
                    [p for p in self.payments.values() if p.params.owner_id == renewal.id],
                )

    def _taken(self):
        return sorted(charge.payment_id for charge in self._billing.network.captured_charges())

    def check_settled(self):
        """Once the faults have stopped and the workers have caught up."""
        paid = [each.payment_id for each in self.renewals if each.state in ("paid", "reversed")]
        paid += [p.id for p in self.payments.values() if p.is_paid and not p.params.off_session]
        paid.sort()
        still_open = [payment.id for payment in self.payments.values() if payment.is_open]
        is_agreed = paid == self._taken() and not still_open
        self.require("we_agree_with_the_provider", is_agreed, (paid, self._taken(), still_open))
        now = self._billing.loop.now()
        for each in self.subscriptions:
            if not each.ended_at:
                # One that is not paid up must be waiting for something, or have been refunded.
                until = each.next_attempt_at or each.lapse_at or each.paid_through_at
                is_refunded = any(
                    (r.parent_id, r.period, r.reversal_reason) == (each.id, each.period, "refunded")
                    for r in self.renewals
                )
                if each.disputed_payment_ids or is_refunded or each.period == 0:
                    until = each.period_ends_at
                is_billed = now < each.period_ends_at and now < (until or 0)
                self.require("the_present_period_is_billed", is_billed, each)
        events = [event for row in self.rows("journal") for event in events_in(row, KINDS)]
        for record in (*self.subscriptions, *self.renewals):
            states = [event.get("state") for event in events if event.subject_id == record.id]
            self._reached["edge"].update((record.noun, *pair) for pair in pairwise(states))
