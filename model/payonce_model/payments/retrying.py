"""What follows an attempt that did not settle its operation."""

from payonce_model.effects import AuditType, CaseKind
from payonce_model.instants import Duration
from payonce_model.payments import fencing, operations, refunds, watching
from payonce_model.payments.calls import NotProcessed, OperationKind
from payonce_model.payments.draft import Draft
from payonce_model.payments.observations import ChargeStatus
from payonce_model.payments.records import PROVIDER_UNAVAILABLE, Operation, Phase, Stop


def after_unknown(draft: Draft, operation: Operation, reason: str) -> None:
    draft.note(AuditType.ATTEMPT_UNKNOWN, f"{operation.kind}: {reason}", operation.subject)
    if not operation.unknown:
        watching.look_soon(draft)
    operation = operations.amend(draft, operation, unknown=True)
    # The provider may still be working on it, so a look-up gets its turn before any resend.
    _retry_or_give_up(draft, operation, extra_pause=draft.policy.first_look_up)


def after_not_processed(draft: Draft, operation: Operation, answer: NotProcessed) -> None:
    reason = f"{operation.kind}: {answer.reason}"
    draft.note(AuditType.ATTEMPT_NOT_PROCESSED, reason, operation.subject)
    if answer.rejection:
        give_up(draft, operation, answer.rejection)
    else:
        _retry_or_give_up(draft, operation, extra_pause=answer.retry_after)


def _retry_or_give_up(draft: Draft, operation: Operation, extra_pause: Duration) -> None:
    policy = draft.policy
    if operation.attempts < policy.max_attempts and operations.may_resend(operation, draft.now):
        pause = extra_pause + policy.pause_after(operation.attempts, operation.key)
        operations.amend(draft, operation, phase=Phase.WAITING, due_at=draft.now + pause)
    else:
        give_up(draft, operation, PROVIDER_UNAVAILABLE)


def give_up(draft: Draft, operation: Operation, reason: str) -> None:
    operation = operations.amend(draft, operation, phase=Phase.PARKED)
    kind = operation.kind
    if kind is OperationKind.CANCEL:
        operations.park(draft, operation, case_at=operation.resend_until_at)
    elif kind in (OperationKind.CREATE, OperationKind.CHARGE) or draft.payment.stop:
        fencing.stop(draft, Stop("fail", reason))
    elif operation.unknown and kind is not OperationKind.CONFIRM:
        # No fence takes back a refund or a capture: it can only be learned.
        operations.park(draft, operation, case_at=operation.resend_until_at)
    else:
        abandon(draft, operation, reason)


def abandon(draft: Draft, operation: Operation, reason: str) -> None:
    draft.note(AuditType.OPERATION_ABANDONED, f"{operation.kind}: {reason}", operation.subject)
    if refund := draft.payment.refund(operation.request.refund_id):
        refunds.fail(draft, refund, reason, "no attempt took effect")
    elif operation.kind is OperationKind.CAPTURE:
        # The payment is still `authorized`, which alone would not tell the merchant.
        draft.update(failure_reason=f"capture_failed:{reason}")
    operations.settle(draft, operation.key)


def escalate(draft: Draft, operation: Operation) -> None:
    summary = (
        f"The {operation.kind} under provider key {operation.key} has no known outcome "
        f"after {operation.attempts} attempts."
    )
    draft.open_case(CaseKind.STUCK_OPERATION, operation.subject, summary)
    operations.park(draft, operation, case_at=None)
    if operation.kind is OperationKind.CANCEL:
        # Cancelling twice is harmless, and the old key may only replay a stored error.
        operations.settle(draft, operation.key)
        operations.start(draft, OperationKind.CANCEL)


def write_off(draft: Draft, operation: Operation) -> None:
    """A complete listing, asked for after the key had expired, shows nothing of it."""
    evidence = "its key has expired and the provider lists nothing for it"
    if operation.kind in (OperationKind.REFUND, OperationKind.CAPTURE):
        abandon(draft, operations.amend(draft, operation, unknown=False), "written_off")
        draft.close_case(CaseKind.STUCK_OPERATION, operation.subject, evidence)
    elif operation.kind is OperationKind.CHARGE and draft.payment.provider_charge_id is None:
        draft.update(charge_status=ChargeStatus.CANCELED)
        fencing.end(draft, Stop("fail", "written_off"), evidence)
