"""The parameters that create an intent or a refund.

Stripe refuses a whole request if its description or metadata is over a limit. So what does not fit
is shortened or left out here, and the payment in payonce keeps all of it.
"""

from typing import Any

from payonce.card_data import has_card_number
from payonce.providers.stripe.account import Account
from payonce.providers.stripe.objects import (
    MERCHANT_ID,
    PAYMENT_ID,
    REFERENCE,
    REFUND_ID,
    TAG_PREFIX,
)
from payonce.providers.stripe.provenance import CAPTURE, tags_of
from payonce_model.core.calls import CaptureMode, RefundReason, Request
from payonce_model.payments.records import OWN_REFERENCES

# Stripe's limits on the length of a key and of a value are the same as payonce's.
MAX_KEYS = 50
MAX_DESCRIPTION = 1000

# In a form, square brackets mark nesting.
_ROUND_BRACKETS = str.maketrans("[]", "()")


# Stripe knows only these. For `fraudulent` it also blocks the card and its email address.
_REFUND_REASONS = (
    RefundReason.DUPLICATE,
    RefundReason.FRAUDULENT,
    RefundReason.REQUESTED_BY_CUSTOMER,
)


def is_confirmation_token(payment_method: str | None) -> bool:
    return (payment_method or "").startswith("ctoken_")


def for_intent(request: Request, amount: int, account: Account) -> dict[str, Any]:
    # For a customer who is present, Stripe needs a return URL unless redirects are ruled out.
    # Off session it needs none, and ruling them out would exclude saved methods such as PayPal.
    redirects = "always" if request.return_url or request.off_session else "never"
    # Stripe takes a ConfirmationToken only in the call that pays.
    is_token = is_confirmation_token(request.payment_method)
    return {
        "amount": amount,
        "currency": request.currency.lower(),
        "payment_method": None if is_token else request.payment_method,
        "setup_future_usage": "off_session" if request.save_method else None,
        "customer": request.provider_customer_id,
        "capture_method": request.capture.value,
        "automatic_payment_methods": {"enabled": True, "allow_redirects": redirects},
        "description": _description(request, account),
        "metadata": _metadata(request, account),
    }


def for_confirm(request: Request) -> dict[str, Any]:
    """A ConfirmationToken brings a wallet's card, or a bank debit's mandate, with it."""
    is_token = is_confirmation_token(request.payment_method)
    return {
        "confirmation_token": request.payment_method if is_token else None,
        "return_url": request.return_url,
        "off_session": request.off_session or None,
    }


def for_capture(request: Request, amount: int) -> dict[str, Any]:
    """Stripe adds these to the intent's metadata, in which `for_intent` has left room."""
    return {"amount_to_capture": amount, "metadata": tags_of(request.provenance, CAPTURE) or None}


def for_refund(request: Request, amount: int, account: Account) -> dict[str, Any]:
    metadata = _metadata(request, account) | {REFUND_ID: request.refund_id}
    reason = request.refund_reason
    return {
        "payment_intent": request.charge_id,
        "amount": amount,
        "metadata": metadata,
        "reason": reason.value if reason and reason in _REFUND_REASONS else None,
    }


def _metadata(request: Request, account: Account) -> dict[str, str]:
    metadata = {MERCHANT_ID: account.merchant_id, PAYMENT_ID: request.payment_id}
    if reference := _reference(request):
        metadata[REFERENCE] = reference
    metadata |= tags_of(request.provenance)
    room = MAX_KEYS - bool(request.provenance and request.capture is CaptureMode.MANUAL)
    given = dict(request.metadata) if account.sends_details else {}
    for key, value in given.items():
        sent_key = key.translate(_ROUND_BRACKETS)
        is_blank = not key.strip() or not value.strip()
        is_reserved = key.strip().lower().startswith(TAG_PREFIX)
        is_taken = sent_key != key and sent_key in given
        if len(metadata) < room and not (is_blank or is_reserved or is_taken):
            metadata.setdefault(sent_key, value)
    return metadata


def _description(request: Request, account: Account) -> str | None:
    """The Dashboard's list of payments shows this and no metadata, so the reference stands in."""
    text = request.description if account.sends_details else None
    if text and text.strip():
        return text if len(text) <= MAX_DESCRIPTION else text[: MAX_DESCRIPTION - 1] + "…"
    # Stripe's receipts show it too, and a reference that payonce made means nothing to a customer.
    reference = _reference(request)
    return reference if reference and not reference.startswith(OWN_REFERENCES) else None


def _reference(request: Request) -> str | None:
    """One that could be a card number is accepted as an id, but stays off Stripe's receipts."""
    reference = request.reference or ""
    return reference if reference.strip() and not has_card_number(reference) else None
