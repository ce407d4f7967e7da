"""Amounts as Adyen writes them, which in four currencies is not in ISO 4217 minor units."""

from typing import Annotated

from msgspec import Meta, Struct

from payonce.providers.port import UnfitAmount
from payonce_model.core.money import EXPONENTS, Money

_DECIMALS = EXPONENTS | {"CLP": 2, "ISK": 2, "CVE": 0, "IDR": 0}


class Amount(Struct):
    currency: Annotated[str, Meta(pattern=r"^[A-Z]{3}\Z")]
    value: Annotated[int, Meta(ge=0, le=10**18)]


def step_of(currency: str) -> int:
    """Adyen takes only multiples of this many minor units."""
    step: int = 10 ** max(0, EXPONENTS[currency] - _DECIMALS[currency])
    return step


def to_adyen(money: Money) -> Amount:
    currency = money.currency
    if money.amount % step_of(currency):
        unit = Money(step_of(currency), currency)
        raise UnfitAmount(f"Adyen takes only multiples of {unit}, and {money} is not one.")
    return Amount(currency, money.amount * 10 ** _DECIMALS[currency] // 10 ** EXPONENTS[currency])


def from_adyen(amount: Amount) -> Money:
    currency = amount.currency
    if currency not in EXPONENTS:
        raise UnfitAmount(f"{currency} is not a currency with a minor unit.")
    minor_units, rest = divmod(amount.value * 10 ** EXPONENTS[currency], 10 ** _DECIMALS[currency])
    if rest:
        raise UnfitAmount(
            f"Adyen's {amount.value} is not a whole number of {currency} minor units."
        )
    return Money(minor_units, currency)
