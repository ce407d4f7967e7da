"""What a provider's answer to one of our calls means."""

from dataclasses import replace

from payonce_model.effects import AuditType
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments import (
    evidence,
    fencing,
    operations,
    retrying,
    suspense,
    unrecognized,
    watching,
)
from payonce_model.payments.calls import (
    Answer,
    Call,
    Done,
    LookUp,
    NotProcessed,
    OperationKind,
    Send,
    Unknown,
)
from payonce_model.payments.draft import Draft
from payonce_model.payments.observations import (
    ChargeSeen,
    ChargeStatus,
    Observation,
    RefundSeen,
    Report,
    Unrecognized,
)
from payonce_model.payments.records import Operation, Payment, Phase


def receive(draft: Draft, call: Call, answer: Answer) -> None:
    if isinstance(call, Send):
        _after_send(draft, call, answer)
    elif isinstance(answer, Done):
        _after_listing(draft, call, answer.observations)
    else:
        # It teaches nothing, and the next is planned already.
        draft.note(AuditType.LOOK_UP_FAILED, answer.reason)


def _awaiting(payment: Payment, call: Send) -> Operation | None:
    """The operation, unless it is settled or this attempt has been counted as unknown."""
    operation = payment.operation_by_key(call.request.key)
    if operation and operation.phase is Phase.SENT and operation.attempts == call.attempt:
        return operation
    return None


def _after_send(draft: Draft, call: Send, answer: Answer) -> None:
    if isinstance(answer, Done):
        if call.request.kind is OperationKind.CONFIRM:
            # Whatever a confirm answers is its outcome, even a further challenge.
            operations.settle(draft, call.request.key)
        for seen in answer.observations:
            evidence.hear_reply(draft, seen)
    if _is_surprising_refusal(call, answer):
        watching.look_now(draft)
    operation = _awaiting(draft.payment, call)
    if operation is None:
        return
    match answer:
        case NotProcessed():
            retrying.after_not_processed(draft, operation, answer)
        case Unknown(reason):
            retrying.after_unknown(draft, operation, reason)
        case Done((Unrecognized(),)) if operation.kind in (
            OperationKind.CHARGE,
            OperationKind.CAPTURE,
        ):
            unrecognized.hold_back(draft, operation)
        case Done((ChargeSeen(status=ChargeStatus.PENDING),)) if (
            operation.kind is OperationKind.CANCEL
            and draft.payment.charge_status is ChargeStatus.PENDING
        ):
            fencing.wait_for_outcome(draft, operation)
        case Done():
            retrying.after_unknown(draft, operation, "the reply does not settle it")


def _is_surprising_refusal(call: Send, answer: Answer) -> bool:
    """We thought that it would fit, so the provider may know of something that we do not."""
    if call.request.kind not in (OperationKind.REFUND, OperationKind.CAPTURE):
        return False
    if isinstance(answer, Done):
        refunds = (seen for seen in answer.observations if isinstance(seen, RefundSeen))
        return any(seen.status is RefundState.FAILED for seen in refunds)
    return isinstance(answer, NotProcessed) and answer.rejection is not None


def _after_listing(draft: Draft, call: LookUp, reports: tuple[Report, ...]) -> None:
    listing = unrecognized.sift(draft, reports)
    if len(listing) < len(reports):
        # What is left is not complete, so it shows nothing to be absent.
        listed = {seen.subject for seen in listing}
        doubts = tuple(seen for seen in call.doubts if seen.subject in listed)
        call = replace(call, doubts=doubts, write_offs=())
    evidence.hear_listing(draft, listing, call)
    for subject in call.write_offs:
        operation = draft.payment.operation_by_key(subject)
        if operation and not any(_is_about(seen, operation) for seen in listing):
            retrying.write_off(draft, operation)
        elif (held := suspense.held_for(draft.payment, subject)) and not held.listed:
            suspense.release(draft, subject)
    operations.revive_parked(draft)


def _is_about(seen: Observation, operation: Operation) -> bool:
    """Whether the provider has something of this operation that we would not accept as it."""
    if operation.kind is OperationKind.REFUND:
        return getattr(seen, "refund_id", None) == operation.subject
    return operation.kind is OperationKind.CHARGE
