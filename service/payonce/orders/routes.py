"""The routes of orders, checkout, fulfilment, returns and cancellations."""

from functools import partial
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType, field

from payonce.card_data import has_card_number
from payonce.fields import Name, Prose, Total, Url
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import Decision
from payonce.orders.schemas import (
    ApprovalView,
    CancellationView,
    FulfilmentView,
    OrderView,
    ReturnView,
)
from payonce.payments.routes import NewPayment
from payonce.web.exchange import Exchange
from payonce.web.operations import KeyUse
from payonce.web.records import deciding, listing, showing, trail
from payonce.web.schemas import ListQuery, Strict
from payonce_model.core.draft import Draft
from payonce_model.lifecycles.cancellation import CancellationState
from payonce_model.lifecycles.fulfilment import FulfilmentState
from payonce_model.lifecycles.order import OrderState
from payonce_model.lifecycles.order_return import ReturnState
from payonce_model.orders import aftersales, pricing, repaying
from payonce_model.orders.checkout import Checkout, check_out
from payonce_model.orders.records import Approval, Cancellation, Fulfilment, Order, Return, Units


class NewLine(Strict):
    sku: Name
    quantity: Annotated[int, Meta(ge=1, le=10**9)]


Lines = Annotated[list[NewLine], Meta(min_length=1, max_length=250)]


def units_in(lines: list[NewLine]) -> list[Units]:
    return [Units(line.sku, line.quantity) for line in lines]


def refuse_repeats(names: list[str], field: str) -> None:
    if repeated := next((name for at, name in enumerate(names) if name in names[:at]), None):
        raise ValueError(f"`{field}` names {repeated} more than once")


class NewOrder(Strict):
    customer_id: Name
    lines: Lines
    promotion_code: Name | None = None

    def __post_init__(self) -> None:
        refuse_repeats([line.sku for line in self.lines], "lines")
        if self.customer_id.isspace():
            raise ValueError("`customer_id` needs more than spaces")


class OrderEdit(Strict):
    lines: Lines | None = None
    promotion_code: Name | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        refuse_repeats([line.sku for line in self.lines or ()], "lines")


class NewApproval(Strict):
    customer_id: Name
    revision: Total
    total: Total


class CheckoutRequest(Strict):
    approval_id: Name
    wallet_ids: Annotated[list[Name], Meta(max_length=20)] = field(default_factory=list)
    payment_method: Name | None = None
    return_url: Url | None = None

    def __post_init__(self) -> None:
        refuse_repeats(self.wallet_ids, "wallet_ids")
        # They go on to a payment, so they pass the same checks as one.
        NewPayment(1, "USD", "any", payment_method=self.payment_method, return_url=self.return_url)


class OrderQuery(ListQuery):
    customer_id: Name | None = None
    state: OrderState | None = None


@deciding("/orders", OrderView, "promotion_inactive", body=NewOrder, status=201)
def create_order(exchange: Exchange) -> Decision[Order]:
    """Price an order. It holds nothing until checkout."""
    body, order_id = exchange.body(NewOrder), exchange.kernel.new_id("ord")
    wanted = units_in(body.lines)
    return lambda draft: pricing.create(
        draft, order_id, body.customer_id, wanted, body.promotion_code
    )


list_orders = listing("/orders", Order, OrderView, OrderQuery)
get_order = showing("/orders/{order_id}", Order, OrderView)
list_order_trail = trail("/orders/{order_id}/events", Order)


@deciding(
    "/orders/{order_id}/edit", OrderView, "illegal_transition", "promotion_inactive", body=OrderEdit
)
def edit_order(exchange: Exchange) -> Decision[Order]:
    """Replace the lines or the promotion, or neither, and price it again. Its revision rises."""
    body, order_id = exchange.body(OrderEdit), exchange.path("order_id")

    def decision(draft: Draft) -> Order:
        order = draft.read(Order, order_id)
        code = order.promotion_code if body.promotion_code is UNSET else body.promotion_code
        return pricing.edit(draft, order, units_in(body.lines or []), code)

    return decision


@deciding(
    "/orders/{order_id}/approvals",
    ApprovalView,
    "approval_mismatch",
    "illegal_transition",
    "promotion_inactive",
    body=NewApproval,
    status=201,
)
def approve_order(exchange: Exchange) -> Decision[Approval]:
    """Record that the customer agreed to this revision and total. It serves one checkout."""
    body = exchange.body(NewApproval)
    return partial(
        pricing.approve,
        order_id=exchange.path("order_id"),
        id=exchange.kernel.new_id("appr"),
        customer_id=body.customer_id,
        revision=body.revision,
        total=body.total,
    )


list_approvals = listing("/orders/{order_id}/approvals", Approval, ApprovalView, parent=Order)


