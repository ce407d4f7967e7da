from typing import Annotated, Literal

from msgspec import Meta

from payonce.api.exchange import Exchange
from payonce.api.operations import route
from payonce.api.shapes import ListQuery
from payonce.errors import found, invalid_request
from payonce.fields import Name
from payonce.store import events
from payonce.store.accounts import Role
from payonce.store.events import EVENT_TYPES, EventView
from payonce.views import Page

EventType = Annotated[Name, Meta(extra_json_schema={"enum": EVENT_TYPES})]


def check_event_type(name: str) -> None:
    """A misspelt type would match nothing, for ever and in silence."""
    if name not in EVENT_TYPES:
        raise invalid_request(f"`{name}` is not an event type. They are: {', '.join(EVENT_TYPES)}.")


class EventQuery(ListQuery):
    order: Literal["newest_first", "oldest_first"] = "newest_first"
    type: EventType | None = None
    payment_id: Name | None = None
    object_id: Name | None = None

    def __post_init__(self) -> None:
        if self.type:
            check_event_type(self.type)


@route("GET", "/events", role=Role.SUPPORT, query=EventQuery, returns=Page[EventView])
async def list_events(exchange: Exchange) -> Page[EventView]:
    """List events, newest first. A poller that asks for `order=oldest_first` misses none."""
    query = exchange.query(EventQuery)
    filters = query.filters()
    window = query.window(oldest_first=filters.pop("order") == "oldest_first")
    return await events.list_events(exchange.database, exchange.merchant_id, window, **filters)


@route("GET", "/events/{event_id}", role=Role.SUPPORT, returns=EventView)
async def get_event(exchange: Exchange) -> EventView:
    """Read an event."""
    event_id = exchange.path("event_id")
    event = await events.find_event(exchange.database, exchange.merchant_id, event_id)
    return found(event, "event")
