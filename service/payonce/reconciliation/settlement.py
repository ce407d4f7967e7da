"""What every reader yields, whatever the format. Amounts are in minor units."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from payonce.providers.lines import LineKind, SettlementLine

__all__ = ["BankEntry", "LineKind", "Reading", "SettlementLine", "StatementBalance"]

OF_PAYMENTS = (
    LineKind.CAPTURE,
    LineKind.REFUNDED_CAPTURE,
    LineKind.REFUND,
    LineKind.REFUND_RETURN,
    LineKind.CHARGEBACK,
    LineKind.CHARGEBACK_REVERSAL,
)


class BankEntry(NamedTuple):
    """A booked entry of a bank statement. A credit is positive."""

    number: int
    id: str  # the same for the same entry in any download, and different for look-alikes
    account: str
    currency: str
    amount: int
    booked_on: str  # YYYY-MM-DD
    text: str  # every reference and all remittance text, joined so that no word is broken


class StatementBalance(NamedTuple):
    """A statement closes if its opening balance and its booked entries make its closing one."""

    number: int
    account: str
    currency: str
    difference: int | None  # opening + entries - closing; None if it lacks either balance


class Reading(NamedTuple):
    """An open file. Its rows are read as they are asked for, and may raise Malformed."""

    format: str
    # False where no column can tie a line to a payment; `advice` then names the columns to add.
    can_be_matched: bool
    advice: str | None
    rows: Iterator[SettlementLine] | Iterator[BankEntry]
    # True where each payout has a line of its own, so that its lines should add up to zero.
    shows_payouts: bool = False
    # One for each statement of a bank's file; complete once `rows` has ended.
    balances: Sequence[StatementBalance] = ()
