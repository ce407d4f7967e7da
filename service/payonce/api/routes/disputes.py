from payonce.api.exchange import Exchange
from payonce.api.operations import route
from payonce.api.shapes import ListQuery
from payonce.errors import found
from payonce.fields import Name
from payonce.store import payments
from payonce.store.accounts import Role
from payonce.views import DisputeView, Page
from payonce_model.lifecycles.dispute import DisputeState


class DisputeQuery(ListQuery):
    payment_id: Name | None = None
    state: DisputeState | None = None


@route("GET", "/disputes", role=Role.SUPPORT, query=DisputeQuery, returns=Page[DisputeView])
async def list_disputes(exchange: Exchange) -> Page[DisputeView]:
    """List disputes, newest first."""
    query = exchange.query(DisputeQuery)
    return await payments.list_disputes(
        exchange.database, exchange.merchant_id, query.window(), **query.filters()
    )


@route("GET", "/disputes/{dispute_id}", role=Role.SUPPORT, returns=DisputeView)
async def get_dispute(exchange: Exchange) -> DisputeView:
    """Read a dispute."""
    dispute_id = exchange.path("dispute_id")
    dispute = await payments.find_dispute(exchange.database, exchange.merchant_id, dispute_id)
    return found(dispute, "dispute")
