import re
from collections.abc import Callable
from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict, replace

from payonce.api.exchange import Exchange
from payonce.api.operations import Handler, KeyUse, Route, route
from payonce.api.shapes import ListQuery, NoFields, Strict, currency
from payonce.engine import requests
from payonce.engine.idempotency import Reply
from payonce.errors import invalid_request
from payonce.fields import Amount, CurrencyText, MetadataKey, MetadataValue, Name, Prose, Url
from payonce.store import payments
from payonce.store.accounts import Role
from payonce.store.payments import AuditEntryView
from payonce.views import Page, PaymentView, payment_view
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.payments.calls import CaptureMode
from payonce_model.payments.inputs import Cancel, Capture, Command, Confirm, RequestRefund, Sync
from payonce_model.payments.records import OWN_REFERENCES, Terms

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
    return await requests.create_payment(exchange.engine, caller, Terms(**fields))


@route("GET", "/payments", role=Role.SUPPORT, query=PaymentQuery, returns=Page[PaymentView])
async def list_payments(exchange: Exchange) -> Page[PaymentView]:
    """List payments, newest first."""
    query = exchange.query(PaymentQuery)
    return await payments.list_payments(
        exchange.database,
        exchange.merchant_id,
        query.window(),
        with_secret=exchange.role is Role.ADMIN,
        **query.filters(),
    )


@route("GET", "/payments/{payment_id}", role=Role.SUPPORT, returns=PaymentView)
async def get_payment(exchange: Exchange) -> PaymentView:
    """Read a payment."""
    payment = await exchange.engine.load(exchange.caller.merchant, exchange.path("payment_id"))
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
    payment = await exchange.engine.load(exchange.caller.merchant, exchange.path("payment_id"))
    window = exchange.query(ListQuery).window(oldest_first=True)
    return await payments.list_audit_entries(
        exchange.database, exchange.merchant_id, payment.id, window
    )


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
    return await requests.run_command(exchange.engine, caller, exchange.path("payment_id"), command)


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
    return await _run(exchange, RequestRefund(exchange.engine.new_id("ref")))
