from msgspec import Struct

from payonce.api.exchange import Exchange
from payonce.api.operations import JSON, route
from payonce.engine.admission import Traffic
from payonce.engine.webhooks import receive_webhook
from payonce.errors import found
from payonce.settings import DEFAULT_MERCHANT
from payonce_model.payments.change import Outcome


class Receipt(Struct):
    received: bool
    outcome: Outcome


@route("POST", "/webhooks/provider", role=None, raw_body=JSON, returns=Receipt)
async def receive_for_default(exchange: Exchange) -> Receipt:
    """Where the provider sends events for the merchant `default`. They carry its signature."""
    return await _receive(exchange, DEFAULT_MERCHANT)


@route("POST", "/webhooks/provider/{merchant_id}", role=None, raw_body=JSON, returns=Receipt)
async def receive_for_merchant(exchange: Exchange) -> Receipt:
    """The same, for any merchant."""
    return await _receive(exchange, exchange.path("merchant_id"))


async def _receive(exchange: Exchange, merchant_id: str) -> Receipt:
    admission = exchange.service.admission
    with admission.place(Traffic.ANONYMOUS):
        merchant = found(await exchange.service.merchants.find(merchant_id), "merchant")
    body, headers = await exchange.content.read(), exchange.request.headers
    with admission.place(Traffic.WEBHOOK, merchant.id):
        return Receipt(True, await receive_webhook(exchange.engine, merchant, body, headers))
