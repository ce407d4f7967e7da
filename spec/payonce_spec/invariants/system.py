"""A whole merchant, across restores, and once the faults have stopped and all is reconciled.

A restore abandons one timeline of the database and begins another. The provider has only one.
"""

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


@dataclass(frozen=True, slots=True)
class Timelines:
    """A purchase, order or period whose payment was lost, with its charges in every timeline."""

    purpose: str
    charges: int


@dataclass(frozen=True, slots=True)
class Announced:
    """A new event, and its object's highest version in any abandoned timeline, or 0."""

    object_id: str
    version: int
    highest_lost: int


@dataclass(frozen=True, slots=True)
class Restored:
    """A merchant that nobody has told of a restore, once it has caught up."""

    is_marked: bool
    lost_charge_ids: frozenset[str]
    state: str


@dataclass(frozen=True, slots=True)
class Hold:
    """What was newly begun during one: scheduled renewals, and checkouts that draw on a wallet."""

    renewal_payment_ids: tuple[str, ...] = ()
    spending_keys: tuple[str, ...] = ()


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


@invariant(Timelines, when=lambda timelines: timelines.charges)
def one_charge_across_timelines(timelines: Timelines) -> bool:
    """A key, an order or a period is charged once, however often the database goes back."""
    return timelines.charges == 1


@invariant(Announced, when=lambda announced: announced.highest_lost)
def versions_rise_across_timelines(announced: Announced) -> bool:
    """Once a restore is known, an object's new versions are above all that were lost."""
    return announced.version > announced.highest_lost


@invariant(Restored, when=lambda restored: restored.is_marked or restored.lost_charge_ids)
def a_restore_is_noticed(restored: Restored) -> bool:
    """A marked copy, or one that lacks a payment that took money, begins a hold unasked."""
    return restored.state == "held"


@invariant(Hold, when=lambda hold: True)
def a_hold_bills_and_spends_nothing(hold: Hold) -> bool:
    """From a restore until a person resumes, no renewal is charged unasked and no wallet pays."""
    return not hold.renewal_payment_ids and not hold.spending_keys
