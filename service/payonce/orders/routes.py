"""The routes of orders, checkout, fulfilment, returns and cancellations."""

from dataclasses import replace
from typing import Annotated

from litestar import Response, post
from litestar.params import FromPath, JSONBody
from msgspec import UNSET, Meta, UnsetType, field
from msgspec.structs import asdict

from payonce.fields import Metadata, Method, Name, Prose, Total, Url, metadata_pairs
from payonce.kernel.idempotency import check_params
from payonce.orders.schemas import (
    ApprovalView,
    CancellationView,
    FulfilmentView,
    OrderView,
    ReturnView,
)
from payonce.payments.commands import prepare_ways
from payonce.payments.routes import Fallbacks, NewPayment, fallbacks_in
from payonce.web.controller import ApiController, CallerDep, Decide, KernelDep
from payonce.web.guards import admin, finance
from payonce.web.problems import ILLEGAL
from payonce.web.records import children, listing, showing, trail
from payonce.web.schemas import ListQuery, Strict, check_customer_id
from payonce_model.core.draft import Draft
from payonce_model.lifecycles.cancellation import CancellationState
from payonce_model.lifecycles.fulfilment import FulfilmentState
from payonce_model.lifecycles.order import OrderState
from payonce_model.lifecycles.order_return import ReturnState
from payonce_model.orders import aftersales, pricing, repaying
from payonce_model.orders.checkout import Checkout, check_out
from payonce_model.orders.records import (
    Adjustment,
    AdjustmentKind,
    Approval,
    Cancellation,
    Fulfilment,
    Order,
    Return,
    Units,
)
from payonce_model.payments.methods import is_browser_data
from payonce_model.payments.records import Payment, PaymentParams


class NewLine(Strict):
    sku: Name
    quantity: Annotated[int, Meta(ge=1, le=10**9)]


Lines = Annotated[list[NewLine], Meta(min_length=1, max_length=250)]


def units_in(lines: list[NewLine]) -> list[Units]:
    return [Units(line.sku, line.quantity) for line in lines]


class NewAdjustment(Strict):
    kind: AdjustmentKind
    amount: Total
    sku: Name | None = None


# Room for tax and shipping on every line.
Adjustments = Annotated[list[NewAdjustment], Meta(max_length=500)]


def adjustments_in(given: list[NewAdjustment] | None) -> tuple[Adjustment, ...]:
    return tuple(Adjustment(each.kind, each.amount, each.sku) for each in given or ())


def refuse_repeats(names: list[str], field: str) -> None:
    if repeated := next((name for at, name in enumerate(names) if name in names[:at]), None):
        raise ValueError(f"`{field}` names {repeated} more than once")


class NewOrder(Strict):
    customer_id: Name
    lines: Lines
    promotion_code: Name | None = None
    adjustments: Adjustments | None = None
    metadata: Metadata | None = None

    def __post_init__(self) -> None:
        refuse_repeats([line.sku for line in self.lines], "lines")
        check_customer_id(self.customer_id)
        if self.customer_id.isspace():
            raise ValueError("`customer_id` needs more than spaces")


class OrderEdit(Strict):
    lines: Lines | None = None
    promotion_code: Name | UnsetType | None = UNSET
    adjustments: Adjustments | None = None
    metadata: Metadata | None = None

    def __post_init__(self) -> None:
        refuse_repeats([line.sku for line in self.lines or ()], "lines")


class NewApproval(Strict):
    customer_id: Name
    revision: Total
    total: Total


class CheckoutRequest(Strict):
    approval_id: Name
    wallet_ids: Annotated[list[Name], Meta(max_length=20)] = field(default_factory=list)
    payment_method: Method | None = None
    return_url: Url | None = None
    off_session: bool = False
    save_method: bool = False
    provider_account: Name | None = None
    fallbacks: Fallbacks | None = None

    def __post_init__(self) -> None:
        refuse_repeats(self.wallet_ids, "wallet_ids")
        # They go on to a payment, so they pass the same checks as one.
        NewPayment(1, "USD", "any", return_url=self.return_url)


class OrderQuery(ListQuery):
    customer_id: Name | None = None
    state: OrderState | None = None


class Shipment(Strict):
    tracking: Name | None = None


