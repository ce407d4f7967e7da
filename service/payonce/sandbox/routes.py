"""The routes that play the provider's side. The sandbox's own process serves them too."""

from typing import Annotated, TypeAlias

from litestar import Response, get, post
from litestar.di import Provide
from litestar.handlers import HTTPRouteHandler
from litestar.params import FromPath, JSONBody, PathParameter

from payonce.db.paging import Page
from payonce.errors import not_found
from payonce.fields import Name
from payonce.kernel.merchants import Merchant
from payonce.providers.sandbox import actions, balance, exports
from payonce.providers.sandbox.actions import (
    SandboxAction,
    SandboxCalls,
    SandboxChargeView,
    SandboxObject,
)
from payonce.providers.sandbox.adapter import SandboxProvider
from payonce.providers.sandbox.balance import (
    Conversion,
    OtherActivity,
    PayoutTerms,
    SandboxBalance,
    SandboxLine,
    SandboxPayout,
)
from payonce.providers.sandbox.holders import account_in, account_of, holder_of
from payonce.providers.sandbox.simulator import Sandbox
from payonce.web.controller import DEPENDENCIES, ApiController, Once, Provided, Query
from payonce.web.guards import admin, support
from payonce.web.problems import ILLEGAL
from payonce.web.request import ApiRequest
from payonce.web.schemas import Paging, Strict


class AccountQuery(Strict):
    provider_account: Name | None = None


class ChargeQuery(Paging):
    payment_id: Name | None = None
    provider_account: Name | None = None


class CallQuery(AccountQuery, kw_only=True):
    payment_id: Name


SandboxDep: TypeAlias = Provided[Sandbox]
Holder: TypeAlias = Provided[str]
Holders: TypeAlias = Provided[list[str]]


def _sandbox_accounts(merchant: Merchant) -> dict[str, SandboxProvider]:
    providers = {name: each.provider for name, each in merchant.accounts.items()}
    found = {name: each for name, each in providers.items() if isinstance(each, SandboxProvider)}
    if not found:
        raise not_found("sandbox for this merchant")
    return found


async def _provide_sandbox(request: ApiRequest) -> Sandbox:
    return next(iter(_sandbox_accounts(request.user.merchant).values())).sandbox


async def _provide_holders(request: ApiRequest) -> list[str]:
    """Whose books a request is about: the account that it names, or its object's, or all."""
    merchant, params = request.user.merchant, request.params
    accounts = _sandbox_accounts(merchant)
    named = getattr(params, "provider_account", None)
    for name, value in request.path_params.items():
        named = named or (account_in(value) if name != "payout_id" else None)
    if named and named not in accounts:
        raise not_found("sandbox account")
    return [holder_of(merchant.id, name) for name in accounts if named in (None, name)]


async def _provide_holder(holders: Holders) -> str:
    return holders[0]


def _play(body: type[SandboxAction]) -> HTTPRouteHandler:
    @post(
        body.path(f"{{{body.noun}_id:str}}"),
        guards=[admin],
        status_code=200,
        refusals=[ILLEGAL],
        operation_id=f"sandbox_{body.verb}_{body.noun}",
        summary=body.__doc__,
    )
    async def play(
        self: object,
        id: Annotated[str, PathParameter(name=f"{body.noun}_id")],
        data: JSONBody[body],  # type: ignore[valid-type]
        sandbox: SandboxDep,
        holder: Holder,
        once: Once,
    ) -> Response[SandboxObject]:
        return await once(sandbox.perform, holder, id, data)

    return play


