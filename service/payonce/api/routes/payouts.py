from payonce.api.exchange import Exchange
from payonce.api.operations import KeyUse, route
from payonce.api.shapes import ListQuery, Strict
from payonce.fields import Name
from payonce.reconciliation.payouts import confirm_credit, read_payout
from payonce.reconciliation.proofs import PayoutDetail
from payonce.store import payouts
from payonce.store.accounts import Role
from payonce.store.payouts import PayoutView
from payonce.views import Page
from payonce_model.lifecycles.payout import PayoutState


class PayoutQuery(ListQuery):
    state: PayoutState | None = None
    payment_id: Name | None = None


class BankConfirmation(Strict):
    bank_entry_id: Name
    name: Name


@route("GET", "/payouts", role=Role.SUPPORT, query=PayoutQuery, returns=Page[PayoutView])
async def list_payouts(exchange: Exchange) -> Page[PayoutView]:
    """List payouts, newest first. `payment_id` finds the one that lists a payment's capture."""
    query = exchange.query(PayoutQuery)
    return await payouts.list_payouts(
        exchange.database, exchange.merchant_id, query.window(), **query.filters()
    )


@route("GET", "/payouts/{payout_id}", role=Role.SUPPORT, returns=PayoutDetail)
async def get_payout(exchange: Exchange) -> PayoutDetail:
    """Read a payout, with its three proofs."""
    return await read_payout(exchange.database, exchange.merchant_id, exchange.path("payout_id"))


@route(
    "POST",
    "/payouts/{payout_id}/confirm",
    role=Role.FINANCE,
    body=BankConfirmation,
    key=KeyUse.AROUND,
    returns=PayoutDetail,
    refusals=("illegal_transition",),
)
async def confirm_payout(exchange: Exchange) -> PayoutDetail:
    """Confirm, in your name, that a bank entry of the same amount is this payout."""
    body = exchange.body(BankConfirmation)
    payout = await read_payout(exchange.database, exchange.merchant_id, exchange.path("payout_id"))
    await exchange.record_action(payout.id, "Confirmation sent")
    return await confirm_credit(
        exchange.database,
        exchange.merchant_id,
        payout.id,
        body.bank_entry_id,
        body.name,
        exchange.engine.clock(),
    )