class NewReturn(Strict):
    lines: Lines
    restock: bool = True

    def __post_init__(self) -> None:
        refuse_repeats([line.sku for line in self.lines], "lines")


class NewCancellation(Strict):
    reason: Prose | None = None


class _OfOrder(ListQuery):
    parent_id: Name | None = field(default=None, name="order_id")


class FulfilmentQuery(_OfOrder):
    state: FulfilmentState | None = None


class ReturnQuery(_OfOrder):
    state: ReturnState | None = None


class CancellationQuery(_OfOrder):
    state: CancellationState | None = None


class OrderController(ApiController):
    tags = ("Orders",)

    @post("/orders", guards=[admin], refusals=["promotion_inactive"])
    async def create_order(
        self, data: JSONBody[NewOrder], kernel: KernelDep, caller: CallerDep, decide: Decide
    ) -> Response[OrderView]:
        """Price an order. It holds nothing until checkout."""
        order_id, wanted = caller.new_id(kernel, "ord"), units_in(data.lines)
        extras = adjustments_in(data.adjustments), metadata_pairs(data.metadata)
        return await decide(
            pricing.create, order_id, data.customer_id, wanted, data.promotion_code, *extras
        )

    list_orders = listing("/orders", Order, OrderView, OrderQuery)
    get_order = showing("/orders/{order_id:str}", Order, OrderView)
    list_order_trail = trail("/orders/{order_id:str}/events", Order)

    @post(
        "/orders/{order_id:str}/edit",
        guards=[admin],
        status_code=200,
        refusals=[ILLEGAL, "promotion_inactive"],
    )
    async def edit_order(
        self, order_id: FromPath[str], data: JSONBody[OrderEdit], decide: Decide
    ) -> Response[OrderView]:
        """Replace whatever is given, and price the order again. Its revision rises."""

        def edit(draft: Draft) -> Order:
            order = draft.read(Order, order_id)
            code = order.promotion_code if data.promotion_code is UNSET else data.promotion_code
            if data.adjustments is not None:
                order = replace(order, adjustments=adjustments_in(data.adjustments))
            if data.metadata is not None:
                order = pricing.with_metadata(order, metadata_pairs(data.metadata))
            return pricing.edit(draft, order, units_in(data.lines or []), code)

        return await decide(edit)

    @post(
        "/orders/{order_id:str}/approvals",
        guards=[admin],
        refusals=["approval_mismatch", ILLEGAL, "promotion_inactive"],
    )
    async def approve_order(
        self,
        order_id: FromPath[str],
        data: JSONBody[NewApproval],
        kernel: KernelDep,
        caller: CallerDep,
        decide: Decide,
    ) -> Response[ApprovalView]:
        """Record that the customer agreed to this revision and total. It serves one checkout."""
        return await decide(
            pricing.approve, order_id, caller.new_id(kernel, "appr"), **asdict(data)
        )

    list_approvals = children("/orders/{order_id:str}/approvals", Order, Approval, ApprovalView)

    @post(
        "/orders/{order_id:str}/checkout",
        guards=[admin],
        status_code=200,
        needs_key=True,
        refusals=[
            "approval_mismatch",
            ILLEGAL,
            "promotion_inactive",
            "promotion_exhausted",
            "out_of_stock",
            "insufficient_balance",
            "recovery_hold",
        ],
    )
    async def check_out_order(
        self,
        order_id: FromPath[str],
        data: JSONBody[CheckoutRequest],
        kernel: KernelDep,
        caller: CallerDep,
        decide: Decide,
    ) -> Response[OrderView]:
        """Pay from the wallets, then by card. It is 200 whatever came of it: read `state`."""
        merchant, wallet_ids, how = caller.merchant, tuple(data.wallet_ids), asdict(data)
        how["fallbacks"] = fallbacks_in(data.fallbacks)
        del how["approval_id"], how["wallet_ids"]
        limits = merchant.at(data.provider_account).limits
        if limits and is_browser_data(data.payment_method):
            # The card's part is checked after the decision, by when this has left the payment.
            limits.check_payment_method(data.payment_method)
        if data.off_session or data.save_method or data.fallbacks:
            order = await kernel.load(merchant.id, Order, order_id)
            whole = PaymentParams(order.total, order.currency, order.customer_id, **how)
            await prepare_ways(kernel, caller, whole)
        payment_id = caller.new_id(kernel, "pay")
        command = Checkout(order_id, data.approval_id, payment_id, wallet_ids, **how)

        def decision(draft: Draft) -> Order:
            order = check_out(draft, command)
            if command.fallbacks and order.card and order.card.payment_id == payment_id:
                params = draft.read(Payment, payment_id).params
                for way in params.fallbacks:
                    check_params(merchant.at(way.provider_account), params.by(way))
            return order

        return await decide(decision)

    @post("/orders/{order_id:str}/ship", guards=[admin], status_code=200, refusals=[ILLEGAL])
    async def ship_order(
        self, order_id: FromPath[str], data: JSONBody[Shipment], decide: Decide
    ) -> Response[FulfilmentView]:
        """Record that a paid order has left. From then on it can be returned, and not canceled."""
        return await decide(aftersales.ship, order_id, data.tracking)

    @post("/orders/{order_id:str}/deliver", guards=[admin], status_code=200, refusals=[ILLEGAL])
    async def deliver_order(
        self, order_id: FromPath[str], decide: Decide
    ) -> Response[FulfilmentView]:
        """Record that a shipped order has arrived."""
        return await decide(aftersales.deliver, order_id)

    list_fulfilments = listing("/fulfilments", Fulfilment, FulfilmentView, FulfilmentQuery)
    get_fulfilment = showing("/fulfilments/{fulfilment_id:str}", Fulfilment, FulfilmentView)

    @post(
        "/orders/{order_id:str}/returns",
        guards=[finance],
        needs_key=True,
        refusals=[ILLEGAL, "return_exceeds_order"],
    )
    async def create_return(
        self,
        order_id: FromPath[str],
        data: JSONBody[NewReturn],
        kernel: KernelDep,
        caller: CallerDep,
        decide: Decide,
    ) -> Response[ReturnView]:
        """Take units back, and repay what they cost to the tenders that paid."""
        new_id, lines = caller.new_id(kernel, "ret"), units_in(data.lines)
        return await decide(aftersales.take_back, order_id, new_id, lines, restock=data.restock)

    list_returns = listing("/returns", Return, ReturnView, ReturnQuery)
    get_return = showing("/returns/{return_id:str}", Return, ReturnView)

    @post("/orders/{order_id:str}/cancellations", guards=[admin], refusals=[ILLEGAL])
    async def request_cancellation(
        self,
        order_id: FromPath[str],
        data: JSONBody[NewCancellation],
        kernel: KernelDep,
        caller: CallerDep,
        decide: Decide,
    ) -> Response[CancellationView]:
        """Ask to cancel an order that has not shipped."""
        new_id = caller.new_id(kernel, "can")
        return await decide(aftersales.request_cancellation, order_id, new_id, data.reason)

    @post(
        "/cancellations/{cancellation_id:str}/accept",
        guards=[finance],
        status_code=200,
        needs_key=True,
        refusals=[ILLEGAL],
    )
    async def accept_cancellation(
        self, cancellation_id: FromPath[str], decide: Decide
    ) -> Response[CancellationView]:
        """Cancel the order, and void or refund its payment. Then it is `completed`."""
        return await decide(aftersales.accept_cancellation, cancellation_id)

    @post(
        "/cancellations/{cancellation_id:str}/reject",
        guards=[finance],
        status_code=200,
        refusals=[ILLEGAL],
    )
    async def reject_cancellation(
        self, cancellation_id: FromPath[str], decide: Decide
    ) -> Response[CancellationView]:
        """Leave the order as it is."""
        return await decide(aftersales.reject_cancellation, cancellation_id)

    list_cancellations = listing(
        "/cancellations", Cancellation, CancellationView, CancellationQuery
    )
    get_cancellation = showing(
        "/cancellations/{cancellation_id:str}", Cancellation, CancellationView
    )

    @post(
        "/orders/{order_id:str}/retry-refund",
        guards=[finance],
        status_code=200,
        needs_key=True,
        refusals=[ILLEGAL],
    )
    async def retry_order_refund(
        self, order_id: FromPath[str], decide: Decide
    ) -> Response[OrderView]:
        """Start again the refund of a return or cancellation, after it failed."""
        return await decide(repaying.retry_refund, order_id)
