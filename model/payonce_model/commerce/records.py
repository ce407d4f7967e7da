"""What all commerce records have in common."""

from dataclasses import dataclass
from typing import Any, ClassVar

from payonce_model.instants import Instant
from payonce_model.lifecycles.lifecycle import Lifecycle


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """An id derived from a name, such as a SKU, is what keeps that name unique."""

    noun: ClassVar[str] = "record"
    lifecycle: ClassVar[Lifecycle[Any] | None] = None

    id: str
    state: str | None = None
    # The Draft sets these three. Each version has one event.
    version: int = 0
    created_at: Instant = 0
    updated_at: Instant = 0
    # When the recovery worker next tells it that time has passed.
    due_at: Instant | None = None
    # Lists filter by these two.
    parent_id: str | None = None
    customer_id: str | None = None
    # The pool whose balance is shown with it.
    pool_id: str | None = None

    def is_due(self, now: Instant) -> bool:
        return self.due_at is not None and self.due_at <= now


class NotFound(Exception):
    def __init__(self, noun: str) -> None:
        self.noun = noun


class Invalid(Exception):
    """A request that is wrong in itself, though it took the records to see that."""
