"""What a merchant can ask of an existing payment, and when it is refused."""

from dataclasses import replace

from payonce_model.effects import AuditType, CaseKind, Refusal, RefusalCode, Resolution, illegal
from payonce_model.lifecycles import PAYMENT
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.money import Money
from payonce_model.payments import debts, fencing, operations, watching
from payonce_model.payments.calls import OperationKind
from payonce_model.payments.draft import Draft
from payonce_model.payments.records import Concern, Payment, Stop


def _cannot_be(payment: Payment, participle: str) -> Refusal:
    status = f"is {payment.state}"
    if payment.pending_action:
        status += f", with a {payment.pending_action} under way,"
    detail = f"A payment that {status} cannot be {participle}."
    return illegal(detail)


def confirm(draft: Draft) -> None:
    payment = draft.payment
    if payment.stop:
        raise _cannot_be(payment, "confirmed")
    if PAYMENT.allows("resume", payment.state):
        reason = "the customer is back from 3-D Secure"
        draft.fire("resume", reason, next_action=None, awaits_return=False)
        operations.start(draft, OperationKind.CONFIRM)
    elif payment.awaits_return:
        # The webhook usually beats the browser, and the merchant did nothing wrong.
        draft.note(AuditType.REQUESTED, "confirm, after the provider had reported the result")
        draft.update(awaits_return=False)
    elif not payment.operation(OperationKind.CONFIRM):
        raise _cannot_be(payment, "confirmed")


def capture(draft: Draft, amount: int | None) -> None:
    payment = draft.payment
    if payment.state is not PaymentState.AUTHORIZED or payment.pending_action:
        raise _cannot_be(payment, "captured")
    amount = payment.amount if amount is None else amount
    if not 0 < amount <= payment.amount:
        detail = f"{Money(payment.amount, payment.currency)} was authorized."
        raise Refusal(RefusalCode.CAPTURE_EXCEEDS_AUTHORIZATION, detail)
    draft.note(AuditType.REQUESTED, f"capture {Money(amount, payment.currency)}")
    draft.update(failure_reason=None)
    operations.start(draft, OperationKind.CAPTURE, amount=amount)


def cancel(draft: Draft) -> None:
    if not PAYMENT.allows("cancel", draft.payment.state):
        raise _cannot_be(draft.payment, "canceled")
    draft.note(AuditType.REQUESTED, "cancel")
    fencing.stop(draft, Stop("cancel", "canceled_by_merchant"))


def sync(draft: Draft) -> None:
    draft.note(AuditType.REQUESTED, "sync")
    watching.look_now(draft)


def resolve(draft: Draft, resolution: Resolution) -> None:
    """Frees nothing by itself: `watching` decides when what the case was about can be let go."""
    concerns = draft.payment.concerns
    concern = next((c for c in concerns if c.case_id == resolution.case_id), None)
    if concern is None or concern.resolved:
        raise illegal("This case is resolved already.")
    draft.update(concerns=tuple(replace(c, resolved=True) if c is concern else c for c in concerns))
    draft.record(resolution)
    if resolution.paid_elsewhere:
        debts.record_paid_elsewhere(draft, concern.subject)
    if concern.kind is CaseKind.OVERDUE:
        _wait_again(draft, concern)
    watching.look_now(draft)


def _wait_again(draft: Draft, concern: Concern) -> None:
    """What was overdue is still unfinished, so it gets a new deadline, and then a new case."""
    payment, policy = draft.payment, draft.policy
    child = payment.child(concern.subject)
    patience = policy.pending_timeout if payment.refund(child.id) else policy.dispute_timeout
    draft.keep(replace(child, overdue_at=draft.now + patience))
    draft.update(concerns=tuple(c for c in payment.concerns if c.case_id != concern.case_id))
