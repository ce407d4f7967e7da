from functools import partial

from msgspec import field

from payonce.api.commerce import deciding, listing, showing
from payonce.api.exchange import Exchange
from payonce.api.operations import KeyUse
from payonce.api.routes.orders import Lines, refuse_repeats, units_in
from payonce.api.shapes import ListQuery, Strict
from payonce.commerce.loop import Decision
from payonce.commerce.order_views import CancellationView, FulfilmentView, OrderView, ReturnView
from payonce.commerce.requests import limits_of
from payonce.fields import Name, Prose
from payonce.store.accounts import Role
from payonce_model.commerce import aftersales, repaying
from payonce_model.commerce.order_records import Cancellation, Fulfilment, Order, Return
from payonce_model.lifecycles.cancellation import CancellationState
from payonce_model.lifecycles.fulfilment import FulfilmentState
from payonce_model.lifecycles.order_return import ReturnState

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
        id=exchange.engine.new_id("ret"),
        lines=units_in(body.lines),
        restock=body.restock,
        limits_of=limits_of(exchange.caller.merchant),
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
        id=exchange.engine.new_id("can"),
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
