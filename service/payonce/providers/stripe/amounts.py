"""Amounts as Stripe writes them, which is not always in ISO 4217 minor units, and its limits."""

from payonce.providers.port import UnfitAmount
from payonce_model.core.money import EXPONENTS, Money

# fmt: off
NO_DECIMALS = (
    "BIF", "CLP", "DJF", "GNF", "JPY", "KMF", "KRW", "MGA", "PYG", "RWF", "VND", "VUV", "XAF",
    "XOF", "XPF",
)
THREE_DECIMALS = ("BHD", "JOD", "KWD", "OMR", "TND")
# ISK is here although it has no minor unit. UGX is nowhere: Stripe documents it both ways.
TWO_DECIMALS = (
    "AED", "AFN", "ALL", "AMD", "ANG", "AOA", "ARS", "AUD", "AWG", "AZN", "BAM", "BBD", "BDT",
    "BGN", "BMD", "BND", "BOB", "BRL", "BSD", "BTN", "BWP", "BYN", "BZD", "CAD", "CDF", "CHF",
    "CNY", "COP", "CRC", "CVE", "CZK", "DKK", "DOP", "DZD", "EGP", "ETB", "EUR", "FJD", "FKP",
    "GBP", "GEL", "GHS", "GIP", "GMD", "GTQ", "GYD", "HKD", "HNL", "HTG", "HUF", "IDR", "ILS",
    "INR", "ISK", "JMD", "KES", "KGS", "KHR", "KYD", "KZT", "LAK", "LBP", "LKR", "LRD", "LSL",
    "MAD", "MDL", "MKD", "MMK", "MNT", "MOP", "MUR", "MVR", "MWK", "MXN", "MYR", "MZN", "NAD",
    "NGN", "NIO", "NOK", "NPR", "NZD", "PAB", "PEN", "PGK", "PHP", "PKR", "PLN", "QAR", "RON",
    "RSD", "RUB", "SAR", "SBD", "SCR", "SEK", "SGD", "SHP", "SLE", "SOS", "SRD", "SVC", "SZL",
    "THB", "TJS", "TOP", "TRY", "TTD", "TWD", "TZS", "UAH", "USD", "UYU", "UZS", "WST", "XCD",
    "XCG", "YER", "ZAR", "ZMW",
)
# In minor units. Elsewhere the minimum follows an exchange rate, and only Stripe can apply it.
MINIMUM_CHARGES = {
    "AED": 200, "ARS": 50, "AUD": 50, "BRL": 50, "CAD": 50, "CHF": 50, "COP": 50, "CZK": 1500,
    "DKK": 250, "EUR": 50, "GBP": 30, "HKD": 400, "HUF": 17500, "IDR": 50, "ILS": 50, "INR": 50,
    "JPY": 50, "KRW": 50, "MXN": 1000, "MYR": 200, "NOK": 300, "NZD": 50, "PHP": 50, "PLN": 200,
    "RON": 200, "RUB": 50, "SEK": 300, "SGD": 50, "THB": 1000, "USD": 50, "ZAR": 50,
}
# Stripe also converts a charge and applies the minimum of the account's settlement currency, which
# is about 0.50 USD. These whole units are worth about twice that or more, as rates move.
_SAFE_UNITS = {
    1: "BHD BMD BSD CHF EUR FKP GBP GIP JOD KWD KYD OMR PAB SHP USD",
    2: "ANG AUD AWG AZN BAM BBD BGN BND BZD CAD NZD SGD XCG",
    5: "AED BYN FJD GEL ILS MYR PEN PGK PLN QAR RON SAR TND TOP WST XCD",
    20: "BOB BRL BWP CNY DKK GHS GTQ HKD LSL MAD MDL MOP MVR MXN NAD NOK SBD SCR SEK SVC SZL TJS "
        "TTD ZAR",
    100: "AFN ALL BTN CVE CZK DOP EGP GMD HNL INR KGS MKD MUR MZN NIO PHP RUB SLE SRD THB TRY TWD "
         "UAH UYU ZMW",
    500: "AMD BDT DJF DZD ETB GYD HTG HUF ISK JMD JPY KES KMF LKR LRD NPR PKR RSD VUV XPF YER",
    2000: "AOA CLP CRC KRW KZT MWK NGN RWF SOS XAF XOF",
    10_000: "ARS BIF CDF COP GNF KHR MGA MMK MNT PYG TZS",
    50_000: "IDR LAK UZS VND",
    100_000: "LBP",
}
# fmt: on
SAFE_CHARGES = {
    currency: units * 10 ** EXPONENTS[currency]
    for units, currencies in _SAFE_UNITS.items()
    for currency in currencies.split()
    if currency in EXPONENTS
}
# As Stripe writes it, for most cards. Some methods take less, but an id does not show its method,
# so only Stripe can apply those limits.
MAXIMUM = 999_999_999_999

DECIMALS = {
    currency: decimals
    for decimals, currencies in ((0, NO_DECIMALS), (2, TWO_DECIMALS), (3, THREE_DECIMALS))
    for currency in currencies
    if currency in EXPONENTS
}


def to_stripe(money: Money) -> int:
    ours, theirs = _units(money.currency)
    step = step_of(money.currency)
    if money.amount % step:
        unit = Money(step, money.currency)
        raise UnfitAmount(f"Stripe takes only multiples of {unit}, and {money} is not one.")
    largest = MAXIMUM * ours // theirs // step * step
    if money.amount > largest:
        raise UnfitAmount(f"Stripe takes at most {Money(largest, money.currency)}.")
    return money.amount * theirs // ours


def from_stripe(amount: int, currency: str) -> Money:
    currency = currency.upper()
    ours, theirs = _units(currency)
    minor_units, rest = divmod(amount * ours, theirs)
    if rest:
        raise UnfitAmount(f"Stripe's {amount} is not a whole number of {currency} minor units.")
    return Money(minor_units, currency)


def step_of(currency: str) -> int:
    """Stripe takes only multiples of this many minor units."""
    if currency in THREE_DECIMALS:
        return 10
    return 10 ** EXPONENTS[currency] if currency in NO_DECIMALS else 1


def check_minimum(money: Money) -> None:
    least = MINIMUM_CHARGES.get(money.currency, 1)
    if money.amount < least:
        raise UnfitAmount(f"Stripe charges at least {Money(least, money.currency)}.")


def _units(currency: str) -> tuple[int, int]:
    """How many of our units, and how many of Stripe's, make one whole unit."""
    if currency == "UGX":
        raise UnfitAmount("UGX is refused: Stripe documents it both with and without decimals.")
    if currency not in DECIMALS:
        raise UnfitAmount(f"Stripe does not take {currency}.")
    return 10 ** EXPONENTS[currency], 10 ** DECIMALS[currency]
