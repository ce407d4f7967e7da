"""One merchant's witness that also predicts. It reads each commit's events, cases and postings,
and knows nothing of any other merchant."""

import json
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

from payonce.clock import to_instant
from payonce.codec import encode
from payonce.features import KINDS
from payonce.kernel.journal import events_in, rendered
from payonce_model.payments.schedule import due_at
from payonce_spec.describing import describe_cases, describe_ledger, describe_returned_refunds
from payonce_spec.invariants import journal, responses
from payonce_spec.invariants.books import Announcement, Entry, Feed, Posting, causes
from payonce_spec.invariants.clients import ACCEPTED
from payonce_spec.invariants.obligations import (
    DEADLINES,
    CaseCopies,
    Expiry,
    Obligations,
    Resend,
    Schedule,
)
from payonce_spec.invariants.predictions import Command, OpenCase, Prediction
from payonce_spec.invariants.progress import Reckoning
from payonce_spec.invariants.responses import Answer, Captured, Effect, Keyed, KeyUse, Response
from payonce_spec.invariants.risk import EarlierPayment, Screening
from tests.stateful.gates import OWNER
from tests.stateful.payments.witness import (
    ABOUT_THE_KEY,
    Witness,
    payment_entries,
    payments_written,
)
from tests.stateful.ports import rows_of

ECHOED = ("amount", "currency", "customer_id", "reference", "capture")


@dataclass(frozen=True)
class Announced:
    type: str
    payment_id: str
    data: dict
    moment: int
    at: int


@dataclass
class Kept:
    """A webhook in the inbox."""

    is_unread: bool
    charge_id: str | None
    closed_at: int | None = None


