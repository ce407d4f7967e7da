"""The routes of payments, refunds, disputes, the ledger and the provider's webhooks."""

import re
from contextlib import nullcontext
from typing import Annotated
from urllib.parse import urlsplit

from litestar import Response, get, post
from litestar.params import FromPath, JSONBody
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from payonce.db.paging import Page
from payonce.errors import found, invalid_request
from payonce.fields import (
    ActionResult,
    Amount,
    CurrencyText,
    Metadata,
    Method,
    Name,
    Prose,
    Time,
    Url,
    metadata_pairs,
)
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import Kernel
from payonce.kernel.inbox import receive_webhook
from payonce.kernel.journal import AuditEntryView
from payonce.payments import commands, ledger, queries
from payonce.payments.commands import run_command
from payonce.payments.ledger import Balance, Equation, PostingView
from payonce.payments.queries import find_dispute, find_refund
from payonce.payments.schemas import DisputeView, PaymentView, RefundView, payment_view
from payonce.settings import DEFAULT_MERCHANT
from payonce.web.admission import Heavy, Traffic
from payonce.web.controller import ApiController, CallerDep, KernelDep, Query, Turn, respond
from payonce.web.guards import admin, finance, support
from payonce.web.problems import ILLEGAL
from payonce.web.request import ApiRequest
from payonce.web.schemas import ListQuery, Strict, check_customer_id, currency, instant
from payonce_model.core.calls import CaptureMode, Outcome, RefundReason
from payonce_model.core.ledger import Account
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments.inputs import Cancel, Capture, Confirm, Reissue, RequestRefund, Sync
from payonce_model.payments.records import OWN_REFERENCES, Fallback, Payment, PaymentParams

# A mobile app is returned to by a scheme of its own.
_RETURN_URL = re.compile(r"(?!javascript:)[a-z][a-z0-9+.-]*://\S+", re.IGNORECASE)


def _is_return_url(text: str) -> bool:
    try:
        urlsplit(text).port  # noqa: B018 (reading it checks it)
    except ValueError:
        return False
    return bool(_RETURN_URL.fullmatch(text))


class NewFallback(Strict):
    provider_account: Name
    payment_method: Method | None = None
    provider_customer_id: Name | None = None


Fallbacks = Annotated[list[NewFallback], Meta(max_length=5)]


def fallbacks_in(given: list[NewFallback] | None) -> tuple[Fallback, ...]:
    return tuple(Fallback(**asdict(each)) for each in given or ())


class NewPayment(Strict):
    amount: Amount
    currency: CurrencyText
    customer_id: Name
    reference: Name | None = None
    description: Prose | None = None
    metadata: Metadata | None = None
    payment_method: Method | None = None
    return_url: Url | None = None
    capture: CaptureMode = CaptureMode.AUTOMATIC
    save_method: bool = False
    off_session: bool = False
    provider_customer_id: Name | None = None
    provider_account: Name | None = None
    fallbacks: Fallbacks | None = None

    def __post_init__(self) -> None:
        # Before the fingerprint is taken, so that "usd" and "USD" are the same request.
        self.currency = currency(self.currency)
        check_customer_id(self.customer_id)
        if self.customer_id.isspace():
            raise invalid_request("Expected more than spaces - at `$.customer_id`")
        if self.reference and self.reference.startswith(OWN_REFERENCES):
            raise invalid_request(f"`{OWN_REFERENCES}` begins only our own - at `$.reference`")
        if self.return_url and not _is_return_url(self.return_url):
            raise invalid_request("Expected a URL such as https://shop.example - at `$.return_url`")


class ConfirmRequest(Strict):
    action_result: ActionResult | None = None


class CaptureRequest(Strict):
    amount: Amount | None = None


_WORDS = "Words of the reference, description or metadata, in any case. Every word must match."


class PaymentQuery(ListQuery):
    customer_id: Name | None = None
    reference: Name | None = None
    state: PaymentState | None = None
    provider_charge_id: Name | None = None
    settlement_id: Name | None = None
    idempotency_key: Name | None = None
    amount: Amount | None = None
    q: Annotated[Name, Meta(description=_WORDS)] | None = None
    provider_account: Name | None = None


class FullRefund(Strict):
    reason: RefundReason | None = None


class NewRefund(Strict):
    payment_id: Name
    amount: Amount
    reason: RefundReason | None = None


class RefundQuery(ListQuery):
    payment_id: Name | None = None
    state: RefundState | None = None


class DisputeQuery(ListQuery):
    payment_id: Name | None = None
    state: DisputeState | None = None


class PostingQuery(ListQuery):
    payment_id: Name | None = None
    account: Account | None = None
    currency: CurrencyText | None = None
    provider_account: Name | None = None

    def __post_init__(self) -> None:
        self.currency = self.currency and currency(self.currency)


