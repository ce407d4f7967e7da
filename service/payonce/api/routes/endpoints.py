from typing import Annotated

from msgspec import Meta

from payonce.api.exchange import Exchange
from payonce.api.operations import KeyUse, route
from payonce.api.routes.events import EventType, check_event_type
from payonce.api.shapes import ListQuery, NoFields, Strict
from payonce.engine.idempotency import Reply
from payonce.engine.outbox import requests
from payonce.errors import found
from payonce.fields import Prose, Url
from payonce.store import endpoints
from payonce.store.accounts import Role
from payonce.store.endpoints import EndpointState, EndpointView, RegisteredEndpoint
from payonce.views import Page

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
    return await requests.register_endpoint(
        exchange.engine, guard, exchange.caller, body.url, body.description, body.event_types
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
