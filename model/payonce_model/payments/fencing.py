"""Ending a payment without charging it.

Deciding to stop is not the same as having stopped. While the provider may hold or yet receive a
charge, the payment stays open and a cancel is sent. It ends when that fence is confirmed, or is
paid if the charge got there first.
"""

from payonce_model.core.calls import ChargeStatus, OperationKind
from payonce_model.core.cases import CaseKind
from payonce_model.core.records import AuditType
from payonce_model.lifecycles import PAYMENT
from payonce_model.payments import operations
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import Operation, Stop

DEADLINE_STOPS = {
    ChargeStatus.REQUIRES_ACTION: Stop("fail", "authentication_abandoned"),
    ChargeStatus.PENDING: Stop("fail", "pending_too_long"),
    ChargeStatus.AUTHORIZED: Stop("cancel", "authorization_expired"),
}


def stop(editor: PaymentEditor, wanted: Stop) -> None:
    """The first reason to stop is the one that the payment ends with."""
    wanted = editor.payment.stop or wanted
    editor.update(stop=wanted, fence_at=None)
    for operation in editor.payment.operations:
        if operation.kind is not OperationKind.CANCEL:
            operations.halt(editor, operation)
    if not editor.payment.may_move_money:
        end(editor, wanted, "the provider holds no charge and will receive none")
    elif not editor.payment.operation(OperationKind.CANCEL):
        editor.note(AuditType.FENCE_STARTED, wanted.reason)
        operations.start(editor, OperationKind.CANCEL)


def wait_for_outcome(editor: PaymentEditor, cancel: Operation) -> None:
    """The provider will not cancel a charge that is with the bank, so asking again is useless."""
    editor.note(AuditType.ATTEMPT_NOT_PROCESSED, "cancel: the bank has the charge, and will decide")
    operations.settle(editor, cancel.key)
    is_overdue = editor.payment.stop == DEADLINE_STOPS[ChargeStatus.PENDING]
    editor.update(fence_at=editor.now + (0 if is_overdue else editor.policy.pending_timeout))


def reach_deadline(editor: PaymentEditor, status: ChargeStatus) -> None:
    if editor.payment.stop is None:
        stop(editor, DEADLINE_STOPS[status])
        return
    # It cannot be fenced. If a person resolves its case, the next deadline opens another.
    waiting = tuple(
        case
        for case in editor.payment.cases
        if not (case.resolved and case.kind is CaseKind.STUCK_OPERATION)
    )
    editor.update(fence_at=editor.now + editor.policy.pending_timeout, cases=waiting)
    summary = "The bank has not decided this charge, and the provider cannot cancel it."
    editor.open_case(CaseKind.STUCK_OPERATION, editor.payment.id, summary)


def end(editor: PaymentEditor, wanted: Stop, evidence: str) -> None:
    wanted = editor.payment.stop or wanted
    # A payment that reached `authorized` did not fail: its hold was released.
    trigger = wanted.trigger if PAYMENT.allows(wanted.trigger, editor.payment.state) else "cancel"
    # The guard must see the operations, so only those that cannot matter are dropped before it.
    editor.fire(
        trigger,
        f"{wanted.reason}: {evidence}",
        failure_reason=wanted.reason,
        next_action=None,
        awaits_return=False,
        stop=None,
        fence_at=None,
        operations=tuple(op for op in editor.payment.operations if op.kind is OperationKind.CHARGE),
    )
    editor.update(operations=())
    editor.close_case(
        CaseKind.STUCK_OPERATION, editor.payment.id, f"The payment ended: {evidence}."
    )
