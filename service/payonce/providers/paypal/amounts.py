"""Amounts as PayPal writes them: decimal strings, in some currencies without the minor unit."""

import re

from msgspec import Struct

from payonce.providers.port import UnfitAmount
from payonce_model.core.money import EXPONENTS, Money

# ISO 4217 gives HUF and TWD two decimals.
NO_DECIMALS = ("HUF", "JPY", "TWD")
# fmt: off
CURRENCIES = (
    *NO_DECIMALS, "AUD", "BRL", "CAD", "CHF", "CNY", "CZK", "DKK", "EUR", "GBP", "HKD", "ILS",
    "MXN", "MYR", "NOK", "NZD", "PHP", "PLN", "RUB", "SEK", "SGD", "THB", "USD",
)
# fmt: on


class Amount(Struct, frozen=True):
    currency_code: str
    value: str

    @property
    def money(self) -> Money:
        # PayPal may leave out the zero before the point.
        text = re.sub(r"^(-?)\.", r"\g<1>0.", self.value)
        try:
            return Money.from_major(text, self.currency_code, is_typed=False)
        except ValueError as error:
            raise UnfitAmount(str(error)) from None


def to_paypal(money: Money) -> Amount:
    if money.currency not in CURRENCIES:
        raise UnfitAmount(f"PayPal does not take {money.currency}.")
    if money.amount % (step := step_of(money.currency)):
        unit = Money(step, money.currency)
        raise UnfitAmount(f"PayPal takes only multiples of {unit}, and {money} is not one.")
    is_whole = money.currency in NO_DECIMALS
    return Amount(money.currency, str(money.amount // step) if is_whole else money.major)


def step_of(currency: str) -> int:
    """PayPal takes only multiples of this many minor units."""
    step: int = 10 ** EXPONENTS[currency] if currency in NO_DECIMALS else 1
    return step
