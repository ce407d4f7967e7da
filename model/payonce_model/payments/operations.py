"""The bookkeeping that makes a provider call safe to repeat.

An operation has one key and one frozen request. Each attempt is written, with a deadline, before
it is sent. One unknown attempt makes the operation unknown until the provider says otherwise.
"""

from typing import Any

from payonce_model.core.calls import CaptureMode, OperationKind, Request, Send
from payonce_model.core.provenance import Provenance
from payonce_model.core.records import AuditType, evolve
from payonce_model.core.time import Instant
from payonce_model.lifecycles.provider_call import PROVIDER_CALL, Phase
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import Operation, Payment, PaymentParams

# These begin the terms that a charge adds to its owner's, in this order: the accounts that the
# payment might go on to, and the link at which it was made.
FALLBACKS_TERM = "fallbacks="
LINK_TERM = "link="


def begin_charge(editor: PaymentEditor) -> None:
    """The first call of a charge attempt."""
    traits = editor.policy.traits
    if not traits.has_fence and traits.can_hold(editor.payment.params.payment_method):
        editor.update_attempt(holds_first=True)
    start(editor, OperationKind.CREATE if traits.two_step else OperationKind.CHARGE)


def start(
    editor: PaymentEditor,
    kind: OperationKind,
    *,
    amount: int | None = None,
    refund_id: str | None = None,
    resend_until_at: Instant | None = None,
    action_result: str | None = None,
) -> None:
    key = refund_id or _issue_key(editor, kind)
    payment, params = editor.payment, editor.payment.params
    request = Request(
        kind,
        key,
        payment.id,
        params.amount if amount is None else amount,
        params.currency,
        payment.provider_charge_id,
        refund_id,
        CaptureMode.MANUAL if payment.attempts[-1].holds_first else params.capture,
        params.payment_method,
        params.return_url,
        params.off_session,
        params.provider_customer_id,
        save_method=params.save_method,
        action_result=action_result,
    )
    if payment.provider_charge_id is None and kind is not OperationKind.CANCEL:
        request = evolve(
            request,
            reference=params.reference,
            description=params.description,
            metadata=params.metadata,
            is_manual=params.capture is CaptureMode.MANUAL,
            provenance=_provenance(editor, params, params.owner_id, _terms(payment)),
        )
    elif kind in (OperationKind.CAPTURE, OperationKind.REFUND):
        refund = payment.refund(refund_id)
        replaced_id = refund.reissue_of if refund else None
        request = evolve(
            request,
            provenance=_provenance(editor, None, replaced_id, ()),
            refund_reason=refund.reason if refund else None,
            settlement_id=payment.settlement_id,
        )
    if resend_until_at is None:
        resend_until_at = editor.now + editor.policy.resend_window
    # Counted from the last moment at which an attempt could leave.
    key_expires_at = (
        resend_until_at + editor.policy.attempt_span + editor.policy.traits.key_lifetime
    )
    operation = Operation(request, Phase.WAITING, editor.now, resend_until_at, key_expires_at)
    editor.update(operations=(*payment.operations, operation))


def _terms(payment: Payment) -> tuple[str, ...]:
    params, terms = payment.params, payment.terms
    if params.fallbacks:
        accounts = "+".join(each.provider_account for each in params.fallbacks)
        terms += (f"{FALLBACKS_TERM}{accounts}",)
    return (*terms, f"{LINK_TERM}{params.link_id}") if params.link_id else terms


def _provenance(
    editor: PaymentEditor,
    params: PaymentParams | None,
    parent_id: str | None,
    terms: tuple[str, ...],
) -> Provenance:
    install = editor.policy.install
    customer = reference = None
    if params:
        customer = install.digest("customer", params.customer_id)
        reference = params.reference and install.digest("reference", params.reference)
    cause = (params and editor.payment.cause) or editor.draft.cause
    digests = cause, customer, reference
    return Provenance(install.id, install.site_id, *digests, parent_id, terms)


def _issue_key(editor: PaymentEditor, kind: OperationKind) -> str:
    payment = editor.payment
    key = payment.key_at(payment.account.name)
    if kind is OperationKind.CHARGE:
        return key
    editor.update(keys_issued=payment.keys_issued + 1)
    return f"{key}:{kind}:{editor.payment.keys_issued}"


def amend(editor: PaymentEditor, operation: Operation, **fields: Any) -> Operation:
    assert "phase" not in fields, "only a lifecycle changes a phase"
    return _store(editor, evolve(operation, **fields))


def _fire(editor: PaymentEditor, operation: Operation, trigger: str, **fields: Any) -> Operation:
    phase = PROVIDER_CALL.fire(trigger, operation.phase, operation)
    return _store(editor, evolve(operation, phase=phase, **fields))


def _store(editor: PaymentEditor, operation: Operation) -> Operation:
    others = editor.payment.operations
    editor.update(operations=tuple(operation if op.key == operation.key else op for op in others))
    return operation


def settle(editor: PaymentEditor, *keys: str) -> None:
    editor.update(operations=tuple(op for op in editor.payment.operations if op.key not in keys))


def attempt(editor: PaymentEditor, operation: Operation) -> None:
    number = operation.attempts + 1
    deadline_at = editor.now + editor.policy.attempt_span
    _fire(editor, operation, "send", attempts=number, due_at=deadline_at)
    reason = f"{operation.kind}, attempt {number}, provider key {operation.key}"
    editor.note(AuditType.ATTEMPT_STARTED, reason, operation.subject)
    editor.draft.call = Send(operation.request, number, deadline_at, editor.payment.account.name)


def may_resend(operation: Operation, now: Instant) -> bool:
    return now < operation.resend_until_at


def wait(editor: PaymentEditor, operation: Operation, until: Instant) -> Operation:
    return _fire(editor, operation, "wait", due_at=until)


def park(editor: PaymentEditor, operation: Operation, case_at: Instant | None) -> Operation:
    if operation.phase is Phase.PARKED:
        return amend(editor, operation, due_at=case_at)
    return _fire(editor, operation, "park", due_at=case_at)


def halt(editor: PaymentEditor, operation: Operation) -> None:
    """Never send this again, and keep it for as long as it may still take effect."""
    operation = amend(editor, operation, resend_until_at=min(operation.resend_until_at, editor.now))
    if not operation.may_take_effect:
        settle(editor, operation.key)
    elif operation.phase is not Phase.SENT:
        park(editor, operation, case_at=None)


def await_outcome(editor: PaymentEditor, operation: Operation) -> None:
    """The provider has the request, so sending it again would only fetch the same receipt."""
    policy = editor.policy
    patience = policy.pending_timeout if policy.traits.can_look_up else policy.webhook_timeout
    reason = f"{operation.kind}: the provider has received it, and will say what came of it"
    editor.note(AuditType.ATTEMPT_UNKNOWN, reason, operation.subject)
    operation = amend(editor, operation, unknown=True, resend_until_at=editor.now)
    park(editor, operation, case_at=editor.now + patience)


def revive_parked(editor: PaymentEditor) -> None:
    """The provider is answering again, so what ran out of attempts gets one more."""
    # That attempt may prompt a look-up, and so another attempt. The pause grows with each.
    due_at = editor.now + max(1, editor.payment.look_up_interval // 4)
    for operation in editor.payment.operations:
        if operation.phase is Phase.PARKED and may_resend(operation, editor.now):
            wait(editor, operation, until=due_at)
