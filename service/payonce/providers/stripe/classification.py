"""What each of Stripe's statuses and errors means. Nothing else in the adapter decides that.

A status that is not here is reported as unrecognized, and an exception that is not here is
unknown.
"""

import re
from enum import Enum, auto

import httpx
import msgspec
import stripe

from payonce_model.lifecycles.dispute import DisputeState
from payonce_model.lifecycles.refund import RefundState
from payonce_model.payments.calls import NotProcessed, Unknown
from payonce_model.payments.observations import ChargeStatus

INTENT_STATUSES = {
    "requires_confirmation": ChargeStatus.CREATED,
    # Ours are made with a payment method, so this one was tried, even if the error is erased.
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

# The state if the dispute's balance transactions have taken nothing, and if they have.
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
    # Either deflected, or settled by paying the customer: only the money says which.
    "prevented": (DisputeState.WON, DisputeState.LOST),
}


class Verdict(Enum):
    UNKNOWN = auto()  # it may have taken effect, or still may
    TRY_AGAIN = auto()  # not processed, and another attempt may be
    REJECTED = auto()  # not processed, and no other attempt will be
    ASK_INTENT = auto()  # refused by the bank or for the intent's state, which the intent shows


# By exact class, so that a subclass that the SDK gains is unknown until it is listed.
ERRORS: dict[type[Exception], tuple[Verdict, str]] = {
    stripe.CardError: (Verdict.ASK_INTENT, "the payment method was declined"),
    stripe.InvalidRequestError: (Verdict.REJECTED, "Stripe refused the request"),
    stripe.AuthenticationError: (Verdict.TRY_AGAIN, "Stripe does not accept the API key"),
    stripe.PermissionError: (Verdict.TRY_AGAIN, "the API key lacks a permission"),
    stripe.RateLimitError: (Verdict.TRY_AGAIN, "Stripe is limiting requests"),
    stripe.IdempotencyError: (Verdict.UNKNOWN, "the key was used with other parameters"),
    # 409, 424, every 5xx, a redirect, and any body that is not Stripe's.
    stripe.APIError: (Verdict.UNKNOWN, "Stripe gave no outcome"),
    httpx.ConnectError: (Verdict.TRY_AGAIN, "no connection was made"),
    httpx.ConnectTimeout: (Verdict.TRY_AGAIN, "no connection was made in time"),
    httpx.PoolTimeout: (Verdict.TRY_AGAIN, "no connection was free"),
}

# These overrule the class of an InvalidRequestError.
ERROR_CODES = {
    "payment_intent_unexpected_state": Verdict.ASK_INTENT,
    "charge_already_captured": Verdict.ASK_INTENT,
    "charge_expired_for_capture": Verdict.ASK_INTENT,
    "idempotency_key_in_use": Verdict.UNKNOWN,
    "lock_timeout": Verdict.TRY_AGAIN,
}

_CODE = re.compile(r"[a-z_]{1,64}")
_REQUEST_ID = re.compile(r"req_[A-Za-z0-9]{1,64}")


def verdict_on(error: Exception) -> Verdict:
    if type(error) is stripe.InvalidRequestError and error.code in ERROR_CODES:
        return ERROR_CODES[error.code]
    return ERRORS.get(type(error), (Verdict.UNKNOWN, ""))[0]


def answer_to(error: Exception) -> NotProcessed | Unknown:
    match verdict_on(error):
        case Verdict.UNKNOWN:
            return Unknown(describe(error))
        case Verdict.TRY_AGAIN:
            return NotProcessed(describe(error))
        case Verdict.REJECTED | Verdict.ASK_INTENT:
            return NotProcessed(describe(error), rejection=_code(error) or "rejected")


def describe(error: Exception) -> str:
    """Never Stripe's own message, which can quote the key or a client secret."""
    _, text = ERRORS.get(type(error), (None, f"the call raised {type(error).__name__}"))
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
    code = getattr(error, "code", None)
    return code if isinstance(code, str) and _CODE.fullmatch(code) else None
