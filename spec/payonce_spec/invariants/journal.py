"""What a payment's events and audit trail tell, beside what its commits did."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from payonce_spec.invariants.checking import invariant

View = Mapping[str, Any]

_GIVEN = (
    *("id", "payment_id", "currency", "customer_id", "reference", "description", "metadata"),
    *("capture", "origin", "reissue_of", "reason", "livemode", "created_at"),
)
# Each is null until the provider has said it.
_LEARNED = ("provider_refund_id", "provider_dispute_id", "settlement_id", "saved_method_id")


@dataclass(frozen=True, slots=True)
class Version:
    """An object in one of its events."""

    data: View
    previous: View | None
    # In milliseconds.
    committed_at: int
    created_at: int
    updated_at: int


@dataclass(frozen=True, slots=True)
class Current:
    """A payment, refund or dispute after a commit: as its route shows it, and its latest event."""

    shown: View
    announced: View


@dataclass(frozen=True, slots=True)
class Ignored:
    """A `transition_ignored` entry."""

    from_state: str | None
    # Those that its object was in during that commit.
    states: frozenset[str]


@dataclass(frozen=True, slots=True)
class Unexplained:
    """A payment after a commit, by the provider's ids."""

    in_suspense: frozenset[str]
    with_a_case: frozenset[str]


@invariant(Version, when=lambda version: True)
def an_event_has_the_time_of_its_change(version: Version) -> bool:
    """An object's `updated_at` is the time of its latest event, and `created_at` of its first."""
    is_made_now = version.previous is not None or version.created_at == version.committed_at
    return is_made_now and version.updated_at == version.committed_at


@invariant(Version, when=lambda version: version.previous)
def what_was_given_never_changes(version: Version) -> bool:
    """What an object was made with stays the same, and so does each id that it has learned."""
    before, after = version.previous or {}, version.data
    kept = (*_GIVEN, *(name for name in _LEARNED if before.get(name)))
    return all(after.get(name) == before.get(name) for name in kept)


@invariant(Current, when=lambda current: True)
def nothing_changes_without_an_event(current: Current) -> bool:
    """After each commit a payment, refund or dispute reads just as its latest event shows it."""
    return current.shown == current.announced


@invariant(Ignored, when=lambda ignored: True)
def old_news_is_audited_with_its_state(ignored: Ignored) -> bool:
    """The audit entry for a report that is ignored names the state that its object was in."""
    return ignored.from_state in ignored.states


@invariant(Unexplained, when=lambda unexplained: unexplained.in_suspense)
def money_in_suspense_has_had_a_case(unexplained: Unexplained) -> bool:
    """Money goes to `suspense` only with a case about the object that moved it."""
    return unexplained.in_suspense <= unexplained.with_a_case
