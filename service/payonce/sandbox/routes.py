from payonce.db.paging import Page
from payonce.errors import not_found
from payonce.fields import Name
from payonce.kernel.api_keys import Role
from payonce.providers.sandbox import actions, exports
from payonce.providers.sandbox.actions import (
    SandboxAction,
    SandboxCalls,
    SandboxChargeView,
    SandboxObject,
)
from payonce.providers.sandbox.adapter import SandboxProvider
from payonce.providers.sandbox.balance import PayoutTerms, SandboxPayout
from payonce.providers.sandbox.remote import MERCHANT_HEADER
from payonce.providers.sandbox.simulator import Sandbox
from payonce.settings import DEFAULT_MERCHANT
from payonce.web.exchange import Exchange
from payonce.web.operations import KeyUse, Route, route
from payonce.web.schemas import Paging, Strict


class ChargeQuery(Paging):
    payment_id: Name | None = None


class CallQuery(Strict):
    payment_id: Name


def sandbox_of(exchange: Exchange) -> tuple[Sandbox, str]:
    """These routes are also served by the sandbox's own process, which knows of no API keys."""
    request = exchange.request
    if simulator := request.app.state.get("simulator"):
        return simulator, request.headers.get(MERCHANT_HEADER, DEFAULT_MERCHANT)
    provider = exchange.caller.merchant.provider
    if not isinstance(provider, SandboxProvider):
        raise not_found("sandbox for this merchant")
    return provider.sandbox, exchange.merchant_id


@route(
    "GET", "/sandbox/charges", role=Role.SUPPORT, query=ChargeQuery, returns=Page[SandboxChargeView]
)
async def list_sandbox_charges(exchange: Exchange) -> Page[SandboxChargeView]:
    """The charges in the provider's own books."""
    query = exchange.query(ChargeQuery)
    sandbox, merchant_id = sandbox_of(exchange)
    return await sandbox.charges(merchant_id, query.payment_id, query.limit, query.starting_after)


@route("GET", "/sandbox/calls", role=Role.SUPPORT, query=CallQuery, returns=Page[SandboxCalls])
async def list_sandbox_calls(exchange: Exchange) -> Page[SandboxCalls]:
    """How many times the provider was called for a payment, under each key."""
    payment_id = exchange.query(CallQuery).payment_id
    sandbox, merchant_id = sandbox_of(exchange)
    return await sandbox.calls(merchant_id, payment_id)


@route("GET", "/sandbox/settlement.csv", role=Role.SUPPORT, returns=str, media_type="text/csv")
async def get_sandbox_settlement(exchange: Exchange) -> str:
    """Every captured charge, in the plain settlement format."""
    sandbox, merchant_id = sandbox_of(exchange)
    return await sandbox.settlement(merchant_id)


@route("GET", "/sandbox/balance-history.csv", role=Role.SUPPORT, returns=str, media_type="text/csv")
async def get_sandbox_balance_history(exchange: Exchange) -> str:
    """Every movement of the balance, with its payout, as Stripe's Dashboard would export it."""
    sandbox, merchant_id = sandbox_of(exchange)
    return exports.balance_history(await sandbox.lines(merchant_id))


@route(
    "GET",
    "/sandbox/bank-statement.xml",
    role=Role.SUPPORT,
    returns=str,
    media_type="application/xml",
)
async def get_sandbox_bank_statement(exchange: Exchange) -> str:
    """The merchant's bank statement, in camt.053, with every payout."""
    sandbox, merchant_id = sandbox_of(exchange)
    return await sandbox.bank_statement(merchant_id)


@route("GET", "/sandbox/payouts", role=Role.SUPPORT, returns=Page[SandboxPayout])
async def list_sandbox_payouts(exchange: Exchange) -> Page[SandboxPayout]:
    """The payouts in the provider's own books."""
    sandbox, merchant_id = sandbox_of(exchange)
    return await sandbox.payouts(merchant_id)


@route(
    "POST",
    "/sandbox/payouts",
    role=Role.ADMIN,
    body=PayoutTerms,
    key=KeyUse.AROUND,
    returns=Page[SandboxPayout],
)
async def sandbox_pay_out(exchange: Exchange) -> Page[SandboxPayout]:
    """Pay out, for each currency, all that has settled and has not been paid out."""
    sandbox, merchant_id = sandbox_of(exchange)
    return await sandbox.pay_out(merchant_id, exchange.body(PayoutTerms))


@route(
    "POST",
    "/sandbox/payouts/{payout_id}/return",
    role=Role.ADMIN,
    body=Strict,
    key=KeyUse.AROUND,
    returns=SandboxPayout,
    refusals=("illegal_transition",),
)
async def sandbox_return_payout(exchange: Exchange) -> SandboxPayout:
    """Have the merchant's bank send a payout back."""
    sandbox, merchant_id = sandbox_of(exchange)
    return await sandbox.return_payout(merchant_id, exchange.path("payout_id"))


def _play(body: type[SandboxAction]) -> Route:
    noun = body.noun

    async def handler(exchange: Exchange) -> SandboxObject:
        sandbox, merchant_id = sandbox_of(exchange)
        return await sandbox.perform(merchant_id, exchange.path(f"{noun}_id"), exchange.body(body))

    handler.__name__, handler.__doc__ = f"sandbox_{body.verb}_{noun}", body.__doc__
    return route(
        "POST",
        body.path(f"{{{noun}_id}}"),
        role=Role.ADMIN,
        body=body,
        key=KeyUse.AROUND,
        returns=SandboxObject,
        refusals=("illegal_transition",),
    )(handler)


authenticate = _play(actions.Authenticate)
lapse = _play(actions.LapseHold)
script = _play(actions.Script)
refund = _play(actions.RefundDirectly)
bounce = _play(actions.ReturnRefund)
dispute = _play(actions.OpenDispute)
decide = _play(actions.DecideDispute)
