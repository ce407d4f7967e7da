"""The bookkeeping that makes a provider call safe to repeat.

An operation has one key and one frozen request. Each attempt is written, with a deadline, before
it is sent. One unknown attempt makes the operation unknown until the provider says otherwise.
"""

from dataclasses import replace
from typing import Any

from payonce_model.effects import AuditType
from payonce_model.evolving import evolve
from payonce_model.instants import Instant
from payonce_model.payments.calls import OperationKind, Request, Send
from payonce_model.payments.draft import Draft
from payonce_model.payments.records import Operation, Phase


def start(
    draft: Draft,
    kind: OperationKind,
    *,
    amount: int | None = None,
    refund_id: str | None = None,
    resend_until_at: Instant | None = None,
) -> None:
    key = refund_id or _issue_key(draft, kind)
    payment, terms = draft.payment, draft.payment.terms
    request = Request(
        kind,
        key,
        payment.id,
        terms.amount if amount is None else amount,
        terms.currency,
        payment.provider_charge_id,
        refund_id,
        terms.capture,
        terms.payment_method,
        terms.return_url,
        terms.off_session,
        terms.provider_customer_id,
    )
    if payment.provider_charge_id is None and kind is not OperationKind.CANCEL:
        request = replace(
            request,
            reference=terms.reference,
            description=terms.description,
            metadata=terms.metadata,
        )
    if resend_until_at is None:
        resend_until_at = draft.now + draft.policy.resend_window
    # Counted from the last moment at which an attempt could leave.
    key_expires_at = resend_until_at + draft.policy.attempt_span + draft.policy.traits.key_lifetime
    operation = Operation(request, Phase.WAITING, draft.now, resend_until_at, key_expires_at)
    draft.update(operations=(*payment.operations, operation))


def _issue_key(draft: Draft, kind: OperationKind) -> str:
    payment = draft.payment
    if kind is OperationKind.CHARGE:
        return payment.id
    draft.update(keys_issued=payment.keys_issued + 1)
    return f"{payment.id}:{kind}:{draft.payment.keys_issued}"


def amend(draft: Draft, operation: Operation, **fields: Any) -> Operation:
    amended = evolve(operation, **fields)
    others = draft.payment.operations
    draft.update(operations=tuple(amended if op.key == operation.key else op for op in others))
    return amended


def settle(draft: Draft, *keys: str) -> None:
    draft.update(operations=tuple(op for op in draft.payment.operations if op.key not in keys))


def attempt(draft: Draft, operation: Operation) -> None:
    number = operation.attempts + 1
    deadline_at = draft.now + draft.policy.attempt_span
    amend(draft, operation, phase=Phase.SENT, attempts=number, due_at=deadline_at)
    reason = f"{operation.kind}, attempt {number}, provider key {operation.key}"
    draft.note(AuditType.ATTEMPT_STARTED, reason, operation.subject)
    draft.call = Send(operation.request, number, deadline_at)


def may_resend(operation: Operation, now: Instant) -> bool:
    return now < operation.resend_until_at


def park(draft: Draft, operation: Operation, case_at: Instant | None) -> None:
    amend(draft, operation, phase=Phase.PARKED, due_at=case_at)


def halt(draft: Draft, operation: Operation) -> None:
    """Never send this again, and keep it for as long as it may still take effect."""
    operation = amend(draft, operation, resend_until_at=min(operation.resend_until_at, draft.now))
    if not operation.may_take_effect:
        settle(draft, operation.key)
    elif operation.phase is not Phase.SENT:
        park(draft, operation, case_at=None)


def revive_parked(draft: Draft) -> None:
    """The provider is answering again, so what ran out of attempts gets one more."""
    # That attempt may prompt a look-up, and so another attempt. The pause grows with each.
    due_at = draft.now + max(1, draft.payment.look_up_interval // 4)
    for operation in draft.payment.operations:
        if operation.phase is Phase.PARKED and may_resend(operation, draft.now):
            amend(draft, operation, phase=Phase.WAITING, due_at=due_at)
