"""The routes of payments, refunds, disputes, the ledger and the provider's webhooks."""

import re
from collections.abc import Callable
from contextlib import nullcontext
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from payonce.card_data import has_card_number, has_long_number
from payonce.db.paging import Page
from payonce.errors import found, invalid_request
from payonce.fields import Amount, CurrencyText, MetadataKey, MetadataValue, Name, Prose, Time, Url
from payonce.kernel.api_keys import Role
from payonce.kernel.idempotency import Reply
from payonce.kernel.inbox import receive_webhook
from payonce.kernel.journal import AuditEntryView
from payonce.payments import commands, ledger, queries
from payonce.payments.commands import run_command
from payonce.payments.ledger import Balance, Equation, PostingView
from payonce.payments.queries import find_dispute, find_refund
from payonce.payments.schemas import DisputeView, PaymentView, RefundView, payment_view
from payonce.settings import DEFAULT_MERCHANT
from payonce.web.admission import Heavy, Traffic
from payonce.web.exchange import Exchange
from payonce.web.operations import JSON, Handler, KeyUse, Route, route
from payonce.web.schemas import ListQuery, NoFields, Strict, currency, instant
from payonce_model.core.calls import CaptureMode, Outcome
from payonce_model.core.ledger import Account
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments.inputs import (
    Cancel,
    Capture,
    Command,
    Confirm,
    Reissue,
    RequestRefund,
    Sync,
)
from payonce_model.payments.records import OWN_REFERENCES, Payment, PaymentParams

# A mobile app is returned to by a scheme of its own.
_RETURN_URL = re.compile(r"(?!javascript:)[a-z][a-z0-9+.-]*://\S+", re.IGNORECASE)


class NewPayment(Strict):
    amount: Amount
    currency: CurrencyText
    customer_id: Name
    reference: Name | None = None
    description: Prose | None = None
    metadata: Annotated[dict[MetadataKey, MetadataValue], Meta(max_length=50)] | None = None
    payment_method: Name | None = None
    return_url: Url | None = None
    capture: CaptureMode = CaptureMode.AUTOMATIC

    def __post_init__(self) -> None:
        # Before the fingerprint is taken, so that "usd" and "USD" are the same request.
        self.currency = currency(self.currency)
        if self.customer_id.isspace():
            raise invalid_request("Expected more than spaces - at `$.customer_id`")
        if self.reference and self.reference.startswith(OWN_REFERENCES):
            raise invalid_request(f"`{OWN_REFERENCES}` begins only our own - at `$.reference`")
        if self.return_url and not _RETURN_URL.fullmatch(self.return_url):
            raise invalid_request("Expected a URL such as https://shop.example - at `$.return_url`")
        if field := self._field_with_card_data():
            raise invalid_request(f"This looks like a card number; never send one - at `$.{field}`")

    def _field_with_card_data(self) -> str | None:
        if self.payment_method and has_long_number(self.payment_method):
            return "payment_method"
        if self.description and has_card_number(self.description):
            return "description"
        if self.metadata and any(map(has_card_number, (*self.metadata, *self.metadata.values()))):
            return "metadata"
        return None


class CaptureRequest(Strict):
    amount: Amount | None = None


class PaymentQuery(ListQuery):
    customer_id: Name | None = None
    reference: Name | None = None
    state: PaymentState | None = None
    provider_charge_id: Name | None = None
    settlement_id: Name | None = None
    idempotency_key: Name | None = None


@route(
    "POST",
    "/payments",
    role=Role.ADMIN,
    body=NewPayment,
    key=KeyUse.REQUIRED,
    status=201,
    returns=PaymentView,
    refusals=("reference_in_use",),
)
async def create_payment(exchange: Exchange) -> Reply:
    """Charge a customer. The answer is 201 whatever came of it: read `state`."""
    body = exchange.body(NewPayment)
    fields = asdict(body)
    fields["metadata"] = tuple(sorted((body.metadata or {}).items()))
    caller = replace(exchange.caller, sees_secret=True)
    return await commands.create_payment(exchange.kernel, caller, PaymentParams(**fields))


@route("GET", "/payments", role=Role.SUPPORT, query=PaymentQuery, returns=Page[PaymentView])
async def list_payments(exchange: Exchange) -> Page[PaymentView]:
    """List payments, newest first."""
    query = exchange.query(PaymentQuery)
    return await queries.list_payments(
        exchange.database,
        exchange.merchant_id,
        query.window(),
        with_secret=exchange.role is Role.ADMIN,
        **query.filters(),
    )


@route("GET", "/payments/{payment_id}", role=Role.SUPPORT, returns=PaymentView)
async def get_payment(exchange: Exchange) -> PaymentView:
    """Read a payment."""
    payment = await exchange.kernel.load(
        exchange.caller.merchant.id, Payment, exchange.path("payment_id")
    )
    return payment_view(payment, with_secret=exchange.role is Role.ADMIN)


@route(
    "GET",
    "/payments/{payment_id}/events",
    role=Role.SUPPORT,
    query=ListQuery,
    returns=Page[AuditEntryView],
)
async def list_audit_trail(exchange: Exchange) -> Page[AuditEntryView]:
    """Read a payment's audit trail, oldest first: who did what, and why."""
    payment = await exchange.kernel.load(
        exchange.caller.merchant.id, Payment, exchange.path("payment_id")
    )
    window = exchange.query(ListQuery).window(oldest_first=True)
    return await exchange.kernel.journal(exchange.merchant_id).trail(payment.id, window)


