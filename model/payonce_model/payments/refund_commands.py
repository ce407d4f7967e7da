"""When a merchant may refund or reissue. The amount is reserved before it is sent."""

from dataclasses import replace

from payonce_model.effects import Refusal, RefusalCode, illegal
from payonce_model.lifecycles import PAYMENT
from payonce_model.lifecycles.refund import RETURNED
from payonce_model.money import Money
from payonce_model.payments import debts, operations, refunds
from payonce_model.payments.calls import OperationKind
from payonce_model.payments.draft import Draft
from payonce_model.payments.inputs import Reissue, RequestRefund
from payonce_model.payments.records import Payment, Refund, RefundOrigin

# A payment is loaded and written whole, so its size needs a bound.
MAX_REFUNDS = 500


def request(draft: Draft, command: RequestRefund) -> None:
    payment = draft.payment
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
    is_direct = payment.terms.owner_id is not None and not command.is_by_owner
    debt = max(0, debts.unreserved(payment)) if is_direct else 0
    if command.amount is None:
        amount += debt
    refund = refunds.new(draft, command.refund_id, amount, RefundOrigin.API)
    _send(draft, replace(refund, pays_debt=debt > 0))


def reissue(draft: Draft, command: Reissue) -> None:
    payment = draft.payment
    returned = payment.refund(command.returned_refund_id)
    if returned is None or returned.state is not RETURNED:
        raise illegal("Only a returned refund can be reissued.")
    if not (most := debts.not_replaced(payment, returned)):
        done = "paid elsewhere" if returned.paid_elsewhere else "reissued"
        raise illegal(f"This refund has been {done} already.")
    _check_can_send(payment)
    if (amount := min(most, debts.unreserved(payment))) <= 0:
        raise debts.nothing_owed()
    refund = refunds.new(draft, command.refund_id, amount, RefundOrigin.REISSUE)
    _send(draft, replace(refund, reissue_of=returned.id))


def _check_can_send(payment: Payment) -> None:
    if payment.amount_disputed:
        detail = "An open dispute holds this payment's money. Refund it once that is decided."
        raise Refusal(RefusalCode.PAYMENT_DISPUTED, detail)
    if len(payment.refunds) >= MAX_REFUNDS:
        raise Refusal(RefusalCode.TOO_MANY_REFUNDS, f"A payment has {MAX_REFUNDS} refunds at most.")


def _send(draft: Draft, refund: Refund) -> None:
    draft.add(refund, f"a refund of {Money(refund.amount, refund.currency)} was requested")
    operations.start(draft, OperationKind.REFUND, amount=refund.amount, refund_id=refund.id)
