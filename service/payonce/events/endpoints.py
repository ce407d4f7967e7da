"""Where a merchant wants its events sent, and how far along the feed each endpoint is."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace
from sqlalchemy import Update, bindparam, case, func, null, or_, select, update

from payonce.clock import to_instant
from payonce.codec import decode, to_text
from payonce.db.paging import Page, Window, read_page, read_row, view_row
from payonce.db.port import Database, Row, Statement, Write, inserting
from payonce.db.schema import deliveries, endpoints, journal
from payonce.db.schema import idempotency_keys as keys
from payonce_model.core.time import Instant
from payonce_model.lifecycles.endpoint import DELETED, DISABLED, ENABLED, ENDPOINT, GONE

ShownState = Literal["enabled", "disabled", "deleted"]
DisabledReason = Literal["requested", "gone"]
_DISABLED_REASONS = {DISABLED: "requested", GONE: "gone"}

_END_OF_TIME = 2**62


class EndpointView(Struct):
    id: str
    url: str
    description: str | None
    event_types: list[str] | None
    state: ShownState
    disabled_reason: DisabledReason | None
    created_at: datetime


class RegisteredEndpoint(EndpointView):
    # A replay lacks it once the endpoint is deleted, or the stored reply is pruned.
    secret: str | UnsetType = UNSET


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
_LAST_POSITION = select(func.max(journal.c.position)).where(
    journal.c.merchant_id == endpoints.c.merchant_id
)
_FIRST_DUE_AT = select(func.min(deliveries.c.due_at)).where(
    deliveries.c.merchant_id == endpoints.c.merchant_id,
    deliveries.c.endpoint_id == endpoints.c.id,
    deliveries.c.due_at.is_not(None),
)
_IS_ENABLED = endpoints.c.state == ENABLED.value
_IS_DELETED = endpoints.c.state == DELETED.value
_IS_BEHIND = _IS_ENABLED & (_LAST_POSITION.scalar_subquery() > endpoints.c.feed_position)
_NOW = bindparam("now", type_=deliveries.c.due_at.type)
# All that is pending for a deleted endpoint is due, to be abandoned.
_DUE_BY = case((_IS_DELETED, _END_OF_TIME), else_=_NOW)
_HAS_DUE = (_IS_ENABLED | _IS_DELETED) & (_FIRST_DUE_AT.scalar_subquery() <= _DUE_BY)
_ANY_BUSY = Statement(select(endpoints.c.id).where(_IS_BEHIND | _HAS_DUE).limit(1))
_BUSY = Statement(
    select(endpoints, _IS_BEHIND.label("is_behind"), _HAS_DUE.label("has_due")).where(
        _IS_BEHIND | _HAS_DUE
    )
)
_INSERT = Statement(inserting(endpoints))
_UPDATE = update(endpoints).where(
    endpoints.c.merchant_id == bindparam("merchant"), endpoints.c.id == bindparam("this_id")
)
_ADVANCE = Statement(
    _UPDATE.where(endpoints.c.feed_position == bindparam("loaded_position")).values(
        feed_position=bindparam("feed_position")
    ),
    must_change_row=True,
)


def _firing(trigger: str) -> Update:
    """It changes no row unless the lifecycle has this edge from the row's state."""
    edges = [edge for edge in ENDPOINT.edges if edge.trigger == trigger]
    has_edge = or_(*(endpoints.c.state == edge.source.value for edge in edges))
    return _UPDATE.where(has_edge).values(state=edges[0].dest.value)


_SWITCH = {trigger: Statement(_firing(trigger)) for trigger in ("enable", "disable")}
_MARK_GONE = Statement(_firing("answer_410"))
_DELETE = Statement(_firing("delete").values(slot=null(), secret=""))
# The reply that registered an endpoint has the same `created_at`, by which replies are indexed.
_IS_ITS_REPLY = (
    keys.c.merchant_id == bindparam("merchant"),
    keys.c.created_at == bindparam("registered_at"),
    keys.c.object_id == bindparam("this_id"),
    keys.c.body.is_not(None),
)
_FIND_REPLY = Statement(select(keys.c.body).where(*_IS_ITS_REPLY))
_REPLACE_REPLY = Statement(update(keys).where(*_IS_ITS_REPLY).values(body=bindparam("new_body")))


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


def marking_gone(endpoint: BusyEndpoint) -> Write:
    return _MARK_GONE, {"merchant": endpoint.merchant_id, "this_id": endpoint.view.id}


async def taken_slots(database: Database, merchant_id: str) -> set[int]:
    slot = endpoints.c.slot
    query = select(slot).where(endpoints.c.merchant_id == merchant_id, slot.is_not(None))
    return {row[0] for row in await database.query(query)}


async def fire(
    database: Database, merchant_id: str, endpoint_id: str, trigger: str
) -> EndpointView | None:
    """None if there is no such endpoint. A deleted one is found only by a repeated delete."""
    if trigger == "delete":
        return await _delete(database, merchant_id, endpoint_id)
    await database.write([(_SWITCH[trigger], {"merchant": merchant_id, "this_id": endpoint_id})])
    return await find_endpoint(database, merchant_id, endpoint_id)


async def _delete(database: Database, merchant_id: str, endpoint_id: str) -> EndpointView | None:
    """One commit takes the secret from both of the places that hold it."""
    endpoint = await find_endpoint(database, merchant_id, endpoint_id, even_deleted=True)
    if endpoint is None or endpoint.state == "deleted":
        return endpoint
    this = {"merchant": merchant_id, "this_id": endpoint_id}
    its_reply = this | {"registered_at": to_instant(endpoint.created_at)}
    writes: list[Write] = [(_DELETE, this)]
    if stored := await database.get(_FIND_REPLY, its_reply):
        reply = decode(stored[0], dict[str, Any])
        reply.pop("secret", None)
        writes.append((_REPLACE_REPLY, its_reply | {"new_body": to_text(reply)}))
    await database.write(writes)
    return replace(endpoint, state="deleted", disabled_reason=None)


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
    database: Database, merchant_id: str, endpoint_id: str, *, even_deleted: bool = False
) -> EndpointView | None:
    row = await read_row(database, endpoints, merchant_id, endpoint_id)
    return None if row is None or (row["state"] == DELETED and not even_deleted) else _view(row)


async def list_endpoints(
    database: Database, merchant_id: str, window: Window
) -> Page[EndpointView]:
    present = [~_IS_DELETED]
    return await read_page(database, endpoints, merchant_id, present, window, _view)


def _view(row: Row) -> EndpointView:
    event_types = row["event_types"] and decode(row["event_types"], list[str])
    reason = _DISABLED_REASONS.get(row["state"])
    state = "disabled" if reason else row["state"]
    return view_row(row, EndpointView, event_types=event_types, state=state, disabled_reason=reason)
