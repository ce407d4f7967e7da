"""Faults that payment systems really have.

A check that has never failed shows nothing. Each of these must be caught, by one of the
invariants named beside it. A fault in the model is a small edit to its text. A fault in the service
is planted through a port, so that the service's code can be rearranged freely.
"""

from asyncio import current_task
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from unittest.mock import patch

from payonce.db.port import Conflict, Unavailable
from payonce.db.schema import idempotency_keys
from payonce.errors import Problem
from payonce.providers.sandbox.events import read_event
from tests.stateful import ports
from tests.stateful.payments.witness import ONE_AT_A_TIME, payment_entries
from tests.stateful.ports import (
    Wrapper,
    action_of,
    altered,
    changing,
    committing,
    dropping,
    reads,
    rows_of,
    setting,
    unconditional,
    wrapping,
)
from tests.support.patching import edited


@dataclass(frozen=True)
class Planted:
    name: str
    caught_by: tuple[str, ...]
    edits: tuple[tuple[str, str, str], ...]
    in_ports: tuple

    @property
    def in_model(self):
        return not self.in_ports

    @contextmanager
    def applied(self):
        with ExitStack() as stack:
            stack.enter_context(patch.object(ports, "PLANTED_NOW", self.in_ports))
            for edit in self.edits:
                stack.enter_context(edited(*edit))
            yield


def plant(name, caught_by, *parts):
    """A part is an edit, as (function, old text, new text), or a function from Ports to Ports."""
    edits = tuple(part for part in parts if not callable(part))
    if outside := [target for target, _, _ in edits if not target.startswith("payonce_model.")]:
        raise ValueError(f"{name} edits {outside[0]}; plant it through a port")
    return Planted(name, tuple(caught_by.split()), edits, tuple(filter(callable, parts)))


class FreshKeys(Wrapper):
    def __init__(self, provider):
        super().__init__(provider)
        self._sends = Counter()

    async def send(self, request):
        self._sends[request.key] += 1
        key = f"{request.key}/{self._sends[request.key]}"
        return await self.real.send(replace(request, key=key))


class Overlooking(Wrapper):
    """A provider that reads a webhook despite one kind of flaw in its signature."""

    def __init__(self, provider, code):
        super().__init__(provider)
        self._code = code

    async def read_webhook(self, body, headers, now):
        try:
            return await self.real.read_webhook(body, headers, now)
        except Problem as problem:
            if problem.code != self._code:
                raise
            return read_event(body)


class WritingBehind(Wrapper):
    """A new payment is said to be stored, and is written only with its task's next commit."""

    def __init__(self, database):
        super().__init__(database)
        self._held = {}

    async def write(self, writes):
        if rows_of(writes, "insert payments") and _starts_attempt(writes):
            self._held[current_task()] = writes
        else:
            await self.real.write([*self._held.pop(current_task(), ()), *writes])


class LoserGoesOn(Wrapper):
    """Of two workers that start one attempt, the one whose commit conflicts is not told."""

    async def write(self, writes):
        try:
            await self.real.write(writes)
        except Conflict:
            is_a_request = rows_of(writes, "insert idempotency_keys")
            if is_a_request or not _starts_attempt(writes):
                raise


def _starts_attempt(writes):
    return any(entry.type == "attempt_started" for _, entry in payment_entries(writes))


def _commits_take_no_time(real):
    """The first reading of the clock after a commit is from before that commit."""
    earlier = {}

    class Database(Wrapper):
        async def write(self, writes):
            before = real.clock()
            await self.real.write(writes)
            if _starts_attempt(writes):
                earlier[current_task()] = before

    def clock():
        return earlier.pop(current_task(), None) or real.clock()

    return replace(real, database=Database(real.database), clock=clock)


class FreeingKeys(Wrapper):
    """When a request's commit fails, the key that it claimed earlier is deleted."""

    def __init__(self, database):
        super().__init__(database)
        self._claimed = {}

    async def write(self, writes):
        try:
            await self.real.write(writes)
        except Unavailable:
            if key := self._claimed.get(current_task()):
                await self.real.change(idempotency_keys.delete().filter_by(key=key))
            raise
        for row in rows_of(writes, "insert idempotency_keys"):
            self._claimed[current_task()] = row["key"]


class _EqualToAll(str):
    def __eq__(self, other):
        return True

    def __ne__(self, other):
        return False


