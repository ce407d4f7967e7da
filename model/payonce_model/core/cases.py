"""Cases: whatever needs a person. Each has an owner, which receives its resolution."""

from dataclasses import dataclass
from enum import StrEnum

SELF = "payonce"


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


@dataclass(frozen=True, slots=True)
class Case:
    """Something that needs a person."""

    id: str
    kind: CaseKind
    subject: str
    summary: str


@dataclass(frozen=True, slots=True)
class Resolution:
    case_id: str
    name: str
    note: str
    # The merchant has paid the case's debt some other way, such as by a bank transfer.
    paid_elsewhere: bool = False
