"""Faults that payment systems really have.

A check that has never failed shows nothing. Each of these must be caught in the scene that it
names, by one of the invariants beside it. A fault in the model is a small edit to its text. A fault
in the service is planted through a port, so that the service's code can be rearranged freely.
"""

import json
from asyncio import current_task
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from unittest.mock import patch

from sqlalchemy import true
from sqlalchemy.sql import visitors

from payonce.db.port import Conflict, Statement, Unavailable
from payonce.db.schema import idempotency_keys
from payonce.errors import Problem
from payonce.providers.sandbox.events import read_event
from tests.stateful import ports
from tests.stateful.payments.witness import payment_entries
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
    scene: str | None = None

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


def plant(name, caught_by, *parts, scene=None):
    """A part is an edit, as (function, old text, new text), or a function from Ports to Ports."""
    edits = tuple(part for part in parts if not callable(part))
    if outside := [target for target, _, _ in edits if not target.startswith("payonce_model.")]:
        raise ValueError(f"{name} edits {outside[0]}; plant it through a port")
    return Planted(name, tuple(caught_by.split()), edits, tuple(filter(callable, parts)), scene)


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
    def __init__(self, database, table="payments"):
        super().__init__(database)
        self._table = table

    async def change(self, clause, *values):
        if action_of(clause) == f"update {self._table}":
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


class AnyMerchant(Wrapper):
    """Reads of one table, by the tasks whose names begin so, forget whose rows they want."""

    def __init__(self, database, table, tasks=""):
        super().__init__(database)
        self._table, self._tasks = table, tasks

    async def get(self, statement, values):
        return await self.real.get(self._loosened(statement), values)

    async def query(self, query, *values):
        return await self.real.query(self._loosened(query), *values)

    async def write(self, writes):
        await self.real.write(
            [
                (self._loosened(statement) if statement.clause.is_update else statement, values)
                for statement, values in writes
            ]
        )

    def _loosened(self, query):
        if not (reads(query, self._table) and current_task().get_name().startswith(self._tasks)):
            return query

        def loosen(part):
            column = getattr(part, "left", None)
            return true() if str(column) == f"{self._table}.merchant_id" else None

        if isinstance(query, Statement):
            return replace(query, clause=visitors.replacement_traverse(query.clause, {}, loosen))
        return visitors.replacement_traverse(query, {}, loosen)


class GroupSharesAnAnswer(Wrapper):
    """Every commit of a group is told what became of the first."""

    def __init__(self, database):
        super().__init__(database)
        self._group = []

    async def write(self, writes):
        group = self._group
        group.append(current_task())
        try:
            await self.real.write(writes)
        except Conflict:
            if group[0] is current_task():
                raise
        finally:
            self._group = []


def _unversioned(update, values):
    return unconditional(update, "revision"), values


def _first_delivery_only(statement, values):
    return statement, values | {"rows": json.dumps(json.loads(values["rows"])[:1])}


def _without_gone(writes):
    yield [
        write
        for write in writes
        if action_of(write[0]) != "update endpoints" or write[0].must_change_row
    ]


def _unkept(statement, values):
    """An event is given up at its first retry."""
    is_retry = "worker" in current_task().get_name()
    return statement, values | (dict.fromkeys(("body", "report", "due_at")) if is_retry else {})


FALSE_FAILURE = "ended_means_no_money_moved refund_outcomes_are_true"
DOUBLE = "one_charge_per_payment one_refund_per_request"

