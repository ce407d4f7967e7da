"""One event on its way to one endpoint."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from sqlalchemy import ColumnElement, Update, bindparam, exists, null, select, update

from payonce.clock import to_datetime
from payonce.database.port import Database, Row, Statement, Write, inserting
from payonce.store.endpoints import BusyEndpoint
from payonce.store.paging import Window, matching, read_page, read_row, view_row
from payonce.store.tables import deliveries, endpoints, events
from payonce.views import Page
from payonce_model.instants import Instant

# Not a `transitions` machine: it is a flag that is set once, since a resend is a new delivery, and
# it is set by a conditional UPDATE, with no loaded record for a machine to decide on.
DeliveryState = Literal["pending", "succeeded", "failed"]
DeliveryError = Literal[
    "bad_status",
    "timeout",
    "connection_failed",
    "tls_failed",
    "name_not_resolved",
    "not_allowed",
    "endpoint_deleted",
]


class DeliveryView(Struct):
    id: str
    endpoint_id: str
    event_id: str
    state: DeliveryState
    attempts: int
    last_attempt_at: datetime | None
    last_status: int | None
    last_error: DeliveryError | None
    next_attempt_at: datetime | None
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Attempt:
    delivery_id: str
    event_id: str
    number: int


@dataclass(frozen=True, slots=True)
class Result:
    status: int | None
    error: DeliveryError | None


_INSERT = Statement(inserting(deliveries, "last_attempt_at", "last_status", "last_error"))
_FINISH = Statement(
    update(deliveries)
    .where(
        deliveries.c.merchant_id == bindparam("merchant"),
        deliveries.c.id == bindparam("this_id"),
        # A worker that outlived its claim must not overwrite the next attempt's result.
        deliveries.c.attempts == bindparam("attempt"),
        deliveries.c.state == "pending",
    )
    .values({name: bindparam(name) for name in ("state", "due_at", "last_status", "last_error")})
)


def _update_earliest(condition: ColumnElement[bool]) -> Update:
    ours = deliveries.c.merchant_id == bindparam("merchant")
    earliest = (
        select(deliveries.c.id)
        .where(ours, deliveries.c.endpoint_id == bindparam("endpoint"), condition)
        .order_by(deliveries.c.due_at, deliveries.c.position)
        .limit(bindparam("limit"))
        .with_for_update(skip_locked=True)
    )
    return update(deliveries).where(ours, deliveries.c.id.in_(earliest))


_IS_ENABLED = exists().where(
    *matching(
        endpoints, merchant_id=bindparam("merchant"), id=bindparam("endpoint"), state="enabled"
    )
)
_CLAIM = Statement(
    _update_earliest(deliveries.c.due_at <= bindparam("now"))
    .where(_IS_ENABLED)
    .values(
        due_at=bindparam("until"),
        attempts=deliveries.c.attempts + 1,
        last_attempt_at=bindparam("now"),
    )
    .returning(deliveries.c.id, deliveries.c.event_id, deliveries.c.attempts)
)
_ABANDON = Statement(
    _update_earliest(deliveries.c.due_at.is_not(None))
    .values(state="failed", due_at=null(), last_status=null(), last_error="endpoint_deleted")
    .returning(deliveries.c.id)
)


def queueing(merchant_id: str, id: str, endpoint_id: str, event_id: str, now: Instant) -> Write:
    return _INSERT, {
        "merchant_id": merchant_id,
        "id": id,
        "endpoint_id": endpoint_id,
        "event_id": event_id,
        "state": "pending",
        "attempts": 0,
        "due_at": now,
        "created_at": now,
    }


def finishing(
    merchant_id: str, attempt: Attempt, result: Result, retry_at: Instant | None
) -> Write:
    ending = "failed" if result.error else "succeeded"
    return _FINISH, {
        "merchant": merchant_id,
        "this_id": attempt.delivery_id,
        "attempt": attempt.number,
        "state": ending if retry_at is None else "pending",
        "due_at": retry_at,
        "last_status": result.status,
        "last_error": result.error,
    }


async def unseen_events(database: Database, endpoint: BusyEndpoint, limit: int) -> Sequence[Row]:
    """The `id`, `type` and `position` of each. None can still appear between them."""
    horizon, position = await database.horizon(endpoint.merchant_id), events.c.position
    return await database.query(
        select(events.c.id, events.c.type, position)
        .where(events.c.merchant_id == endpoint.merchant_id)
        .where(position > endpoint.feed_position, position <= horizon)
        .order_by(position)
        .limit(limit)
    )


async def claim_due(
    database: Database, endpoint: BusyEndpoint, now: Instant, until: Instant, limit: int
) -> list[Attempt]:
    """Count an attempt before it is made. If nobody reports on it, it is due again at `until`."""
    values = _naming(endpoint, limit) | {"now": now, "until": until}
    rows = await database.change(_CLAIM, values)
    return [Attempt(row["id"], row["event_id"], row["attempts"]) for row in rows]


async def abandon(database: Database, endpoint: BusyEndpoint, limit: int) -> None:
    await database.change(_ABANDON, _naming(endpoint, limit))


def _naming(endpoint: BusyEndpoint, limit: int) -> dict[str, object]:
    return {"merchant": endpoint.merchant_id, "endpoint": endpoint.view.id, "limit": limit}


async def find_delivery(
    database: Database, merchant_id: str, delivery_id: str
) -> DeliveryView | None:
    row = await read_row(database, deliveries, merchant_id, delivery_id)
    return None if row is None else _view(row)


async def list_deliveries(
    database: Database, merchant_id: str, window: Window, **wanted: Any
) -> Page[DeliveryView]:
    conditions = matching(deliveries, **wanted)
    return await read_page(database, deliveries, merchant_id, conditions, window, _view)


def _view(row: Row) -> DeliveryView:
    due_at = None if row["due_at"] is None else to_datetime(row["due_at"])
    return view_row(row, DeliveryView, next_attempt_at=due_at)
