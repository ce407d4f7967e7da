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
from payonce_model.core.records import evolve
from payonce_model.lifecycles.refund import FAILED, PENDING, RETURNED, SUCCEEDED
from payonce_model.payments import fencing, operations, refunds
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import CaseRef, Payment, Refund, Stop

_KIND = CaseKind.FAILED_FOR_NOW


def hear(editor: PaymentEditor, seen: FailedForNow) -> Outcome:
    payment, failed_at = editor.payment, seen.occurred_at or editor.now
    refund = _refund_named(payment, seen.subject)
    if refund and refund.state in (FAILED, RETURNED):
        return Outcome.NO_OP
    if dict(payment.successes).get(seen.subject, 0) > failed_at:
        return Outcome.IGNORED_OUT_OF_ORDER
    if case := payment.case(_KIND, seen.subject):
        # If it has failed again, a repair of the first failure must not close the case.
        latest = evolve(case, failed_at=max(failed_at, case.failed_at or 0))
        editor.update(cases=tuple(latest if each is case else each for each in payment.cases))
        return Outcome.NO_OP
    then = "is owed to the customer" if seen.provider_refund_id else "was never paid"
    summary = (
        f"The provider says that {seen}. It often tries again by itself, and this case then "
        f"closes. Resolve it only once the provider has given up: the money then {then}."
    )
    editor.open_case(_KIND, seen.subject, summary, failed_at=failed_at)
    return Outcome.CONFLICT


def notice_repair(editor: PaymentEditor, seen: Observation) -> None:
    """Webhooks come in any order, so only a success dated after the failure is a repair."""
    has_worked = seen.is_captured if isinstance(seen, ChargeSeen) else seen.status is SUCCEEDED
    worked_at = (seen.occurred_at or 0) if has_worked else 0
    successes = dict(editor.payment.successes)
    if worked_at > successes.get(seen.subject, 0) and not editor.policy.traits.can_look_up:
        editor.update(successes=tuple((successes | {seen.subject: worked_at}).items()))
    case = editor.payment.case(_KIND, seen.subject)
    if case is None:
        return
    is_repaired = worked_at > (case.failed_at or 0)
    if isinstance(seen, RefundSeen) and case.resolved:
        if is_repaired:
            summary = (
                f"The provider says that {seen}, though a person had said that its failure was "
                "final. If it was reissued or paid another way, the customer has had it twice."
            )
            editor.open_case(CaseKind.CONTRADICTION, seen.subject, summary)
    elif is_repaired or seen.status in (FAILED, RETURNED):
        editor.close_case(_KIND, seen.subject, f"The provider says that {seen}.")


def is_capture_in_doubt(payment: Payment) -> bool:
    case = payment.case(_KIND, payment.provider_charge_id or "")
    return case is not None and not case.resolved


def make_final(editor: PaymentEditor, case: CaseRef) -> None:
    """A paid payment never goes back. Its settlement line takes the money off the books."""
    payment, because = editor.payment, "a person says that its failure is final"
    refund, capture = _refund_named(payment, case.subject), payment.operation(OperationKind.CAPTURE)
    if refund and refund.state in (PENDING, SUCCEEDED):
        assert payment.provider_charge_id
        named = payment.id, payment.provider_charge_id, case.subject, refund.id
        refunds.apply(editor, RefundSeen(*named, FAILED, refund.amount, refund.currency), because)
    elif capture and case.subject == payment.provider_charge_id:
        operations.settle(editor, capture.key)
        fencing.stop(editor, Stop("fail", "capture_failed"))


def _refund_named(payment: Payment, subject: str) -> Refund | None:
    return next((each for each in payment.refunds if each.provider_refund_id == subject), None)