class AnyBodyMatches(Wrapper):
    async def get(self, statement, values):
        row = await self.real.get(statement, values)
        if row and reads(statement, "idempotency_keys"):
            return altered(statement, row, fingerprint=_EqualToAll())
        return row


class NothingIsDue(Wrapper):
    async def change(self, clause, *values):
        if action_of(clause) == "update payments":
            return []
        return await self.real.change(clause, *values)


def _webhook_id_first(writes):
    ids = [write for write in writes if action_of(write[0]) == "insert webhook_events"]
    return ids, [write for write in writes if write not in ids]


def _events_afterwards(writes):
    first, second = [], []
    for statement, values in writes:
        if action_of(statement) == "insert journal" and values["events"]:
            second.append((statement, values | {"entries": None}))
            values = values | {"events": None, "event_count": 0}
        first.append((statement, values))
    return first, second


FALSE_FAILURE = "ended_means_no_money_moved refund_outcomes_are_true"
DOUBLE = "one_charge_per_payment one_refund_per_request"

PLANTED = [
    plant("fresh_key_on_retry", f"{DOUBLE} {FALSE_FAILURE}", wrapping("provider", FreshKeys)),
    plant(
        "timeout_is_failure",
        FALSE_FAILURE,
        (
            "payonce_model.payments.answers:_after_send",
            "retrying.after_unknown(editor, operation, reason)",
            "retrying.give_up(editor, operation, 'timeout')",
        ),
    ),
    plant(
        "refusal_clears_unknown",
        FALSE_FAILURE,
        (
            "payonce_model.payments.retrying:after_not_processed",
            "if answer.rejection:",
            "operation = operations.amend(editor, operation, unknown=False)\nif answer.rejection:",
        ),
    ),
    plant(
        "empty_look_up_is_failure",
        f"{FALSE_FAILURE} everything_settles",
        (
            "payonce_model.payments.answers:_after_listing",
            "for subject in call.write_offs:",
            "for subject in [op.key for op in editor.payment.operations if op.unknown]:",
        ),
        (
            "payonce_model.payments.retrying:write_off",
            'evidence = "',
            'operation = operations.park(editor, operation, case_at=None)\nevidence = "',
        ),
    ),
    plant(
        "resend_after_key_expiry",
        f"{DOUBLE} refund_outcomes_are_true no_false_alarm",
        (
            "payonce_model.payments.operations:may_resend",
            "now < operation.resend_until_at",
            "operation.attempts < 4",
        ),
    ),
    plant(
        "decline_fails_without_a_fence",
        "ended_means_no_money_moved",
        ("payonce_model.payments.charges:_is_dead", " and traits.decline_is_final", ""),
    ),
    plant(
        "cancel_needs_no_confirmation",
        "ended_means_no_money_moved",
        (
            "payonce_model.payments.commands:cancel",
            "fencing.stop(",
            "from payonce_model.core.calls import ChargeStatus\n"
            "editor.update_attempt(status=ChargeStatus.CANCELED)\n"
            "fencing.stop(",
        ),
    ),
    plant(
        "stale_event_is_applied",
        "no_backward_move",
        (
            "payonce_model.payments.charges:_ignore",
            "return ",
            "if editor.payment.is_ended or editor.payment.state is PaymentState.AUTHORIZED:\n"
            "    editor.announce('processing', state=PaymentState.PROCESSING)\n"
            "return ",
        ),
    ),
    plant(
        "no_deadline_for_3d_secure",
        "everything_settles",
        (
            "payonce_model.payments.schedule:agenda",
            "yield payment.fence_at, Action.FENCE, payment.id",
            "pass",
        ),
    ),
    plant("send_before_commit", "written_before_sent", wrapping("database", WritingBehind)),
    plant("send_past_deadline", "written_before_sent", _commits_take_no_time),
    plant("loser_of_a_race_sends_too", "written_before_sent", wrapping("database", LoserGoesOn)),
    plant(
        "sent_call_is_sent_again",
        ONE_AT_A_TIME,
        (
            "payonce_model.payments.decide:_proceed",
            "while editor.draft.call is None",
            "for out in editor.payment.operations:\n"
            "    if out.phase == 'sent' and editor.now < out.due_at and not editor.draft.call:\n"
            "        operations.wait(editor, out, until=editor.now)\n"
            "while editor.draft.call is None",
        ),
    ),
    plant(
        "no_version_check",
        "no_backward_move trail_is_a_legal_path one_event_per_version refunds_within_capture"
        f" postings_explain_the_amounts acceptances_are_justified {ONE_AT_A_TIME}",
        changing(
            "update payments", lambda update, values: (unconditional(update, "revision"), values)
        ),
    ),
    plant(
        "key_freed_on_5xx", "one_object_per_key clashes_are_real", wrapping("database", FreeingKeys)
    ),
    plant(
        "key_ignores_the_body",
        "one_object_per_key replays_agree",
        wrapping("database", AnyBodyMatches),
    ),
    plant(
        "key_stays_in_progress",
        "no_key_is_stuck",
        setting("insert idempotency_keys", deadline_at=2**62),
    ),
    plant(
        "replay_is_not_stored",
        "replays_agree",
        setting("insert idempotency_keys", deadline_at=0),
        dropping("update idempotency_keys"),
    ),
    plant(
        "reference_is_not_held",
        "one_charge_per_reference",
        setting("insert payments", reference=None),
    ),
    plant("recovery_off", "everything_settles", wrapping("database", NothingIsDue)),
    plant("no_dedupe", "event_has_effect_once", dropping("insert webhook_events")),
    plant("dedupe_committed_apart", "event_has_effect_once", committing(_webhook_id_first)),
    plant(
        "no_signature_check",
        "forged_event_has_no_effect",
        wrapping("provider", Overlooking, "signature_mismatch"),
    ),
    plant(
        "no_timestamp_check",
        "forged_event_has_no_effect",
        wrapping("provider", Overlooking, "signature_stale"),
    ),
    plant(
        "no_amount_check",
        "wrong_amount_is_noticed",
        (
            "payonce_model.payments.charges:_agrees_in_amount",
            "(seen.amount, seen.currency) != (payment.amount, payment.currency)",
            "False",
        ),
    ),
    plant(
        "no_charge_id_check",
        "unexplained_charge_is_a_case paid_means_money_moved",
        (
            "payonce_model.payments.charges:is_ours",
            "seen.charge_id == payment.provider_charge_id",
            "True",
        ),
        (
            "payonce_model.payments.charges:is_checkable",
            "return not payment.is_open",
            "return True",
        ),
    ),
    plant(
        "every_refund_is_refused",
        "refusals_are_justified",
        (
            "payonce_model.payments.commands:request_refund",
            "if not 0 < amount <= left:",
            "if True:",
        ),
    ),
    plant(
        "transition_is_not_audited",
        "trail_is_a_legal_path",
        (
            "payonce_model.payments.editor:PaymentEditor.advance",
            "self.note(AuditType.TRANSITION, reason, child.id, child.state, after)",
            "pass",
        ),
    ),
    plant(
        "no_reservation",
        "refunds_within_capture",
        (
            "payonce_model.payments.records:Payment.amount_reserved",
            "if r.origin in origins",
            "if False",
        ),
    ),
    plant(
        "balanced_duplicate_posting",
        "postings_explain_the_amounts",
        (
            "payonce_model.payments.charges:_captured",
            "if not payment.is_paid:",
            "if payment.is_paid:\n"
            "    editor.post(Movement.CAPTURE, Money(payment.amount_captured, 'USD'), payment.id)\n"
            "if not payment.is_paid:",
        ),
    ),
    plant(
        "wrong_account",
        "postings_explain_the_amounts",
        (
            "payonce_model.payments.refunds:_bounce",
            "Movement.REFUND_RETURNED",
            "Movement.DISPUTE_OVERTURNED",
        ),
    ),
    plant(
        "open_dispute_counted_as_lost",
        "amounts_add_up",
        (
            "payonce_model.payments.records:Payment.amount_charged_back",
            "d.state is DisputeState.LOST",
            "d.state in (DisputeState.OPEN, DisputeState.LOST)",
        ),
    ),
    plant(
        "outside_refund_is_dropped",
        "nothing_is_dropped refund_outcomes_are_true",
        (
            "payonce_model.payments.refunds:apply",
            "refund = _adopt(",
            "if known is None:\n    return Outcome.NO_OP\nrefund = _adopt(",
        ),
    ),
    plant("event_sent_outside_the_commit", "one_event_per_version", committing(_events_afterwards)),
]