def _command_route(
    verb: str,
    role: Role,
    key: KeyUse,
    *refusals: str,
    body: type[Strict] = NoFields,
) -> Callable[[Handler], Route]:
    path = f"/payments/{{payment_id}}/{verb}"
    return route(
        "POST",
        path,
        role=role,
        body=body,
        key=key,
        returns=PaymentView,
        refusals=refusals,
    )


async def _run(exchange: Exchange, command: Command, *, sees_secret: bool = False) -> Reply:
    caller = replace(exchange.caller, sees_secret=sees_secret)
    return await run_command(exchange.kernel, caller, exchange.path("payment_id"), command)


@_command_route("confirm", Role.ADMIN, KeyUse.REQUIRED, "illegal_transition")
async def confirm_payment(exchange: Exchange) -> Reply:
    """Finish a payment once the customer is back from 3-D Secure."""
    return await _run(exchange, Confirm(), sees_secret=True)


@_command_route(
    "capture",
    Role.ADMIN,
    KeyUse.REQUIRED,
    "illegal_transition",
    "capture_exceeds_authorization",
    body=CaptureRequest,
)
async def capture_payment(exchange: Exchange) -> Reply:
    """Capture an authorized payment, in full or in part. The rest of the hold is released."""
    return await _run(exchange, Capture(exchange.body(CaptureRequest).amount))


@_command_route("cancel", Role.ADMIN, KeyUse.OPTIONAL, "illegal_transition")
async def cancel_payment(exchange: Exchange) -> Reply:
    """Stop a payment that has captured nothing. A charge on its way may still win: read `state`."""
    return await _run(exchange, Cancel())


@_command_route("sync", Role.SUPPORT, KeyUse.OPTIONAL)
async def sync_payment(exchange: Exchange) -> Reply:
    """Ask the provider about this payment now, and apply what it says."""
    return await _run(exchange, Sync())


@_command_route(
    "refund",
    Role.FINANCE,
    KeyUse.REQUIRED,
    "illegal_transition",
    "refund_exceeds_payment",
    "payment_disputed",
    "too_many_refunds",
)
async def refund_payment(exchange: Exchange) -> Reply:
    """Refund all that is left; `latest_refund` says how it went. For a part, `POST /refunds`."""
    return await _run(exchange, RequestRefund(exchange.kernel.new_id("ref")))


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
    command = RequestRefund(exchange.kernel.new_id("ref"), body.amount)
    return await run_command(
        exchange.kernel, exchange.caller, body.payment_id, command, shows_refund=True
    )


@route("GET", "/refunds", role=Role.SUPPORT, query=RefundQuery, returns=Page[RefundView])
async def list_refunds(exchange: Exchange) -> Page[RefundView]:
    """List refunds, newest first."""
    query = exchange.query(RefundQuery)
    return await queries.list_refunds(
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
    command = Reissue(exchange.kernel.new_id("ref"), returned.id)
    return await run_command(
        exchange.kernel, exchange.caller, returned.payment_id, command, shows_refund=True
    )


async def _load(exchange: Exchange) -> RefundView:
    refund_id = exchange.path("refund_id")
    refund = await find_refund(exchange.database, exchange.merchant_id, refund_id)
    return found(refund, "refund")


class DisputeQuery(ListQuery):
    payment_id: Name | None = None
    state: DisputeState | None = None


@route("GET", "/disputes", role=Role.SUPPORT, query=DisputeQuery, returns=Page[DisputeView])
async def list_disputes(exchange: Exchange) -> Page[DisputeView]:
    """List disputes, newest first."""
    query = exchange.query(DisputeQuery)
    return await queries.list_disputes(
        exchange.database, exchange.merchant_id, query.window(), **query.filters()
    )


@route("GET", "/disputes/{dispute_id}", role=Role.SUPPORT, returns=DisputeView)
async def get_dispute(exchange: Exchange) -> DisputeView:
    """Read a dispute."""
    dispute_id = exchange.path("dispute_id")
    dispute = await find_dispute(exchange.database, exchange.merchant_id, dispute_id)
    return found(dispute, "dispute")


class PostingQuery(ListQuery):
    payment_id: Name | None = None
    account: Account | None = None
    currency: CurrencyText | None = None

    def __post_init__(self) -> None:
        self.currency = self.currency and currency(self.currency)


class BalanceQuery(Strict):
    payment_id: Name | None = None
    account: Account | None = None
    currency: CurrencyText | None = None
    as_of: Time | None = None


class Balances(Struct):
    data: list[Balance]
    has_more: bool
    equations: list[Equation]


@route("GET", "/ledger/postings", role=Role.SUPPORT, query=PostingQuery, returns=Page[PostingView])
async def list_postings(exchange: Exchange) -> Page[PostingView]:
    """List postings, newest first."""
    query = exchange.query(PostingQuery)
    return await ledger.list_postings(
        exchange.database, exchange.merchant_id, query.window(), **query.filters()
    )


@route("GET", "/ledger/balances", role=Role.SUPPORT, query=BalanceQuery, returns=Balances)
async def get_balances(exchange: Exchange) -> Balances:
    """Each account's balance, and the closing equation for each currency, now or as of a time."""
    query = exchange.query(BalanceQuery)
    async with nullcontext() if query.payment_id else exchange.turn(Heavy.TOTALS):
        balances = await ledger.read_balances(
            exchange.database,
            exchange.merchant_id,
            instant(query.as_of),
            payment_id=query.payment_id,
            currency=query.currency and currency(query.currency),
        )
    shown = [balance for balance in balances if query.account in (None, balance.account)]
    return Balances(shown, False, ledger.equations(balances))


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
        return Receipt(True, await receive_webhook(exchange.kernel, merchant, body, headers))
