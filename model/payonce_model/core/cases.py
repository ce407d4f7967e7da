"""Cases: whatever needs a person. Each has an owner, which receives its resolution."""

from dataclasses import dataclass
from enum import StrEnum

from payonce_model.lifecycles.case import OPEN, CaseState

SELF = "payonce"
# The notes on a settlement case that closed by itself. A later run can open such a case again.
EXPLAINED = "A later run explained it."
AGREES = "The line agrees with our records."
WITHDRAWN = "The run that raised it was withdrawn."
PROVISIONAL = (EXPLAINED, AGREES, WITHDRAWN)


class CaseKind(StrEnum):
    STUCK_OPERATION = "stuck_operation"
    OVERDUE = "overdue"
    STRAY_CHARGE = "stray_charge"
    AMOUNT_MISMATCH = "amount_mismatch"
    CONTRADICTION = "contradiction"
    UNVERIFIED_EVENT = "unverified_event"
    REFUND_RETURNED = "refund_returned"
    UNKNOWN_STATUS = "unknown_status"
    SETTLEMENT_MISMATCH = "settlement_mismatch"
    MISSING_AT_PROVIDER = "missing_at_provider"
    PAYOUT_MISMATCH = "payout_mismatch"
    ORDER_REFUND_FAILED = "order_refund_failed"
    RENEWAL_MISSED = "renewal_missed"
    CHARGED_AFTER_CANCEL = "charged_after_cancel"
    RENEWAL_REVERSED = "renewal_reversed"
    PROVIDER_ACCOUNT = "provider_account"
    DATABASE_RESTORED = "database_restored"
    OWNER_LOST = "owner_lost"
    REFERENCE_TAKEN = "reference_taken"
    COPY_AT_WORK = "copy_at_work"
    UNCLAIMED_CHARGES = "unclaimed_charges"
    CANNOT_CATCH_UP = "cannot_catch_up"
    CLOCKS_DISAGREE = "clocks_disagree"
    FAILED_FOR_NOW = "failed_for_now"
    HOLD_STANDING = "hold_standing"


# No payment's record knows of these, even where the case names a payment.
OF_RECONCILIATION = (
    CaseKind.SETTLEMENT_MISMATCH,
    CaseKind.MISSING_AT_PROVIDER,
    CaseKind.PAYOUT_MISMATCH,
)
OF_RECOVERY = (CaseKind.OWNER_LOST, CaseKind.REFERENCE_TAKEN)
OF_COMMERCE = (
    CaseKind.ORDER_REFUND_FAILED,
    CaseKind.RENEWAL_MISSED,
    CaseKind.CHARGED_AFTER_CANCEL,
    CaseKind.RENEWAL_REVERSED,
)


@dataclass(frozen=True)
class Case:
    """Its id follows from its cause, so that the same cause never raises a second."""

    id: str
    kind: CaseKind
    subject: str
    summary: str
    payment_id: str | None = None
    # For a settlement line: the provider's id for its charge, refund or dispute, and the money of
    # a charge that no payment accounts for.
    provider_id: str | None = None
    currency: str | None = None
    charged: int | None = None
    state: CaseState = OPEN


@dataclass(frozen=True)
class Resolution:
    case_id: str
    name: str
    note: str
    # The merchant has paid the case's debt some other way, such as by a bank transfer.
    paid_elsewhere: bool = False
    is_automatic: bool = False

    @property
    def for_trail(self) -> str:
        """A trail cannot be erased, so it only names the case that holds a person's note."""
        return f"{self.name}: {self.note}" if self.is_automatic else self.case_id