class BalanceQuery(Strict):
    payment_id: Name | None = None
    account: Account | None = None
    currency: CurrencyText | None = None
    as_of: Time | None = None
    provider_account: Name | None = None


class Balances(Struct):
    data: list[Balance]
    has_more: bool
    equations: list[Equation]


class Receipt(Struct):
    received: bool
    outcome: Outcome


_REFUND_REFUSALS = (ILLEGAL, "refund_exceeds_payment", "payment_disputed", "too_many_refunds")


class PaymentController(ApiController):
    tags = ("Payments",)

    @post("/payments", guards=[admin], needs_key=True, refusals=["reference_in_use"])
    async def create_payment(
        self, data: JSONBody[NewPayment], kernel: KernelDep, caller: CallerDep
    ) -> Response[PaymentView]:
        """Charge a customer. The answer is 201 whatever came of it: read `state`."""
        fields = asdict(data)
        fields["metadata"] = metadata_pairs(data.metadata)
        fields["fallbacks"] = fallbacks_in(data.fallbacks)
        caller = replace(caller, sees_secret=True)
        return respond(await commands.create_payment(kernel, caller, PaymentParams(**fields)))

    @get("/payments", guards=[support])
    async def list_payments(
        self, request: ApiRequest, params: Query[PaymentQuery], kernel: KernelDep, caller: CallerDep
    ) -> Page[PaymentView]:
        """List payments, newest first."""
        window, filters = params.window(), params.filters()
        filters["with_secret"] = request.auth is Role.ADMIN
        return await queries.list_payments(kernel.database, caller.merchant.id, window, **filters)

    @get("/payments/{payment_id:str}", guards=[support])
    async def get_payment(
        self, request: ApiRequest, payment_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> PaymentView:
        """Read a payment."""
        payment = await kernel.load(caller.merchant.id, Payment, payment_id)
        return payment_view(payment, with_secret=request.auth is Role.ADMIN)

    @get("/payments/{payment_id:str}/events", guards=[support])
    async def list_audit_trail(
        self,
        payment_id: FromPath[str],
        params: Query[ListQuery],
        kernel: KernelDep,
        caller: CallerDep,
    ) -> Page[AuditEntryView]:
        """Read a payment's audit trail, oldest first: who did what, and why."""
        payment = await kernel.load(caller.merchant.id, Payment, payment_id)
        window = params.window(oldest_first=True)
        return await kernel.journal(caller.merchant.id).trail(payment.id, window)

    @post(
        "/payments/{payment_id:str}/confirm",
        guards=[admin],
        status_code=200,
        needs_key=True,
        refusals=[ILLEGAL],
    )
    async def confirm_payment(
        self,
        payment_id: FromPath[str],
        data: JSONBody[ConfirmRequest],
        kernel: KernelDep,
        caller: CallerDep,
    ) -> Response[PaymentView]:
        """Finish a payment once the customer is back from 3-D Secure."""
        caller = replace(caller, sees_secret=True)
        return respond(await run_command(kernel, caller, payment_id, Confirm(data.action_result)))

    @post(
        "/payments/{payment_id:str}/capture",
        guards=[admin],
        status_code=200,
        needs_key=True,
        refusals=[ILLEGAL, "capture_exceeds_authorization"],
    )
    async def capture_payment(
        self,
        payment_id: FromPath[str],
        data: JSONBody[CaptureRequest],
        kernel: KernelDep,
        caller: CallerDep,
    ) -> Response[PaymentView]:
        """Capture an authorized payment, in full or in part. The rest of the hold is released."""
        return respond(await run_command(kernel, caller, payment_id, Capture(data.amount)))

    @post("/payments/{payment_id:str}/cancel", guards=[admin], status_code=200, refusals=[ILLEGAL])
    async def cancel_payment(
        self, payment_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> Response[PaymentView]:
        """Stop a payment that has captured nothing. A charge on its way may win: read `state`."""
        return respond(await run_command(kernel, caller, payment_id, Cancel()))

    @post("/payments/{payment_id:str}/sync", guards=[support], status_code=200)
    async def sync_payment(
        self, payment_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> Response[PaymentView]:
        """Ask the provider about this payment now, and apply what it says."""
        return respond(await run_command(kernel, caller, payment_id, Sync()))

    @post(
        "/payments/{payment_id:str}/refund",
        guards=[finance],
        status_code=200,
        needs_key=True,
        refusals=_REFUND_REFUSALS,
    )
    async def refund_payment(
        self,
        payment_id: FromPath[str],
        data: JSONBody[FullRefund],
        kernel: KernelDep,
        caller: CallerDep,
    ) -> Response[PaymentView]:
        """Refund all that is left: see `latest_refund`. For a part, `POST /refunds`."""
        command = RequestRefund(caller.new_id(kernel, "ref"), reason=data.reason)
        return respond(await run_command(kernel, caller, payment_id, command))

    @post("/refunds", guards=[finance], needs_key=True, refusals=_REFUND_REFUSALS)
    async def create_refund(
        self, data: JSONBody[NewRefund], kernel: KernelDep, caller: CallerDep
    ) -> Response[RefundView]:
        """Refund part of a payment, in its currency. The answer is 201 whatever came of it."""
        command = RequestRefund(caller.new_id(kernel, "ref"), data.amount, reason=data.reason)
        reply = await run_command(kernel, caller, data.payment_id, command, shows_refund=True)
        return respond(reply)

    @get("/refunds", guards=[support])
    async def list_refunds(
        self, params: Query[RefundQuery], kernel: KernelDep, caller: CallerDep
    ) -> Page[RefundView]:
        """List refunds, newest first."""
        window, filters = params.window(), params.filters()
        return await queries.list_refunds(kernel.database, caller.merchant.id, window, **filters)

    @get("/refunds/{refund_id:str}", guards=[support])
    async def get_refund(
        self, refund_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> RefundView:
        """Read a refund."""
        return found(await find_refund(kernel.database, caller.merchant.id, refund_id), "refund")

    @post(
        "/refunds/{refund_id:str}/reissue",
        guards=[finance],
        needs_key=True,
        refusals=_REFUND_REFUSALS,
    )
    async def reissue_refund(
        self, refund_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> Response[RefundView]:
        """Send again a refund that came back from the bank. The answer is the new refund."""
        refund = found(await find_refund(kernel.database, caller.merchant.id, refund_id), "refund")
        command = Reissue(caller.new_id(kernel, "ref"), refund.id)
        reply = await run_command(kernel, caller, refund.payment_id, command, shows_refund=True)
        return respond(reply)

    @get("/disputes", guards=[support])
    async def list_disputes(
        self, params: Query[DisputeQuery], kernel: KernelDep, caller: CallerDep
    ) -> Page[DisputeView]:
        """List disputes, newest first."""
        window, filters = params.window(), params.filters()
        return await queries.list_disputes(kernel.database, caller.merchant.id, window, **filters)

    @get("/disputes/{dispute_id:str}", guards=[support])
    async def get_dispute(
        self, dispute_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> DisputeView:
        """Read a dispute."""
        return found(await find_dispute(kernel.database, caller.merchant.id, dispute_id), "dispute")

    @get("/ledger/postings", guards=[support])
    async def list_postings(
        self, params: Query[PostingQuery], kernel: KernelDep, caller: CallerDep
    ) -> Page[PostingView]:
        """List postings, newest first."""
        window, filters = params.window(), params.filters()
        return await ledger.list_postings(kernel.database, caller.merchant.id, window, **filters)

    @get("/ledger/balances", guards=[support])
    async def get_balances(
        self, params: Query[BalanceQuery], kernel: KernelDep, caller: CallerDep, turn: Turn
    ) -> Balances:
        """Each account's balance, and each currency's closing equation, now or as of a time."""
        async with nullcontext() if params.payment_id else turn(Heavy.TOTALS):
            balances = await ledger.read_balances(
                kernel.database,
                caller.merchant.id,
                instant(params.as_of),
                payment_id=params.payment_id,
                currency=params.currency and currency(params.currency),
                provider_account=params.provider_account,
            )
        shown = [balance for balance in balances if params.account in (None, balance.account)]
        return Balances(shown, False, ledger.equations(balances))

    @post("/webhooks/provider", status_code=200, raw_body="application/json")
    async def receive_for_default(self, request: ApiRequest, kernel: KernelDep) -> Receipt:
        """Where the provider sends signed events for the merchant `default`."""
        return await _receive(request, kernel, DEFAULT_MERCHANT)

    @post("/webhooks/provider/{merchant_id:str}", status_code=200, raw_body="application/json")
    async def receive_for_merchant(
        self, request: ApiRequest, merchant_id: FromPath[str], kernel: KernelDep
    ) -> Receipt:
        """The same, for any merchant."""
        return await _receive(request, kernel, merchant_id)

    @post(
        "/webhooks/provider/{merchant_id:str}/{account:str}",
        status_code=200,
        raw_body="application/json",
    )
    async def receive_for_account(
        self,
        request: ApiRequest,
        merchant_id: FromPath[str],
        account: FromPath[str],
        kernel: KernelDep,
    ) -> Receipt:
        """The same, for any of a merchant's provider accounts."""
        return await _receive(request, kernel, merchant_id, account)


async def _receive(
    request: ApiRequest, kernel: Kernel, merchant_id: str, account: str = DEFAULT_ACCOUNT
) -> Receipt:
    service = request.app.state["service"]
    with service.admission.place(Traffic.ANONYMOUS):
        merchant = found(await service.merchants.find(merchant_id), "merchant")
    merchant = found(merchant.accounts.get(account), "provider account")
    body = await request.body()
    with service.admission.place(Traffic.WEBHOOK, merchant.id):
        return Receipt(True, await receive_webhook(kernel, merchant, body, request.headers))
