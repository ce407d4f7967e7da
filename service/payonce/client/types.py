"""The objects, states and events of the API.

Generated from the server's schemas by `make docs`. Do not edit.
"""

from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict

from msgspec import field

from payonce.client.decoding import Object

EventType: TypeAlias = Literal[
    "payment.created",
    "payment.processing",
    "payment.requires_action",
    "payment.authorized",
    "payment.succeeded",
    "payment.failed",
    "payment.canceled",
    "payment.partially_refunded",
    "payment.refunded",
    "payment.updated",
    "payment.imported",
    "refund.created",
    "refund.succeeded",
    "refund.failed",
    "refund.returned",
    "refund.updated",
    "refund.imported",
    "dispute.created",
    "dispute.open",
    "dispute.won",
    "dispute.lost",
    "dispute.overturned",
    "dispute.updated",
    "dispute.imported",
    "payout.created",
    "payout.returned",
    "payout.withdrawn",
    "payout.updated",
    "layout.created",
    "layout.updated",
    "product.created",
    "product.updated",
    "price.created",
    "price.to_recompute",
    "price.staged",
    "price.live",
    "price.withdrawn",
    "price.history",
    "promotion.created",
    "promotion.ended",
    "wallet.created",
    "wallet.expired",
    "wallet.updated",
    "wallet_entry.created",
    "order.created",
    "order.paid",
    "order.partially_returned",
    "order.returned",
    "order.canceled",
    "order.checkout_started",
    "order.checkout_failed",
    "order.refund_failed",
    "order.updated",
    "approval.created",
    "approval.used",
    "fulfilment.created",
    "fulfilment.shipped",
    "fulfilment.canceled",
    "fulfilment.delivered",
    "cancellation.created",
    "cancellation.accepted",
    "cancellation.rejected",
    "cancellation.completed",
    "cancellation.updated",
    "return.created",
    "return.completed",
    "return.updated",
    "subscription.created",
    "subscription.active",
    "subscription.past_due",
    "subscription.paused",
    "subscription.canceled",
    "subscription.lapsed",
    "subscription.changed",
    "subscription.needs_customer",
    "subscription.trial_ending",
    "subscription.updated",
    "subscription_reference.created",
    "subscription_reference.updated",
    "renewal.created",
    "renewal.unpaid",
    "renewal.paid",
    "renewal.waived",
    "renewal.reversed",
    "renewal.attempt_failed",
    "renewal.updated",
    "budget.created",
    "budget.closed",
    "budget.exhausted",
    "budget.reset",
    "budget.updated",
    "budget_period.created",
    "budget_period.updated",
    "reservation.created",
    "reservation.expired",
    "reservation.settled",
    "catalog.created",
    "catalog.superseded",
    "pricing.created",
    "pricing.updated",
    "payment_link.created",
    "payment_link.expired",
    "payment_link.completed",
    "payment_link.attempt_started",
    "payment_link.attempt_failed",
    "payment_link.updated",
    "payment_method.created",
    "payment_method.active",
    "payment_method.failed",
    "payment_method.removing",
    "payment_method.removed",
    "payment_method.updated",
    "provider_customer.created",
    "recovery.created",
    "recovery.normal",
    "recovery.catching_up",
    "recovery.held",
    "recovery.updated",
    "erasure.created",
    "erasure.completed",
    "erasure.updated",
]


class Closing(Object, frozen=True, kw_only=True):
    through: date
    actor: str
    name: str | None
    created_at: datetime
    to_do: list[str]


class Lock(Object, frozen=True, kw_only=True):
    through: date
    actor: str
    name: str | None
    created_at: datetime


Flow: TypeAlias = Literal[
    "grant", "revoke", "expire", "hold", "release", "post", "spend", "restore", "overrun"
]


class Transfer(Object, frozen=True, kw_only=True):
    id: str
    movement: Flow
    source: str
    destination: str
    amount: int
    currency: str
    cause_id: str
    created_at: datetime


BudgetState: TypeAlias = Literal["active", "closed"]
Exhaustion: TypeAlias = Literal["reservation", "settlement"]
Reset: TypeAlias = Literal["day", "week", "month"]


