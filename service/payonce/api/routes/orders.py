from functools import partial
from typing import Annotated

from msgspec import UNSET, Meta, UnsetType, field

from payonce.api.commerce import deciding, listing, showing, trail
from payonce.api.exchange import Exchange
from payonce.api.operations import KeyUse
from payonce.api.routes.payments import NewPayment
from payonce.api.shapes import ListQuery, Strict
from payonce.commerce.loop import Decision
from payonce.commerce.order_views import ApprovalView, OrderView
from payonce.commerce.requests import limits_of
from payonce.fields import Name, Total, Url
from payonce_model.commerce import orders
from payonce_model.commerce.checkout import Checkout, check_out
from payonce_model.commerce.draft import Draft
from payonce_model.commerce.order_records import Approval, Order, Units
from payonce_model.lifecycles.order import OrderState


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
        NewPayment(1, "USD", "any", return_url=self.return_url)


class OrderQuery(ListQuery):
    customer_id: Name | None = None
    state: OrderState | None = None


@deciding("/orders", OrderView, "promotion_inactive", body=NewOrder, status=201)
def create_order(exchange: Exchange) -> Decision[Order]:
    """Price an order. It holds nothing until checkout."""
    body, order_id = exchange.body(NewOrder), exchange.engine.new_id("ord")
    wanted = units_in(body.lines)
    return lambda draft: orders.create(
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
        return orders.edit(draft, order, units_in(body.lines or []), code)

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
        orders.approve,
        order_id=exchange.path("order_id"),
        id=exchange.engine.new_id("appr"),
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
        exchange.engine.new_id("pay"),
        tuple(body.wallet_ids),
        body.payment_method,
        body.return_url,
    )
    return partial(check_out, command=command, limits_of=limits_of(exchange.caller.merchant))
