"""The fields of Stripe's objects that we read. A missing or mistyped one is an error."""

from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta, Struct

from payonce.providers.port import LineKind

# Ids and statuses reach paths, cases and the audit trail, so their shape is checked.
Id = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{1,255}\Z")]
Word = Annotated[str, Meta(pattern=r"\A[\x20-\x7e]{0,255}\Z")]

TAG_PREFIX = "payonce_"
MERCHANT_ID = f"{TAG_PREFIX}merchant_id"
PAYMENT_ID = f"{TAG_PREFIX}payment_id"
REFUND_ID = f"{TAG_PREFIX}refund_id"
REFERENCE = f"{TAG_PREFIX}reference"


class Object(Struct, kw_only=True):
    id: Id
    metadata: dict[str, str] | None = None

    def __repr__(self) -> str:
        # An intent holds its client secret.
        return f"<{type(self).__name__} {self.id}>"

    def tag(self, name: str) -> str | None:
        return (self.metadata or {}).get(name)


Item = TypeVar("Item", bound=Object)


class ListPage(Struct, Generic[Item]):
    data: list[Item]
    has_more: bool


class Cost(Struct):
    """A balance transaction inside another object. Its currency is the settlement currency."""

    amount: int
    fee: int
    currency: Word
    created: int | None = None


class Charge(Object):
    status: Word | None = None
    amount_captured: int | None = None
    amount_refunded: int = 0
    balance_transaction: Cost | Id | None = None
    payment_method: Id | None = None
    payment_method_details: dict[str, Any] | None = None


class Failure(Struct):
    code: Word | None = None
    decline_code: Word | None = None
    advice_code: Word | None = None
    network_advice_code: Word | None = None
    network_decline_code: Word | None = None
    payment_method: dict[str, Any] | None = None


class Redirect(Struct):
    url: str | None = None


class Action(Struct):
    type: Word
    redirect_to_url: Redirect | None = None


class Intent(Object):
    status: Word
    amount: int
    currency: Word
    amount_received: int | None = None
    client_secret: str | None = None
    cancellation_reason: Word | None = None
    last_payment_error: Failure | None = None
    latest_charge: Charge | Id | None = None
    next_action: Action | None = None


class Dated(Object, kw_only=True):
    created: int = 0


class Refund(Dated):
    status: Word | None
    amount: int
    currency: Word
    payment_intent: Id | None = None
    failure_reason: Word | None = None
    failure_balance_transaction: Id | None = None


class Evidence(Struct):
    due_by: int | None = None


class Dispute(Object):
    status: Word
    amount: int
    currency: Word
    balance_transactions: list[Cost] = []
    payment_intent: Id | None = None
    reason: Word | None = None
    evidence_details: Evidence | None = None


MINIMUM_BALANCE = ("payout_minimum_balance_hold", "payout_minimum_balance_release")
# Stripe's reporting categories, which its API and its reports share.
KINDS = {
    "charge": LineKind.CAPTURE,
    "charge_failure": LineKind.CAPTURE_FAILURE,
    "refund": LineKind.REFUND,
    "refund_failure": LineKind.REFUND_RETURN,
    "dispute": LineKind.CHARGEBACK,
    "dispute_reversal": LineKind.CHARGEBACK_REVERSAL,
    "payout": LineKind.PAYOUT,
    "payout_reversal": LineKind.PAYOUT_RETURN,
    **dict.fromkeys(("fee", "tax", "network_cost"), LineKind.FEE),
    **dict.fromkeys(
        ("risk_reserved_funds", "connect_reserved_funds", *MINIMUM_BALANCE), LineKind.RESERVE
    ),
    **dict.fromkeys(
        (
            "other_adjustment",
            "partial_capture_reversal",
            "topup",
            "topup_reversal",
            "advance",
            "advance_funding",
            "contribution",
            "financing_payout",
            "financing_payout_reversal",
            "financing_paydown",
            "financing_paydown_reversal",
        ),
        LineKind.ADJUSTMENT,
    ),
}
