"""What a decision produces besides the record itself."""

from dataclasses import dataclass
from enum import StrEnum


class RefusalCode(StrEnum):
    ILLEGAL_TRANSITION = "illegal_transition"
    REFUND_EXCEEDS_PAYMENT = "refund_exceeds_payment"
    CAPTURE_EXCEEDS_AUTHORIZATION = "capture_exceeds_authorization"
    PAYMENT_DISPUTED = "payment_disputed"
    TOO_MANY_REFUNDS = "too_many_refunds"
    ALREADY_EXISTS = "already_exists"
    APPROVAL_MISMATCH = "approval_mismatch"
    INSUFFICIENT_BALANCE = "insufficient_balance"
    OUT_OF_STOCK = "out_of_stock"
    PROMOTION_EXHAUSTED = "promotion_exhausted"
    PROMOTION_INACTIVE = "promotion_inactive"
    RETURN_EXCEEDS_ORDER = "return_exceeds_order"
    BUDGET_EXHAUSTED = "budget_exhausted"
    CATALOG_MISSING = "catalog_missing"
    CATALOG_UNSIGNED = "catalog_unsigned"
    CATALOG_UNTRUSTED = "catalog_untrusted"
    CATALOG_TAMPERED = "catalog_tampered"
    CATALOG_FOR_ANOTHER_MERCHANT = "catalog_for_another_merchant"
    CATALOG_NOT_EFFECTIVE = "catalog_not_effective"
    CATALOG_OUTDATED = "catalog_outdated"


class Refusal(Exception):
    """The model's answer to a command that it will not carry out. Nothing has changed."""

    def __init__(self, code: RefusalCode, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail


def illegal(detail: str) -> Refusal:
    return Refusal(RefusalCode.ILLEGAL_TRANSITION, detail)


class AuditType(StrEnum):
    CREATED = "created"
    UPDATED = "updated"
    TRANSITION = "transition"
    TRANSITION_IGNORED = "transition_ignored"
    REQUESTED = "requested"
    ATTEMPT_STARTED = "attempt_started"
    ATTEMPT_NOT_PROCESSED = "attempt_not_processed"
    ATTEMPT_UNKNOWN = "attempt_unknown"
    OPERATION_ABANDONED = "operation_abandoned"
    LOOK_UP_FAILED = "look_up_failed"
    FENCE_STARTED = "fence_started"
    WEBHOOK_RECEIVED = "webhook_received"
    DOUBT_RAISED = "doubt_raised"
    DOUBT_CLEARED = "doubt_cleared"
    CASE_OPENED = "case_opened"
    CASE_RESOLVED = "case_resolved"


@dataclass(frozen=True, slots=True)
class AuditEntry:
    type: AuditType
    object_id: str
    reason: str
    from_state: str | None = None
    to_state: str | None = None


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
