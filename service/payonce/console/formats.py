"""Amounts, times and codes as people read them."""

from datetime import datetime, timedelta
from decimal import Decimal

from babel.dates import format_timedelta
from babel.numbers import format_currency

from payonce.store.inquiries import MAX_COUNTED
from payonce_model.commerce import nanos
from payonce_model.money import EXPONENTS, Money

LOCALE = "en"


def money(amount: int, currency: str) -> str:
    if currency not in EXPONENTS:
        return str(Money(amount, currency))
    # CLDR's digits are those in daily use: it would round away the fils of an Iraqi dinar.
    pattern = f"#,##0.{'0' * EXPONENTS[currency]}".rstrip(".")
    value = Decimal(Money(abs(amount), currency).major)
    text = format_currency(value, currency, f"¤{pattern}", LOCALE, currency_digits=False)
    sign = "\N{MINUS SIGN}" if amount < 0 else ""
    return sign + text.replace(currency, f"{currency}\N{NO-BREAK SPACE}")


def exact(minor_units: str, currency: str) -> str:
    return f"{nanos.to_major(minor_units, currency)} {currency}"


def moment(time: datetime) -> str:
    return f"{time.day} {time:%b %Y, %H:%M:%S}"


def span(length: timedelta) -> str:
    return format_timedelta(length, threshold=1.5, locale=LOCALE)


def words(code: str) -> str:
    return code.replace("_", " ")


def counted(number: int) -> str:
    return f"{MAX_COUNTED:,}+" if number > MAX_COUNTED else f"{number:,}"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")
