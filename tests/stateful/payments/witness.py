"""The oracle. It sees each commit, the provider's books and what clients were told, and puts
them to the spec's invariants. It decides nothing by itself."""

import asyncio
import re
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field

from payonce.clock import to_instant
from payonce.features import KINDS
from payonce.kernel.journal import entries_in
from payonce_model.payments.records import Payment
from payonce_model.payments.schedule import due_at
from payonce_spec.describing import describe_books, describe_payment
from payonce_spec.invariants import Violation, check
from payonce_spec.invariants.clients import Clash, Exchange, KeyHistory, Ruling, Told
from payonce_spec.invariants.money import Attempt, Payback, SameReference, Sending, Standing
from payonce_spec.invariants.progress import Step
from payonce_spec.invariants.responses import STORED_REFUSALS
from tests.stateful.gates import OWNER
from tests.stateful.ports import ids_of, rows_of

MERCHANT = "default"
# What a key's first request left behind, and not a ruling on this request.
ABOUT_THE_KEY = ("request_in_progress", "idempotency_key_reused", "unavailable")


def payments_written(writes):
    return ids_of(writes, "insert payments", "update payments")


def payment_entries(writes):
    """What a commit adds to payments' audit trails, each entry after its payment's id."""
    return [
        (row["subject_id"], entry)
        for row in rows_of(writes, "insert journal")
        if row["subject_id"].startswith("pay_")
        for entry in entries_in({**row, "position": 0})
    ]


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

    @property
    def meaning(self):
        """The body, without its order or a field that says the default."""
        return repr(sorted(each for each in self.body.items() if each != ("capture", "automatic")))


class Witness:
    merchant_id = MERCHANT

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
        self._unsent = {}  # the key and deadline of the attempt that each task has committed
        self._unanswered = {}  # by provider key, the deadline of the attempt that is `sent`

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

    async def committed(self, task_name, writes):
        entries = payment_entries(writes)
        for _, entry in entries:
            is_requested = entry.type == "created" and "was requested" in entry.reason
            if is_requested and task_name in self.requests:
                self.requests[task_name].made.add(entry.object_id)
            if entry.type == "transition":
                self.say(f"{entry.object_id} is now {entry.to_state}")
        for payment_id in payments_written(writes):
            found = await KINDS.stores[Payment].load(self.database, self.merchant_id, [payment_id])
            self._saw(found[payment_id].value)
        for payment_id, entry in entries:
            if entry.type == "attempt_started":
                key = re.search(r"provider key (\S+)", entry.reason)[1]
                operation = self.records[payment_id].operation_by_key(key)
                now = to_instant(entry.created_at)
                # The cancel that releases a hold is no operation, and its deadline is not stored.
                self._attempt_started(key, now, operation.due_at if operation else now + 4000)

    def _attempt_started(self, key, now, deadline_at):
        self.check(Attempt(key, now, self._unanswered.get(key)))
        self._unanswered[key] = deadline_at
        self._unsent[asyncio.current_task()] = key, deadline_at

    def _saw(self, payment):
        ours, forms = describe_payment(payment), self._forms[payment.id]
        if forms:
            self.check(Step(forms[-1][1], ours))
            self.check(Payback(forms[-1][1], ours))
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

    @contextmanager
    def sending(self, key):
        """Until its sender has an answer, or has stopped waiting for one."""
        committed_key, deadline_at = self._unsent.pop(asyncio.current_task(), (None, None))
        self.check(Sending(key, OWNER.get().clock(), deadline_at))
        try:
            yield
        finally:
            if self._unanswered.get(committed_key) == deadline_at:
                self._unanswered.pop(committed_key, None)

    def answered(self, request, told):
        request.told, request.answered_at = told, self.tick()
        self.say(f"{request.name} is answered {told.status} {told.code or told.state}")
        self.check(told)
        self.count("answer", "replayed" if told.replayed else told.code)
        twins = self.twins(request)
        refused_before = any(
            t.told and t.told.code in STORED_REFUSALS for t in twins if t is not request
        )
        if refused_before and not told.replayed and told.code not in ABOUT_THE_KEY:
            self.count("depth", "refusal_expired")
        if told.code == "reference_in_use":
            holder = self._meanwhile(told.object_id, request)
            is_twin = any(told.object_id in twin.made for twin in twins)
            self.check(Clash(request.body["reference"], holder, is_twin))
        elif request.payment_id and not told.replayed and told.code not in ABOUT_THE_KEY:
            self._check_ruling(request)
        self.check_key(request)

    def _check_ruling(self, request):
        meanwhile = self._meanwhile(request.payment_id, request)
        self.check(Ruling(request.command, request.body.get("amount"), request.told, meanwhile))

    def twins(self, request):
        same = (request.path, request.key)
        return [r for r in self.requests.values() if r.key and (r.path, r.key) == same]

    def check_key(self, request):
        twins = self.twins(request)
        exchanges = tuple(
            Exchange(r.meaning, r.told, r.sent_at, r.answered_at) for r in twins if r.told
        )
        self.check(KeyHistory(exchanges, frozenset(made for r in twins for made in r.made)))

    def _meanwhile(self, payment_id, request):
        forms = self._forms[payment_id]
        before = [ours for moment, ours in forms if moment < request.sent_at]
        return (*before[-1:], *(ours for moment, ours in forms if moment > request.sent_at))