PLANTED = [
    plant(
        "fresh_key_on_retry",
        f"{DOUBLE} {FALSE_FAILURE}",
        wrapping("provider", FreshKeys),
        scene="charge_then_lost_replies",
    ),
    plant(
        "timeout_is_failure",
        FALSE_FAILURE,
        (
            "payonce_model.payments.answers:_after_send",
            "retrying.after_unknown(editor, operation, reason)",
            "retrying.give_up(editor, operation, 'timeout')",
        ),
        scene="charged_unknown",
    ),
    plant(
        "refusal_clears_unknown",
        FALSE_FAILURE,
        (
            "payonce_model.payments.retrying:after_not_processed",
            "if answer.rejection:",
            "operation = operations.amend(editor, operation, unknown=False)\nif answer.rejection:",
        ),
        scene="charge_then_refusals",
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
        scene="late_charge_then_refusals",
    ),
    plant(
        "resend_after_key_expiry",
        f"nothing_is_sent_late {DOUBLE}",
        (
            "payonce_model.payments.operations:may_resend",
            "now < operation.resend_until_at",
            "operation.attempts < 4",
        ),
        scene="charge_then_a_blind_day",
    ),
    plant(
        "decline_fails_without_a_fence",
        "ended_means_no_money_moved",
        ("payonce_model.payments.charges:is_dead", " and traits.decline_is_final", ""),
        scene="declined",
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
        scene="canceled",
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
        scene="stale_webhooks",
    ),
    plant(
        "no_deadline_for_3d_secure",
        "everything_settles",
        (
            "payonce_model.payments.schedule:agenda",
            "yield payment.fence_at, action, payment.id",
            "pass",
        ),
        scene="challenged",
    ),
    plant(
        "send_before_commit",
        "written_before_sent",
        wrapping("database", WritingBehind),
        scene="paid",
    ),
    plant("send_past_deadline", "written_before_sent", _commits_take_no_time, scene="stalled"),
    plant(
        "loser_of_a_race_sends_too",
        "written_before_sent",
        wrapping("database", LoserGoesOn),
        scene="racing_workers",
    ),
    plant(
        "sent_call_is_sent_again",
        "one_attempt_at_a_time",
        (
            "payonce_model.payments.decide:proceed",
            "while editor.draft.call is None",
            "for out in editor.payment.operations:\n"
            "    if out.phase == 'sent' and editor.now < out.due_at and not editor.draft.call:\n"
            "        operations.wait(editor, out, until=editor.now)\n"
            "while editor.draft.call is None",
        ),
        scene="racing_workers",
    ),
    plant(
        "no_version_check",
        "no_backward_move trail_is_a_legal_path one_event_per_version refunds_within_capture"
        " postings_explain_the_amounts acceptances_are_justified one_attempt_at_a_time",
        changing("update payments", _unversioned),
        scene="racing_refunds",
    ),
    plant(
        "key_freed_on_5xx",
        "no_key_is_stuck one_object_per_key clashes_are_real",
        wrapping("database", FreeingKeys),
        scene="commit_fails",
    ),
    plant(
        "key_ignores_the_body",
        "one_object_per_key replays_agree",
        wrapping("database", AnyBodyMatches),
        scene="keys",
    ),
    plant(
        "key_stays_in_progress",
        "no_key_is_stuck",
        setting("insert idempotency_keys", deadline_at=2**62),
        scene="commit_fails",
    ),
    plant(
        "replay_is_not_stored",
        "replays_agree",
        setting("insert idempotency_keys", deadline_at=0),
        dropping("update idempotency_keys"),
        scene="keys",
    ),
    plant(
        "reference_is_not_held",
        "one_charge_per_reference",
        setting("insert payments", reference=None),
        scene="racing_for_a_reference",
    ),
    plant(
        "recovery_off",
        "everything_settles",
        wrapping("database", NothingIsDue),
        scene="charged_unknown",
    ),
    plant(
        "no_dedupe",
        "event_has_effect_once",
        dropping("insert webhook_events"),
        scene="repeated_webhook",
    ),
    plant(
        "dedupe_committed_apart",
        "event_has_effect_once",
        committing(_webhook_id_first),
        scene="webhook_commit_fails",
    ),
    plant(
        "no_signature_check",
        "forged_event_has_no_effect",
        wrapping("provider", Overlooking, "signature_mismatch"),
        scene="repeated_webhook",
    ),
    plant(
        "no_timestamp_check",
        "forged_event_has_no_effect",
        wrapping("provider", Overlooking, "signature_stale"),
        scene="repeated_webhook",
    ),
    plant(
        "no_amount_check",
        "wrong_amount_is_noticed",
        (
            "payonce_model.payments.charges:_agrees_in_amount",
            "(seen.amount, seen.currency) != (payment.amount, payment.currency)",
            "False",
        ),
        scene="false_webhooks",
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
        scene="false_webhooks",
    ),
    plant(
        "every_refund_is_refused",
        "refusals_are_justified",
        (
            "payonce_model.payments.commands:request_refund",
            "if not 0 < amount <= left:",
            "if True:",
        ),
        scene="refunds",
    ),
    plant(
        "transition_is_not_audited",
        "trail_is_a_legal_path",
        (
            "payonce_model.payments.editor:PaymentEditor.advance",
            "self.note(AuditType.TRANSITION, reason, child.id, child.state, after)",
            "pass",
        ),
        scene="refunds",
    ),
    plant(
        "no_reservation",
        "refunds_within_capture",
        (
            "payonce_model.payments.records:Payment.amount_reserved",
            "if r.origin in origins",
            "if False",
        ),
        scene="refunds",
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
        scene="repeated_webhook",
    ),
    plant(
        "wrong_account",
        "postings_explain_the_amounts",
        (
            "payonce_model.payments.refunds:_bounce",
            "Movement.REFUND_RETURNED",
            "Movement.DISPUTE_OVERTURNED",
        ),
        scene="refund_returned",
    ),
    plant(
        "open_dispute_counted_as_lost",
        "amounts_add_up",
        (
            "payonce_model.payments.records:Payment.amount_charged_back",
            "d.state is DisputeState.LOST",
            "d.state in (DisputeState.OPEN, DisputeState.LOST)",
        ),
        scene="disputed",
    ),
    plant(
        "outside_refund_is_dropped",
        "nothing_is_dropped refund_outcomes_are_true",
        (
            "payonce_model.payments.refunds:apply",
            "refund = _adopt(",
            "if known is None:\n    return Outcome.NO_OP\nrefund = _adopt(",
        ),
        scene="paid_in_the_dashboard",
    ),
    plant(
        "event_sent_outside_the_commit",
        "one_event_per_version",
        committing(_events_afterwards),
        scene="commit_fails",
    ),
]

