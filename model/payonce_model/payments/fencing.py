"""Ending a payment without charging it.

Deciding to stop is not the same as having stopped. While the provider may hold or yet receive a
charge, the payment stays open and a cancel is sent. It ends when that fence is confirmed, or is
paid if the charge got there first.
"""

from payonce_model.effects import AuditType, CaseKind
from payonce_model.lifecycles import PAYMENT
from payonce_model.payments import operations
from payonce_model.payments.calls import OperationKind
from payonce_model.payments.draft import Draft
from payonce_model.payments.observations import ChargeStatus
from payonce_model.payments.records import Operation, Stop

DEADLINE_STOPS = {
    ChargeStatus.REQUIRES_ACTION: Stop("fail", "authentication_abandoned"),
    ChargeStatus.PENDING: Stop("fail", "pending_too_long"),
    ChargeStatus.AUTHORIZED: Stop("cancel", "authorization_expired"),
}


def stop(draft: Draft, wanted: Stop) -> None:
    """The first reason to stop is the one that the payment ends with."""
    wanted = draft.payment.stop or wanted
    draft.update(stop=wanted, fence_at=None)
    for operation in draft.payment.operations:
        if operation.kind is not OperationKind.CANCEL:
            operations.halt(draft, operation)
    if not draft.payment.may_move_money:
        end(draft, wanted, "the provider holds no charge and will receive none")
    elif not draft.payment.operation(OperationKind.CANCEL):
        draft.note(AuditType.FENCE_STARTED, wanted.reason)
        operations.start(draft, OperationKind.CANCEL)


def wait_for_outcome(draft: Draft, cancel: Operation) -> None:
    """The provider will not cancel a charge that is with the bank, so asking again is useless."""
    draft.note(AuditType.ATTEMPT_NOT_PROCESSED, "cancel: the bank has the charge, and will decide")
    operations.settle(draft, cancel.key)
    is_overdue = draft.payment.stop == DEADLINE_STOPS[ChargeStatus.PENDING]
    draft.update(fence_at=draft.now + (0 if is_overdue else draft.policy.pending_timeout))


def reach_deadline(draft: Draft, status: ChargeStatus) -> None:
    if draft.payment.stop is None:
        stop(draft, DEADLINE_STOPS[status])
        return
    # It cannot be fenced. If a person resolves its case, the next deadline opens another.
    waiting = tuple(
        concern
        for concern in draft.payment.concerns
        if not (concern.resolved and concern.kind is CaseKind.STUCK_OPERATION)
    )
    draft.update(fence_at=draft.now + draft.policy.pending_timeout, concerns=waiting)
    summary = "The bank has not decided this charge, and the provider cannot cancel it."
    draft.open_case(CaseKind.STUCK_OPERATION, draft.payment.id, summary)


def end(draft: Draft, wanted: Stop, evidence: str) -> None:
    wanted = draft.payment.stop or wanted
    # A payment that reached `authorized` did not fail: its hold was released.
    trigger = wanted.trigger if PAYMENT.allows(wanted.trigger, draft.payment.state) else "cancel"
    # The guard must see the operations, so only those that cannot matter are dropped before it.
    draft.fire(
        trigger,
        f"{wanted.reason}: {evidence}",
        failure_reason=wanted.reason,
        next_action=None,
        awaits_return=False,
        stop=None,
        fence_at=None,
        operations=tuple(op for op in draft.payment.operations if op.kind is OperationKind.CHARGE),
    )
    draft.update(operations=())
    draft.close_case(CaseKind.STUCK_OPERATION, draft.payment.id, f"The payment ended: {evidence}.")
