"""Each answer about an order, a subscription, a budget or a case, against what the manual says.

A prediction is made for each instant while a request ran, since any of them may have decided it.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant

# In place of True: the manual allows the refusal, and allows acceptance too.
MAYBE = "maybe"
OWED_TO_CUSTOMER = ("order_refund_failed", "refund_returned")


@dataclass(frozen=True, slots=True)
class Prediction:
    """With no `must` a request can be accepted, and with no `may` either it has to be."""

    must: frozenset[str] = frozenset()
    may: frozenset[str] = frozenset()

    @classmethod
    def of(cls, verdicts: Iterable[tuple[str, object]]) -> "Prediction":
        """Each verdict is a refusal's code, and whether its reason applies."""
        found = [(code, applies is MAYBE) for code, applies in verdicts if applies]
        return cls(
            frozenset(code for code, is_optional in found if not is_optional),
            frozenset(code for code, is_optional in found if is_optional),
        )


@dataclass(frozen=True, slots=True)
class Answered:
    request: str
    refusal: str | None
    predictions: tuple[Prediction, ...]


@dataclass(frozen=True, slots=True)
class Committed:
    """A request, with the prediction for the instant just before its commit."""

    request: str
    prediction: Prediction


def predict_resolution(
    kind: str, *, is_open: bool, paid_elsewhere: bool, has_pending_refund: bool
) -> Prediction:
    """The same for a case of a payment, an order, a renewal or nobody."""
    may_be_on_its_way = paid_elsewhere and kind == "refund_returned" and has_pending_refund
    return Prediction.of(
        [
            ("illegal_transition", not is_open),
            ("invalid_request", paid_elsewhere and kind not in OWED_TO_CUSTOMER),
            ("refund_exceeds_payment", may_be_on_its_way and MAYBE),
        ]
    )


@invariant(Answered, when=lambda answered: answered.refusal)
def a_refusal_has_a_reason(answered: Answered) -> bool:
    """A request is refused only for a reason that was true at some instant while it ran."""
    return any(answered.refusal in each.must | each.may for each in answered.predictions)


@invariant(Answered, when=lambda answered: not answered.refusal)
def an_acceptance_has_no_obstacle(answered: Answered) -> bool:
    """A request is accepted only if nothing stood in its way at some instant while it ran."""
    return any(not each.must for each in answered.predictions)


@invariant(Committed, when=lambda committed: True)
def a_request_is_right_when_it_commits(committed: Committed) -> bool:
    """Whatever a checkout or a change to a subscription checked is still true at its commit."""
    return not committed.prediction.must
