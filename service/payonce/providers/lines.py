"""A line of a provider's books, from its API or from a file. Amounts are in minor units."""

from enum import StrEnum
from typing import NamedTuple

from payonce_model.instants import Instant


class LineKind(StrEnum):
    CAPTURE = "capture"
    # Plain format only: one row stands for a capture and for its refund in full.
    REFUNDED_CAPTURE = "refunded_capture"
    REFUND = "refund"
    REFUND_RETURN = "refund_return"
    CHARGEBACK = "chargeback"
    CHARGEBACK_REVERSAL = "chargeback_reversal"
    FEE = "fee"
    RESERVE = "reserve"
    PAYOUT = "payout"
    PAYOUT_RETURN = "payout_return"
    TRANSFER = "transfer"  # a balance carried from one batch to the next
    ADJUSTMENT = "adjustment"  # a known type that belongs to no payment
    UNKNOWN = "unknown"


class SettlementLine(NamedTuple):
    """One movement of the merchant's balance at the provider. Money towards it is positive."""

    number: int  # the line in its file
    # The same for the same movement in any download or format; a repeat in one file shares it.
    id: str
    kind: LineKind
    type: str  # the provider's own word for it
    currency: str
    gross: int
    fee: int  # cost positive
    net: int
    # What the customer paid or got back, unsigned and in their currency, where the file says.
    amount: int | None
    amount_currency: str | None
    # The provider's ids: the payment (an intent, a PSP reference), its charge where that is
    # another object, and the refund, dispute or payout that this line is about.
    charge_id: str | None = None
    settlement_charge_id: str | None = None
    source_id: str | None = None
    payment_id: str | None = None  # ours
    reference: str | None = None  # the merchant's; it need not be unique
    # The payout that carries this line. For a provider that names batches, the batch.
    payout_id: str | None = None
    # On a payout's own line: what the bank will show.
    bank_text: str | None = None
    # The earliest and latest instants that the file allows: they differ when it states no zone.
    earliest_at: Instant | None = None
    latest_at: Instant | None = None
    adds_up: bool = True
