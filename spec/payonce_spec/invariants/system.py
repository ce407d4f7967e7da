"""A whole merchant, once the faults have stopped and every line has been reconciled."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant

# A sound provider and a sound service leave no case of these kinds open.
DISAGREEMENTS = frozenset(
    {"settlement_mismatch", "missing_at_provider", "stray_charge", "amount_mismatch"}
    | {"contradiction", "stuck_operation", "overdue", "unverified_event"}
)


@dataclass(frozen=True, slots=True)
class Accounts:
    """The balances of a merchant in one currency, or of one payment, by each side's own books."""

    holder: str
    ours: Mapping[str, int]
    theirs: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Close:
    # Payments, refunds and disputes that have no outcome.
    unfinished_ids: tuple[str, ...]
    open_case_kinds: frozenset[str]
    # Payouts that the provider shows as paid, and those of ours that are reconciled.
    paid_payouts: int
    reconciled_payouts: int


@dataclass(frozen=True, slots=True)
class Audited:
    findings: tuple[object, ...]


@invariant(Accounts, when=lambda accounts: accounts.ours or accounts.theirs)
def every_account_agrees_with_the_provider(accounts: Accounts) -> bool:
    """Each account, and each payment, holds what the provider's own books say that it does."""
    return Counter(accounts.ours) == Counter(accounts.theirs)


@invariant(Close, when=lambda close: True)
def the_day_closes(close: Close) -> bool:
    """Everything has an outcome, each paid payout is reconciled, and no disagreement is left."""
    is_settled = not close.unfinished_ids and not close.open_case_kinds & DISAGREEMENTS
    return is_settled and close.paid_payouts == close.reconciled_payouts


@invariant(Audited, when=lambda audited: True)
def the_audit_is_clean(audited: Audited) -> bool:
    """`payonce audit` finds nothing."""
    return not audited.findings
