"""Word from the provider that its adapter cannot translate.

It is not guessed at: nothing moves, a person is told, and look-ups go on until it makes sense.
"""

from payonce_model.core.calls import Observation, Report, Unrecognized
from payonce_model.core.cases import CaseKind
from payonce_model.lifecycles.provider_call import Phase
from payonce_model.payments import operations
from payonce_model.payments.editor import PaymentEditor
from payonce_model.payments.records import Operation, Payment


def report(editor: PaymentEditor, seen: Unrecognized) -> None:
    if seen.payment_id not in (None, editor.payment.id):
        return
    case = editor.payment.case(CaseKind.UNKNOWN_STATUS, seen.subject)
    if case and case.resolved and _awaits_write_off(editor.payment):
        # No listing is complete, so the call would wait for ever with no case open.
        editor.update(cases=tuple(each for each in editor.payment.cases if each is not case))
    summary = f"The provider says that {seen}, and payonce does not know what that means."
    editor.open_case(CaseKind.UNKNOWN_STATUS, seen.subject, summary)


def _awaits_write_off(payment: Payment) -> bool:
    return any(case.resolved for case in payment.cases if case.kind is CaseKind.STUCK_OPERATION)


def hold_back(editor: PaymentEditor, operation: Operation) -> None:
    """It may be under way, so it is neither sent again nor fenced while a person has a look."""
    due_at = editor.now + editor.policy.pending_timeout
    operations.wait(editor, operations.amend(editor, operation, unknown=True), until=due_at)


def _carry_on(editor: PaymentEditor, seen: Observation) -> None:
    editor.close_case(CaseKind.UNKNOWN_STATUS, seen.subject, f"A look-up shows that {seen}.")
    for operation in editor.payment.operations:
        if operation.phase is Phase.WAITING and operation.unknown:
            operations.amend(editor, operation, due_at=editor.now + editor.policy.first_look_up)


def sift(editor: PaymentEditor, listing: tuple[Report, ...]) -> tuple[Observation, ...]:
    """What makes sense in a listing. A reply or a webhook may be too old to close a case."""
    for seen in listing:
        if isinstance(seen, Unrecognized):
            report(editor, seen)
        elif editor.payment.case(CaseKind.UNKNOWN_STATUS, seen.subject):
            _carry_on(editor, seen)
    return tuple(seen for seen in listing if isinstance(seen, Observation))
