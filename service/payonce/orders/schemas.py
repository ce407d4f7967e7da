"""Products, promotions, wallets and orders as merchants see them, in responses and events."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated

from msgspec import Meta, Raw, Struct

from payonce.kernel.kinds import RecordView, shaped
from payonce_model.core.pools import Balance
from payonce_model.lifecycles.approval import ApprovalState
from payonce_model.lifecycles.cancellation import CancellationState
from payonce_model.lifecycles.fulfilment import FulfilmentState
from payonce_model.lifecycles.order import OrderState
from payonce_model.lifecycles.order_return import ReturnState
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.lifecycles.price import PriceState
from payonce_model.lifecycles.promotion import PromotionState
from payonce_model.lifecycles.wallet import ACTIVE, WalletState
from payonce_model.orders.allocation import WHOLE
from payonce_model.orders.products import Price, Product
from payonce_model.orders.promotions import Promotion
from payonce_model.orders.records import (
    AdjustmentKind,
    Approval,
    Cancellation,
    Fulfilment,
    Line,
    Order,
    Repayment,
    Return,
    Units,
)
from payonce_model.orders.wallets import EntryType, Wallet, WalletEntry, WalletKind

_STEP = Decimal(100) / WHOLE

GivenPercent = Annotated[
    Decimal,
    Meta(
        description="Above 0 and at most 100, with up to four decimal places.",
        extra_json_schema={"type": ["number", "string"]},
    ),
]
ShownPercent = Annotated[Raw, Meta(extra_json_schema={"type": ["number", "null"]})]


def checked(percent: Decimal | None) -> Decimal | None:
    """In one form, so that 12.5 and 12.50 are the same request."""
    if percent is None:
        return None
    if not percent.is_finite() or not 0 < percent <= 100 or percent != percent.quantize(_STEP):
        raise ValueError("`percent_off` is above 0 and at most 100, with up to 4 decimal places")
    return percent.quantize(_STEP)


def rate_of(percent: Decimal | None) -> int:
    return int(percent / _STEP) if percent else 0


def shown(rate: int | None) -> Raw:
    return Raw(f"{(rate * _STEP).normalize():f}" if rate else "null")


class ProductView(RecordView):
    sku: str
    price: int
    currency: str
    price_id: str
    cost: int | None
    margin: int | None
    stock: int | None
    available: int | None
    sold: int | None


class PriceView(RecordView):
    product_id: str
    state: PriceState
    list_price: int
    percent_off: ShownPercent
    amount: int | None
    cost: int | None
    margin: int | None
    effective_at: datetime
    queued_at: datetime | None
    staged_at: datetime | None
    live_at: datetime | None
    ended_at: datetime | None


class PromotionView(RecordView):
    code: str
    state: PromotionState
    amount_off: int | None
    currency: str | None
    percent_off: ShownPercent
    max_redemptions: int | None
    max_per_customer: int | None
    redemptions: int
    held: int
    starts_at: datetime | None
    expires_at: datetime | None
    ended_at: datetime | None


class WalletView(RecordView):
    kind: WalletKind
    state: WalletState
    customer_id: str | None
    currency: str
    balance: int
    available: int
    replaces: str | None
    expires_at: datetime | None
    expired_at: datetime | None


class WalletEntryView(RecordView):
    wallet_id: str
    type: EntryType
    amount: int
    currency: str
    reference: str | None


def product_view(product: Product, balance: Balance) -> ProductView:
    is_counted = product.pool_id is not None
    return shaped(
        ProductView,
        product,
        margin=_margin(product.price, product.cost),
        stock=balance.available + balance.held if is_counted else None,
        available=balance.available if is_counted else None,
        sold=balance.spent if is_counted else None,
    )


def price_view(price: Price, balance: Balance) -> PriceView:
    return shaped(
        PriceView,
        price,
        product_id=price.parent_id,
        percent_off=shown(price.rate_off),
        margin=_margin(price.amount, price.cost),
    )


def _margin(amount: int | None, cost: int | None) -> int | None:
    return None if amount is None or cost is None else amount - cost


def promotion_view(promotion: Promotion, balance: Balance) -> PromotionView:
    return shaped(
        PromotionView,
        promotion,
        percent_off=shown(promotion.rate_off),
        redemptions=balance.spent,
        held=balance.held,
    )


def wallet_view(wallet: Wallet, balance: Balance) -> WalletView:
    is_active = wallet.state is ACTIVE
    return shaped(
        WalletView,
        wallet,
        balance=balance.available + balance.held,
        available=balance.available,
        replaces=wallet.parent_id,
        expired_at=None if is_active else wallet.expires_at,
    )


def wallet_entry_view(entry: WalletEntry, balance: Balance) -> WalletEntryView:
    return shaped(WalletEntryView, entry, wallet_id=entry.parent_id)


class OrderLineView(Struct):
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


class AdjustmentView(Struct, omit_defaults=True):
    kind: AdjustmentKind
    amount: int
    sku: str | None = None


class OrderView(RecordView):
    state: OrderState
    customer_id: str
    revision: int
    currency: str
    lines: list[OrderLineView]
    promotion_code: str | None
    subtotal: int
    discount: int
    total: int
    approval_id: str | None
    tenders: list[TenderView]
    payment_id: str | None
    payment_state: PaymentState | None
    failure_reason: str | None
    amount_owed: int
    refund_ids: tuple[str, ...]
    case_id: str | None
    fulfilment_id: str | None
    cancellation_id: str | None
    paid_at: datetime | None
    amount_repaid: int
    amount_withheld: int
    adjustments: list[AdjustmentView]
    metadata: dict[str, str]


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
        adjustments=[AdjustmentView(a.kind, a.amount, a.sku) for a in order.adjustments],
        metadata=dict(order.metadata),
    )


def _line_view(line: Line) -> OrderLineView:
    margin = None if line.unit_cost is None else line.total - line.quantity * line.unit_cost
    return OrderLineView(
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
