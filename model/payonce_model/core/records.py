"""What all records have in common: ids, versions and an audit trail."""

from dataclasses import dataclass
from enum import StrEnum
from hashlib import blake2s
from typing import Any, ClassVar, TypeVar

from payonce_model.core.time import Instant
from payonce_model.lifecycles.lifecycle import Lifecycle


class AuditType(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    TRANSITION = "transition"
    TRANSITION_IGNORED = "transition_ignored"
    REQUESTED = "requested"
    ATTEMPT_STARTED = "attempt_started"
    ATTEMPT_NOT_PROCESSED = "attempt_not_processed"
    ATTEMPT_UNKNOWN = "attempt_unknown"
    OPERATION_ABANDONED = "operation_abandoned"
    LOOK_UP_FAILED = "look_up_failed"
    FENCE_STARTED = "fence_started"
    FAILED_OVER = "failed_over"
    RELEASE_STARTED = "release_started"
    RELEASE_ENDED = "release_ended"
    WEBHOOK_RECEIVED = "webhook_received"
    DOUBT_RAISED = "doubt_raised"
    DOUBT_CLEARED = "doubt_cleared"
    CASE_OPENED = "case_opened"
    CASE_RESOLVED = "case_resolved"


@dataclass(frozen=True)
class AuditEntry:
    type: AuditType
    object_id: str
    reason: str
    from_state: str | None = None
    to_state: str | None = None
    # Whose trail it is in. An entry about a refund is in its payment's.
    subject_id: str = ""


class Stored:
    """Anything that has a row of its own, which is loaded and written whole."""

    noun: ClassVar[str]
    id: str

    @classmethod
    def family(cls) -> type:
        """The kinds of one family share a table, and an id names only one of them."""
        return cls


@dataclass(frozen=True, kw_only=True)
class Record(Stored):
    """An id derived from a name, such as a SKU, is what keeps that name unique."""

    noun: ClassVar[str] = "record"
    lifecycle: ClassVar[Lifecycle[Any] | None] = None

    id: str
    state: str | None = None
    # The Draft sets these three. Each version has one event.
    version: int = 0
    created_at: Instant = 0
    updated_at: Instant = 0
    # When the scheduler next tells it that time has passed.
    due_at: Instant | None = None
    # Lists filter by these two.
    parent_id: str | None = None
    customer_id: str | None = None
    # The pool whose balance is shown with it.
    pool_id: str | None = None

    @classmethod
    def family(cls) -> type:
        return Record

    def is_due(self, now: Instant) -> bool:
        return self.due_at is not None and self.due_at <= now


def derived_id(prefix: str, *parts: object) -> str:
    """An id that depends on `parts` alone, so that deciding twice names the same object."""
    digest = blake2s("\0".join(map(str, parts)).encode(), digest_size=13)
    return f"{prefix}_{digest.hexdigest()}"


T = TypeVar("T")


def evolve(record: T, **fields: Any) -> T:
    """`dataclasses.replace`, at a tenth of the cost. It does not run `__post_init__`.

    A decision copies its records a dozen times, and `replace` would be most of its work. Records
    have no slots for this reason, and because they are then decoded five times as fast.
    """
    if not fields.keys() <= record.__dataclass_fields__.keys():  # type: ignore[attr-defined]
        raise TypeError(f"{type(record).__name__} lacks one of {sorted(fields)}")
    copy = object.__new__(type(record))
    object.__setattr__(copy, "__dict__", record.__dict__ | fields)
    return copy
