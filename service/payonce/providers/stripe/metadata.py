"""The description and metadata that Stripe's Dashboard and reports show for a payment.

Stripe refuses a whole request for one field that is over its limits. So what does not fit is
shortened or left out here, and the payment in payonce keeps all of it.
"""

from payonce.card_data import has_card_number
from payonce.providers.stripe.account import Account
from payonce.providers.stripe.objects import MERCHANT_ID, PAYMENT_ID, REFERENCE, TAG_PREFIX
from payonce_model.payments.calls import Request
from payonce_model.payments.records import OWN_REFERENCES

# Stripe's limits on the length of a key and of a value are the same as payonce's.
MAX_KEYS = 50
MAX_DESCRIPTION = 1000

# In a form, square brackets mark nesting.
_ROUND_BRACKETS = str.maketrans("[]", "()")


def metadata_for(request: Request, account: Account) -> dict[str, str]:
    metadata = {MERCHANT_ID: account.merchant_id, PAYMENT_ID: request.payment_id}
    if reference := _reference(request):
        metadata[REFERENCE] = reference
    given = dict(request.metadata) if account.sends_details else {}
    for key, value in given.items():
        sent_key = key.translate(_ROUND_BRACKETS)
        is_blank = not key.strip() or not value.strip()
        is_reserved = key.strip().lower().startswith(TAG_PREFIX)
        is_taken = sent_key != key and sent_key in given
        if len(metadata) < MAX_KEYS and not (is_blank or is_reserved or is_taken):
            metadata.setdefault(sent_key, value)
    return metadata


def description_for(request: Request, account: Account) -> str | None:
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
