"""Merchants cannot see or change each other.

Keys, references and customers need no invariant here. Each merchant is judged by an oracle that
knows nothing of the other, while both use the same names.
"""

from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant
from payonce_spec.invariants.clients import Told


@dataclass(frozen=True, slots=True)
class Commit:
    # Whoever sent its request or webhook, is named in its rows, or owns a payment that it writes.
    merchants: frozenset[str]


@dataclass(frozen=True, slots=True)
class ForeignRequest:
    """A read or a command that names another merchant's object."""

    request: str
    told: Told


@dataclass(frozen=True, slots=True)
class ForeignWebhook:
    """An event at one merchant's address, about another merchant's payment."""

    has_own_signature: bool
    told: Told


@dataclass(frozen=True, slots=True)
class Listing:
    request: str
    listed: tuple[object, ...]
    # What was committed for the merchant who asks, and passes the request's filters.
    committed: tuple[object, ...]


@invariant(Commit, when=lambda commit: True)
def a_commit_is_one_merchants(commit: Commit) -> bool:
    """Whatever is done for one merchant writes nothing of another's."""
    return len(commit.merchants) <= 1


@invariant(ForeignRequest, when=lambda request: True)
def a_foreign_object_is_not_found(request: ForeignRequest) -> bool:
    """Reading another merchant's object is a 404, and so is any command about it."""
    return (request.told.status, request.told.code) == (404, "not_found")


@invariant(ForeignWebhook, when=lambda webhook: True)
def a_webhook_finds_no_foreign_payment(webhook: ForeignWebhook) -> bool:
    """An event finds no other merchant's payment, by its id or its charge's, and is refused
    under another merchant's signature."""
    if not webhook.has_own_signature:
        return webhook.told.status == 401
    return webhook.told.code == "unknown_payment"


@invariant(Listing, when=lambda listing: listing.listed or listing.committed)
def a_list_is_what_was_committed(listing: Listing) -> bool:
    """A list has all that was committed for its merchant, as it now stands, and nothing else."""
    return listing.listed == listing.committed
