"""The routes of the event feed, endpoints and deliveries."""

from typing import Annotated, Literal

from msgspec import Meta

from payonce.db.paging import Page
from payonce.errors import found, invalid_request
from payonce.events import commands, deliveries, endpoints, feed
from payonce.events.commands import load_delivery, resend
from payonce.events.deliveries import DeliveryView
from payonce.events.endpoints import EndpointState, EndpointView, RegisteredEndpoint
from payonce.events.feed import EVENT_TYPES, find_event
from payonce.fields import Name, Prose, Url
from payonce.kernel.api_keys import Role
from payonce.kernel.idempotency import Reply
from payonce.kernel.journal import EventView
from payonce.web.exchange import Exchange
from payonce.web.operations import KeyUse, route
from payonce.web.schemas import ListQuery, NoFields, Strict
from payonce_model.lifecycles.delivery import DeliveryState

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
    return await feed.list_events(exchange.database, exchange.merchant_id, window, **filters)


@route("GET", "/events/{event_id}", role=Role.SUPPORT, returns=EventView)
async def get_event(exchange: Exchange) -> EventView:
    """Read an event."""
    event_id = exchange.path("event_id")
    event = await find_event(exchange.database, exchange.merchant_id, event_id)
    return found(event, "event")


_SWITCHES = {"role": Role.ADMIN, "body": NoFields, "key": KeyUse.AROUND, "returns": EndpointView}


class NewEndpoint(Strict):
    url: Url
    description: Prose | None = None
    event_types: Annotated[list[EventType], Meta(min_length=1, max_length=100)] | None = None

    def __post_init__(self) -> None:
        for name in self.event_types or ():
            check_event_type(name)


@route(
    "POST",
    "/endpoints",
    role=Role.ADMIN,
    body=NewEndpoint,
    key=KeyUse.OPTIONAL,
    status=201,
    returns=RegisteredEndpoint,
    refusals=("too_many_endpoints",),
)
async def register_endpoint(exchange: Exchange) -> Reply:
    """Have events from now on sent to a URL. Only this answer shows the signing secret."""
    body, guard = exchange.body(NewEndpoint), exchange.service.guard
    return await commands.register_endpoint(
        exchange.kernel, guard, exchange.caller, body.url, body.description, body.event_types
    )


@route("GET", "/endpoints", role=Role.ADMIN, query=ListQuery, returns=Page[EndpointView])
async def list_endpoints(exchange: Exchange) -> Page[EndpointView]:
    """List endpoints, newest first."""
    window = exchange.query(ListQuery).window()
    return await endpoints.list_endpoints(exchange.database, exchange.merchant_id, window)


@route("GET", "/endpoints/{endpoint_id}", role=Role.ADMIN, returns=EndpointView)
async def get_endpoint(exchange: Exchange) -> EndpointView:
    """Read an endpoint."""
    endpoint_id = exchange.path("endpoint_id")
    endpoint = await endpoints.find_endpoint(exchange.database, exchange.merchant_id, endpoint_id)
    return found(endpoint, "endpoint")


@route("POST", "/endpoints/{endpoint_id}/disable", **_SWITCHES)
async def disable_endpoint(exchange: Exchange) -> EndpointView:
    """Pause an endpoint. Its events wait for it."""
    return await _set_state(exchange, "disabled")


@route("POST", "/endpoints/{endpoint_id}/enable", **_SWITCHES)
async def enable_endpoint(exchange: Exchange) -> EndpointView:
    """Resume an endpoint from where it was paused."""
    return await _set_state(exchange, "enabled")


@route("DELETE", "/endpoints/{endpoint_id}", role=Role.ADMIN, returns=EndpointView)
async def delete_endpoint(exchange: Exchange) -> EndpointView:
    """Remove an endpoint for good. Its pending deliveries fail."""
    return await _set_state(exchange, "deleted")


async def _set_state(exchange: Exchange, state: EndpointState) -> EndpointView:
    database, endpoint_id = exchange.database, exchange.path("endpoint_id")
    endpoint = await endpoints.set_state(database, exchange.merchant_id, endpoint_id, state)
    if endpoint and exchange.service.dispatcher:
        exchange.service.dispatcher.endpoint_changed(endpoint_id)
    return found(endpoint, "endpoint")


class DeliveryQuery(ListQuery):
    endpoint_id: Name | None = None
    event_id: Name | None = None
    state: DeliveryState | None = None


@route("GET", "/deliveries", role=Role.SUPPORT, query=DeliveryQuery, returns=Page[DeliveryView])
async def list_deliveries(exchange: Exchange) -> Page[DeliveryView]:
    """List deliveries of events to endpoints, newest first."""
    query = exchange.query(DeliveryQuery)
    return await deliveries.list_deliveries(
        exchange.database, exchange.merchant_id, query.window(), **query.filters()
    )


@route("GET", "/deliveries/{delivery_id}", role=Role.SUPPORT, returns=DeliveryView)
async def get_delivery(exchange: Exchange) -> DeliveryView:
    """Read a delivery."""
    return await load_delivery(exchange.kernel, exchange.merchant_id, exchange.path("delivery_id"))


@route(
    "POST",
    "/deliveries/{delivery_id}/resend",
    role=Role.ADMIN,
    body=NoFields,
    key=KeyUse.AROUND,
    status=201,
    returns=DeliveryView,
    refusals=("endpoint_deleted",),
)
async def resend_delivery(exchange: Exchange) -> DeliveryView:
    """Send the same event to the same endpoint again. The answer is the new delivery."""
    return await resend(exchange.kernel, exchange.merchant_id, exchange.path("delivery_id"))
