"""What each of PayPal's errors and decline codes means. An error that is not here is unknown."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from payonce.providers.paypal.objects import Transaction
from payonce.providers.paypal.transport import NotSent, PayPalError
from payonce.providers.port import IncompleteListing, ListingForbidden
from payonce.providers.transport import NOT_SENT, describe_failure
from payonce_model.core.calls import NotProcessed, RetryAdvice, Unknown
from payonce_model.payments.declines import network_advice
from payonce_model.payments.records import PROVIDER_UNAVAILABLE

# The payer or their funding is at fault. The reasons are the model's, in `payments/declines.py`.
DECLINES = {
    "AGREEMENT_ALREADY_CANCELLED": "revocation_of_authorization",
    "BILLING_AGREEMENT_NOT_FOUND": "revocation_of_authorization",
    "CARD_EXPIRED": "expired_card",
    "COMPLIANCE_VIOLATION": "transaction_not_allowed",
    "DECLINED_DUE_TO_RELATED_TXN": "declined",
    "DOMESTIC_TRANSACTION_REQUIRED": "transaction_not_allowed",
    "INSTRUMENT_DECLINED": "declined",
    "MAX_NUMBER_OF_PAYMENT_ATTEMPTS_EXCEEDED": "do_not_try_again",
    "PAYEE_BLOCKED_TRANSACTION": "fraudulent",  # by the merchant's own fraud filters
    "PAYER_ACCOUNT_LOCKED_OR_CLOSED": "account_closed",
    "PAYER_ACCOUNT_RESTRICTED": "transaction_not_allowed",
    "PAYER_ACTION_REQUIRED": "authentication_required",
    "PAYER_CANNOT_PAY": "transaction_not_allowed",
    "PAYMENT_SOURCE_CANNOT_BE_USED": "transaction_not_allowed",
    "PAYMENT_SOURCE_DECLINED_BY_PROCESSOR": "declined",
    "PAYMENT_SOURCE_INFO_CANNOT_BE_VERIFIED": "declined",
    "REFERENCED_CARD_EXPIRED": "expired_card",
    "TOKEN_EXPIRED": "revocation_of_authorization",
    "TOKEN_ID_NOT_FOUND": "invalid_account",
    "TRANSACTION_BLOCKED_BY_PAYEE": "fraudulent",
    "TRANSACTION_LIMIT_EXCEEDED": "amount_too_large",
    "TRANSACTION_REFUSED": "declined",
}
# A card processor's codes, where a card funded the payment. Any other is a plain decline.
PROCESSOR_CODES = {
    "0500": "do_not_honor",
    "1330": "invalid_account",
    "5120": "insufficient_funds",
    "5140": "account_closed",
    "5150": "pickup_card",
    "5180": "invalid_account",
    "5400": "expired_card",
    "5700": "transaction_not_allowed",
    "5920": "issuer_not_available",
    "7710": "authentication_failed",
    "8000": "processing_error",
    "8110": "processing_error",
    "8220": "processing_error",
    "9500": "fraudulent",
    "9520": "stolen_card",
}
# The merchant must mend these, and other customers' payments will fail as well.
ACCOUNT_FAULTS = (
    "AUTH_CAPTURE_NOT_ENABLED",
    "NOT_ELIGIBLE_FOR_TOKEN_PROCESSING",
    "NOT_ENABLED_TO_VAULT_PAYMENT_SOURCE",
    "PAYEE_ACCOUNT_INVALID",
    "PAYEE_ACCOUNT_LOCKED_OR_CLOSED",
    "PAYEE_ACCOUNT_RESTRICTED",
    "REFUND_FAILED_INSUFFICIENT_FUNDS",
    "TRANSACTION_RECEIVING_LIMIT_EXCEEDED",
)
# Something with the same id of ours has gone through already.
DUPLICATE = "DUPLICATE_INVOICE_ID"


class Inconsistent(Exception):
    """An answer that contradicts itself, as one from a replica that is behind may."""


def is_refusal(error: Exception) -> bool:
    """Whether PayPal itself says that it will not do this, however often it is asked."""
    return (
        isinstance(error, PayPalError)
        and error.name is not None
        and error.status in (400, 403, 404, 422)
        and error.issue != "PREVIOUS_REQUEST_IN_PROGRESS"
    )


def answer_to(error: Exception, *, is_charge: bool = False) -> NotProcessed | Unknown:
    reason = describe(error)
    cause = error.cause if isinstance(error, NotSent) else error
    said = cause if isinstance(cause, PayPalError) and cause.name else None
    is_forbidden = said is not None and said.status in (401, 403)
    if said and is_refusal(error) and said.issue != DUPLICATE:
        is_ours = is_forbidden or said.issue in ACCOUNT_FAULTS
        code = DECLINES.get(said.issue or "") or (said.issue or "rejected").lower()
        # A renewal counts any other failure reason as the customer's decline.
        rejection = PROVIDER_UNAVAILABLE if is_ours and is_charge else code
        return NotProcessed(reason, rejection, is_account_fault=is_ours)
    pause = said.retry_after if said else 0
    if isinstance(error, NotSent) or type(error) in NOT_SENT or is_forbidden or pause:
        return NotProcessed(reason, retry_after=pause, is_account_fault=is_forbidden)
    return Unknown(reason)


def decline_of(transaction: Transaction) -> tuple[str, RetryAdvice | None]:
    response = transaction.processor_response
    # PayPal gives every network's advice in Mastercard's codes.
    advice = network_advice("mastercard", None, response.payment_advice_code)
    return PROCESSOR_CODES.get(response.response_code or "", "declined"), advice


def describe(error: Exception) -> str:
    match error:
        case NotSent():
            return describe(error.cause)
        case PayPalError():
            codes = f"HTTP {error.status}", error.issue or error.name, error.debug_id
            what = "gave no outcome"
            if error.status == 401:
                what = "does not accept the credentials"
            elif error.status == 429:
                what = "is limiting requests"
            elif is_refusal(error):
                what = "refused the request"
            return f"PayPal {what} ({', '.join(filter(None, codes))})"
        case Inconsistent() | IncompleteListing():
            return str(error)
        case msgspec.ValidationError():
            return f"the answer is not as expected: {error}"  # it names the field, not its value
    return describe_failure(error)


@contextmanager
def listing(noun: str) -> Iterator[None]:
    """Turns whatever goes wrong into one of the two errors that a listing may raise."""
    try:
        yield
    except Exception as error:
        cause = error.cause if isinstance(error, NotSent) else error
        # A list that is not found is as closed to this app as one that is forbidden.
        closed = (401, 403) if isinstance(error, NotSent) else (401, 403, 404)
        is_forbidden = isinstance(cause, PayPalError) and cause.status in closed
        kind = ListingForbidden if is_forbidden else IncompleteListing
        raise kind(f"PayPal's {noun} could not all be read: {describe(error)}.") from None
