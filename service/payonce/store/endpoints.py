"""Where a merchant wants its events sent, and how far along the feed each endpoint is."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from msgspec import Struct
from sqlalchemy import bindparam, case, func, select, update

from payonce.clock import to_instant
from payonce.codec import decode, to_text
from payonce.database.port import Database, Row, Statement, Write, inserting
from payonce.store.paging import Window, read_page, read_row, view_row
from payonce.store.tables import deliveries, endpoints, events
from payonce.views import Page
from payonce_model.instants import Instant

# A switch that the merchant sets either way, and a tombstone that deliveries still point to.
EndpointState = Literal["enabled", "disabled", "deleted"]

_END_OF_TIME = 2**62


class EndpointView(Struct):
    id: str
    url: str
    description: str | None
    event_types: list[str] | None
    state: EndpointState
    created_at: datetime


class RegisteredEndpoint(EndpointView):
    secret: str


@dataclass(frozen=True, slots=True)
class BusyEndpoint:
    """An endpoint with work to do, as one poll saw it."""

    merchant_id: str
    view: EndpointView
    secret: str = field(repr=False)
    is_behind: bool
    has_due: bool


# The ends of two indexes. Asked whether a row EXISTS, PostgreSQL would hope to meet one soon, and
# read the whole table whenever there is none.
_LAST_POSITION = select(func.max(events.c.position)).where(
    events.c.merchant_id == endpoints.c.merchant_id
)
_FIRST_DUE_AT = select(func.min(deliveries.c.due_at)).where(
    deliveries.c.merchant_id == endpoints.c.merchant_id,
    deliveries.c.endpoint_id == endpoints.c.id,
    deliveries.c.due_at.is_not(None),
)
_IS_BEHIND = (endpoints.c.state == "enabled") & (
    _LAST_POSITION.scalar_subquery() > endpoints.c.feed_position
)
_NOW = bindparam("now", type_=deliveries.c.due_at.type)
# All that is pending for a deleted endpoint is due, to be abandoned.
_DUE_BY = case((endpoints.c.state == "deleted", _END_OF_TIME), else_=_NOW)
_HAS_DUE = (endpoints.c.state != "disabled") & (_FIRST_DUE_AT.scalar_subquery() <= _DUE_BY)
_ANY_BUSY = Statement(select(endpoints.c.id).where(_IS_BEHIND | _HAS_DUE).limit(1))
_BUSY = Statement(
    select(endpoints, _IS_BEHIND.label("is_behind"), _HAS_DUE.label("has_due")).where(
        _IS_BEHIND | _HAS_DUE
    )
)
_INSERT = Statement(inserting(endpoints))
_ADVANCE = Statement(
    update(endpoints)
    .where(
        endpoints.c.merchant_id == bindparam("merchant"),
        endpoints.c.id == bindparam("this_id"),
        endpoints.c.feed_position == bindparam("loaded_position"),
    )
    .values(feed_position=bindparam("feed_position")),
    must_change_row=True,
)


def registering(
    merchant_id: str, endpoint: RegisteredEndpoint, slot: int, feed_position: int
) -> Write:
    return _INSERT, {
        "merchant_id": merchant_id,
        "id": endpoint.id,
        "slot": slot,
        "url": endpoint.url,
        "description": endpoint.description,
        "event_types": endpoint.event_types and to_text(endpoint.event_types),
        "secret": endpoint.secret,
        "state": endpoint.state,
        "feed_position": feed_position,
        "created_at": to_instant(endpoint.created_at),
    }


def advancing(endpoint: BusyEndpoint, loaded_position: int, feed_position: int) -> Write:
    return _ADVANCE, {
        "merchant": endpoint.merchant_id,
        "this_id": endpoint.view.id,
        "loaded_position": loaded_position,
        "feed_position": feed_position,
    }


async def taken_slots(database: Database, merchant_id: str) -> set[int]:
    slot = endpoints.c.slot
    query = select(slot).where(endpoints.c.merchant_id == merchant_id, slot.is_not(None))
    return {row[0] for row in await database.query(query)}


async def set_state(
    database: Database, merchant_id: str, endpoint_id: str, state: EndpointState
) -> EndpointView | None:
    forgotten = {"slot": None, "secret": ""} if state == "deleted" else {}
    rows = await database.change(
        update(endpoints)
        .where(endpoints.c.merchant_id == merchant_id, endpoints.c.id == endpoint_id)
        .where(endpoints.c.state != "deleted")
        .values(state=state, **forgotten)
        .returning(endpoints)
    )
    return _view(rows[0]) if rows else None


async def busy_endpoints(database: Database, now: Instant) -> list[BusyEndpoint]:
    """An idle poll ends at the first read, which probes two indexes for each endpoint."""
    if await database.get(_ANY_BUSY, {"now": now}) is None:
        return []
    return [
        BusyEndpoint(
            row["merchant_id"],
            _view(row),
            row["secret"],
            bool(row["is_behind"]),
            bool(row["has_due"]),
        )
        for row in await database.query(_BUSY, {"now": now})
    ]


async def find_endpoint(
    database: Database, merchant_id: str, endpoint_id: str
) -> EndpointView | None:
    row = await read_row(database, endpoints, merchant_id, endpoint_id)
    return None if row is None or row["state"] == "deleted" else _view(row)


async def list_endpoints(
    database: Database, merchant_id: str, window: Window
) -> Page[EndpointView]:
    present = [endpoints.c.state != "deleted"]
    return await read_page(database, endpoints, merchant_id, present, window, _view)


def _view(row: Row) -> EndpointView:
    event_types = row["event_types"] and decode(row["event_types"], list[str])
    return view_row(row, EndpointView, event_types=event_types)
