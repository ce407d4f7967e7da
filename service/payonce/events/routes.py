"""The routes of the event feed, endpoints and deliveries."""

from typing import Annotated, Literal

from litestar import Response, delete, get, post
from litestar.datastructures import State
from litestar.params import FromPath, JSONBody
from msgspec import Meta

from payonce.db.paging import Page
from payonce.errors import found, invalid_request
from payonce.events import commands, deliveries, endpoints, feed
from payonce.events.commands import load_delivery, resend
from payonce.events.deliveries import DeliveryView
from payonce.events.endpoints import EndpointView, RegisteredEndpoint
from payonce.events.feed import EVENT_TYPES, find_event
from payonce.fields import Name, Prose, Url
from payonce.kernel.idempotency import Caller
from payonce.kernel.journal import EventView
from payonce.web.controller import ApiController, CallerDep, KernelDep, Once, Query, respond
from payonce.web.guards import admin, support
from payonce.web.schemas import ListQuery, Strict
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


class NewEndpoint(Strict):
    url: Url
    description: Prose | None = None
    event_types: Annotated[list[EventType], Meta(min_length=1, max_length=100)] | None = None

    def __post_init__(self) -> None:
        for name in self.event_types or ():
            check_event_type(name)


class DeliveryQuery(ListQuery):
    endpoint_id: Name | None = None
    event_id: Name | None = None
    state: DeliveryState | None = None


class EventController(ApiController):
    tags = ("Events",)

    @get("/events", guards=[support])
    async def list_events(
        self, params: Query[EventQuery], kernel: KernelDep, caller: CallerDep
    ) -> Page[EventView]:
        """List events, newest first. A poller that asks for `order=oldest_first` misses none."""
        filters = params.filters()
        window = params.window(oldest_first=filters.pop("order") == "oldest_first")
        return await feed.list_events(kernel.database, caller.merchant.id, window, **filters)

    @get("/events/{event_id:str}", guards=[support])
    async def get_event(
        self, event_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> EventView:
        """Read an event."""
        return found(await find_event(kernel.database, caller.merchant.id, event_id), "event")

    @post("/endpoints", guards=[admin], refusals=["too_many_endpoints"])
    async def register_endpoint(
        self, data: JSONBody[NewEndpoint], kernel: KernelDep, caller: CallerDep, state: State
    ) -> Response[RegisteredEndpoint]:
        """Have events from now on sent to a URL. Only this answer shows the signing secret."""
        guard, endpoint = state["service"].guard, (data.url, data.description, data.event_types)
        return respond(await commands.register_endpoint(kernel, guard, caller, *endpoint))

    @get("/endpoints", guards=[admin])
    async def list_endpoints(
        self, params: Query[ListQuery], kernel: KernelDep, caller: CallerDep
    ) -> Page[EndpointView]:
        """List endpoints, newest first."""
        return await endpoints.list_endpoints(kernel.database, caller.merchant.id, params.window())

    @get("/endpoints/{endpoint_id:str}", guards=[admin])
    async def get_endpoint(
        self, endpoint_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> EndpointView:
        """Read an endpoint."""
        endpoint = await endpoints.find_endpoint(kernel.database, caller.merchant.id, endpoint_id)
        return found(endpoint, "endpoint")

    @post("/endpoints/{endpoint_id:str}/disable", guards=[admin], status_code=200)
    async def disable_endpoint(
        self, endpoint_id: FromPath[str], state: State, caller: CallerDep, once: Once
    ) -> Response[EndpointView]:
        """Pause an endpoint. Its events wait for it."""
        return await once(_fire, state, caller, endpoint_id, "disable")

    @post("/endpoints/{endpoint_id:str}/enable", guards=[admin], status_code=200)
    async def enable_endpoint(
        self, endpoint_id: FromPath[str], state: State, caller: CallerDep, once: Once
    ) -> Response[EndpointView]:
        """Resume an endpoint from where it was paused."""
        return await once(_fire, state, caller, endpoint_id, "enable")

    @delete("/endpoints/{endpoint_id:str}", guards=[admin], status_code=200)
    async def delete_endpoint(
        self, endpoint_id: FromPath[str], state: State, caller: CallerDep
    ) -> EndpointView:
        """Remove an endpoint for good. Its pending deliveries fail."""
        return await _fire(state, caller, endpoint_id, "delete")

    @get("/deliveries", guards=[support])
    async def list_deliveries(
        self, params: Query[DeliveryQuery], kernel: KernelDep, caller: CallerDep
    ) -> Page[DeliveryView]:
        """List deliveries of events to endpoints, newest first."""
        return await deliveries.list_deliveries(
            kernel.database, caller.merchant.id, params.window(), **params.filters()
        )

    @get("/deliveries/{delivery_id:str}", guards=[support])
    async def get_delivery(
        self, delivery_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> DeliveryView:
        """Read a delivery."""
        return await load_delivery(kernel, caller.merchant.id, delivery_id)

    @post("/deliveries/{delivery_id:str}/resend", guards=[admin], refusals=["endpoint_deleted"])
    async def resend_delivery(
        self, delivery_id: FromPath[str], kernel: KernelDep, caller: CallerDep, once: Once
    ) -> Response[DeliveryView]:
        """Send the same event to the same endpoint again. The answer is the new delivery."""
        return await once(resend, kernel, caller.merchant.id, delivery_id)


async def _fire(state: State, caller: Caller, id: str, trigger: str) -> EndpointView:
    service = state["service"]
    endpoint = await endpoints.fire(service.database, caller.merchant.id, id, trigger)
    if endpoint and service.dispatcher:
        service.dispatcher.endpoint_changed(id)
    return found(endpoint, "endpoint")
