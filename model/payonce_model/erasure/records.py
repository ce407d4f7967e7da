"""One erasure of one customer."""

from dataclasses import dataclass

from payonce_model.core.provenance import Install
from payonce_model.core.records import Record, derived_id
from payonce_model.core.time import Instant
from payonce_model.payments.records import TOMBSTONE


@dataclass(frozen=True, kw_only=True)
class Erasure(Record):
    """Its `customer_id` says whose records are left, so that it can go on after a crash.

    That is the customer's own id at first, the tombstone while only a provider is waited for, and
    None once it is complete.
    """

    noun = "erasure"

    # Of the customer's newest record when it began. What is made later is a new customer's.
    last_position: int
    waiting_for: tuple[str, ...] = ()
    completed_at: Instant | None = None

    @property
    def tombstone(self) -> str:
        return TOMBSTONE + self.id.removeprefix("era_")

    @property
    def has_records_left(self) -> bool:
        return self.customer_id not in (None, self.tombstone)


def erasure_id(install: Install, customer_id: str, number: int) -> str:
    """An id can be used and erased many times. Two requests that race name the same erasure."""
    return derived_id("era", install.digest("erasure", customer_id), number)
