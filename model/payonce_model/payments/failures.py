"""A capture or a refund that has failed, at a provider that may yet put that right by itself.

Sending the money again could then pay it twice. So nothing moves, and the amount stays reserved,
with a case. Later word from the provider closes it. A person who resolves it says that the failure
is final.
"""

from payonce_model.core.calls import (
    ChargeSeen,
    FailedForNow,
    Observation,
    OperationKind,
    Outcome,
    RefundSeen,
)
from payonce_model.core.cases import CaseKind
from payonce_model.lifecycles.refund import FAILED, PENDING, RETURNED, SUCCEEDED
from payonce_model.payments import fencing, operations, refunds
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import CaseRef, Payment, Refund, Stop

_KIND = CaseKind.FAILED_FOR_NOW


def hear(editor: PaymentEditor, seen: FailedForNow) -> Outcome:
    payment = editor.payment
    refund = _refund_named(payment, seen.subject)
    if payment.case(_KIND, seen.subject) or (refund and refund.state in (FAILED, RETURNED)):
        return Outcome.NO_OP
    then = "is owed to the customer" if seen.provider_refund_id else "was never paid"
    summary = (
        f"The provider says that {seen}. It often tries again by itself, and this case then "
        f"closes. Resolve it only once the provider has given up: the money then {then}."
    )
    editor.open_case(_KIND, seen.subject, summary, failed_at=seen.occurred_at or editor.now)
    return Outcome.CONFLICT


def notice_repair(editor: PaymentEditor, seen: Observation) -> None:
    """Webhooks come in any order, so only a success dated after the failure is a repair."""
    case = editor.payment.case(_KIND, seen.subject) if editor.payment.cases else None
    if case is None:
        return
    has_worked = seen.is_captured if isinstance(seen, ChargeSeen) else seen.status is SUCCEEDED
    is_repaired = has_worked and (seen.occurred_at or 0) > (case.failed_at or 0)
    if is_repaired or (isinstance(seen, RefundSeen) and seen.status in (FAILED, RETURNED)):
        editor.close_case(_KIND, seen.subject, f"The provider says that {seen}.")


def is_capture_in_doubt(payment: Payment) -> bool:
    case = payment.case(_KIND, payment.provider_charge_id or "")
    return case is not None and not case.resolved


def make_final(editor: PaymentEditor, case: CaseRef) -> None:
    """A paid payment never goes back. Its settlement line takes the money off the books."""
    payment, because = editor.payment, "a person says that its failure is final"
    refund = _refund_named(payment, case.subject)
    if refund and refund.state in (PENDING, SUCCEEDED):
        assert payment.provider_charge_id
        named = payment.id, payment.provider_charge_id, case.subject, refund.id
        refunds.apply(editor, RefundSeen(*named, FAILED, refund.amount, refund.currency), because)
    elif capture := payment.operation(OperationKind.CAPTURE):
        operations.settle(editor, capture.key)
        fencing.stop(editor, Stop("fail", "capture_failed"))


def _refund_named(payment: Payment, subject: str) -> Refund | None:
    return next((each for each in payment.refunds if each.provider_refund_id == subject), None)
