"""What a merchant can ask of an existing payment, and when it is refused."""

from payonce_model.core.calls import OperationKind
from payonce_model.core.cases import CaseKind, Resolution
from payonce_model.core.money import Money
from payonce_model.core.records import AuditType, evolve
from payonce_model.core.refusals import Invalid, Refusal, RefusalCode, illegal
from payonce_model.lifecycles import PAYMENT
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.lifecycles.refund import RETURNED
from payonce_model.payments import debts, failover, failures, fencing, operations, polling, refunds
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.inputs import Reissue, RequestRefund
from payonce_model.payments.records import CaseRef, Payment, Refund, RefundOrigin, Stop


def _cannot_be(payment: Payment, participle: str) -> Refusal:
    status = f"is {payment.state}"
    if payment.pending_action:
        status += f", with a {payment.pending_action} under way,"
    detail = f"A payment that {status} cannot be {participle}."
    return illegal(detail)


def confirm(editor: PaymentEditor, action_result: str | None) -> None:
    payment = editor.payment
    if payment.stop:
        raise _cannot_be(payment, "confirmed")
    if PAYMENT.allows("resume", payment.state):
        if not action_result and not editor.policy.traits.can_look_up:
            raise Invalid("Its provider needs what the browser brought back - at `$.action_result`")
        reason = "the customer is back from 3-D Secure"
        editor.fire("resume", reason, next_action=None, awaits_return=False)
        operations.start(editor, OperationKind.CONFIRM, action_result=action_result)
    elif payment.awaits_return:
        # The webhook usually beats the browser, and the merchant did nothing wrong.
        editor.note(AuditType.REQUESTED, "confirm, after the provider had reported the result")
        editor.update(awaits_return=False)
    elif not payment.operation(OperationKind.CONFIRM):
        raise _cannot_be(payment, "confirmed")


def capture(editor: PaymentEditor, amount: int | None) -> None:
    payment = editor.payment
    if payment.state is not PaymentState.AUTHORIZED or payment.pending_action:
        raise _cannot_be(payment, "captured")
    amount = payment.amount if amount is None else amount
    if not 0 < amount <= payment.amount:
        detail = f"{Money(payment.amount, payment.currency)} was authorized."
        raise Refusal(RefusalCode.CAPTURE_EXCEEDS_AUTHORIZATION, detail)
    editor.note(AuditType.REQUESTED, f"capture {Money(amount, payment.currency)}")
    editor.update(failure_reason=None)
    operations.start(editor, OperationKind.CAPTURE, amount=amount)


def cancel(editor: PaymentEditor, reason: str) -> None:
    if not PAYMENT.allows("cancel", editor.payment.state):
        raise _cannot_be(editor.payment, "canceled")
    editor.note(AuditType.REQUESTED, "cancel")
    failover.rule_out(editor)
    fencing.stop(editor, Stop("cancel", reason))


def sync(editor: PaymentEditor) -> None:
    editor.note(AuditType.REQUESTED, "sync")
    polling.look_now(editor)


def resolve(editor: PaymentEditor, resolution: Resolution) -> None:
    """Frees nothing by itself: `polling` decides when what the case was about can be let go."""
    cases = editor.payment.cases
    case = next((c for c in cases if c.case_id == resolution.case_id), None)
    if case is None or case.resolved:
        raise illegal("This case is resolved already.")
    editor.update(cases=tuple(evolve(c, resolved=True) if c is case else c for c in cases))
    editor.record(resolution)
    if resolution.paid_elsewhere:
        debts.record_paid_elsewhere(editor, case.subject)
    if case.kind is CaseKind.OVERDUE:
        _wait_again(editor, case)
    if case.kind is CaseKind.FAILED_FOR_NOW:
        failures.make_final(editor, case)
    polling.look_now(editor)


def _wait_again(editor: PaymentEditor, case: CaseRef) -> None:
    """What was overdue is still unfinished, so it gets a new deadline, and then a new case."""
    payment, policy = editor.payment, editor.policy
    child = payment.child(case.subject)
    patience = policy.pending_timeout if payment.refund(child.id) else policy.dispute_timeout
    editor.keep(evolve(child, overdue_at=editor.now + patience))
    editor.update(cases=tuple(c for c in payment.cases if c.case_id != case.case_id))


# When a merchant may refund or reissue. The amount is reserved before it is sent.


# A payment is loaded and written whole, so its size needs a bound.
MAX_REFUNDS = 500


def request_refund(editor: PaymentEditor, command: RequestRefund) -> None:
    payment = editor.payment
    if command.is_by_owner:
        # If a restore loses the return, its request is simply made again: the order counts this.
        editor.draft.cause = None
    # A refunded payment has a state that forbids "the rest", and an amount that forbids any sum.
    can_refund = PAYMENT.allows("refund_all", payment.state)
    if not (can_refund if command.amount is None else payment.is_paid):
        detail = f"A payment that is {payment.state} cannot be refunded."
        raise illegal(detail)
    _check_can_send(payment)
    left = payment.amount_refundable
    amount = left if command.amount is None else command.amount
    if not 0 < amount <= left:
        detail = f"{Money(left, payment.currency)} is left to refund, counting pending refunds."
        raise Refusal(RefusalCode.REFUND_EXCEEDS_PAYMENT, detail)
    # An order or renewal counts a direct refund towards what it owes, so its payment must too.
    is_direct = payment.params.owner_id is not None and not command.is_by_owner
    debt = max(0, debts.unreserved(payment)) if is_direct else 0
    if command.amount is None:
        amount += debt
    refund = refunds.new(editor, command.refund_id, amount, RefundOrigin.API)
    _send(editor, evolve(refund, pays_debt=debt > 0, reason=command.reason))


def reissue(editor: PaymentEditor, command: Reissue) -> None:
    payment = editor.payment
    returned = payment.refund(command.returned_refund_id)
    if returned is None or returned.state is not RETURNED:
        raise illegal("Only a returned refund can be reissued.")
    if not (most := debts.not_replaced(payment, returned)):
        done = "paid elsewhere" if returned.paid_elsewhere else "reissued"
        raise illegal(f"This refund has been {done} already.")
    _check_can_send(payment)
    if (amount := min(most, debts.unreserved(payment))) <= 0:
        raise debts.nothing_owed()
    refund = refunds.new(editor, command.refund_id, amount, RefundOrigin.REISSUE)
    _send(editor, evolve(refund, reissue_of=returned.id, reason=returned.reason))


def _check_can_send(payment: Payment) -> None:
    if payment.amount_disputed:
        detail = "An open dispute holds this payment's money. Refund it once that is decided."
        raise Refusal(RefusalCode.PAYMENT_DISPUTED, detail)
    if failures.is_capture_in_doubt(payment):
        raise illegal("Its capture has failed for now, so there may be nothing to give back.")
    if len(payment.refunds) >= MAX_REFUNDS:
        raise Refusal(RefusalCode.TOO_MANY_REFUNDS, f"A payment has {MAX_REFUNDS} refunds at most.")


def _send(editor: PaymentEditor, refund: Refund) -> None:
    if editor.payment.refund(refund.id):
        raise illegal(f"{refund.id} has been made already.")
    editor.add(refund, f"a refund of {Money(refund.amount, refund.currency)} was requested")
    operations.start(editor, OperationKind.REFUND, amount=refund.amount, refund_id=refund.id)
