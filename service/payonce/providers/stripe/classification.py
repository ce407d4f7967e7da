"""What each of Stripe's statuses and errors means. Nothing else in the adapter decides that.

A status that is not here is reported as unrecognized, and an exception that is not here is
unknown.
"""

import re
from enum import Enum, auto

import msgspec
import stripe

from payonce.providers.transport import MAYBE_SENT, NOT_SENT, describe_failure, pause_after_limit
from payonce_model.core.calls import ChargeStatus, NotProcessed, OperationKind, Request, Unknown
from payonce_model.core.time import Duration
from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments.records import PROVIDER_UNAVAILABLE

INTENT_STATUSES = {
    "requires_confirmation": ChargeStatus.CREATED,
    # If it has a charge it was tried, even if the error is erased.
    "requires_payment_method": ChargeStatus.DECLINED,
    "requires_action": ChargeStatus.REQUIRES_ACTION,
    "processing": ChargeStatus.PENDING,
    "requires_capture": ChargeStatus.AUTHORIZED,
    "succeeded": ChargeStatus.CAPTURED,
    "canceled": ChargeStatus.CANCELED,
}

REFUND_STATUSES = {
    "pending": RefundState.PENDING,
    "requires_action": RefundState.PENDING,
    "succeeded": RefundState.SUCCEEDED,
    # The model reads either as `returned` if it had succeeded.
    "failed": RefundState.FAILED,
    "canceled": RefundState.FAILED,
}

# Two states each: if the dispute's balance transactions have taken no money, and if they have.
DISPUTE_STATUSES = {
    "warning_needs_response": (DisputeState.INQUIRY, DisputeState.INQUIRY),
    "warning_under_review": (DisputeState.INQUIRY, DisputeState.INQUIRY),
    "warning_closed": (DisputeState.WON, DisputeState.WON),
    "needs_response": (DisputeState.OPEN, DisputeState.OPEN),
    "under_review": (DisputeState.OPEN, DisputeState.OPEN),
    "appeal_needs_response": (DisputeState.OPEN, DisputeState.OPEN),
    "appeal_under_review": (DisputeState.OPEN, DisputeState.OPEN),
    "won": (DisputeState.WON, DisputeState.WON),
    "lost": (DisputeState.LOST, DisputeState.LOST),
    # It was either deflected or ended by paying the customer. Only the money shows which.
    "prevented": (DisputeState.WON, DisputeState.LOST),
}


class Meaning(Enum):
    UNKNOWN = auto()  # it may have taken effect, or still may
    TRY_AGAIN = auto()  # not processed, and another attempt may be
    REJECTED = auto()  # not processed, and no other attempt will be
    ASK_INTENT = auto()  # refused by the bank or for the intent's state, which the intent shows


# By exact class, so that a subclass that the SDK gains is unknown until it is listed.
ERRORS: dict[type[Exception], tuple[Meaning, str]] = {
    stripe.CardError: (Meaning.ASK_INTENT, "the payment method was declined"),
    stripe.InvalidRequestError: (Meaning.REJECTED, "Stripe refused the request"),
    stripe.AuthenticationError: (Meaning.TRY_AGAIN, "Stripe does not accept the API key"),
    stripe.PermissionError: (Meaning.TRY_AGAIN, "the API key lacks a permission"),
    stripe.RateLimitError: (Meaning.TRY_AGAIN, "Stripe is limiting requests"),
    stripe.IdempotencyError: (Meaning.UNKNOWN, "the key was used with other parameters"),
    # 409, 424, every 5xx, a redirect, and any body that is not Stripe's.
    stripe.APIError: (Meaning.UNKNOWN, "Stripe gave no outcome"),
    **{kind: (Meaning.UNKNOWN, text) for kind, text in MAYBE_SENT.items()},
    **{kind: (Meaning.TRY_AGAIN, text) for kind, text in NOT_SENT.items()},
}

# These overrule the class of an InvalidRequestError.
ERROR_CODES = {
    "payment_intent_unexpected_state": Meaning.ASK_INTENT,
    "charge_already_captured": Meaning.ASK_INTENT,
    "charge_expired_for_capture": Meaning.ASK_INTENT,
    "idempotency_key_in_use": Meaning.UNKNOWN,
    "lock_timeout": Meaning.TRY_AGAIN,
}

