"""What follows an attempt that did not settle its operation."""

from payonce_model.core.calls import CaptureMode, ChargeStatus, NotProcessed, OperationKind
from payonce_model.core.cases import CaseKind
from payonce_model.core.records import AuditType
from payonce_model.core.time import Duration
from payonce_model.payments import fencing, operations, polling, refunds
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import PROVIDER_UNAVAILABLE, Operation, Stop


def after_unknown(editor: PaymentEditor, operation: Operation, reason: str) -> None:
    editor.note(AuditType.ATTEMPT_UNKNOWN, f"{operation.kind}: {reason}", operation.subject)
    if not operation.unknown:
        polling.look_soon(editor)
    operation = operations.amend(editor, operation, unknown=True)
    # The provider may still be working on it, so a look-up gets its turn before any resend.
    _retry_or_give_up(editor, operation, extra_pause=editor.policy.first_look_up)


def after_not_processed(editor: PaymentEditor, operation: Operation, answer: NotProcessed) -> None:
    reason = f"{operation.kind}: {answer.reason}"
    editor.note(AuditType.ATTEMPT_NOT_PROCESSED, reason, operation.subject)
    if answer.rejection:
        if operation.kind is OperationKind.CONFIRM and answer.rejection == PROVIDER_UNAVAILABLE:
            # An approved charge would be confirmed again at each look-up, and refused each time.
            editor.update(stop=editor.payment.stop or Stop("fail", answer.rejection))
        give_up(editor, operation, answer.rejection)
    else:
        _retry_or_give_up(editor, operation, extra_pause=answer.retry_after)


def _retry_or_give_up(editor: PaymentEditor, operation: Operation, extra_pause: Duration) -> None:
    policy = editor.policy
    if operation.attempts < policy.max_attempts and operations.may_resend(operation, editor.now):
        pause = extra_pause + policy.pause_after(operation.attempts, operation.key)
        operations.wait(editor, operation, until=editor.now + pause)
    else:
        give_up(editor, operation, PROVIDER_UNAVAILABLE)


def give_up(editor: PaymentEditor, operation: Operation, reason: str) -> None:
    operation = operations.park(editor, operation, case_at=operation.due_at)
    kind = operation.kind
    if kind is OperationKind.CANCEL:
        operations.park(editor, operation, case_at=operation.resend_until_at)
    elif kind in (OperationKind.CREATE, OperationKind.CHARGE) or editor.payment.stop:
        fencing.stop(editor, Stop("fail", reason))
    elif operation.unknown and kind is not OperationKind.CONFIRM:
        # No fence takes back a refund or a capture: it can only be learned.
        operations.park(editor, operation, case_at=operation.resend_until_at)
    else:
        abandon(editor, operation, reason)


def abandon(editor: PaymentEditor, operation: Operation, reason: str) -> None:
    editor.note(AuditType.OPERATION_ABANDONED, f"{operation.kind}: {reason}", operation.subject)
    if refund := editor.payment.refund(operation.request.refund_id):
        refunds.fail(editor, refund, reason, "no attempt took effect")
    operations.settle(editor, operation.key)
    if operation.kind is not OperationKind.CAPTURE:
        return
    payment = editor.payment
    if payment.params.capture is CaptureMode.AUTOMATIC or (
        payment.stop and not editor.policy.traits.has_fence
    ):
        fencing.stop(editor, Stop("fail", reason))
    else:
        # The payment is still `authorized`, which alone would not tell the merchant.
        editor.update(failure_reason=f"capture_failed:{reason}")


def escalate(editor: PaymentEditor, operation: Operation) -> None:
    summary = (
        f"The {operation.kind} under provider key {operation.key} has no known outcome "
        f"after {operation.attempts} attempts."
    )
    editor.open_case(CaseKind.STUCK_OPERATION, operation.subject, summary)
    operations.park(editor, operation, case_at=None)
    if operation.kind is OperationKind.CANCEL:
        # Cancelling twice is harmless, and the old key may only replay a stored error.
        operations.settle(editor, operation.key)
        operations.start(editor, OperationKind.CANCEL)


def write_off(editor: PaymentEditor, operation: Operation) -> None:
    """A complete listing, asked for after the key had expired, shows nothing of it."""
    evidence = "its key has expired and the provider lists nothing for it"
    if operation.kind in (OperationKind.REFUND, OperationKind.CAPTURE):
        abandon(editor, operations.amend(editor, operation, unknown=False), fencing.WRITTEN_OFF)
        editor.close_case(CaseKind.STUCK_OPERATION, operation.subject, evidence)
    elif operation.kind is OperationKind.CHARGE and editor.payment.provider_charge_id is None:
        editor.update_attempt(status=ChargeStatus.CANCELED)
        fencing.end(editor, Stop("fail", fencing.WRITTEN_OFF), evidence)