class Oracle(Witness):
    def __init__(self, database, reached, merchant_id, rules, clock):
        super().__init__(database, reached)
        self.merchant_id, self.rules, self._clock = merchant_id, rules, clock
        self.least_capture = 1
        self.events = []
        self.versions = defaultdict(list)  # each object's events
        self.cases = {}  # as inserted, with their present state
        self.entries = defaultdict(list)  # each payment's postings
        self.kept = {}
        self.heard = Counter()  # how often each webhook is in a trail
        self._attempts = defaultdict(list)  # when each provider key was sent
        # By the names of requests and webhooks.
        self.undisturbed, self.met_database_fault = set(), set()
        self._accepted = {}  # the payment as it was then, and None for a new one
        self._times = {}  # when each was sent and answered
        self._predictions = defaultdict(list)  # each payment's (moment, Ours, Prediction)
        self._captures = defaultdict(set)

    def view(self, object_id):
        return self.versions[object_id][-1].data

    def views(self, noun):
        """Oldest first."""
        return [self.view(e.data["id"]) for e in self.events if e.type == f"{noun}.created"]

    def prediction(self, payment_id):
        return self._predictions[payment_id][-1][2]

    def has_work_due(self):
        return super().has_work_due() or any(not kept.closed_at for kept in self.kept.values())

    def sent(self, name):
        self._times[name] = [self._clock()]
        self.undisturbed.add(name)

    def disturb(self, but=None):
        self.undisturbed &= {but}

    def books_changed(self, payment_id):
        if OWNER.get() is None:
            self.disturb()
        super().books_changed(payment_id)
        if self._predictions.get(payment_id):
            standing = self.standing(self.ours(payment_id))
            amounts = frozenset(self._captures[payment_id])
            self.check(Captured(standing.ours, standing.theirs, amounts))

    # Commits.

    async def committed(self, task_name, writes):
        await super().committed(task_name, writes)
        self._note_webhooks(writes)
        for row in rows_of(writes, "insert postings"):
            posting = Posting(row["source"], row["destination"], row["amount"], row["currency"])
            self.entries[row["payment_id"]].append(Entry(row["movement"], row["cause_id"], posting))
            self.check(self.entries[row["payment_id"]][-1])
        request = self.requests.get(task_name)
        # A commit is about one payment at most.
        for payment_id in _payments_concerned(writes) or {request and request.payment_id}:
            if payment_id in self.records:
                self._follow(payment_id, request, writes)

    def _follow(self, payment_id, request, writes):
        history, events = self._predictions[payment_id], self._events_in(writes, payment_id)
        _, before, prediction = history[-1] if history else (0, None, Prediction())
        is_first = request and request.name not in self._accepted and payments_written(writes)
        if is_first and _accepts(request, events, writes):
            self._accepted[request.name] = before
            if before is None:
                self._check_new_payment(request, events)
            else:
                prediction = self._check_command(request, before, prediction, events)
        for event in events:
            earlier = self.versions[event.data["id"]]
            previous = earlier[-1].data if earlier else None
            self.check(responses.Event(event.type, event.data, previous))
            times = (_instant(event.data[name]) for name in ("created_at", "updated_at"))
            self.check(journal.Version(event.data, previous, event.at, *times))
            earlier.append(event)
            self.events.append(event)
            prediction = prediction.after_event(event.type, event.data)
            if event.type == "payment.failed":
                self._check_failure(payment_id, event.data["failure_reason"])
        self._note_cases(writes)
        prediction = replace(prediction, open_cases=self._open_cases(payment_id))
        history.append((self.tick(), self.ours(payment_id), prediction))
        self._check_payment(payment_id, writes)
        self._check_journal(payment_id, before, events, writes)

    def _events_in(self, writes, payment_id):
        record, rows = self.records[payment_id], rows_of(writes, "insert journal")
        return [
            Announced(
                event.type,
                payment_id,
                json.loads(encode(rendered(event.kind, event.fields, record))),
                self.tick(),
                event.created_at,
            )
            for row in rows
            for event in events_in({**row, "position": 0, "event_id": None}, KINDS)
        ]

    def _check_new_payment(self, request, events):
        new, body = events[-1], request.body
        wanted = {name: body.get(name) for name in ECHOED}
        wanted["capture"] = wanted["capture"] or "automatic"
        self.check(Effect(request.name, wanted, new.data))
        if wanted["capture"] == "automatic":
            self._captures[new.payment_id].add(body["amount"])
        earlier = tuple(
            EarlierPayment(
                new.at - self.versions[view["id"]][0].at,
                self._since(view["id"], request)[0]["failure_reason"],
                view["failure_reason"],
            )
            for view in self.views("payment")
            # The velocity rule neither counts nor stops a payment made without its customer.
            if view["customer_id"] == body["customer_id"] and not body.get("off_session")
            if not self.records[view["id"]].params.off_session
        )
        self.check(Screening(self.rules, body["amount"], new.data["failure_reason"], earlier))
        self.count("answer", new.data["failure_reason"])

    def _check_command(self, request, before, prediction, events):
        command, after = _command_in(request), self.ours(before.id)
        allowed = self._allowed(command, before, prediction)
        self.check(Answer(f"{request.name}, as it commits", None, allowed))
        if None not in allowed:
            return prediction
        if command.name in ("refund", "reissue"):
            made = next(event.data for event in events if event.type == "refund.created")
            wanted = {
                "amount": prediction.amount_of(command),
                "currency": before.currency,
                "origin": "api" if command.name == "refund" else "reissue",
                "reissue_of": command.target or None,
            }
            self.check(Effect(request.name, wanted, made))
        elif command.name in ("capture", "cancel") and not after.is_ended:
            found = {"pending_action": after.pending_action}
            self.check(Effect(request.name, {"pending_action": command.name}, found))
        if command.name == "capture":
            self._captures[before.id].add(command.amount or before.amount)
        return prediction.after_command(command)

    def _allowed(self, command, ours, prediction):
        if command.name == "capture" and (command.amount or ours.amount) < self.least_capture:
            return frozenset({"invalid_request"})
        return prediction.answers(command, ours)

    def _check_payment(self, payment_id, writes):
        record, ours = self.records[payment_id], self.ours(payment_id)
        prediction, entries = self.prediction(payment_id), self.entries[payment_id]
        announced = (event.data for event in self.events if event.payment_id == payment_id)
        self.check(
            Feed(ours, tuple(Announcement(d["id"], d["version"], d["state"]) for d in announced))
        )
        self.raise_failure()
        latest = self.view(ours.refunds[-1].id) if ours.refunds else None
        self.check(responses.Shown(self.view(payment_id), latest, prediction, ours.net))
        self.check(describe_ledger(record, (entry.posting for entry in entries)))
        for cause in causes(ours, entries):
            self.check(cause)
        for row in rows_of(writes, "insert payments") + rows_of(writes, "update payments"):
            if "record" in row:
                self.check(Schedule(ours, self._clock(), due_at(record), row["due_at"]))
        remembered = describe_cases(record)
        listed = {
            case_id: (case["kind"], case["subject"], case["state"])
            for case_id, case in self.cases.items()
            if case["payment_id"] == payment_id
        }
        for case_id in {**listed, **remembered}:
            self.check(CaseCopies(listed.get(case_id), remembered.get(case_id)))
        self.check(Obligations(ours, prediction))
        for debt in describe_returned_refunds(record, prediction.open_cases):
            self.check(debt)

    def _check_journal(self, payment_id, before, events, writes):
        record = self.records[payment_id]
        for part in (record, *record.refunds, *record.disputes):
            shown = json.loads(encode(KINDS[part.noun].view_of(part)))
            self.check(journal.Current(shown, self.view(part.id)))
        for _, entry in payment_entries(writes):
            if entry.type == "transition_ignored":
                states = {part.state for _, part in before.objects if part.id == entry.object_id}
                states |= {e.data["state"] for e in events if e.data["id"] == entry.object_id}
                self.check(journal.Ignored(entry.from_state, frozenset(states)))
        held = (e.cause_id for e in self.entries[payment_id] if e.movement.startswith("suspense"))
        subjects = frozenset(case["subject"] for case in self.cases.values())
        self.check(journal.Unexplained(frozenset(held), subjects))

    def _attempt_started(self, key, now, deadline_at):
        super()._attempt_started(key, now, deadline_at)
        self._attempts[key].append(now)
        first_at = self.records[key].created_at if key in self.records else self._attempts[key][0]
        self.check(Resend(key, now - first_at - self.rules.skew))

    def _check_failure(self, payment_id, reason):
        keys = (payment_id, f"{payment_id}:create:1")
        is_used_up = any(len(self._attempts[key]) >= 4 for key in keys)
        if reason in DEADLINES and not (reason == "provider_unavailable" and is_used_up):
            self._check_expiry(reason, payment_id)

    def _check_expiry(self, deadline, object_id):
        waited = self._clock() + self.rules.skew - self.versions[object_id][0].at
        self.check(Expiry(deadline, waited))

    def _note_cases(self, writes):
        for row in rows_of(writes, "insert cases"):
            self.cases.setdefault(row["id"], dict(row))
            self.count("case", row["kind"])
            if row["kind"] == "overdue":
                noun = self.versions[row["subject"]][0].type.partition(".")[0]
                self._check_expiry(noun, row["subject"])
        for row in rows_of(writes, "update cases"):
            self.cases[row["case_id"]] |= {"state": "resolved", "note": row["note"]}

    def _open_cases(self, payment_id):
        return {
            case_id: OpenCase(case["kind"], case["subject"], _amount_owed_in(case["summary"]))
            for case_id, case in self.cases.items()
            if (case["payment_id"], case["state"]) == (payment_id, "open")
        }

    def _note_webhooks(self, writes):
        entries = (entry for _, entry in payment_entries(writes))
        self.heard.update(entry.actor for entry in entries if entry.type == "webhook_received")
        for row in rows_of(writes, "insert webhook_events"):
            if row["due_at"]:
                charge_id = row["report"] and re.search(r'"charge_id":"(\w+)"', row["report"])[1]
                self.kept[row["id"]] = Kept(bool(row["body"]), charge_id)
                self.count("inbox", "unread" if row["body"] else "unmatched")
            elif row["id"] in self.kept:
                self.kept[row["id"]].closed_at = row["received_at"]

    # Answers.

    def answered(self, request, told):
        self._times[request.name].append(self._clock())
        if told.code == "unavailable":
            excuses = {"unavailable"} if request.name in self.met_database_fault else set()
            self.check(Answer(request.name, told.code, frozenset(excuses)))
        super().answered(request, told)
        uses = (self._use_of(twin, request) for twin in self.twins(request) if twin is not request)
        self.check(Keyed(told, tuple(uses)))
        if told.replayed or told.code in ABOUT_THE_KEY:
            return
        self.check(Answer(request.name, told.code, self._allowed_while_it_ran(request)))
        if told.status < 300 and request.command == "resolve":
            wanted = {"state": "resolved", "resolved_by": request.body["name"]}
            self.check(Effect(request.name, wanted, json.loads(told.body)))
        elif told.status < 300:
            shown = without_secret(json.loads(told.body))
            self.check(Response(shown, tuple(self._since(shown["id"], request))))
            if request.name in self.undisturbed and not self.was_lied_to:
                self._check_undisturbed(request, shown)

    def webhook_answered(self, name, seen, told):
        if name not in self.undisturbed or self.was_lied_to:
            return
        listing = self.network.books_of(seen.payment_id).listing
        is_current = (seen.subject, seen.status) in {(s.subject, s.status) for s in listing}
        ours = self.ours(seen.payment_id)
        states = {part.provider_id: part.state for part in ours.refunds + ours.disputes}
        states[seen.charge_id] = ours.state
        is_booked = seen.subject != seen.charge_id or seen.status in ("authorized", "captured")
        if is_current and is_booked and told.code != "duplicate":
            self.check(responses.News(seen.subject, seen.status, states.get(seen.subject)))

    def _check_ruling(self, request):
        """The provider's least capture is more than the payment alone can say."""
        if request.told.code != "invalid_request":
            super()._check_ruling(request)

    def _allowed_while_it_ran(self, request):
        if request.name in self._accepted:
            return ACCEPTED
        if request.command == "pay":
            # The witness has judged the holder that it names.
            return frozenset({"reference_in_use"} if "reference" in request.body else ())
        command = _command_in(request)
        payment_id = request.payment_id or self.cases[command.target]["payment_id"]
        history = self._predictions[payment_id]
        earlier = sum(moment < request.sent_at for moment, _, _ in history)
        allowed = set()
        for _, ours, prediction in history[earlier - 1 :]:
            answers = self._allowed(command, ours, prediction)
            allowed |= answers if prediction.is_done_already(command, ours) else answers - ACCEPTED
        return frozenset(allowed)

    def _use_of(self, twin, request):
        if not twin.told or twin.answered_at > request.sent_at:
            return KeyUse(twin.meaning == request.meaning, None)
        (sent_at, answered_at), skew = self._times[request.name], self.rules.skew
        twin_sent_at, twin_answered_at = self._times[twin.name]
        ages = sent_at - twin_answered_at - skew, answered_at - twin_sent_at + skew
        return KeyUse(twin.meaning == request.meaning, twin.told, *ages)

    def _since(self, object_id, request):
        """The object's versions, from the latest when the request was sent."""
        events = self.versions[object_id]
        earlier = sum(event.moment < request.sent_at for event in events)
        return [event.data for event in events[max(0, earlier - 1) :]]

    def _check_undisturbed(self, request, shown):
        command, before = request.command, self._accepted.get(request.name)
        ours = self.ours(shown.get("payment_id", shown["id"]))
        books = self.network.books_of(ours.id)
        is_unknown = any(r.state == "pending" and not r.provider_id for r in ours.refunds)
        if command in ("sync", "reissue") and not is_unknown:
            self.check(Reckoning(ours, self.standing(ours).theirs))
        if command in ("refund", "reissue"):
            if "latest_refund" in shown:
                shown = self.view(min(request.made))
            theirs = [seen for seen in books.refunds if seen.refund_id == shown["id"]]
        elif command in ("sync", "confirm") or (
            command != "pay" and (not before or before.pending_action)
        ):
            return
        elif "risk_declined" in (shown["failure_reason"] or ""):
            self.check(Effect(request.name, {"charges": ()}, {"charges": books.charges}))
            return
        else:
            theirs = books.charges
            if (command, shown["state"]) == ("pay", "failed"):
                self.check(Effect(request.name, {"failure_reason": "insufficient_funds"}, shown))
        status = theirs[-1].status.value if theirs else None
        self.check(responses.Undisturbed(command, shown["state"], status))


