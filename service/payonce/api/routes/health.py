from msgspec import Struct

from payonce.api.exchange import Exchange
from payonce.api.operations import route
from payonce.settings import DEFAULT_MERCHANT
from payonce.store.accounts import merchant_exists


class Health(Struct):
    status: str


@route("GET", "/health", role=None, returns=Health)
async def get_health(exchange: Exchange) -> Health:
    """200 while the database answers, and 503 while it does not."""
    await merchant_exists(exchange.database, DEFAULT_MERCHANT)
    return Health("ok")
