"""Faults that payment systems really have, each as a small edit to ours.

A check that has never failed shows nothing. Each of these must be caught, by one of the
invariants named beside it.
"""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from tests.support.patching import edited


@dataclass(frozen=True)
class Planted:
    name: str
    caught_by: tuple[str, ...]
    edits: tuple[tuple[str, str, str], ...]

    @property
    def in_model(self):
        return all(target.startswith("payonce_model") for target, _, _ in self.edits)

    @contextmanager
    def applied(self):
        with ExitStack() as stack:
            for edit in self.edits:
                stack.enter_context(edited(*edit))
            yield


def plant(name, caught_by, *edits):
    return Planted(name, tuple(caught_by.split()), edits)


FALSE_FAILURE = "ended_means_no_money_moved refund_outcomes_are_true"
DOUBLE = "one_charge_per_payment one_refund_per_request"

PLANTED = [
    plant(
        "fresh_key_on_retry",
        f"{DOUBLE} {FALSE_FAILURE}",
        (
            "payonce.kernel.execute:Kernel._call",
            "return await merchant.provider.send(call.request)",
            "from dataclasses import replace\n"
            "key = f'{call.request.key}/{call.attempt}'\n"
            "return await merchant.provider.send(replace(call.request, key=key))",
        ),
    ),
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
    plant(
        "send_before_commit",
        "written_before_sent",
        (
            "payonce.payments.commands:create_payment",
            "if await kernel.commit(",
            "if change.call:\n    await kernel._call(merchant, change.call)\n"
            "if await kernel.commit(",
        ),
    ),
    plant(
        "send_past_deadline",
        "written_before_sent",
        ("payonce.kernel.execute:Kernel._call", "call.deadline_at - self.clock()", "10**9"),
    ),
    plant(
        "no_version_check",
        "no_backward_move trail_is_a_legal_path one_event_per_version refunds_within_capture"
        " postings_explain_the_amounts acceptances_are_justified",
        (
            "payonce.db.sqlite:SqliteDatabase._apply",
            "cursor = ",
            "sql = sql.replace('payments.revision = ?', '?')\ncursor = ",
        ),
    ),
    plant(
        "key_freed_on_5xx",
        "one_object_per_key clashes_are_real",
        (
            "payonce.payments.commands:create_payment",
            "await kernel.follow(context, change)",
            "try:\n"
            "    await kernel.follow(context, change)\n"
            "except Exception:\n"
            "    from payonce.store.tables import idempotency_keys as keys\n"
            "    freed = keys.delete().where(keys.c.payment_id == payment_id)\n"
            "    await kernel.database.change(freed)\n"
            "    raise",
        ),
    ),
    plant(
        "key_ignores_the_body",
        "one_object_per_key replays_agree",
        (
            "payonce.kernel.idempotency:earlier_reply",
            "record.fingerprint != idempotency_key.fingerprint",
            "False",
        ),
    ),
    plant(
        "key_stays_in_progress",
        "no_key_is_stuck",
        ("payonce.kernel.idempotency:earlier_reply", "now < record.deadline_at", "True"),
    ),
    plant(
        "replay_is_not_stored",
        "replays_agree",
        (
            "payonce.kernel.idempotency:earlier_reply",
            "if record.body is not None:",
            "if record.payment_id is None and record.body is not None:",
        ),
    ),
    plant(
        "reference_is_not_held",
        "one_charge_per_reference",
        (
            "payonce.kernel.commit:_payment",
            "values | terms",
            "values | terms | {'reference': None}",
        ),
    ),
    plant(
        "recovery_off",
        "everything_settles",
        ("payonce.kernel.scheduler:Scheduler.run_once", "if room := ", "if room := 0 * "),
    ),
    plant(
        "no_dedupe",
        "event_has_effect_once",
        (
            "payonce.kernel.inbox:_WebhookContext.receipts",
            "if self._unclaimed_id is None:",
            "if True:",
        ),
    ),
    plant(
        "dedupe_committed_apart",
        "event_has_effect_once",
        (
            "payonce.kernel.inbox:receive_webhook",
            "change = decide(",
            "if await _set_aside(kernel, merchant, event) is Outcome.DUPLICATE:\n"
            "    return Outcome.DUPLICATE\n"
            "context._unclaimed_id = None\n"
            "change = decide(",
        ),
    ),
    plant(
        "no_signature_check",
        "forged_event_has_no_effect",
        ("payonce.providers.signatures:verify", "hmac.compare_digest(ours, theirs)", "True"),
    ),
    plant(
        "no_timestamp_check",
        "forged_event_has_no_effect",
        ("payonce.providers.signatures:verify", "> TOLERANCE_SECONDS:", "> 10**12:"),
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
    plant(
        "event_sent_outside_the_commit",
        "one_event_per_version",
        (
            "payonce.kernel.execute:Kernel.commit",
            "await self.database.write(writes)",
            "events = [write for write in writes if write[0].clause.table.name == 'events']\n"
            "await self.database.write([write for write in writes if write not in events])\n"
            "await self.database.write(events)",
        ),
    ),
]
