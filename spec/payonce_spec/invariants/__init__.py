"""Named invariants over plain records. Nothing here imports the model, so it cannot agree with
the model by sharing a mistake.

The stateful machines, the exhaustive search and `payonce audit` each build the records that they
can observe, and pass them to `check`.
"""

from payonce_spec.invariants import (
    answers,
    books,
    budgets,
    clients,
    decisions,
    journal,
    links,
    locks,
    merchants,
    money,
    obligations,
    orders,
    outbox,
    pools,
    progress,
    repayments,
    responses,
    risk,
    settlement,
    subscriptions,
    system,
)
from payonce_spec.invariants.checking import Invariant, Violation, defined_in

PAYMENT_INVARIANTS = defined_in(
    money, progress, obligations, books, journal, clients, responses, risk, merchants, outbox
)
COMMERCE_INVARIANTS = defined_in(pools, orders)
REPAYMENT_INVARIANTS = defined_in(repayments)
INVARIANTS = (
    PAYMENT_INVARIANTS
    + COMMERCE_INVARIANTS
    + REPAYMENT_INVARIANTS
    + defined_in(decisions, links, subscriptions, budgets, settlement, locks, answers, system)
)

__all__ = [
    "COMMERCE_INVARIANTS",
    "INVARIANTS",
    "PAYMENT_INVARIANTS",
    "REPAYMENT_INVARIANTS",
    "Invariant",
    "Violation",
    "broken_by",
    "check",
]

_BY_SUBJECT = {
    subject: [invariant for invariant in INVARIANTS if invariant.subject is subject]
    for subject in {invariant.subject for invariant in INVARIANTS}
}


def broken_by(subject: object, premises_met: set[str] | None = None) -> list[Invariant]:
    """The names of those whose premise holds are added to `premises_met`."""
    relevant = [inv for inv in _BY_SUBJECT[type(subject)] if inv.premise(subject)]
    if premises_met is not None:
        premises_met.update(invariant.name for invariant in relevant)
    return [invariant for invariant in relevant if not invariant.holds(subject)]


def check(subject: object, premises_met: set[str] | None = None) -> None:
    if broken := broken_by(subject, premises_met):
        raise Violation(broken[0], subject)
