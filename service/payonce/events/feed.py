"""The event feed, which is read from the journal: by page for merchants, in order for endpoints."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import bindparam, select

from payonce.codec import decode
from payonce.db.blocks import labels_for
from payonce.db.paging import Page, Window, matching, read_row
from payonce.db.port import Database, Statement
from payonce.db.schema import disputes, endpoints, journal, refunds
from payonce.events.endpoints import BusyEndpoint
from payonce.features import KINDS
from payonce.kernel.journal import EventView, Journal, StoredEvent, events_in

EVENT_TYPES = tuple(KINDS.event_types)

_THIS_ENDPOINT = matching(
    endpoints, merchant_id=bindparam("merchant"), id=bindparam("endpoint"), state="enabled"
)
_FEED_POSITION = select(endpoints.c.feed_position).where(*_THIS_ENDPOINT).scalar_subquery()
_UNSEEN = Statement(
    select(journal, _FEED_POSITION.label("feed_position"))
    .where(journal.c.merchant_id == bindparam("merchant"), journal.c.position > _FEED_POSITION)
    .where(journal.c.position <= bindparam("horizon"))
    .order_by(journal.c.position)
    .limit(bindparam("limit"))
)


class Unseen(NamedTuple):
    """The events after one position of the journal, up to another. No more can appear there."""

    after: int
    through: int
    events: list[StoredEvent]
    has_more: bool


async def find_event(database: Database, merchant_id: str, event_id: str) -> EventView | None:
    body = (await bodies_by_id(database, merchant_id, [event_id])).get(event_id)
    return None if body is None else decode(body, EventView)


async def list_events(
    database: Database,
    merchant_id: str,
    window: Window,
    type: str | None = None,
    payment_id: str | None = None,
    object_id: str | None = None,
) -> Page[EventView]:
    feed = Journal(database, KINDS, merchant_id)
    subject_id = payment_id or (object_id and await _subject_of(database, merchant_id, object_id))
    window = replace(window, labels=labels_for(type=type or None))
    page = await feed.events(window, type, subject_id, object_id)
    views = [decode(body, EventView) for body in await feed.bodies(page.data)]
    return Page([view for view in views if payment_id in (None, view.payment_id)], page.has_more)


async def _subject_of(database: Database, merchant_id: str, object_id: str) -> str:
    for table in (refunds, disputes):
        if row := await read_row(database, table, merchant_id, object_id):
            return str(row["payment_id"])
    return object_id


async def unseen_events(database: Database, endpoint: BusyEndpoint, limit: int) -> Unseen | None:
    """About `limit` of them: a commit's events are never split."""
    values = {"merchant": endpoint.merchant_id, "endpoint": endpoint.view.id, "limit": limit}
    horizon = await database.horizon(endpoint.merchant_id)
    rows = await database.query(_UNSEEN, values | {"horizon": horizon})
    events: list[StoredEvent] = []
    for row in rows:
        events += events_in(row, KINDS)
        if len(events) >= limit or row is rows[-1]:
            has_more = len(events) >= limit or len(rows) == limit
            return Unseen(row["feed_position"], row["position"], events, has_more)
    return None


async def bodies_by_id(
    database: Database, merchant_id: str, event_ids: Iterable[str]
) -> dict[str, bytes]:
    feed = Journal(database, KINDS, merchant_id)
    events = await feed.find_events(event_ids)
    return dict(zip(events, await feed.bodies([*events.values()]), strict=True))
