"""The oracle. After each commit it puts our rows, the provider's books and what clients were told
to the spec's invariants. It decides nothing by itself."""

from collections import Counter, defaultdict, namedtuple
from contextlib import nullcontext
from itertools import pairwise
from math import inf

from payonce.db import schema
from payonce.db.port import Statement
from payonce.features import KINDS
from payonce.kernel.journal import events_in
from payonce_model.billing.records import reference_id_of
from payonce_model.payments.records import Payment
from payonce_spec.describing import describe_subscription, describe_unpaid_period
from payonce_spec.invariants import Violation, check
from payonce_spec.invariants.answers import Answered, Committed
from payonce_spec.invariants.subscriptions import BilledStep, CaughtUp, SettledPeriod, Takings
from payonce_spec.subjects import of_renewal
from tests.stateful.orders.rulings import Shelves
from tests.stateful.ports import ids_of
from tests.stateful.subscriptions.rulings import predict

_SELECTS = {
    table.name: Statement(table.select().order_by(table.c.position))
    for table in (schema.records, schema.payments, schema.cases, schema.journal)
}

# `met` holds the shelves, the time and the amount limit at each instant since it was sent.
Running = namedtuple("Running", "path body clock met")


class Bookkeeper:
    def __init__(self, billing, reached):
        self.story = []
        self.shelves, self.limit = Shelves(), inf
        self._billing, self._reached = billing, reached
        self._failure = None
        self._running, self._uncommitted = {}, set()
        self._texts, self._billed = {}, {}

    @property
    def subscriptions(self):
        return self.shelves.all("subscription")

    def say(self, line):
        self.story.append(line)

    def count(self, category, name):
        self._reached[category].add(name)

    def check(self, subject):
        """Inside a task an exception would be the service's to handle, so it is kept for later."""
        try:
            check(subject, self._reached["premise"])
        except Violation as violation:
            self._failure = self._failure or violation

    def raise_failure(self):
        if self._failure:
            raise self._failure
        for instance in self._billing.instances.values():
            for task in instance.tasks:
                if task.done() and not task.cancelled():
                    task.result()
            instance.tasks = [task for task in instance.tasks if not task.done()]

    def sending(self, key):
        """The payments machine checks each send."""
        return nullcontext()

    # Requests.

    def watch(self, name, path, body, clock):
        self._running[name] = Running(path, body, clock, [(self.shelves, clock(), self.limit)])
        self._uncommitted.add(name)

    def something_changed(self):
        for request in self._running.values():
            request.met.append((self.shelves, request.clock(), self.limit))

    def answered(self, name, status, content):
        path, body, _, met = self._running.pop(name)
        self.say(f"{path} is answered {status} {content.get('code') or content.get('state')}")
        if content.get("code") == "unavailable":
            return
        refusal = content["code"] if status >= 400 else None
        self.check(Answered(path, refusal, tuple(predict(*each, path, body) for each in met)))
        self.count("answer", (path.rpartition("/")[2], refusal))
        if path.endswith("/resolve") and not refusal:
            self.count("resolution", content["kind"])
        if status == 200 and path.endswith("/cancel"):
            assert content["cancel_at"], content

    # Commits.

    async def committed(self, name, writes):
        before = self.shelves
        records = await self._changed("records", KINDS.records.read)
        payments = await self._changed("payments", KINDS.stores[Payment].read)
        cases = {row["id"]: row for row in await self._billing.database.query(_SELECTS["cases"])}
        self.shelves = Shelves(before.records | records, {}, before.payments | payments, cases)
        self.something_changed()
        touched = {*records, *(each.params.owner_id for each in payments.values())}
        touched |= {cases[each]["subject"] for each in ids_of(writes, "update cases")}
        by_id = self.shelves.records
        touched |= {by_id[each].parent_id for each in touched if each in by_id}
        for each in self.subscriptions:
            if touched & {each.id, each.parent_id, reference_id_of(each.reference)} - {None}:
                self._check_subscription(each)
        if records and name in self._uncommitted:
            self._uncommitted.remove(name)
            # The time and the limit are read once, when the request is decided.
            path, body, _, ((_, now, limit), *_) = self._running[name]
            self.check(Committed(path, predict(before, now, limit, path, body)))

    async def _changed(self, table, read):
        rows = await self._billing.database.query(_SELECTS[table])
        changed = [row for row in rows if self._texts.get(row["id"]) != row["record"]]
        self._texts |= {row["id"]: row["record"] for row in changed}
        return {row["id"]: read(row) for row in changed}

    def _families(self, **which):
        made = defaultdict(list)
        for payment in self.shelves.payments.values():
            made[payment.params.owner_id].append(payment)
        return [(renewal, made[renewal.id]) for renewal in self.shelves.all("renewal", **which)]

    def _check_subscription(self, subscription):
        shelves, families = self.shelves, self._families(parent_id=subscription.id)
        order = shelves.records.get(subscription.parent_id)
        billed = describe_subscription(
            subscription,
            families,
            shelves.cases,
            order,
            order and shelves.payments[order.card.payment_id],
            shelves.records.get(reference_id_of(subscription.reference)),
        )
        self.check(BilledStep(self._billed.get(billed.id, billed), billed))
        self.check(billed)
        self._billed[billed.id], open_cases = billed, shelves.open_cases
        for renewal, payments in families:
            self.check(describe_unpaid_period(renewal, open_cases))
            for subject in of_renewal(renewal, subscription, payments, open_cases):
                self.check(subject)

    # The provider.

    def books_changed(self, payment_id):
        owner_id = self.shelves.payments[payment_id].params.owner_id
        if self.shelves.records[owner_id].noun == "renewal":
            self.check(Takings(owner_id, self._taken()[owner_id]))

    def _taken(self):
        charges, payments = self._billing.network.captured_charges(), self.shelves.payments
        return Counter(payments[each.payment_id].params.owner_id for each in charges)

    def check_settled(self):
        """Once the faults have stopped and the workers have caught up."""
        taken, now = self._taken(), self._billing.loop.now()
        for renewal, payments in self._families():
            was_paid = renewal.state in ("paid", "reversed") and renewal.amount > 0
            is_open = any(each.is_open for each in payments)
            self.check(SettledPeriod(Takings(renewal.id, taken[renewal.id]), was_paid, is_open))
        for each in self.subscriptions:
            if not each.ended_at and each.state != "paused":
                until = each.next_attempt_at or each.lapse_at or each.give_up_at
                self.check(CaughtUp(self._billed[each.id], now, each.period_ends_at, until))
        self.raise_failure()
        states = defaultdict(list)
        for row in self._billing.run(self._billing.database.query(_SELECTS["journal"])):
            if row["subject_id"].startswith(("sub_", "ren_")):
                states[row["subject_id"]] += (e.get("state") for e in events_in(row, KINDS))
        for record_id, path in states.items():
            noun = self.shelves.records[record_id].noun
            self._reached["edge"].update((noun, *pair) for pair in pairwise(path))
