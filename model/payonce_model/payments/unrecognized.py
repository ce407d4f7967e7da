"""Word from the provider that its adapter cannot translate.

It is not guessed at: nothing moves, a person is told, and look-ups go on until it makes sense.
"""

from payonce_model.effects import CaseKind
from payonce_model.payments.draft import Draft
from payonce_model.payments.observations import Observation, Report, Unrecognized


def report(draft: Draft, seen: Unrecognized) -> None:
    if seen.payment_id not in (None, draft.payment.id):
        return
    summary = f"The provider says that {seen}, and payonce does not know what that means."
    draft.open_case(CaseKind.UNKNOWN_STATUS, seen.subject, summary)


def sift(draft: Draft, listing: tuple[Report, ...]) -> tuple[Observation, ...]:
    """What makes sense in a listing. A reply or a webhook may be too old to close a case."""
    for seen in listing:
        if isinstance(seen, Unrecognized):
            report(draft, seen)
        elif draft.payment.concern(CaseKind.UNKNOWN_STATUS, seen.subject):
            draft.close_case(CaseKind.UNKNOWN_STATUS, seen.subject, f"A look-up shows that {seen}.")
    return tuple(seen for seen in listing if isinstance(seen, Observation))
