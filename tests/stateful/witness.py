"""The oracle. It sees each commit, the provider's books and what clients were told, and puts
them to the spec's invariants. It decides nothing by itself."""

import asyncio
import re
from collections import defaultdict
from dataclasses import dataclass, field

from payonce.payments.queries import load_payment
from payonce_model.payments.schedule import due_at
from payonce_spec.describing import describe_books, describe_payment
from payonce_spec.invariants import Violation, check
from payonce_spec.invariants.clients import Clash, Exchange, KeyHistory, Ruling, Told
from payonce_spec.invariants.money import SameReference, Sending, Standing
from payonce_spec.invariants.progress import Step
from tests.stateful.gates import OWNER

MERCHANT = "default"
# What a key's first request left behind, and not a ruling on this request.
ABOUT_THE_KEY = ("request_in_progress", "idempotency_key_reused", "unavailable")
REFUSALS = ("illegal_transition", "refund_exceeds_payment", "payment_disputed")


@dataclass
class Sent:
    """A client's request."""

    name: str
    path: str
    body: dict
    key: str | None
    command: str
    payment_id: str | None = None
    sent_at: int = 0
    answered_at: int = 0
    told: Told | None = None
    made: set = field(default_factory=set)


class Witness:
    def __init__(self, database, reached):
        self.database = database
        self.network = None
        self.story = []
        self.requests = {}
        self.records = {}
        self.was_lied_to = False
        self.failure = None
        self._reached = reached
        self._moment = 0
        self._forms = defaultdict(list)  # each payment's (moment, Ours), oldest first
        self._deadlines = {}  # of the attempt that each task has committed and not yet sent

    def say(self, line):
        self.story.append(line)

    def count(self, category, name):
        self._reached[category].add(name)

    def check(self, subject):
        """Inside a task an exception would be the service's to handle, so it is kept for later."""
        try:
            check(subject, self._reached["premise"])
        except Violation as violation:
            self.failure = self.failure or violation

    def raise_failure(self):
        if self.failure:
            raise self.failure

    def tick(self):
        self._moment += 1
        return self._moment

    def ours(self, payment_id):
        return self._forms[payment_id][-1][1]

    def payments(self, *states):
        every = (self.ours(payment_id) for payment_id in self.records)
        return [ours for ours in every if not states or ours.state in states]

    def has_work_due(self):
        return any(due_at(payment) for payment in self.records.values())

    async def committed(self, task_name, payment_rows, audit_rows):
        for row in audit_rows:
            is_requested = row["type"] == "created" and "was requested" in row["reason"]
            if is_requested and task_name in self.requests:
                self.requests[task_name].made.add(row["object_id"])
            if row["type"] == "transition":
                self.say(f"{row['object_id']} is now {row['to_state']}")
        for row in payment_rows:
            payment_id = row.get("id") or row["this_id"]
            self._saw(await load_payment(self.database, MERCHANT, payment_id))
        for row in (row for row in audit_rows if row["type"] == "attempt_started"):
            key = re.search(r"provider key (\S+)", row["reason"])[1]
            operation = self.records[row["payment_id"]].operation_by_key(key)
            self._deadlines[asyncio.current_task()] = operation.due_at

    def _saw(self, payment):
        ours, forms = describe_payment(payment), self._forms[payment.id]
        if forms:
            self.check(Step(forms[-1][1], ours))
        forms.append((self.tick(), ours))
        self.records[payment.id] = payment
        self.check(ours)
        self.books_changed(payment.id)

    def standing(self, ours):
        return Standing(ours, describe_books(self.network.books_of(ours.id), self.network.traits))

    def books_changed(self, payment_id):
        if payment_id not in self.records:
            return
        ours = self.ours(payment_id)
        self.check(self.standing(ours))
        if ours.reference:
            group = (other for other in self.payments() if other.reference == ours.reference)
            self.check(SameReference(tuple(map(self.standing, group))))

    def sending(self, key):
        deadline_at = self._deadlines.pop(asyncio.current_task(), None)
        self.check(Sending(key, OWNER.get().clock(), deadline_at))

    def answered(self, request, told):
        request.told, request.answered_at = told, self.tick()
        self.say(f"{request.name} is answered {told.status} {told.code or told.state}")
        self.check(told)
        self.count("answer", "replayed" if told.replayed else told.code)
        twins = self.twins(request)
        refused_before = any(t.told and t.told.code in REFUSALS for t in twins if t is not request)
        if refused_before and not told.replayed and told.code not in ABOUT_THE_KEY:
            self.count("depth", "refusal_expired")
        if told.code == "reference_in_use":
            holder = self._meanwhile(told.object_id, request)
            is_twin = any(told.object_id in twin.made for twin in twins)
            self.check(Clash(request.body["reference"], holder, is_twin))
        elif request.payment_id and not told.replayed and told.code not in ABOUT_THE_KEY:
            meanwhile = self._meanwhile(request.payment_id, request)
            self.check(Ruling(request.command, request.body.get("amount"), told, meanwhile))
        self.check_key(request)

    def twins(self, request):
        same = (request.path, request.key)
        return [r for r in self.requests.values() if r.key and (r.path, r.key) == same]

    def check_key(self, request):
        twins = self.twins(request)
        exchanges = tuple(
            Exchange(repr(sorted(r.body.items())), r.told, r.sent_at, r.answered_at)
            for r in twins
            if r.told
        )
        self.check(KeyHistory(exchanges, frozenset(made for r in twins for made in r.made)))

    def _meanwhile(self, payment_id, request):
        forms = self._forms[payment_id]
        before = [ours for moment, ours in forms if moment < request.sent_at]
        return (*before[-1:], *(ours for moment, ours in forms if moment > request.sent_at))
