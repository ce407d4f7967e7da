"""Word from the provider that its adapter cannot translate.

It is not guessed at: nothing moves, a person is told, and look-ups go on until it makes sense.
"""

from payonce_model.effects import CaseKind
from payonce_model.payments import operations
from payonce_model.payments.draft import Draft
from payonce_model.payments.observations import Observation, Report, Unrecognized
from payonce_model.payments.records import Operation, Phase


def report(draft: Draft, seen: Unrecognized) -> None:
    if seen.payment_id not in (None, draft.payment.id):
        return
    summary = f"The provider says that {seen}, and payonce does not know what that means."
    draft.open_case(CaseKind.UNKNOWN_STATUS, seen.subject, summary)


def hold_back(draft: Draft, operation: Operation) -> None:
    """It may be under way, so it is neither sent again nor fenced while a person has a look."""
    due_at = draft.now + draft.policy.pending_timeout
    operations.amend(draft, operation, unknown=True, phase=Phase.WAITING, due_at=due_at)


def _carry_on(draft: Draft, seen: Observation) -> None:
    draft.close_case(CaseKind.UNKNOWN_STATUS, seen.subject, f"A look-up shows that {seen}.")
    for operation in draft.payment.operations:
        if operation.phase is Phase.WAITING and operation.unknown:
            operations.amend(draft, operation, due_at=draft.now + draft.policy.first_look_up)


def sift(draft: Draft, listing: tuple[Report, ...]) -> tuple[Observation, ...]:
    """What makes sense in a listing. A reply or a webhook may be too old to close a case."""
    for seen in listing:
        if isinstance(seen, Unrecognized):
            report(draft, seen)
        elif draft.payment.concern(CaseKind.UNKNOWN_STATUS, seen.subject):
            _carry_on(draft, seen)
    return tuple(seen for seen in listing if isinstance(seen, Observation))
