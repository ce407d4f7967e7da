"""Postings. Each has one source and one destination, so an unbalanced one cannot be written."""

from dataclasses import dataclass
from enum import StrEnum

from payonce_model.core.time import Instant


class Account(StrEnum):
    """An account's balance is what it received less what it gave."""

    SALES = "sales"
    PROVIDER = "provider"
    REFUNDS = "refunds"
    REFUNDS_OWED = "refunds_owed"
    REFUNDS_CLEARED = "refunds_cleared"
    DISPUTED = "disputed"
    CHARGEBACKS = "chargebacks"
    FEES = "fees"
    UNEXPLAINED = "unexplained"
    SUSPENSE = "suspense"
    RESERVE = "reserve"
    BANK = "bank"
    CONVERSION = "conversion"
    EXTERNAL = "external"
    ADJUSTMENTS = "adjustments"
    IN_TRANSIT = "in_transit"


class Movement(StrEnum):
    CAPTURE = "capture"
    REFUND = "refund"
    REFUND_RETURNED = "refund_returned"
    REFUND_REPAID = "refund_repaid"
    REFUND_CLEARED = "refund_cleared"
    REFUND_OWED_AGAIN = "refund_owed_again"
    DISPUTE_OPENED = "dispute_opened"
    DISPUTE_WON = "dispute_won"
    DISPUTE_LOST = "dispute_lost"
    DISPUTE_OVERTURNED = "dispute_overturned"
    FEE = "fee"
    FEE_RETURNED = "fee_returned"
    SUSPENSE_IN = "suspense_in"
    SUSPENSE_OUT = "suspense_out"
    RESERVE_HELD = "reserve_held"
    RESERVE_RELEASED = "reserve_released"
    PAYOUT = "payout"
    PAYOUT_RETURNED = "payout_returned"
    BANK_DEBIT = "bank_debit"
    BANK_DEBIT_RETURNED = "bank_debit_returned"
    # Into the provider's balance, and out of it.
    CONVERSION_IN = "conversion_in"
    CONVERSION_OUT = "conversion_out"
    EXTERNAL_IN = "external_in"
    EXTERNAL_OUT = "external_out"
    UNMATCHED_IN = "unmatched_in"
    UNMATCHED_OUT = "unmatched_out"
    ADJUSTMENT_IN = "adjustment_in"
    ADJUSTMENT_OUT = "adjustment_out"
    TRANSIT_IN = "transit_in"
    TRANSIT_OUT = "transit_out"


ROUTES: dict[Movement, tuple[Account, Account]] = {
    Movement.CAPTURE: (Account.SALES, Account.PROVIDER),
    Movement.REFUND: (Account.PROVIDER, Account.REFUNDS),
    Movement.REFUND_RETURNED: (Account.REFUNDS_OWED, Account.PROVIDER),
    Movement.REFUND_REPAID: (Account.PROVIDER, Account.REFUNDS_OWED),
    Movement.REFUND_CLEARED: (Account.REFUNDS_CLEARED, Account.REFUNDS_OWED),
    Movement.REFUND_OWED_AGAIN: (Account.REFUNDS_OWED, Account.REFUNDS_CLEARED),
    Movement.DISPUTE_OPENED: (Account.PROVIDER, Account.DISPUTED),
    Movement.DISPUTE_WON: (Account.DISPUTED, Account.PROVIDER),
    Movement.DISPUTE_LOST: (Account.DISPUTED, Account.CHARGEBACKS),
    Movement.DISPUTE_OVERTURNED: (Account.CHARGEBACKS, Account.PROVIDER),
    Movement.FEE: (Account.PROVIDER, Account.FEES),
    Movement.FEE_RETURNED: (Account.FEES, Account.PROVIDER),
    Movement.SUSPENSE_IN: (Account.UNEXPLAINED, Account.SUSPENSE),
    Movement.SUSPENSE_OUT: (Account.SUSPENSE, Account.UNEXPLAINED),
    Movement.RESERVE_HELD: (Account.PROVIDER, Account.RESERVE),
    Movement.RESERVE_RELEASED: (Account.RESERVE, Account.PROVIDER),
    Movement.PAYOUT: (Account.PROVIDER, Account.BANK),
    Movement.PAYOUT_RETURNED: (Account.BANK, Account.PROVIDER),
    Movement.BANK_DEBIT: (Account.BANK, Account.PROVIDER),
    Movement.BANK_DEBIT_RETURNED: (Account.PROVIDER, Account.BANK),
    Movement.CONVERSION_IN: (Account.CONVERSION, Account.PROVIDER),
    Movement.CONVERSION_OUT: (Account.PROVIDER, Account.CONVERSION),
    Movement.EXTERNAL_IN: (Account.EXTERNAL, Account.PROVIDER),
    Movement.EXTERNAL_OUT: (Account.PROVIDER, Account.EXTERNAL),
    Movement.UNMATCHED_IN: (Account.SUSPENSE, Account.PROVIDER),
    Movement.UNMATCHED_OUT: (Account.PROVIDER, Account.SUSPENSE),
    Movement.ADJUSTMENT_IN: (Account.ADJUSTMENTS, Account.PROVIDER),
    Movement.ADJUSTMENT_OUT: (Account.PROVIDER, Account.ADJUSTMENTS),
    Movement.TRANSIT_IN: (Account.IN_TRANSIT, Account.PROVIDER),
    Movement.TRANSIT_OUT: (Account.PROVIDER, Account.IN_TRANSIT),
}


@dataclass(frozen=True)
class Posting:
    """Between two of the accounts above, or between two of one pool's."""

    movement: str
    source: str
    destination: str
    amount: int
    currency: str
    cause_id: str
    created_at: Instant
    provider_account: str | None = None
    payment_id: str | None = None
    # When the money moved, if that was before we wrote it down.
    occurred_at: Instant | None = None

    def __post_init__(self) -> None:
        if self.amount <= 0 or self.source == self.destination:
            raise ValueError(f"a posting moves a positive amount between two accounts: {self}")
