"""Events as the outbox reads them: many at once, and as the bytes to send."""

from collections.abc import Iterable, Sequence

from msgspec import Raw
from sqlalchemy import bindparam, select

from payonce.clock import to_datetime
from payonce.codec import encode, to_text
from payonce.database.port import Database, Row, Statement
from payonce.store.bulk import Given
from payonce.store.endpoints import BusyEndpoint
from payonce.store.events import EventView
from payonce.store.paging import matching
from payonce.store.tables import endpoints, events

_OURS = events.c.merchant_id == bindparam("merchant")
_THIS_ENDPOINT = matching(
    endpoints, merchant_id=bindparam("merchant"), id=bindparam("endpoint"), state="enabled"
)
_FEED_POSITION = select(endpoints.c.feed_position).where(*_THIS_ENDPOINT).scalar_subquery()
_UNSEEN = Statement(
    select(events, _FEED_POSITION.label("feed_position"))
    .where(_OURS, events.c.position > _FEED_POSITION, events.c.position <= bindparam("horizon"))
    .order_by(events.c.position)
    .limit(bindparam("limit"))
)
_NAMED = Statement(select(events).where(_OURS, events.c.id.in_(select(Given().text(0)))))


async def unseen_events(database: Database, endpoint: BusyEndpoint, limit: int) -> Sequence[Row]:
    """Each with the `feed_position` that they follow. None can still appear between them."""
    values = {"merchant": endpoint.merchant_id, "endpoint": endpoint.view.id, "limit": limit}
    horizon = await database.horizon(endpoint.merchant_id)
    return await database.query(_UNSEEN, values | {"horizon": horizon})


async def bodies_by_id(
    database: Database, merchant_id: str, event_ids: Iterable[str]
) -> dict[str, bytes]:
    values = {"merchant": merchant_id, "rows": to_text([[each] for each in event_ids])}
    return {row["id"]: body_of(row) for row in await database.query(_NAMED, values)}


def body_of(event: Row) -> bytes:
    """What `GET /events/{id}` shows. The stored JSON goes in as it is, unparsed."""
    fields = {name: event[name] for name in EventView.__struct_fields__}
    fields["created_at"], fields["data"] = to_datetime(event["created_at"]), Raw(event["data"])
    return encode(fields)
