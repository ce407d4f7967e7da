"""What a provider's answer to one of our calls means."""

from payonce_model.core.calls import (
    Answer,
    Call,
    ChargeSeen,
    ChargeStatus,
    Done,
    LookUp,
    NotProcessed,
    Observation,
    OperationKind,
    Received,
    RefundSeen,
    Report,
    Send,
    Unknown,
    Unrecognized,
)
from payonce_model.core.records import AuditType, evolve
from payonce_model.lifecycles.provider_call import Phase
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments import (
    evidence,
    fencing,
    operations,
    polling,
    releases,
    retrying,
    strays,
    suspense,
    unrecognized,
)
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import Operation, Payment


def receive(editor: PaymentEditor, call: Call, answer: Answer) -> None:
    if not strays.is_current(editor.payment, call.account) or releases.is_release(call):
        # No operation is waiting for it, so only what it says counts.
        for seen in answer.observations if isinstance(answer, Done) else ():
            evidence.hear_reply(editor, seen, call.account)
    elif isinstance(call, Send):
        _after_send(editor, call, answer)
    elif isinstance(answer, Done):
        _after_listing(editor, call, answer.observations)
    else:
        # It teaches nothing, and the next is planned already.
        editor.note(AuditType.LOOK_UP_FAILED, answer.reason)


def _awaiting(payment: Payment, call: Send) -> Operation | None:
    """The operation, unless it is settled or this attempt has been counted as unknown."""
    operation = payment.operation_by_key(call.request.key)
    if operation and operation.phase is Phase.SENT and operation.attempts == call.attempt:
        return operation
    return None


def _after_send(editor: PaymentEditor, call: Send, answer: Answer) -> None:
    if isinstance(answer, Done):
        if call.request.kind is OperationKind.CONFIRM:
            # Whatever a confirm answers is its outcome, even a further challenge.
            operations.settle(editor, call.request.key)
        for seen in answer.observations:
            evidence.hear_reply(editor, seen, call.account)
    if _is_surprising_refusal(call, answer):
        polling.look_now(editor)
    operation = _awaiting(editor.payment, call)
    if operation is None:
        return
    match answer:
        case NotProcessed():
            retrying.after_not_processed(editor, operation, answer)
        case Received():
            operations.await_outcome(editor, operation)
        case Unknown(reason):
            retrying.after_unknown(editor, operation, reason)
        case Done((Unrecognized(),)) if operation.kind in (
            OperationKind.CHARGE,
            OperationKind.CAPTURE,
        ):
            unrecognized.hold_back(editor, operation)
        case Done((ChargeSeen(status=ChargeStatus.PENDING),)) if (
            operation.kind is OperationKind.CANCEL
            and editor.payment.charge_status is ChargeStatus.PENDING
        ):
            fencing.wait_for_outcome(editor, operation)
        case Done():
            retrying.after_unknown(editor, operation, "the reply does not settle it")


def _is_surprising_refusal(call: Send, answer: Answer) -> bool:
    """We thought that it would fit, so the provider may know of something that we do not."""
    if call.request.kind not in (OperationKind.REFUND, OperationKind.CAPTURE):
        return False
    if isinstance(answer, Done):
        refunds = (seen for seen in answer.observations if isinstance(seen, RefundSeen))
        return any(seen.status is RefundState.FAILED for seen in refunds)
    return isinstance(answer, NotProcessed) and answer.rejection is not None


def _after_listing(editor: PaymentEditor, call: LookUp, reports: tuple[Report, ...]) -> None:
    listing = unrecognized.sift(editor, reports)
    if len(listing) < len(reports):
        # What is left is not complete, so it shows nothing to be absent.
        listed = {seen.subject for seen in listing}
        unverified = tuple(seen for seen in call.unverified if seen.subject in listed)
        call = evolve(call, unverified=unverified, write_offs=())
    evidence.hear_listing(editor, listing, call)
    if not strays.is_current(editor.payment, call.account):
        return
    for subject in call.write_offs:
        operation = editor.payment.operation_by_key(subject)
        if operation and not any(_is_about(seen, operation) for seen in listing):
            retrying.write_off(editor, operation)
        elif operation and operation.kind is OperationKind.CAPTURE:
            retrying.wait_again(editor, operation)
        elif (held := suspense.held_for(editor.payment, subject)) and not held.listed:
            suspense.release(editor, subject)
    operations.revive_parked(editor)


def _is_about(seen: Observation, operation: Operation) -> bool:
    """Whether the provider has something of this operation that we would not accept as it."""
    if operation.kind is OperationKind.REFUND:
        return getattr(seen, "refund_id", None) == operation.subject
    if operation.kind is OperationKind.CAPTURE:
        return seen.status is ChargeStatus.PENDING
    return operation.kind is OperationKind.CHARGE
