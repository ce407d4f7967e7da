from msgspec import Struct

from payonce.kernel.api_keys import Role
from payonce.monitoring.metrics import render_metrics
from payonce.settings import DEFAULT_MERCHANT
from payonce.web.admission import Heavy
from payonce.web.exchange import Exchange
from payonce.web.operations import route


class Health(Struct):
    status: str


@route("GET", "/health", role=None, returns=Health)
async def get_health(exchange: Exchange) -> Health:
    """200 while the database takes a write, and 503 while it is away, locked or full."""
    await exchange.state["probe"].check(exchange.database, DEFAULT_MERCHANT)
    return Health("ok")


@route("GET", "/metrics", role=Role.SUPPORT, returns=str, media_type="text/plain")
async def get_metrics(exchange: Exchange) -> str:
    """This merchant's figures, for Prometheus."""
    async with exchange.turn(Heavy.TOTALS):
        return await render_metrics(
            exchange.kernel, exchange.state["latency"], exchange.merchant_id
        )
