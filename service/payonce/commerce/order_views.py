"""An order and its records as merchants see them, in responses and in events."""

from datetime import datetime

from msgspec import Struct

from payonce.commerce.kind import RecordView, shaped
from payonce_model.commerce.order_records import (
    Approval,
    Cancellation,
    Fulfilment,
    Line,
    Order,
    Repayment,
    Return,
    Units,
)
from payonce_model.commerce.pools import Balance
from payonce_model.lifecycles.approval import ApprovalState
from payonce_model.lifecycles.cancellation import CancellationState
from payonce_model.lifecycles.fulfilment import FulfilmentState
from payonce_model.lifecycles.order import OrderState
from payonce_model.lifecycles.order_return import ReturnState
from payonce_model.lifecycles.payment import PaymentState


class LineView(Struct):
    sku: str
    quantity: int
    unit_price: int
    discount: int
    total: int
    margin: int | None
    returned: int


class TenderView(Struct):
    wallet_id: str | None
    amount: int
    returned: int


class OrderView(RecordView):
    state: OrderState
    customer_id: str
    revision: int
    currency: str
    lines: list[LineView]
    promotion_code: str | None
    subtotal: int
    discount: int
    total: int
    approval_id: str | None
    tenders: list[TenderView]
    payment_id: str | None
    payment_state: PaymentState | None
    failure_reason: str | None
    amount_repaid: int
    amount_owed: int
    amount_withheld: int
    refund_ids: tuple[str, ...]
    case_id: str | None
    fulfilment_id: str | None
    cancellation_id: str | None
    paid_at: datetime | None


class ApprovalView(RecordView):
    order_id: str
    state: ApprovalState
    customer_id: str
    revision: int
    total: int
    used_at: datetime | None


class FulfilmentView(RecordView):
    order_id: str
    state: FulfilmentState
    tracking: str | None
    shipped_at: datetime | None
    delivered_at: datetime | None


class RepayingView(RecordView):
    order_id: str
    amount: int
    amount_owed: int
    repayments: tuple[Repayment, ...]
    payment_id: str | None
    refund_id: str | None
    completed_at: datetime | None


class ReturnView(RepayingView):
    state: ReturnState
    lines: tuple[Units, ...]
    restock: bool


class CancellationView(RepayingView):
    state: CancellationState
    reason: str | None
    requested_at: datetime
    accepted_at: datetime | None
    rejected_at: datetime | None


def order_view(order: Order, balance: Balance) -> OrderView:
    card = order.card
    return shaped(
        OrderView,
        order,
        lines=[_line_view(line) for line in order.lines],
        tenders=[TenderView(t.wallet_id, t.amount, t.returned) for t in order.tenders],
        payment_id=card and card.payment_id,
        payment_state=card and card.state,
        failure_reason=card and card.failure_reason,
    )


def _line_view(line: Line) -> LineView:
    margin = None if line.unit_cost is None else line.total - line.quantity * line.unit_cost
    return LineView(
        line.sku, line.quantity, line.unit_price, line.discount, line.total, margin, line.returned
    )


def approval_view(approval: Approval, balance: Balance) -> ApprovalView:
    return shaped(ApprovalView, approval, order_id=approval.parent_id)


def fulfilment_view(fulfilment: Fulfilment, balance: Balance) -> FulfilmentView:
    return shaped(FulfilmentView, fulfilment, order_id=fulfilment.parent_id)


def return_view(taken_back: Return, balance: Balance) -> ReturnView:
    return shaped(ReturnView, taken_back, order_id=taken_back.parent_id)


def cancellation_view(cancellation: Cancellation, balance: Balance) -> CancellationView:
    order_id, requested_at = cancellation.parent_id, cancellation.created_at
    return shaped(CancellationView, cancellation, order_id=order_id, requested_at=requested_at)