def without_secret(view):
    action = view.get("next_action")
    return view | {"next_action": action | {"client_secret": None}} if action else view


def _instant(text):
    return to_instant(datetime.fromisoformat(text))


def _payments_concerned(writes):
    return {
        *payments_written(writes),
        *(row["subject_id"] for row in rows_of(writes, "insert journal")),
    }


def _command_in(request):
    target = request.path.split("/")[2] if request.command in ("reissue", "resolve") else ""
    body = request.body
    return Command(request.command, body.get("amount"), target, body.get("paid_elsewhere", False))


def _accepts(request, events, writes):
    """Whether this is the commit in which the request takes effect."""
    match request.command:
        case "pay":
            return any(event.type == "payment.created" for event in events)
        case "refund" | "reissue":
            made = (event.data for event in events if event.type == "refund.created")
            return any(refund["origin"] != "provider" for refund in made)
        case "resolve":
            closed = rows_of(writes, "update cases")
            return any(row["resolved_by"] == request.body["name"] for row in closed)
        case "confirm":
            claimed = rows_of(writes, "insert idempotency_keys")
            return any(row["status_code"] == 200 for row in claimed)
    return any(entry.type == "requested" for _, entry in payment_entries(writes))


def _amount_owed_in(summary):
    stated = re.search(r"(\d+)\.(\d\d) USD is owed", summary)
    return int(stated[1] + stated[2]) if stated else 0
