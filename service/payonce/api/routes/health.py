import asyncio

from msgspec import Struct

from payonce.api.exchange import Exchange
from payonce.api.metrics import render_metrics
from payonce.api.operations import route
from payonce.database.port import Unavailable
from payonce.store.accounts import Role, probe_for_writing

# Inside the time that a load balancer usually gives its check.
HEALTH_SECONDS = 2


class Health(Struct):
    status: str


@route("GET", "/health", role=None, returns=Health)
async def get_health(exchange: Exchange) -> Health:
    """200 while the database would take a write, and 503 while it is away or locked."""
    try:
        async with asyncio.timeout(HEALTH_SECONDS):
            await probe_for_writing(exchange.database)
    except TimeoutError:
        raise Unavailable("the health check timed out") from None
    return Health("ok")


@route("GET", "/metrics", role=Role.SUPPORT, returns=str, media_type="text/plain")
async def get_metrics(exchange: Exchange) -> str:
    """This merchant's figures, for Prometheus."""
    return await render_metrics(exchange.engine, exchange.merchant_id)
