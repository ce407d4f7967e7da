"""An order, and the records that belong to it."""

from dataclasses import dataclass
from enum import StrEnum

from payonce_model.core.pools import Portion
from payonce_model.core.records import Record, derived_id
from payonce_model.core.time import Instant
from payonce_model.lifecycles.approval import APPROVAL, ApprovalState
from payonce_model.lifecycles.cancellation import CANCELLATION, CancellationState
from payonce_model.lifecycles.fulfilment import FULFILMENT, FulfilmentState
from payonce_model.lifecycles.order import ORDER, OrderState
from payonce_model.lifecycles.order_return import RETURN, ReturnState
from payonce_model.lifecycles.payment import PaymentState


@dataclass(frozen=True)
class Units:
    sku: str
    quantity: int


@dataclass(frozen=True)
class Line:
    sku: str
    quantity: int
    unit_price: int
    unit_cost: int | None
    discount: int
    # None where the product's stock is not counted.
    stock_pool_id: str | None
    returned: int = 0
    restocked: int = 0

    @property
    def total(self) -> int:
        return self.quantity * self.unit_price - self.discount


class AdjustmentKind(StrEnum):
    TAX = "tax"
    SHIPPING = "shipping"


@dataclass(frozen=True)
class Adjustment:
    """An amount that the merchant worked out. No promotion reduces it."""

    kind: AdjustmentKind
    amount: int
    # The line that it is for. Without one, it is for the whole order.
    sku: str | None = None


@dataclass(frozen=True)
class Tender:
    wallet_id: str | None  # None for the card
    amount: int
    # Given back to a wallet at once; due to the card, and in `amount_owed` until it is refunded.
    returned: int = 0
    # The part of a wallet's `returned` that it has not had, because the card has had too much.
    withheld: int = 0


@dataclass(frozen=True)
class Card:
    """All that an order knows of its payment, so that any change to it versions the order."""

    payment_id: str
    state: PaymentState
    failure_reason: str | None
    is_open: bool
    is_disputed: bool
    # What the customer has back, by a refund, a chargeback or some other way; then with what is
    # on its way.
    paid_back: int
    covered: int
    failed_refunds: int
    # What the customer's bank sent back and is still owed, and the refunds that it sent back.
    bounced: int
    bounced_ids: tuple[str, ...]
    # What open disputes and pending refunds would add to `paid_back`.
    undecided: int = 0


@dataclass(frozen=True, kw_only=True)
class Order(Record):
    noun = "order"
    lifecycle = ORDER

    state: OrderState = OrderState.OPEN
    customer_id: str
    revision: int = 1
    currency: str
    lines: tuple[Line, ...]
    promotion_code: str | None = None
    # These four are of the latest checkout. One that fails leaves no uses and no tenders.
    approval_id: str | None = None
    uses: tuple[Portion, ...] = ()
    tenders: tuple[Tender, ...] = ()
    card: Card | None = None
    # While true, its lines' stock, its uses and its wallet tenders are held.
    is_holding: bool = False
    paid_at: Instant | None = None
    cancellation_id: str | None = None
    # Its returns and accepted cancellation, oldest first; then those that wait for the card.
    repaying_ids: tuple[str, ...] = ()
    waiting_ids: tuple[str, ...] = ()
    refund_ids: tuple[str, ...] = ()
    # Set once a refund has failed: no other is started until a person says so.
    case_id: str | None = None
    # What that case says is owed.
    case_amount: int = 0
    adjustments: tuple[Adjustment, ...] = ()
    metadata: tuple[tuple[str, str], ...] = ()
    # What each edit replaced, with the last version that had it. Older events are shown with it.
    earlier_metadata: tuple[tuple[int, tuple[tuple[str, str], ...]], ...] = ()

    @property
    def subtotal(self) -> int:
        return sum(line.quantity * line.unit_price for line in self.lines)

    @property
    def discount(self) -> int:
        return sum(line.discount for line in self.lines)

    @property
    def total(self) -> int:
        return self.subtotal - self.discount + sum(each.amount for each in self.adjustments)

    @property
    def fulfilment_id(self) -> str | None:
        return None if self.paid_at is None else derived_id("ful", self.id)

    @property
    def card_amount(self) -> int:
        return sum(tender.amount for tender in self.tenders if tender.wallet_id is None)

    @property
    def given_to_wallets(self) -> int:
        return sum(tender.returned - tender.withheld for tender in self.tenders if tender.wallet_id)

    @property
    def amount_repaid(self) -> int:
        return self.given_to_wallets + (self.card.paid_back if self.card else 0)

    @property
    def amount_withheld(self) -> int:
        return sum(tender.withheld for tender in self.tenders)

    @property
    def is_payment_reversed(self) -> bool:
        """All that the card paid is back or on its way back, and returns do not explain that."""
        return self.card is not None and self.due_to_card < self.card_amount <= self.card.covered

    @property
    def due_to_card(self) -> int:
        return sum(tender.returned for tender in self.tenders if tender.wallet_id is None)

    @property
    def amount_owed(self) -> int:
        return max(0, self.due_to_card - self.card.paid_back) if self.card else 0

    @property
    def left_to_refund(self) -> int:
        """A refund made directly on the payment counts, so nobody is paid back twice."""
        return max(0, self.due_to_card - self.card.covered) if self.card else 0


@dataclass(frozen=True, kw_only=True)
class Approval(Record):
    noun = "approval"
    lifecycle = APPROVAL

    state: ApprovalState = ApprovalState.GIVEN
    parent_id: str
    customer_id: str
    revision: int
    total: int
    used_at: Instant | None = None


@dataclass(frozen=True, kw_only=True)
class Fulfilment(Record):
    noun = "fulfilment"
    lifecycle = FULFILMENT

    state: FulfilmentState = FulfilmentState.UNFULFILLED
    parent_id: str
    tracking: str | None = None
    shipped_at: Instant | None = None
    delivered_at: Instant | None = None


@dataclass(frozen=True)
class Repayment:
    wallet_id: str | None  # None for the card
    amount: int


def card_part(repayments: tuple[Repayment, ...]) -> int:
    return sum(repayment.amount for repayment in repayments if repayment.wallet_id is None)


@dataclass(frozen=True, kw_only=True)
class Repaying(Record):
    """A return or a cancellation."""

    parent_id: str
    repayments: tuple[Repayment, ...] = ()
    # To the card. It can rise again after completion, if a refund or a chargeback is undone.
    amount_owed: int = 0
    payment_id: str | None = None
    refund_id: str | None = None
    completed_at: Instant | None = None

    @property
    def amount(self) -> int:
        return sum(repayment.amount for repayment in self.repayments)

    @property
    def to_card(self) -> int:
        return card_part(self.repayments)


@dataclass(frozen=True, kw_only=True)
class Return(Repaying):
    noun = "return"
    lifecycle = RETURN

    state: ReturnState = ReturnState.PENDING
    lines: tuple[Units, ...]
    restock: bool


@dataclass(frozen=True, kw_only=True)
class Cancellation(Repaying):
    noun = "cancellation"
    lifecycle = CANCELLATION

    state: CancellationState = CancellationState.REQUESTED
    reason: str | None = None
    accepted_at: Instant | None = None
    rejected_at: Instant | None = None
