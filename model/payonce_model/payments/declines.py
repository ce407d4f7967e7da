"""Whether a declined payment method may be tried again. Networks fine retries that they forbid."""

from payonce_model.core.calls import RetryAdvice
from payonce_model.core.time import DAY, HOUR
from payonce_model.payments.records import PROVIDER_UNAVAILABLE, Payment

METHOD_REMOVED = "payment_method_removed"

# Something on the way to the customer's bank was broken, so another way there may work.
TECHNICAL_REASONS = frozenset(
    {
        PROVIDER_UNAVAILABLE,
        "acquirer_error",
        "issuer_not_available",
        "processing_error",
        "reenter_transaction",
    }
)
# Only the customer can cure these, with another method, new details or 3-D Secure.
FINAL_REASONS = frozenset(
    {
        METHOD_REMOVED,
        "account_closed",
        "authentication_required",
        "debit_not_authorized",
        "do_not_try_again",
        "expired_card",
        "fraudulent",
        "incorrect_number",
        "invalid_account",
        "lost_card",
        "no_account",
        "pickup_card",
        "revocation_of_all_authorizations",
        "revocation_of_authorization",
        "stolen_card",
        "stop_payment_order",
        "transaction_not_allowed",
    }
)
# Visa's response codes: those that an issuer will never approve, then those that ask for new data.
_FINAL_VISA_CODES = frozenset(
    {"04", "07", "12", "14", "15", "41", "43", "46", "57", "R0", "R1", "R3"}
    | {"54", "55", "70", "82", "1A", "N7"}
)
# Mastercard's merchant advice codes.
_FINAL_MASTERCARD_CODES = frozenset({"01", "03", "21"})
_MASTERCARD_WAITS = {
    "24": HOUR,
    "25": DAY,
    "26": 2 * DAY,
    "27": 4 * DAY,
    "28": 6 * DAY,
    "29": 8 * DAY,
    "30": 10 * DAY,
}


def advice_on(payment: Payment) -> RetryAdvice:
    """For a payment that has failed. With no word from the provider, it may be tried at once."""
    if payment.failure_reason in FINAL_REASONS:
        return RetryAdvice(needs_customer=True)
    return payment.advice or RetryAdvice()


def network_advice(
    network: str | None, decline_code: str | None, advice_code: str | None
) -> RetryAdvice | None:
    """For adapters. A code means something only on its own network."""
    if network == "visa" and decline_code in _FINAL_VISA_CODES:
        return RetryAdvice(needs_customer=True)
    if network == "mastercard" and advice_code in _FINAL_MASTERCARD_CODES:
        return RetryAdvice(needs_customer=True)
    if network == "mastercard" and advice_code in _MASTERCARD_WAITS:
        return RetryAdvice(wait=_MASTERCARD_WAITS[advice_code])
    return None
