from payonce.api.exchange import Exchange
from payonce.api.operations import KeyUse, route
from payonce.api.shapes import ListQuery, NoFields
from payonce.engine.outbox.requests import load_delivery, resend
from payonce.fields import Name
from payonce.store import deliveries
from payonce.store.accounts import Role
from payonce.store.deliveries import DeliveryView
from payonce.views import Page
from payonce_model.lifecycles.delivery import DeliveryState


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
    return await load_delivery(exchange.engine, exchange.merchant_id, exchange.path("delivery_id"))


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
    return await resend(exchange.engine, exchange.merchant_id, exchange.path("delivery_id"))
