"""The ways in which the model declines a request. Nothing has changed."""

from enum import StrEnum


class NotFound(Exception):
    def __init__(self, noun: str) -> None:
        self.noun = noun


class Invalid(Exception):
    """A request that is wrong in itself, though it took the records to see that."""


class RefusalCode(StrEnum):
    ILLEGAL_TRANSITION = "illegal_transition"
    REFUND_EXCEEDS_PAYMENT = "refund_exceeds_payment"
    CAPTURE_EXCEEDS_AUTHORIZATION = "capture_exceeds_authorization"
    PAYMENT_DISPUTED = "payment_disputed"
    TOO_MANY_REFUNDS = "too_many_refunds"
    REFERENCE_IN_USE = "reference_in_use"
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
    RECOVERY_HOLD = "recovery_hold"
    LOST_IN_RESTORE = "lost_in_restore"
    CUSTOMER_NOT_ERASABLE = "customer_not_erasable"


class Refusal(Exception):
    """The model's answer to a command that it will not carry out. Nothing has changed."""

    def __init__(self, code: RefusalCode, detail: str, **about: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.about = about


def illegal(detail: str) -> Refusal:
    return Refusal(RefusalCode.ILLEGAL_TRANSITION, detail)


class PassingRefusal(Refusal):
    """Unlike other refusals it is not stored under its key, since its cause may pass."""


class ReferenceInUse(PassingRefusal):
    def __init__(self, detail: str, **holder: str) -> None:
        super().__init__(RefusalCode.REFERENCE_IN_USE, detail, **holder)
