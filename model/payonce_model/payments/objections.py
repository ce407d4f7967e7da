from dataclasses import dataclass

from payonce_model.effects import CaseKind
from payonce_model.money import Money


@dataclass(frozen=True, slots=True)
class Objection:
    """Why an observation cannot be true of the payment as we hold it."""

    kind: CaseKind
    reason: str
    # What the observation says came in and went out, where the books hold none of it yet.
    received: int = 0
    returned: int = 0


def other_amount(expected: Money, received: int = 0, returned: int = 0) -> Objection:
    return Objection(CaseKind.AMOUNT_MISMATCH, f"we hold {expected}", received, returned)
