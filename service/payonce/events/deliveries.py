"""One event on its way to one endpoint.

A worker holds a delivery by putting off its `due_at`. If the worker is never heard of again, the
delivery falls due by itself. That time is also the worker's token: once it has been changed, the
worker's report changes nothing.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from sqlalchemy import ColumnElement, Update, bindparam, exists, func, insert, null, select, update

from payonce.clock import to_datetime
from payonce.codec import to_text
from payonce.db.bulk import Given
from payonce.db.paging import Page, Window, matching, read_page, read_row, view_row
from payonce.db.port import Database, Row, Statement, Write
from payonce.db.schema import deliveries, endpoints
from payonce.events.endpoints import BusyEndpoint
from payonce_model.core.time import Duration, Instant
from payonce_model.lifecycles.delivery import DELIVERY, PENDING, DeliveryState

RECENT_DELIVERIES = 100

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


class Delivery(Struct, frozen=True, array_like=True):
    """One that is pending."""

    id: str
    due_at: Instant
    event_id: str
    attempts: int = 0


class Result(NamedTuple):
    status: int | None
    error: DeliveryError | None
    retry_after: Duration = 0


class Attempt(Struct, frozen=True):
    delivery: Delivery
    began_at: Instant
    result: Result
    state: DeliveryState
    retry_at: Instant | None


_GIVEN = Given()
_MERCHANT = bindparam("merchant", type_=deliveries.c.merchant_id.type)
_NEW = {
    "merchant_id": _MERCHANT,
    "position": func.next_position(_MERCHANT),
    "endpoint_id": bindparam("endpoint", type_=deliveries.c.endpoint_id.type),
    "state": bindparam("state", PENDING.value),
    "created_at": bindparam("now", type_=deliveries.c.created_at.type),
    "id": _GIVEN.text(0),
    "due_at": _GIVEN.number(1),
    "event_id": _GIVEN.text(2),
    "attempts": _GIVEN.number(3),
}
_INSERT = Statement(insert(deliveries).from_select(list(_NEW), select(*_NEW.values())).inline())
_UPDATE_HELD = update(deliveries).where(
    deliveries.c.merchant_id == _MERCHANT,
    deliveries.c.id == _GIVEN.text(0),
    # Not `=`, with which PostgreSQL may look for each row among all that are due.
    deliveries.c.due_at.is_not_distinct_from(_GIVEN.number(1)),
    _GIVEN.by_key(),
)
_FINISH = Statement(
    _UPDATE_HELD.values(
        attempts=deliveries.c.attempts + 1,
        last_attempt_at=_GIVEN.number(2),
        state=_GIVEN.text(3),
        due_at=_GIVEN.number(4),
        last_status=_GIVEN.number(5),
        last_error=_GIVEN.text(6),
    )
)
# Back to the head of the line, or later ones could pass it again and again.
_RELEASE = Statement(_UPDATE_HELD.values(due_at=deliveries.c.created_at))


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
    .values(due_at=bindparam("until"))
    .returning(*(deliveries.c[name] for name in Delivery.__struct_fields__))
)
_ABANDON = Statement(
    _update_earliest(deliveries.c.due_at.is_not(None))
    .values(
        state=DELIVERY.fire("fail", PENDING, None).value,
        due_at=null(),
        last_status=null(),
        last_error="endpoint_deleted",
    )
    .returning(deliveries.c.id)
)


def queueing(merchant_id: str, endpoint_id: str, new: list[Delivery], now: Instant) -> Write:
    values = {"merchant": merchant_id, "endpoint": endpoint_id, "now": now}
    return _INSERT, values | {"rows": to_text(new)}


def finishing(merchant_id: str, attempts: Iterable[Attempt]) -> Write:
    rows = [
        (a.delivery.id, a.delivery.due_at, a.began_at, a.state, a.retry_at, *a.result[:2])
        for a in attempts
    ]
    return _FINISH, {"merchant": merchant_id, "rows": to_text(rows)}


def releasing(merchant_id: str, untried: list[Delivery]) -> Write:
    return _RELEASE, {"merchant": merchant_id, "rows": to_text(untried)}


async def claim_due(
    database: Database, endpoint: BusyEndpoint, now: Instant, until: Instant, limit: int
) -> list[Delivery]:
    rows = await database.change(_CLAIM, _naming(endpoint, limit) | {"now": now, "until": until})
    return [Delivery(*row) for row in rows]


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


class Failure(Struct):
    undelivered: int
    last_error: str
    last_status: int | None
    last_attempt_at: datetime


async def endpoint_failure(
    database: Database, merchant_id: str, endpoint_id: str
) -> Failure | None:
    """None unless the last attempt that ended, among its recent deliveries, failed."""
    sent = matching(deliveries, merchant_id=merchant_id, endpoint_id=endpoint_id)
    query = select(deliveries).where(*sent).order_by(deliveries.c.position.desc())
    rows = await database.query(query.limit(RECENT_DELIVERIES))
    ended = [row for row in rows if row["last_error"] or row["state"] == "succeeded"]
    last = max(ended, key=lambda row: row["last_attempt_at"] or 0, default=None)
    if last is None or last["state"] == "succeeded":
        return None
    return view_row(last, Failure, undelivered=sum(row["state"] != "succeeded" for row in rows))