# These break laws that only the machine's oracle, its second merchant or its outbox can check.
PLANTED_AT_THE_EDGES = [
    plant(
        "reissue_ignores_a_chargeback",
        "no_payback_exceeds_the_payment the_answer_was_predicted",
        ("payonce_model.payments.commands:reissue", "min(most, debts.unreserved(payment))", "most"),
        scene="charged_back_then_returned",
    ),
    plant(
        "reissue_ignores_a_second_chargeback",
        "no_payback_exceeds_the_payment",
        (
            "payonce_model.payments.debts:unreserved",
            "payment.amount_kept -",
            "payment.amount_captured -",
        ),
        scene="all_charged_back",
    ),
    plant(
        "reissue_during_a_dispute",
        "the_answer_was_predicted",
        ("payonce_model.payments.commands:reissue", "_check_can_send(payment)", "pass"),
        scene="debt_charged_back",
    ),
    plant(
        "confirm_after_the_webhook_is_refused",
        "the_answer_was_predicted",
        ("payonce_model.payments.commands:confirm", "elif payment.awaits_return:", "elif False:"),
        scene="webhook_beats_the_browser",
    ),
    plant(
        "refund_of_the_rest_leaves_some",
        "the_effect_was_predicted",
        ("payonce_model.payments.commands:request_refund", "amount += debt", "amount -= 1"),
        scene="refunds",
    ),
    plant(
        "partial_capture_takes_all",
        "only_what_was_requested_is_captured",
        ("payonce_model.payments.commands:capture", ", amount=amount)", ")"),
        scene="captures",
    ),
    plant(
        "dashboard_refund_pays_no_debt",
        "the_amounts_were_predicted",
        (
            "payonce_model.payments.records:Refund.repays_first",
            "is not RefundOrigin.API",
            "is RefundOrigin.REISSUE",
        ),
        scene="paid_elsewhere",
    ),
    plant(
        "reservation_is_not_announced",
        "the_amounts_were_predicted",
        (
            "payonce_model.payments.editor:PaymentEditor.finish",
            'self.announce("updated")',
            "if not self.payment.refunds:\n    self.announce('updated')",
        ),
        scene="refunds",
    ),
    plant(
        "transition_is_called_an_update",
        "an_event_names_its_change",
        ("payonce_model.payments.editor:PaymentEditor.advance", "**fields), after)", "**fields))"),
        scene="refunds",
    ),
    plant(
        "nobody_waits_for_the_fence",
        "an_undisturbed_request_gets_its_outcome",
        (
            "payonce_model.payments.fencing:stop",
            "operations.start(editor, OperationKind.CANCEL)",
            "operations.start(editor, OperationKind.CANCEL)\n"
            "cancel = editor.payment.operations[-1]\n"
            "operations.amend(editor, cancel, due_at=editor.now + 1000, unknown=True)",
        ),
        scene="canceled",
    ),
    plant(
        "refusal_is_not_stored",
        "a_refusal_is_kept_for_a_day",
        dropping("insert idempotency_keys", lambda writes: len(writes) == 1),
        scene="keys",
    ),
    plant(
        "late_fee_is_dropped",
        "fees_are_the_providers",
        (
            "payonce_model.payments.charges:_captured",
            "if payment.fee is None else",
            "if not payment.is_paid else",
        ),
        scene="webhook_beats_the_browser",
    ),
    plant(
        "resolving_forgets_the_debt",
        "what_is_owed_is_a_case",
        ("payonce_model.payments.debts:review", "not case.resolved and ", ""),
        scene="reissues",
    ),
    plant(
        "overdue_case_outlives_its_refund",
        "an_open_case_has_a_cause",
        (
            "payonce_model.payments.refunds:_succeed",
            'editor.close_case(CaseKind.OVERDUE, refund.id, "The refund succeeded.")',
            "pass",
        ),
        scene="overdue_refund",
    ),
    plant("resolution_misses_the_list", "cases_match", dropping("update cases"), scene="reissues"),
    plant(
        "pending_refund_is_overdue_early",
        "nothing_expires_early",
        ("payonce_model.payments.refunds:_adopt", "pending_timeout", "hold_timeout"),
        scene="deadlines",
    ),
    plant(
        "due_time_is_not_stored",
        "work_is_due",
        setting("update payments", due_at=None),
        scene="challenged",
    ),
    plant(
        "charged_an_hour_later",
        "nothing_is_sent_late",
        ("payonce_model.payments.operations:may_resend", "resend_until_at", "key_expires_at"),
        scene="resumed_too_late",
    ),
    plant(
        "one_refusal_ends_a_payment",
        "nothing_expires_early",
        ("payonce_model.payments.retrying:_retry_or_give_up", "policy.max_attempts", "1"),
        scene="what_counts_as_an_attempt",
    ),
    plant(
        "doubtful_webhook_is_dropped",
        "a_true_webhook_is_applied",
        (
            "payonce_model.payments.evidence:hear_webhook",
            "_verify_later(editor, seen, mismatch)",
            "pass",
        ),
        scene="disputed",
    ),
    plant(
        "posting_names_the_payment",
        "postings_name_their_cause",
        (
            "payonce_model.payments.refunds:_bounce",
            "refund.currency), refund.id)",
            "refund.currency), refund.payment_id)",
        ),
        scene="refund_returned",
    ),
    plant(
        "velocity_count_is_not_versioned",
        "no_attempt_passes_the_velocity_limit",
        changing("update customers", _unversioned),
        scene="velocity_race",
    ),
    plant(
        "outage_counts_as_an_attempt",
        "a_velocity_decline_is_earned",
        ("payonce_model.payments.risk:_met_an_outage", "payment is not None", "False"),
        scene="what_counts_as_an_attempt",
    ),
    plant(
        "amount_at_the_limit_is_declined",
        "the_amount_limit_is_exact",
        (
            "payonce_model.payments.risk:broken_rule",
            "params.amount > limit",
            "params.amount >= limit",
        ),
        scene="what_counts_as_an_attempt",
    ),
    plant(
        "webhook_finds_a_foreign_payment",
        "a_commit_is_one_merchants a_webhook_finds_no_foreign_payment",
        wrapping("database", AnyMerchant, "payments", "evt_"),
        scene="foreign_webhooks",
    ),
    plant(
        "foreign_refund_is_shown",
        "a_foreign_object_is_not_found",
        wrapping("database", AnyMerchant, "refunds"),
        scene="trespass",
    ),
    plant(
        "foreign_postings_are_listed",
        "a_list_is_what_was_committed",
        wrapping("database", AnyMerchant, "postings"),
        scene="trespass",
    ),
    plant(
        "merchants_share_keys",
        "a_key_is_held_by_a_request",
        wrapping("database", AnyMerchant, "idempotency_keys"),
        scene="same_names",
    ),
    plant(
        "merchants_share_customers",
        "a_velocity_decline_is_earned",
        wrapping("database", AnyMerchant, "customers"),
        scene="same_names",
    ),
    plant(
        "new_endpoint_gets_old_events",
        "an_endpoint_gets_only_its_events",
        changing("insert endpoints", lambda insert, row: (insert, row | {"feed_position": 0})),
        scene="endpoints_of_both",
    ),
    plant(
        "feed_moves_past_events",
        "every_event_arrives_or_fails_visibly",
        changing("insert deliveries", _first_delivery_only),
        scene="endpoints_of_both",
    ),
    plant(
        "failure_is_recorded_as_success",
        "every_event_arrives_or_fails_visibly",
        ("payonce_model.core.deliveries:is_success", "200 <= status < 300", "status != 410"),
        scene="endpoint_stays_down",
    ),
    plant(
        "gone_endpoint_stays_enabled",
        "a_disabled_endpoint_gets_nothing",
        committing(_without_gone),
        scene="endpoint_is_switched",
    ),
    plant(
        "inbox_never_retries",
        "a_kept_event_is_applied",
        wrapping("database", NothingIsDue, "webhook_events"),
        scene="early_webhook",
    ),
    plant(
        "inbox_gives_up_early",
        "a_kept_event_is_applied",
        changing("insert webhook_events", _unkept),
        scene="unread_webhook",
    ),
    plant(
        "group_shares_one_answer",
        "written_before_sent",
        wrapping("database", GroupSharesAnAnswer),
        scene="racing_for_a_reference",
    ),
]