# The customer's method or the amount is at fault. Any other refusal of a charge is an outage.
PAYMENT_FAULTS = (
    "account_closed",
    "amount_too_large",
    "amount_too_small",
    "authentication_required",
    "bank_account_declined",
    "bank_account_restricted",
    "bank_account_unusable",
    "bank_account_unverified",
    "billing_invalid_mandate",
    "card_decline_rate_limit_exceeded",
    "card_declined",
    "debit_not_authorized",
    "expired_card",
    "expired_payment_method",
    "india_recurring_payment_mandate_canceled",
    "insufficient_funds",
    "no_account",
    "payment_intent_incompatible_payment_method",
    "payment_intent_mandate_invalid",
    "payment_method_bank_account_blocked",
    "payment_method_currency_mismatch",
    "payment_method_customer_decline",
    "payment_method_provider_decline",
    "payment_method_unexpected_state",
    "payment_method_unsupported_type",
)
# These are not the customer's fault, even when Stripe reports one as a card error.
ACCOUNT_FAULTS = (
    "account_invalid",
    "alipay_upgrade_required",
    "api_key_expired",
    "balance_insufficient",
    "capability_not_active",
    "charge_exceeds_source_limit",
    "charge_exceeds_transaction_limit",
    "payment_method_not_available",
    "payment_method_unactivated",
    "platform_api_key_expired",
    "secret_key_required",
    "sepa_unsupported_account",
    "testmode_charges_only",
    "tls_version_unsupported",
)
# The account or mode has no such object. If we stored its id, the key is probably the wrong one.
UNKNOWN_IDS = ("resource_missing", "livemode_mismatch")
# Stripe also refuses an account that is not activated with this message and no code.
_NOT_ACTIVATED = "cannot currently make live charges"

_CODE = re.compile(r"[a-z_]{1,64}")
_REQUEST_ID = re.compile(r"req_[A-Za-z0-9]{1,64}")


def meaning_of(error: Exception) -> Meaning:
    code = _code(error)
    if type(error) is stripe.InvalidRequestError and code in ERROR_CODES:
        return ERROR_CODES[code]
    if type(error) is stripe.CardError and code in ACCOUNT_FAULTS:
        # The intent would show this as a decline.
        return Meaning.REJECTED
    return ERRORS.get(type(error), (Meaning.UNKNOWN, ""))[0]


def answer_to(error: Exception, request: Request | None = None) -> NotProcessed | Unknown:
    """`request` is None for a look-up."""
    reason = describe(error)
    match meaning_of(error):
        case Meaning.UNKNOWN:
            return Unknown(reason)
        case Meaning.TRY_AGAIN:
            is_key = isinstance(error, stripe.AuthenticationError | stripe.PermissionError)
            return NotProcessed(reason, retry_after=retry_after(error), is_account_fault=is_key)
        case Meaning.REJECTED | Meaning.ASK_INTENT:
            return _rejected(reason, error, request) if request else Unknown(reason)


def _rejected(reason: str, error: Exception, request: Request) -> NotProcessed:
    code = _code(error)
    is_charge = request.kind in (OperationKind.CREATE, OperationKind.CHARGE)
    if code in ACCOUNT_FAULTS or not is_charge:
        is_account_fault = code in ACCOUNT_FAULTS + UNKNOWN_IDS
    elif code in (*UNKNOWN_IDS, None) and not request.off_session:
        # The shopper sent a method that does not exist, or one that has been used up.
        is_account_fault = False
    else:
        is_account_fault = not (isinstance(error, stripe.CardError) or code in PAYMENT_FAULTS)
    # A renewal counts any other failure reason as the customer's decline.
    rejection = PROVIDER_UNAVAILABLE if is_account_fault and is_charge else code or "rejected"
    return NotProcessed(reason, rejection, is_account_fault=is_account_fault)


def setup_refusal(error: Exception) -> str | None:
    """Why a method was not saved. None if another try might save it."""
    if meaning_of(error) not in (Meaning.REJECTED, Meaning.ASK_INTENT):
        return None
    if _code(error) in ACCOUNT_FAULTS:
        return PROVIDER_UNAVAILABLE
    match getattr(error, "json_body", None):
        case {"error": {"decline_code": str(code)}} if _CODE.fullmatch(code):
            return code
    return _code(error) or "rejected"


def retry_after(error: Exception) -> Duration:
    """0 unless it is a rate limit. A lock timeout is a 429 too, but concerns only one object."""
    if not isinstance(error, stripe.RateLimitError) or _code(error) == "lock_timeout":
        return 0
    return pause_after_limit(error.headers or {})


def describe(error: Exception) -> str:
    """Never Stripe's own message, which can quote the key or a client secret."""
    _, text = ERRORS.get(type(error), (None, describe_failure(error)))
    if isinstance(error, msgspec.ValidationError):
        return f"the answer is not as expected: {error}"  # it names the field, and not its value
    if not isinstance(error, stripe.StripeError):
        return text
    request_id = error.request_id if _REQUEST_ID.fullmatch(error.request_id or "") else None
    details = filter(None, (f"HTTP {error.http_status}", _code(error), request_id))
    return f"{text} ({', '.join(details)})"


def is_missing(error: Exception) -> bool:
    return type(error) is stripe.InvalidRequestError and error.http_status == 404


def _code(error: Exception) -> str | None:
    # From the body, because the SDK's errors for 401, 403 and 429 drop the code.
    match getattr(error, "json_body", None):
        case {"error": {"code": str(code)}} if _CODE.fullmatch(code):
            return code
        case {"error": {"message": str(message)}} if _NOT_ACTIVATED in message:
            return "testmode_charges_only"
    return None