@deciding(
    "/orders/{order_id}/checkout",
    OrderView,
    "approval_mismatch",
    "illegal_transition",
    "promotion_inactive",
    "promotion_exhausted",
    "out_of_stock",
    "insufficient_balance",
    body=CheckoutRequest,
    key=KeyUse.REQUIRED,
)
def check_out_order(exchange: Exchange) -> Decision[Order]:
    """Pay from the wallets, and the rest by card. It is 200 whatever came of it: read `state`."""
    body = exchange.body(CheckoutRequest)
    command = Checkout(
        exchange.path("order_id"),
        body.approval_id,
        exchange.kernel.new_id("pay"),
        tuple(body.wallet_ids),
        body.payment_method,
        body.return_url,
    )
    return partial(check_out, command=command, limits_of=exchange.caller.merchant.amount_limits)


ILLEGAL = "illegal_transition"


class Shipment(Strict):
    tracking: Name | None = None


class NewReturn(Strict):
    lines: Lines
    restock: bool = True

    def __post_init__(self) -> None:
        refuse_repeats([line.sku for line in self.lines], "lines")


class NewCancellation(Strict):
    reason: Prose | None = None

    def __post_init__(self) -> None:
        if self.reason and has_card_number(self.reason):
            raise ValueError("`reason` looks as if it holds a card number; never send one")


class _OfOrder(ListQuery):
    parent_id: Name | None = field(default=None, name="order_id")


class FulfilmentQuery(_OfOrder):
    state: FulfilmentState | None = None


class ReturnQuery(_OfOrder):
    state: ReturnState | None = None


class CancellationQuery(_OfOrder):
    state: CancellationState | None = None


@deciding("/orders/{order_id}/ship", FulfilmentView, ILLEGAL, body=Shipment)
def ship_order(exchange: Exchange) -> Decision[Fulfilment]:
    """Record that a paid order has left. From then on it can be returned, and not canceled."""
    tracking = exchange.body(Shipment).tracking
    return partial(aftersales.ship, order_id=exchange.path("order_id"), tracking=tracking)


@deciding("/orders/{order_id}/deliver", FulfilmentView, ILLEGAL)
def deliver_order(exchange: Exchange) -> Decision[Fulfilment]:
    """Record that a shipped order has arrived."""
    return partial(aftersales.deliver, order_id=exchange.path("order_id"))


list_fulfilments = listing("/fulfilments", Fulfilment, FulfilmentView, FulfilmentQuery)
get_fulfilment = showing("/fulfilments/{fulfilment_id}", Fulfilment, FulfilmentView)


@deciding(
    "/orders/{order_id}/returns",
    ReturnView,
    ILLEGAL,
    "return_exceeds_order",
    body=NewReturn,
    status=201,
    role=Role.FINANCE,
    key=KeyUse.REQUIRED,
)
def create_return(exchange: Exchange) -> Decision[Return]:
    """Take units back, and repay what they cost to the tenders that paid."""
    body = exchange.body(NewReturn)
    return partial(
        aftersales.take_back,
        order_id=exchange.path("order_id"),
        id=exchange.kernel.new_id("ret"),
        lines=units_in(body.lines),
        restock=body.restock,
        limits_of=exchange.caller.merchant.amount_limits,
    )


list_returns = listing("/returns", Return, ReturnView, ReturnQuery)
get_return = showing("/returns/{return_id}", Return, ReturnView)


@deciding(
    "/orders/{order_id}/cancellations", CancellationView, ILLEGAL, body=NewCancellation, status=201
)
def request_cancellation(exchange: Exchange) -> Decision[Cancellation]:
    """Ask to cancel an order that has not shipped."""
    return partial(
        aftersales.request_cancellation,
        order_id=exchange.path("order_id"),
        id=exchange.kernel.new_id("can"),
        reason=exchange.body(NewCancellation).reason,
    )


@deciding(
    "/cancellations/{cancellation_id}/accept",
    CancellationView,
    ILLEGAL,
    role=Role.FINANCE,
    key=KeyUse.REQUIRED,
)
def accept_cancellation(exchange: Exchange) -> Decision[Cancellation]:
    """Cancel the order, and void or refund its payment. It is `completed` once that succeeds."""
    return partial(aftersales.accept_cancellation, id=exchange.path("cancellation_id"))


@deciding("/cancellations/{cancellation_id}/reject", CancellationView, ILLEGAL, role=Role.FINANCE)
def reject_cancellation(exchange: Exchange) -> Decision[Cancellation]:
    """Leave the order as it is."""
    return partial(aftersales.reject_cancellation, id=exchange.path("cancellation_id"))


list_cancellations = listing("/cancellations", Cancellation, CancellationView, CancellationQuery)
get_cancellation = showing("/cancellations/{cancellation_id}", Cancellation, CancellationView)


@deciding(
    "/orders/{order_id}/retry-refund", OrderView, ILLEGAL, role=Role.FINANCE, key=KeyUse.REQUIRED
)
def retry_order_refund(exchange: Exchange) -> Decision[Order]:
    """Start again the refund of a return or cancellation, after it failed."""
    return partial(repaying.retry_refund, order_id=exchange.path("order_id"))
