"""Ending a payment without charging it.

Deciding to stop is not the same as having stopped. While the provider may hold or yet receive a
charge, the payment stays open and a cancel is sent. It ends when that fence is confirmed, or is
paid if the charge got there first.

Some providers have no fence. There the charge only holds money, so never capturing it is the fence,
and `releases.py` gives the hold back. A method that cannot hold stays open until the provider
says how it ended.
"""

from payonce_model.core.calls import ChargeStatus, OperationKind
from payonce_model.core.cases import CaseKind
from payonce_model.core.records import AuditType
from payonce_model.lifecycles import PAYMENT
from payonce_model.payments import operations, releases
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import Operation, Stop

WRITTEN_OFF = "written_off"
DEADLINE_STOPS = {
    ChargeStatus.REQUIRES_ACTION: Stop("fail", "authentication_abandoned"),
    ChargeStatus.PENDING: Stop("fail", "pending_too_long"),
    ChargeStatus.AUTHORIZED: Stop("cancel", "authorization_expired"),
}


def stop(editor: PaymentEditor, wanted: Stop) -> None:
    """The first reason to stop is the one that the payment ends with."""
    wanted = editor.payment.stop or wanted
    has_fence = editor.policy.traits.has_fence
    editor.update(stop=wanted, fence_at=None)
    if not has_fence:
        releases.start_for_own_charge(editor)
    for operation in editor.payment.operations:
        if operation.kind is not OperationKind.CANCEL:
            operations.halt(editor, operation)
    if not editor.payment.may_move_money:
        evidence = "the provider holds no charge and will receive none"
        is_held = editor.payment.attempts[-1].holds_first
        end(editor, wanted, "nothing was captured, and nothing will be" if is_held else evidence)
    elif not has_fence:
        editor.note(AuditType.FENCE_STARTED, f"{wanted.reason}: only the provider can end it")
        editor.update(fence_at=editor.now + editor.policy.webhook_timeout)
    elif not editor.payment.operation(OperationKind.CANCEL):
        editor.note(AuditType.FENCE_STARTED, wanted.reason)
        operations.start(editor, OperationKind.CANCEL)


def wait_for_outcome(editor: PaymentEditor, cancel: Operation) -> None:
    """The provider will not cancel a charge that is with the bank, so asking again is useless."""
    editor.note(AuditType.ATTEMPT_NOT_PROCESSED, "cancel: the bank has the charge, and will decide")
    operations.settle(editor, cancel.key)
    is_overdue = editor.payment.stop == DEADLINE_STOPS[ChargeStatus.PENDING]
    editor.update(fence_at=editor.now + (0 if is_overdue else editor.policy.pending_timeout))


def reach_deadline(editor: PaymentEditor) -> None:
    payment = editor.payment
    if payment.stop is None:
        assert payment.charge_status
        stop(editor, DEADLINE_STOPS[payment.charge_status])
        return
    case = payment.case(CaseKind.STUCK_OPERATION, payment.id)
    if case and case.resolved and not editor.policy.traits.can_look_up:
        editor.update_attempt(status=ChargeStatus.CANCELED)
        editor.update(stop=Stop(payment.stop.trigger, WRITTEN_OFF))
        end(editor, payment.stop, "a person has checked, and the provider has said nothing since")
        return
    # It cannot be fenced. If a person resolves its case, the next deadline opens another.
    waiting = tuple(
        case
        for case in editor.payment.cases
        if not (case.resolved and case.kind is CaseKind.STUCK_OPERATION)
    )
    editor.update(fence_at=editor.now + editor.policy.pending_timeout, cases=waiting)
    summary = "The bank has not decided this charge, and the provider cannot cancel it."
    if not editor.policy.traits.has_fence:
        summary = (
            "The provider has not said how this charge ended, and cannot be made to cancel it. "
            "Look for it there. If it took money, have the provider send its webhook again. "
            "Resolve this case only if it took none, and can take none."
        )
    editor.open_case(CaseKind.STUCK_OPERATION, editor.payment.id, summary)


def end(editor: PaymentEditor, wanted: Stop, evidence: str) -> None:
    """No money can move. With a fallback, only the attempt ends, and `failover.py` goes on."""
    wanted = editor.payment.stop or wanted
    if editor.payment.params.fallbacks:
        if not editor.payment.is_between_attempts:
            editor.end_attempt(wanted.reason)
        editor.update(stop=wanted, fence_at=editor.now)
        editor.close_case(CaseKind.STUCK_OPERATION, editor.payment.id, f"It ended: {evidence}.")
        return
    # A payment that reached `authorized` did not fail: its hold was released.
    trigger = wanted.trigger if PAYMENT.allows(wanted.trigger, editor.payment.state) else "cancel"
    # The guard must see the operations, so they are dropped before it only if they cannot matter.
    editor.fire(
        trigger,
        f"{wanted.reason}: {evidence}",
        failure_reason=wanted.reason,
        next_action=None,
        awaits_return=False,
        stop=None,
        fence_at=None,
        operations=editor.payment.operations if editor.payment.may_move_money else (),
    )
    editor.close_case(
        CaseKind.STUCK_OPERATION, editor.payment.id, f"The payment ended: {evidence}."
    )
