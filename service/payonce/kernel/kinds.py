"""What the service needs to know about one kind of record."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import Struct

from payonce.clock import to_datetime
from payonce_model.core.draft import Draft, R
from payonce_model.core.pools import Balance
from payonce_model.core.records import Record
from payonce_model.payments.records import Payment

View = TypeVar("View", bound=Struct)


class RecordView(Struct):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime


@dataclass(frozen=True, slots=True)
class Kind(Generic[R]):
    record: type[R]
    view: Callable[[R, Balance], Struct]
    # Once `due_at` has passed. It must clear that, or set a later one.
    tick: Callable[[Draft, R], object] | None = None
    # In the commit of each visible change to a payment that it owns. It cannot command that
    # payment there: to do so it makes itself due.
    follow: Callable[[Draft, R, Payment], object] | None = None
    # In the commit of each change to it, for records that depend on it without its knowing.
    on_change: Callable[[Draft, R], object] | None = None
    # For a tick that calls no provider: nobody is shown the record while it is overdue.
    ticks_when_read: bool = False


def shaped(view: type[View], record: Record, **given: Any) -> View:
    """A view whose fields are the record's own, but for those given."""
    for name in view.__struct_fields__:
        value = given[name] if name in given else getattr(record, name)
        is_time = name.endswith("_at") and value is not None
        given[name] = to_datetime(value) if is_time else value
    return view(**given)