class Budget(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    state: BudgetState
    customer_id: str | None
    currency: str
    limit: int
    spent: int
    reserved: int
    spent_exact: str
    reserved_exact: str
    remaining_exact: str
    exhausted_by: Exhaustion | None
    reset: Reset | None
    time_zone: str
    period_id: str
    period_started_at: datetime
    resets_at: datetime | None


AuditType: TypeAlias = Literal[
    "created",
    "updated",
    "transition",
    "transition_ignored",
    "requested",
    "attempt_started",
    "attempt_not_processed",
    "attempt_unknown",
    "operation_abandoned",
    "look_up_failed",
    "fence_started",
    "failed_over",
    "release_started",
    "release_ended",
    "webhook_received",
    "doubt_raised",
    "doubt_cleared",
    "case_opened",
    "case_resolved",
]


class AuditEntry(Object, frozen=True, kw_only=True):
    id: str
    type: AuditType
    object_id: str
    from_state: str | None
    to_state: str | None
    actor: str
    reason: str
    created_at: datetime


class BudgetPeriod(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    budget_id: str
    currency: str
    limit: int
    spent: int
    spent_exact: str
    started_at: datetime
    ended_at: datetime


ReservationState: TypeAlias = Literal["held", "expired", "settled"]


class Reservation(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    budget_id: str
    state: ReservationState
    sku: str
    currency: str
    unit_price: str
    catalog_id: str
    catalog_digest: str
    quantity: int
    estimate_exact: str
    expires_at: datetime
    reported_quantity: int | None
    charge_exact: str | None
    period_id: str | None
    settled_at: datetime | None


CancellationState: TypeAlias = Literal["requested", "accepted", "rejected", "completed"]


class Repayment(Object, frozen=True, kw_only=True):
    wallet_id: str | None
    amount: int


class Cancellation(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    order_id: str
    amount: int
    amount_owed: int
    repayments: list[Repayment]
    payment_id: str | None
    refund_id: str | None
    completed_at: datetime | None
    state: CancellationState
    reason: str | None
    requested_at: datetime
    accepted_at: datetime | None
    rejected_at: datetime | None


CaseState: TypeAlias = Literal["open", "resolved"]
CaseKind: TypeAlias = Literal[
    "stuck_operation",
    "overdue",
    "stray_charge",
    "amount_mismatch",
    "contradiction",
    "unverified_event",
    "refund_returned",
    "unknown_status",
    "settlement_mismatch",
    "missing_at_provider",
    "payout_mismatch",
    "order_refund_failed",
    "renewal_missed",
    "charged_after_cancel",
    "renewal_reversed",
    "provider_account",
    "database_restored",
    "owner_lost",
    "reference_taken",
    "copy_at_work",
    "unclaimed_charges",
    "cannot_catch_up",
    "clocks_disagree",
    "failed_for_now",
    "hold_standing",
]


class Case(Object, frozen=True, kw_only=True):
    id: str
    kind: CaseKind
    state: CaseState
    subject: str
    payment_id: str | None
    summary: str
    created_at: datetime
    resolved_at: datetime | None
    resolved_by: str | None
    note: str | None


CatalogState: TypeAlias = Literal["current", "superseded"]


class CatalogPrice(Object, frozen=True, kw_only=True):
    sku: str
    currency: str
    unit_price: str


class CatalogFile(Object, frozen=True, kw_only=True):
    merchant: str
    effective_at: datetime
    prices: list[CatalogPrice]
    public_key: str | None = None
    signature: str | None = None


class Catalog(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    state: CatalogState
    digest: str
    approved_by: str
    document: CatalogFile


class NewCatalogPrice(TypedDict):
    sku: str
    currency: str
    unit_price: str


class Erasure(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    customer_id: str
    waiting_for: list[str]
    completed_at: datetime | None


DeliveryState: TypeAlias = Literal["pending", "succeeded", "failed"]


class Delivery(Object, frozen=True, kw_only=True):
    id: str
    endpoint_id: str
    event_id: str
    state: DeliveryState
    attempts: int
    last_attempt_at: datetime | None
    last_status: int | None
    last_error: (
        Literal[
            "bad_status",
            "connection_failed",
            "endpoint_deleted",
            "name_not_resolved",
            "not_allowed",
            "timeout",
            "tls_failed",
        ]
        | None
    )
    next_attempt_at: datetime | None
    created_at: datetime


DisputeState: TypeAlias = Literal["inquiry", "open", "won", "lost", "overturned"]


class Money(Object, frozen=True, kw_only=True):
    amount: int
    currency: str


class Dispute(Object, frozen=True, kw_only=True):
    id: str
    payment_id: str
    state: DisputeState
    amount: int
    currency: str
    provider_dispute_id: str
    reason: str | None
    fee: Money | None
    version: int
    created_at: datetime
    updated_at: datetime
    evidence_due_at: datetime | None


class Endpoint(Object, frozen=True, kw_only=True):
    id: str
    url: str
    description: str | None
    event_types: list[str] | None
    state: Literal["deleted", "disabled", "enabled"]
    disabled_reason: Literal["gone", "requested"] | None
    created_at: datetime


class RegisteredEndpoint(Object, frozen=True, kw_only=True):
    id: str
    url: str
    description: str | None
    event_types: list[str] | None
    state: Literal["deleted", "disabled", "enabled"]
    disabled_reason: Literal["gone", "requested"] | None
    created_at: datetime
    secret: str


PaymentState: TypeAlias = Literal[
    "created",
    "processing",
    "requires_action",
    "authorized",
    "succeeded",
    "partially_refunded",
    "refunded",
    "failed",
    "canceled",
]
CaptureMode: TypeAlias = Literal["automatic", "manual"]


class NextAction(Object, frozen=True, kw_only=True):
    type: str
    url: str | None = None
    client_secret: str | None = None


RefundState: TypeAlias = Literal["pending", "succeeded", "failed", "returned"]


class RefundSummary(Object, frozen=True, kw_only=True):
    id: str
    state: RefundState
    amount: int
    failure_reason: str | None


PaymentOrigin: TypeAlias = Literal["api", "imported"]


class MethodSummary(Object, frozen=True, kw_only=True):
    type: str
    brand: str | None
    last4: str | None


AttemptState: TypeAlias = Literal["open", "captured", "ended"]


class Attempt(Object, frozen=True, kw_only=True):
    provider: str
    provider_account: str
    state: AttemptState
    provider_charge_id: str | None
    failure_reason: str | None


class Payment(Object, frozen=True, kw_only=True):
    id: str
    state: PaymentState
    amount: int
    currency: str
    customer_id: str
    reference: str | None
    description: str | None
    metadata: dict[str, str]
    capture: CaptureMode
    provider_charge_id: str | None
    settlement_id: str | None
    failure_reason: str | None
    next_action: NextAction | None
    pending_action: Literal["cancel", "capture"] | None
    amount_captured: int
    amount_refunded: int
    amount_refundable: int
    amount_owed: int
    amount_disputed: int
    amount_charged_back: int
    net: int
    fee: Money | None
    latest_refund: RefundSummary | None
    version: int
    created_at: datetime
    updated_at: datetime
    provider: str
    provider_account: str
    livemode: bool
    amount_paid_elsewhere: int
    origin: PaymentOrigin
    amount_cleared: int
    method: MethodSummary | None
    saved_method_id: str | None
    payment_link_id: str | None
    attempts: list[Attempt]


class PaymentEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal[
        "payment.authorized",
        "payment.canceled",
        "payment.created",
        "payment.failed",
        "payment.imported",
        "payment.partially_refunded",
        "payment.processing",
        "payment.refunded",
        "payment.requires_action",
        "payment.succeeded",
        "payment.updated",
    ]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Payment


RefundOrigin: TypeAlias = Literal["api", "reissue", "provider"]
RefundReason: TypeAlias = Literal[
    "requested_by_customer",
    "duplicate",
    "fraudulent",
    "defective",
    "not_delivered",
    "goodwill",
    "other",
]


class Refund(Object, frozen=True, kw_only=True):
    id: str
    payment_id: str
    state: RefundState
    amount: int
    currency: str
    origin: RefundOrigin
    reissue_of: str | None
    provider_refund_id: str | None
    failure_reason: str | None
    version: int
    created_at: datetime
    updated_at: datetime
    reason: RefundReason | None


class RefundEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal[
        "refund.created",
        "refund.failed",
        "refund.imported",
        "refund.returned",
        "refund.succeeded",
        "refund.updated",
    ]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Refund


class DisputeEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal[
        "dispute.created",
        "dispute.imported",
        "dispute.lost",
        "dispute.open",
        "dispute.overturned",
        "dispute.updated",
        "dispute.won",
    ]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Dispute


PayoutState: TypeAlias = Literal["paid", "returned", "withdrawn"]


class Payout(Object, frozen=True, kw_only=True):
    id: str
    provider_payout_id: str
    state: PayoutState
    amount: int
    currency: str
    batch: str | None
    paid_at: datetime | None
    bank_entry_id: str | None
    confirmed_by: str | None
    version: int
    created_at: datetime
    updated_at: datetime
    provider_account: str


class PayoutEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal["payout.created", "payout.returned", "payout.updated", "payout.withdrawn"]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Payout


class Layout(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    name: str
    header: list[str]
    definition: str


class LayoutEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal["layout.created", "layout.updated"]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Layout


class Product(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    sku: str
    price: int
    currency: str
    price_id: str
    cost: int | None
    margin: int | None
    stock: int | None
    available: int | None
    sold: int | None


class ProductEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal["product.created", "product.updated"]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Product


PriceState: TypeAlias = Literal["listed", "to_recompute", "staged", "live", "withdrawn", "history"]


class Price(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    product_id: str
    state: PriceState
    list_price: int
    percent_off: Decimal | None
    amount: int | None
    cost: int | None
    margin: int | None
    effective_at: datetime
    queued_at: datetime | None
    staged_at: datetime | None
    live_at: datetime | None
    ended_at: datetime | None


class PriceEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal[
        "price.created",
        "price.history",
        "price.live",
        "price.staged",
        "price.to_recompute",
        "price.withdrawn",
    ]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Price


PromotionState: TypeAlias = Literal["active", "ended"]


class Promotion(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    code: str
    state: PromotionState
    amount_off: int | None
    currency: str | None
    percent_off: Decimal | None
    max_redemptions: int | None
    max_per_customer: int | None
    redemptions: int
    held: int
    starts_at: datetime | None
    expires_at: datetime | None
    ended_at: datetime | None


class PromotionEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal["promotion.created", "promotion.ended"]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Promotion


WalletKind: TypeAlias = Literal["gift_card", "credit", "points"]
WalletState: TypeAlias = Literal["active", "expired"]


class Wallet(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    kind: WalletKind
    state: WalletState
    customer_id: str | None
    currency: str
    balance: int
    available: int
    replaces: str | None
    expires_at: datetime | None
    expired_at: datetime | None


class WalletEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal["wallet.created", "wallet.expired", "wallet.updated"]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Wallet


EntryType: TypeAlias = Literal["earn", "top_up", "spend"]


class WalletEntry(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    wallet_id: str
    type: EntryType
    amount: int
    currency: str
    reference: str | None


class WalletEntryEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal["wallet_entry.created"]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: WalletEntry


OrderState: TypeAlias = Literal["open", "paid", "partially_returned", "returned", "canceled"]


class OrderLine(Object, frozen=True, kw_only=True):
    sku: str
    quantity: int
    unit_price: int
    discount: int
    total: int
    margin: int | None
    returned: int


class Tender(Object, frozen=True, kw_only=True):
    wallet_id: str | None
    amount: int
    returned: int


AdjustmentKind: TypeAlias = Literal["tax", "shipping"]


class Adjustment(Object, frozen=True, kw_only=True):
    kind: AdjustmentKind
    amount: int
    sku: str | None = None


class Order(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    state: OrderState
    customer_id: str
    revision: int
    currency: str
    lines: list[OrderLine]
    promotion_code: str | None
    subtotal: int
    discount: int
    total: int
    approval_id: str | None
    tenders: list[Tender]
    payment_id: str | None
    payment_state: PaymentState | None
    failure_reason: str | None
    amount_owed: int
    refund_ids: list[str]
    case_id: str | None
    fulfilment_id: str | None
    cancellation_id: str | None
    paid_at: datetime | None
    amount_repaid: int
    amount_withheld: int
    adjustments: list[Adjustment]
    metadata: dict[str, str]


class OrderEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal[
        "order.canceled",
        "order.checkout_failed",
        "order.checkout_started",
        "order.created",
        "order.paid",
        "order.partially_returned",
        "order.refund_failed",
        "order.returned",
        "order.updated",
    ]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Order


ApprovalState: TypeAlias = Literal["given", "used"]


class Approval(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    order_id: str
    state: ApprovalState
    customer_id: str
    revision: int
    total: int
    used_at: datetime | None


class ApprovalEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal["approval.created", "approval.used"]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Approval


FulfilmentState: TypeAlias = Literal["unfulfilled", "shipped", "canceled", "delivered"]


class Fulfilment(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    order_id: str
    state: FulfilmentState
    tracking: str | None
    shipped_at: datetime | None
    delivered_at: datetime | None


class FulfilmentEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal[
        "fulfilment.canceled", "fulfilment.created", "fulfilment.delivered", "fulfilment.shipped"
    ]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Fulfilment


class CancellationEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal[
        "cancellation.accepted",
        "cancellation.completed",
        "cancellation.created",
        "cancellation.rejected",
        "cancellation.updated",
    ]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Cancellation


ReturnState: TypeAlias = Literal["pending", "completed"]


class Units(Object, frozen=True, kw_only=True):
    sku: str
    quantity: int


class Return(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    order_id: str
    amount: int
    amount_owed: int
    repayments: list[Repayment]
    payment_id: str | None
    refund_id: str | None
    completed_at: datetime | None
    state: ReturnState
    lines: list[Units]
    restock: bool


class ReturnEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal["return.completed", "return.created", "return.updated"]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Return


SubscriptionState: TypeAlias = Literal[
    "pending", "active", "past_due", "paused", "canceled", "lapsed"
]
Interval: TypeAlias = Literal["day", "week", "month", "year"]
ReversalReason: TypeAlias = Literal["charged_back", "refunded", "order_canceled", "order_returned"]
EndReason: TypeAlias = Literal[
    "requested", "declined", "signup_failed", "reversed", "not_retryable", "no_payment_method"
]


class NextPlan(Object, frozen=True, kw_only=True):
    amount: int
    interval: Interval
    interval_count: int


class Subscription(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    state: SubscriptionState
    customer_id: str
    order_id: str | None
    description: str | None
    amount: int
    currency: str
    interval: Interval
    interval_count: int
    time_zone: str
    anchor_at: datetime
    payment_method: str | None
    provider_customer_id: str | None
    period: int
    period_starts_at: datetime | None
    period_ends_at: datetime
    paid_through_at: datetime | None
    unpaid_periods: int
    open_payment_id: str | None
    declines: int
    next_attempt_at: datetime | None
    cancel_at: datetime | None
    ended_at: datetime | None
    reference: str | None
    order_reversal_reason: ReversalReason | None
    reversed_periods: int
    disputed_payment_ids: list[str]
    lapse_at: datetime | None
    end_reason: EndReason | None
    case_id: str | None
    access_until_at: datetime | None
    trial_ends_at: datetime | None
    paused_at: datetime | None
    due_renewal_id: str | None
    needs_customer: bool
    retry_days: list[int]
    next_plan: NextPlan | None
    credit: int
    metadata: dict[str, str]
    provider_account: str


class SubscriptionEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal[
        "subscription.active",
        "subscription.canceled",
        "subscription.changed",
        "subscription.created",
        "subscription.lapsed",
        "subscription.needs_customer",
        "subscription.past_due",
        "subscription.paused",
        "subscription.trial_ending",
        "subscription.updated",
    ]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Subscription


class SubscriptionReference(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    reference: str
    subscription_id: str


class SubscriptionReferenceEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal["subscription_reference.created", "subscription_reference.updated"]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: SubscriptionReference


RenewalState: TypeAlias = Literal["due", "unpaid", "paid", "waived", "reversed"]
UnpaidReason: TypeAlias = Literal[
    "missed", "canceled", "lapsed", "no_payment_method", "signup_failed"
]
RenewalKind: TypeAlias = Literal["regular", "proration", "resumption"]


class Renewal(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    state: RenewalState
    subscription_id: str
    customer_id: str
    period: int
    starts_at: datetime
    ends_at: datetime
    amount: int
    currency: str
    reference: str
    attempts: int
    payment_id: str | None
    failure_reason: str | None
    unpaid_reason: UnpaidReason | None
    case_id: str | None
    reversal_reason: ReversalReason | None
    reinstated_at: datetime | None
    kind: RenewalKind
    price: int


class RenewalEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal[
        "renewal.attempt_failed",
        "renewal.created",
        "renewal.paid",
        "renewal.reversed",
        "renewal.unpaid",
        "renewal.updated",
        "renewal.waived",
    ]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Renewal


class BudgetEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal[
        "budget.closed", "budget.created", "budget.exhausted", "budget.reset", "budget.updated"
    ]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Budget


class BudgetPeriodEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal["budget_period.created", "budget_period.updated"]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: BudgetPeriod


class ReservationEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal["reservation.created", "reservation.expired", "reservation.settled"]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Reservation


class CatalogEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal["catalog.created", "catalog.superseded"]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Catalog


class Pricing(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    catalog_id: str


class PricingEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal["pricing.created", "pricing.updated"]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Pricing


LinkState: TypeAlias = Literal["open", "expired", "completed"]
Purpose: TypeAlias = Literal["payment", "order", "renewal", "save_method"]
ExpiryReason: TypeAlias = Literal["timed_out", "requested", "too_many_attempts", "not_payable"]


class PaymentLink(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    state: LinkState
    url: str | None
    purpose: Purpose
    customer_id: str
    amount: int | None
    currency: str | None
    order_id: str | None
    renewal_id: str | None
    subscription_id: str | None
    reference: str | None
    description: str | None
    metadata: dict[str, str]
    capture: CaptureMode
    save_method: bool
    return_url: str | None
    locale: str | None
    attempts: int
    payment_id: str | None
    saved_method_id: str | None
    failure_reason: str | None
    expires_at: datetime
    expiry_reason: ExpiryReason | None


class PaymentLinkEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal[
        "payment_link.attempt_failed",
        "payment_link.attempt_started",
        "payment_link.completed",
        "payment_link.created",
        "payment_link.expired",
        "payment_link.updated",
    ]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: PaymentLink


MethodState: TypeAlias = Literal["pending", "active", "failed", "removing", "removed"]


class PaymentMethod(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    state: MethodState
    customer_id: str
    type: str | None
    brand: str | None
    last4: str | None
    exp_month: int | None
    exp_year: int | None
    provider: str
    provider_account: str
    provider_customer_id: str
    payment_id: str | None
    payment_link_id: str | None
    next_action: NextAction | None
    failure_reason: str | None


class PaymentMethodEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal[
        "payment_method.active",
        "payment_method.created",
        "payment_method.failed",
        "payment_method.removed",
        "payment_method.removing",
        "payment_method.updated",
    ]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: PaymentMethod


class ProviderCustomer(Object, frozen=True, kw_only=True):
    id: str
    version: int
    created_at: datetime
    updated_at: datetime
    customer_id: str
    provider_account: str
    provider_customer_id: str


class ProviderCustomerEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal["provider_customer.created"]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: ProviderCustomer


RecoveryState: TypeAlias = Literal["normal", "catching_up", "held"]
Sign: TypeAlias = Literal["provider", "backup", "commits_gone", "elsewhere", "requested"]


class Recovery(Object, frozen=True, kw_only=True):
    id: str
    version: int
    state: RecoveryState
    sign: Sign | None
    lost_from_at: datetime | None
    lost_until_at: datetime | None
    is_elsewhere: bool
    case_id: str | None
    to_check: list[str]


class RecoveryEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal[
        "recovery.catching_up",
        "recovery.created",
        "recovery.held",
        "recovery.normal",
        "recovery.updated",
    ]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Recovery


class ErasureEvent(Object, frozen=True, kw_only=True):
    id: str
    type: Literal["erasure.completed", "erasure.created", "erasure.updated"]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Erasure


class UnknownEvent(Object, frozen=True, kw_only=True):
    """About a kind of object that only a newer server has. Its `data` is a dict.

    `type` holds what the server sent. Declared as `str`, it would keep mypy from telling
    the other events apart by their types.
    """

    id: str
    type: Literal["unknown"]
    created_at: datetime
    payment_id: str | None
    object_id: str
    version: int
    data: Any


EVENTS: dict[str, type[Object]] = {
    "payment": PaymentEvent,
    "refund": RefundEvent,
    "dispute": DisputeEvent,
    "payout": PayoutEvent,
    "layout": LayoutEvent,
    "product": ProductEvent,
    "price": PriceEvent,
    "promotion": PromotionEvent,
    "wallet": WalletEvent,
    "wallet_entry": WalletEntryEvent,
    "order": OrderEvent,
    "approval": ApprovalEvent,
    "fulfilment": FulfilmentEvent,
    "cancellation": CancellationEvent,
    "return": ReturnEvent,
    "subscription": SubscriptionEvent,
    "subscription_reference": SubscriptionReferenceEvent,
    "renewal": RenewalEvent,
    "budget": BudgetEvent,
    "budget_period": BudgetPeriodEvent,
    "reservation": ReservationEvent,
    "catalog": CatalogEvent,
    "pricing": PricingEvent,
    "payment_link": PaymentLinkEvent,
    "payment_method": PaymentMethodEvent,
    "provider_customer": ProviderCustomerEvent,
    "recovery": RecoveryEvent,
    "erasure": ErasureEvent,
}
Event: TypeAlias = (
    PaymentEvent
    | RefundEvent
    | DisputeEvent
    | PayoutEvent
    | LayoutEvent
    | ProductEvent
    | PriceEvent
    | PromotionEvent
    | WalletEvent
    | WalletEntryEvent
    | OrderEvent
    | ApprovalEvent
    | FulfilmentEvent
    | CancellationEvent
    | ReturnEvent
    | SubscriptionEvent
    | SubscriptionReferenceEvent
    | RenewalEvent
    | BudgetEvent
    | BudgetPeriodEvent
    | ReservationEvent
    | CatalogEvent
    | PricingEvent
    | PaymentLinkEvent
    | PaymentMethodEvent
    | ProviderCustomerEvent
    | RecoveryEvent
    | ErasureEvent
    | UnknownEvent
)


class Health(Object, frozen=True, kw_only=True):
    status: str


Account: TypeAlias = Literal[
    "sales",
    "provider",
    "refunds",
    "refunds_owed",
    "refunds_cleared",
    "disputed",
    "chargebacks",
    "fees",
    "unexplained",
    "suspense",
    "reserve",
    "bank",
    "conversion",
    "external",
    "adjustments",
    "in_transit",
]


class Balance(Object, frozen=True, kw_only=True):
    account: Account
    currency: str
    balance: int


class Equation(Object, frozen=True, kw_only=True):
    currency: str
    captured: int
    refunded: int
    charged_back: int
    net: int
    disputed: int
    owed: int
    fees: int
    suspense: int
    cleared: int


class Balances(Object, frozen=True, kw_only=True):
    data: list[Balance]
    has_more: bool
    equations: list[Equation]


Movement: TypeAlias = Literal[
    "capture",
    "refund",
    "refund_returned",
    "refund_repaid",
    "refund_cleared",
    "refund_owed_again",
    "dispute_opened",
    "dispute_won",
    "dispute_lost",
    "dispute_overturned",
    "fee",
    "fee_returned",
    "suspense_in",
    "suspense_out",
    "reserve_held",
    "reserve_released",
    "payout",
    "payout_returned",
    "bank_debit",
    "bank_debit_returned",
    "conversion_in",
    "conversion_out",
    "external_in",
    "external_out",
    "unmatched_in",
    "unmatched_out",
    "adjustment_in",
    "adjustment_out",
    "transit_in",
    "transit_out",
]


class Posting(Object, frozen=True, kw_only=True):
    id: str
    payment_id: str | None
    movement: Movement
    source: Account
    destination: Account
    amount: int
    currency: str
    cause_id: str
    created_at: datetime
    occurred_at: datetime
    accounting_date: date
    provider_account: str


class NewLine(TypedDict):
    sku: str
    quantity: int


class NewAdjustment(TypedDict):
    kind: AdjustmentKind
    amount: int
    sku: NotRequired[str | None]


class NewFallback(TypedDict):
    provider_account: str
    payment_method: NotRequired[str | None]
    provider_customer_id: NotRequired[str | None]


Verdict: TypeAlias = Literal[
    "matched",
    "amount_mismatch",
    "status_mismatch",
    "missing_at_provider",
    "unknown_to_us",
    "currency_mismatch",
    "duplicate",
    "id_mismatch",
    "ambiguous_reference",
    "does_not_add_up",
    "unknown_type",
    "payout_unexplained",
    "payout_returned",
    "bank_mismatch",
    "batch_does_not_close",
    "unreadable",
    "cannot_be_tied",
    "external",
    "pending",
]


class SettlementLine(Object, frozen=True, kw_only=True):
    id: str
    kind: str
    verdict: Verdict
    currency: str
    gross: int
    fee: int
    net: int
    customer_amount: int
    customer_currency: str
    exchange_rate: str | None
    batch: str | None
    occurred_at: datetime | None


class ListedPayout(Object, frozen=True, kw_only=True):
    id: str
    provider_payout_id: str
    state: PayoutState
    amount: int
    currency: str
    batch: str | None
    paid_at: datetime | None
    bank_entry_id: str | None
    confirmed_by: str | None
    version: int
    created_at: datetime
    updated_at: datetime
    provider_account: str = "default"
    bank_status: Literal["confirmed", "failed", "proven", "suggested", "unproven"]


class LinesProof(Object, frozen=True, kw_only=True):
    status: Literal["failed", "proven", "unproven"]
    lines: int
    total: int
    unexplained: int
    by_kind: dict[str, int]


class PaymentsProof(Object, frozen=True, kw_only=True):
    status: Literal["failed", "proven", "unproven"]
    lines: int
    matched: int


class BankEntry(Object, frozen=True, kw_only=True):
    id: str
    account: str
    amount: int
    currency: str
    booked_on: str
    text: str


class BankProof(Object, frozen=True, kw_only=True):
    status: Literal["confirmed", "failed", "proven", "suggested", "unproven"]
    entries: list[BankEntry]


class Proofs(Object, frozen=True, kw_only=True):
    lines: LinesProof
    payments: PaymentsProof
    bank: BankProof


class Correction(Object, frozen=True, kw_only=True):
    bank_entry_id: str
    name: str
    note: str | None
    at: datetime


class PayoutDetail(Object, frozen=True, kw_only=True):
    id: str
    provider_payout_id: str
    state: PayoutState
    amount: int
    currency: str
    batch: str | None
    paid_at: datetime | None
    bank_entry_id: str | None
    confirmed_by: str | None
    version: int
    created_at: datetime
    updated_at: datetime
    provider_account: str = "default"
    proofs: Proofs
    is_reconciled: bool
    corrections: list[Correction]


class LowestPrice(Object, frozen=True, kw_only=True):
    days: int
    currency: str
    price: int
    lowest_price: int
    prior_price: int | None


RunState: TypeAlias = Literal[
    "running",
    "needs_confirmation",
    "confirmed",
    "finished",
    "failed",
    "interrupted",
    "withdrawing",
    "withdrawn",
]


class Progress(Object, frozen=True, kw_only=True):
    stage: Literal["closing", "matching", "reading", "storing", "withdrawing"]
    rows_done: int
    rows_total: int | None


class FileRead(Object, frozen=True, kw_only=True):
    name: str | None
    format: str
    rows: int
    is_complete: bool
    accounts: list[str] = field(default_factory=list)
    compared: int | None = None
    advice: list[str] = field(default_factory=list)
    is_of_other_provider: bool = False
    lines_in_period: int | None = None


class Count(Object, frozen=True, kw_only=True):
    count: int = 0
    amount: int = 0


class OpenBatch(Object, frozen=True, kw_only=True):
    id: str
    currency: str
    difference: int


class ComparedMovement(Object, frozen=True, kw_only=True):
    payment_id: str | None
    charge_id: str | None
    amount: int
    currency: str
    status: str


class Discrepancy(Object, frozen=True, kw_only=True):
    kind: Verdict
    payment_id: str | None
    charge_id: str | None
    ours: ComparedMovement | None
    theirs: ComparedMovement | None
    file: str | None
    line: int | None
    subject: str
    case_id: str | None = None
    line_kind: str | None = None
    source_id: str | None = None


class Signature(Object, frozen=True, kw_only=True):
    name: str
    note: str | None
    at: datetime


class ReconciliationRun(Object, frozen=True, kw_only=True):
    id: str | None
    from_: datetime | None = field(name="from")
    to: datetime | None
    lag_hours: int
    created_at: datetime
    updated_at: datetime
    state: RunState
    progress: Progress | None = None
    error: str | None = None
    files: list[FileRead]
    summary: dict[str, int]
    other_lines: dict[str, int] = field(default_factory=dict)
    not_yet_due: int = 0
    fee_differences: dict[str, Count]
    batches_not_closing: list[OpenBatch]
    payouts: list[PayoutDetail]
    exceptions: list[Discrepancy]
    exceptions_omitted: int = 0
    doubts: list[str] = field(default_factory=list)
    confirmation: Signature | None = None
    withdrawal: Signature | None = None
    provider_account: str | None = "default"


class Join(Object, frozen=True, kw_only=True):
    verified: Count
    unverified: Count


class Settled(Object, frozen=True, kw_only=True):
    currency: str
    gross: int
    fee: int
    net: int


class Sale(Object, frozen=True, kw_only=True):
    owner_id: str
    payment_id: str
    captured: int
    payout_id: str | None
    provider_payout_id: str | None
    settled: Settled | None


class Late(Object, frozen=True, kw_only=True):
    belongs_to: date
    movement: Movement
    count: int
    amount: int


class CurrencyReport(Object, frozen=True, kw_only=True):
    currency: str
    equation: Equation
    closes: bool = True
    reserved: int = 0
    paid_out: int = 0
    fee_differences: Count
    joins: dict[str, Join]
    payouts: list[PayoutDetail]
    sales: list[Sale]
    sales_omitted: int = 0
    sales_without_payout: Count
    lines_without_payout: Count
    lines_not_posted: Count
    unknown_outcomes: int = 0
    unproven: list[str] = field(default_factory=list)
    accounts: dict[str, int] = field(default_factory=dict)
    late: list[Late]
    beyond_lines: dict[str, int] = field(default_factory=dict)


class ListingRead(Object, frozen=True, kw_only=True):
    run_id: str | None
    name: str | None
    format: str
    rows: int
    is_complete: bool
    read_at: datetime
    provider_account: str | None = None


class OpenCases(Object, frozen=True, kw_only=True):
    kind: str
    count: int
    oldest_at: datetime


class BalanceCheck(Object, frozen=True, kw_only=True):
    provider_account: str
    currency: str
    compared_at: datetime
    opening: int
    ledger: int
    not_listed: int
    not_pulled: int
    stated: int
    difference: int
    is_out_of_date: bool = False


class ClosingReport(Object, frozen=True, kw_only=True):
    from_: datetime | None = field(name="from")
    to: datetime | None
    currencies: list[CurrencyReport]
    listings: list[ListingRead]
    open_cases: list[OpenCases]
    unproven: list[str]
    period: str
    status: Literal["closed", "open"]
    to_do: list[str]
    lock: Lock | None
    provider_balances: list[BalanceCheck]
    provider_account: str | None = None


class SandboxLine(Object, frozen=True, kw_only=True):
    id: str
    net: int
    currency: str


class SandboxBalance(Object, frozen=True, kw_only=True):
    amount: int
    currency: str


OperationKind: TypeAlias = Literal["create", "charge", "confirm", "capture", "cancel", "refund"]


class SandboxCalls(Object, frozen=True, kw_only=True):
    key: str
    operation: OperationKind
    calls: int


class SandboxCharge(Object, frozen=True, kw_only=True):
    id: str
    payment_id: str | None
    status: str
    amount: int
    currency: str
    amount_captured: int
    amount_refunded: int
    provider_account: str


class SandboxObject(Object, frozen=True, kw_only=True):
    id: str
    payment_id: str | None
    status: str
    amount: int
    currency: str


Behaviour: TypeAlias = Literal[
    "normal", "decline", "challenge", "flaky", "silent", "pending", "down", "dropped", "late"
]


class Clock(Object, frozen=True, kw_only=True):
    now: datetime
    seconds_ahead: int


class Conversion(Object, frozen=True, kw_only=True):
    currency: str
    settlement_currency: str
    rate: str


class SandboxPayout(Object, frozen=True, kw_only=True):
    id: str
    status: Literal["paid", "returned"]
    amount: int
    currency: str
