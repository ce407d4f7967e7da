from payonce.api.exchange import Exchange
from payonce.api.operations import KeyUse, route
from payonce.api.shapes import ListQuery, NoFields, Strict
from payonce.engine.idempotency import Reply
from payonce.engine.requests import run_command
from payonce.errors import found
from payonce.fields import Amount, Name
from payonce.store import payments
from payonce.store.accounts import Role
from payonce.views import Page, RefundView
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments.inputs import Reissue, RequestRefund

_MAKES_REFUND = {
    "role": Role.FINANCE,
    "key": KeyUse.REQUIRED,
    "status": 201,
    "returns": RefundView,
    "refusals": (
        "illegal_transition",
        "refund_exceeds_payment",
        "payment_disputed",
        "too_many_refunds",
    ),
}


class NewRefund(Strict):
    payment_id: Name
    amount: Amount


class RefundQuery(ListQuery):
    payment_id: Name | None = None
    state: RefundState | None = None


@route("POST", "/refunds", body=NewRefund, **_MAKES_REFUND)
async def create_refund(exchange: Exchange) -> Reply:
    """Refund part of a payment, in its currency. The answer is 201 whatever came of it."""
    body = exchange.body(NewRefund)
    command = RequestRefund(exchange.engine.new_id("ref"), body.amount)
    return await run_command(
        exchange.engine, exchange.caller, body.payment_id, command, shows_refund=True
    )


@route("GET", "/refunds", role=Role.SUPPORT, query=RefundQuery, returns=Page[RefundView])
async def list_refunds(exchange: Exchange) -> Page[RefundView]:
    """List refunds, newest first."""
    query = exchange.query(RefundQuery)
    return await payments.list_refunds(
        exchange.database, exchange.merchant_id, query.window(), **query.filters()
    )


@route("GET", "/refunds/{refund_id}", role=Role.SUPPORT, returns=RefundView)
async def get_refund(exchange: Exchange) -> RefundView:
    """Read a refund."""
    return await _load(exchange)


@route("POST", "/refunds/{refund_id}/reissue", body=NoFields, **_MAKES_REFUND)
async def reissue_refund(exchange: Exchange) -> Reply:
    """Send again a refund that came back from the bank. The answer is the new refund."""
    returned = await _load(exchange)
    command = Reissue(exchange.engine.new_id("ref"), returned.id)
    return await run_command(
        exchange.engine, exchange.caller, returned.payment_id, command, shows_refund=True
    )


async def _load(exchange: Exchange) -> RefundView:
    refund_id = exchange.path("refund_id")
    refund = await payments.find_refund(exchange.database, exchange.merchant_id, refund_id)
    return found(refund, "refund")
