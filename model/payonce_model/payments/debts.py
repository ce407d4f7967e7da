"""What the customer is owed after a refund comes back from their bank.

Each such debt has an open case that states it. The debt ends when a refund or a chargeback pays
it, or when a person says that it was paid some other way. Resolving the case does not end it.
"""

from payonce_model.core.cases import CaseKind
from payonce_model.core.ledger import Movement
from payonce_model.core.money import Money
from payonce_model.core.records import AuditType, evolve
from payonce_model.core.refusals import Refusal, RefusalCode
from payonce_model.lifecycles.dispute import LOST
from payonce_model.lifecycles.refund import PENDING, RETURNED, SUCCEEDED
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import Payment, Refund, RefundOrigin


def _reissued(payment: Payment, refund: Refund, *states: str) -> int:
    return sum(r.amount for r in payment.refunds if r.reissue_of == refund.id and r.state in states)


def not_replaced(payment: Payment, refund: Refund) -> int:
    """The most that can still be sent in place of this returned refund."""
    reissued = _reissued(payment, refund, PENDING, SUCCEEDED, RETURNED)
    return refund.amount - refund.paid_elsewhere - reissued


def unreserved(payment: Payment) -> int:
    """What is owed and is not on its way. Nothing that the customer has charged back is."""
    on_its_way = sum(r.amount for r in payment.refunds if r.state is PENDING and r.repays_first)
    return min(
        payment.amount_outstanding - on_its_way,
        payment.amount_kept - payment.amount_reserved(*RefundOrigin),
    )


def count_earlier_chargebacks(editor: PaymentEditor, returned: Refund) -> None:
    """A refund has come back. Disputes that were lost since it was made have paid it already.

    One that was lost before it has not: the merchant chose to refund on top of that.
    """
    place, left = [each.id for each in editor.payment.refunds].index(returned.id), returned.amount
    for dispute in editor.payment.disputes:
        if dispute.state is LOST and place < dispute.earlier_refunds:
            part = min(left, dispute.amount - dispute.debt_paid, editor.payment.amount_outstanding)
            editor.keep(evolve(dispute, debt_paid=dispute.debt_paid + part))
            left -= part


def nothing_owed() -> Refusal:
    detail = "Nothing is owed that is not already on its way, charged back or paid elsewhere."
    return Refusal(RefusalCode.REFUND_EXCEEDS_PAYMENT, detail)


def by_refund(payment: Payment) -> dict[str, int]:
    """What is owed for each returned refund. Money that names no refund pays the oldest debt."""
    returned = [refund for refund in payment.refunds if refund.state is RETURNED]
    left, owed = payment.debt, {}
    returned.sort(key=lambda refund: refund.updated_at)
    for refund in reversed(returned):
        most = not_replaced(payment, refund) + _reissued(payment, refund, PENDING)
        owed[refund.id] = min(left, most)
        left -= owed[refund.id]
    return owed


def unsent(payment: Payment) -> dict[str, int]:
    """The debts of `by_refund`, less what is on its way."""
    owed, most = by_refund(payment), unreserved(payment)
    left = {
        refund.id: min(most, owed[refund.id] - _reissued(payment, refund, PENDING))
        for refund in payment.refunds
        if refund.id in owed
    }
    return {refund_id: amount for refund_id, amount in left.items() if amount > 0}


def review(editor: PaymentEditor) -> None:
    """At the end of every decision. A case that was resolved, or is out of date, is replaced."""
    payment = editor.payment
    if not payment.refunds:
        return
    _clear_books(editor)
    for refund_id, owed in by_refund(payment).items():
        whole = payment.child(refund_id).amount
        if case := payment.case(CaseKind.REFUND_RETURNED, refund_id):
            if not case.resolved and owed == (case.amount or whole):
                continue
            editor.close_case(CaseKind.REFUND_RETURNED, refund_id, _closing_note(payment, owed))
        if owed:
            summary = (
                f"A refund came back from the bank, and {Money(owed, payment.currency)} is owed "
                "to the customer. Send it again on the payment's page, "
                f"or by POST /refunds/{refund_id}/reissue. "
                "If you have paid it another way, resolve this case as `paid_elsewhere`."
            )
            part = None if owed == whole else owed
            editor.open_case(CaseKind.REFUND_RETURNED, refund_id, summary, part)


def _clear_books(editor: PaymentEditor) -> None:
    """So that `refunds_owed` holds only what the customer must still be sent."""
    payment = editor.payment
    cleared = payment.amount_owed - payment.debt
    if more := cleared - payment.amount_cleared:
        movement = Movement.REFUND_OWED_AGAIN if more < 0 else Movement.REFUND_CLEARED
        editor.post(movement, Money(abs(more), payment.currency), payment.id)
        editor.update(amount_cleared=cleared)


def _closing_note(payment: Payment, owed: int) -> str:
    if owed:
        return f"{Money(owed, payment.currency)} is owed now, and a further case says so."
    if payment.amount_not_resent > payment.debt:
        return "The customer has it back through a chargeback. Do not pay it again."
    if payment.amount_outstanding:
        return "A later refund took its place. What is still owed has a case of its own."
    return "Nothing is owed any more."


def record_paid_elsewhere(editor: PaymentEditor, refund_id: str) -> None:
    refund, amount = editor.payment.refund(refund_id), unsent(editor.payment).get(refund_id)
    if not refund or not amount:
        raise nothing_owed()
    editor.keep(evolve(refund, paid_elsewhere=refund.paid_elsewhere + amount))
    _note(editor, amount)


def record_refunded_elsewhere(editor: PaymentEditor, amount: int) -> None:
    if not 0 < amount <= editor.payment.amount_refundable:
        raise nothing_owed()
    editor.update(refunded_elsewhere=editor.payment.refunded_elsewhere + amount)
    _note(editor, amount)


def _note(editor: PaymentEditor, amount: int) -> None:
    money = Money(amount, editor.payment.currency)
    editor.note(AuditType.UPDATED, f"{money} was paid back another way")
