"""Reading what Stripe says of a payment method: what it is, and whether to try it again."""

from typing import Any

import msgspec
from msgspec import Struct

from payonce.providers.stripe.objects import Charge, Failure, Id, Intent, Word
from payonce_model.core.calls import MethodDetails, RetryAdvice
from payonce_model.payments.declines import network_advice

_FOR_THE_CUSTOMER = ("do_not_try_again", "confirm_card_data")


class _OfItsType(Struct):
    """A method, and a charge's details of one, keep these under the name of the method's type."""

    brand: Word | None = None
    last4: Word | None = None
    iban_last4: Word | None = None
    exp_month: int | None = None
    exp_year: int | None = None
    # iDEAL, Bancontact and Sofort serve once. What is saved is a direct debit made from them.
    generated_sepa_debit: Id | None = None


def _of_its_type(described: dict[str, Any] | None) -> _OfItsType | None:
    """These are only shown, so an odd one must not stop a payment from being read."""
    try:
        return msgspec.convert(described and described.get(described["type"], {}), _OfItsType)
    except (msgspec.ValidationError, KeyError, TypeError):
        return None


def details_of(described: dict[str, Any] | None, token: str | None) -> MethodDetails | None:
    if not described or not (own := _of_its_type(described)):
        return None
    last4, token = own.last4 or own.iban_last4, own.generated_sepa_debit or token
    kind = str(described["type"])
    return MethodDetails(kind, own.brand, last4, own.exp_month, own.exp_year, token)


def method_of(intent: Intent) -> MethodDetails | None:
    """A charge that is not expanded has no fee either, so a look-up follows and brings both."""
    if isinstance(charge := intent.latest_charge, Charge):
        return details_of(charge.payment_method_details, charge.payment_method)
    error = intent.last_payment_error
    return details_of(error.payment_method, None) if error else None


def advice_of(error: Failure | None) -> RetryAdvice | None:
    if error is None:
        return None
    if error.advice_code in _FOR_THE_CUSTOMER:
        return RetryAdvice(needs_customer=True)
    card = _of_its_type(error.payment_method)
    brand = card.brand if card else None
    return network_advice(brand, error.network_decline_code, error.network_advice_code)