class SandboxController(ApiController):
    tags = ("Sandbox",)
    dependencies = DEPENDENCIES | {
        "holders": Provide(_provide_holders),
        "holder": Provide(_provide_holder),
        "sandbox": Provide(_provide_sandbox),
    }

    @get("/sandbox/charges", guards=[support])
    async def list_sandbox_charges(
        self, params: Query[ChargeQuery], sandbox: SandboxDep, holders: Holders
    ) -> Page[SandboxChargeView]:
        """The charges in the provider's own books, one sandbox account after another."""
        found: list[SandboxChargeView] = []
        after, limit = params.starting_after, params.limit
        for holder in holders:
            if after and account_of(holder)[1] != account_in(after):
                continue
            page = await sandbox.charges(holder, params.payment_id, limit, after)
            found, after = found + page.data, None
            if page.has_more or len(found) > limit:
                return Page(found[:limit], True)
        return Page(found, False)

    @get("/sandbox/calls", guards=[support])
    async def list_sandbox_calls(
        self, params: Query[CallQuery], sandbox: SandboxDep, holders: Holders
    ) -> Page[SandboxCalls]:
        """How many times the provider was called for a payment, under each key."""
        pages = [await sandbox.calls(holder, params.payment_id) for holder in holders]
        return Page([each for page in pages for each in page.data], False)

    @get("/sandbox/settlement.csv", guards=[support], media_type="text/csv")
    async def get_sandbox_settlement(
        self, params: Query[AccountQuery], sandbox: SandboxDep, holder: Holder
    ) -> str:
        """Every captured charge, in the plain settlement format."""
        return await sandbox.settlement(holder)

    @get("/sandbox/balance-history.csv", guards=[support], media_type="text/csv")
    async def get_sandbox_balance_history(
        self, params: Query[AccountQuery], sandbox: SandboxDep, holder: Holder
    ) -> str:
        """Every movement of the balance, with its payout, as Stripe's Dashboard would export it."""
        return exports.balance_history(await sandbox.lines(holder))

    @get("/sandbox/bank-statement.xml", guards=[support], media_type="application/xml")
    async def get_sandbox_bank_statement(
        self, params: Query[AccountQuery], sandbox: SandboxDep, holder: Holder
    ) -> str:
        """The merchant's bank statement, in camt.053, with every payout."""
        return await sandbox.bank_statement(holder)

    @get("/sandbox/payouts", guards=[support])
    async def list_sandbox_payouts(
        self, params: Query[AccountQuery], sandbox: SandboxDep, holder: Holder
    ) -> Page[SandboxPayout]:
        """The payouts in the provider's own books."""
        return await sandbox.payouts(holder)

    @post("/sandbox/payouts", guards=[admin], status_code=200)
    async def sandbox_pay_out(
        self,
        params: Query[AccountQuery],
        data: JSONBody[PayoutTerms],
        sandbox: SandboxDep,
        holder: Holder,
        once: Once,
    ) -> Response[Page[SandboxPayout]]:
        """Pay out, for each currency, all that has settled and has not been paid out."""
        return await once(sandbox.pay_out, holder, data)

    @post(
        "/sandbox/payouts/{payout_id:str}/return",
        guards=[admin],
        status_code=200,
        refusals=[ILLEGAL],
    )
    async def sandbox_return_payout(
        self,
        params: Query[AccountQuery],
        payout_id: FromPath[str],
        sandbox: SandboxDep,
        holder: Holder,
        once: Once,
    ) -> Response[SandboxPayout]:
        """Have the merchant's bank send a payout back."""
        return await once(sandbox.return_payout, holder, payout_id)

    @get("/sandbox/balance", guards=[support])
    async def get_sandbox_balance(
        self, params: Query[AccountQuery], sandbox: SandboxDep, holder: Holder
    ) -> Page[SandboxBalance]:
        """What the provider holds for the merchant, in each currency."""
        totals = balance.totals(await sandbox.lines(holder))
        return Page([SandboxBalance(each.amount, each.currency) for each in totals], False)

    @post("/sandbox/conversions", guards=[admin], status_code=200)
    async def sandbox_convert(
        self,
        params: Query[AccountQuery],
        data: JSONBody[Conversion],
        sandbox: SandboxDep,
        holder: Holder,
        once: Once,
    ) -> Response[Conversion]:
        """From now on, settle one currency in another, at a rate."""
        return await once(sandbox.convert, holder, data)

    @post("/sandbox/activity", guards=[admin], status_code=200)
    async def sandbox_carry(
        self,
        params: Query[AccountQuery],
        data: JSONBody[OtherActivity],
        sandbox: SandboxDep,
        holder: Holder,
        once: Once,
    ) -> Response[SandboxLine]:
        """Put another program's charge, refund or chargeback on the account, or an adjustment."""
        return await once(sandbox.carry, holder, data)

    authenticate = _play(actions.Authenticate)
    lapse = _play(actions.LapseHold)
    script = _play(actions.Script)
    refund = _play(actions.RefundDirectly)
    bounce = _play(actions.ReturnRefund)
    dispute = _play(actions.OpenDispute)
    decide = _play(actions.DecideDispute)
