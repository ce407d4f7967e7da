"""Money and dates as a customer's own locale writes them."""

import re
from contextlib import suppress
from decimal import Decimal

from babel import Locale, UnknownLocaleError
from babel.numbers import format_currency

from payonce_model.core.money import EXPONENTS, Money

_TAG = re.compile(r"[A-Za-z]{2,3}(?:-[A-Za-z0-9]{2,8}){0,3}")
_TAGS_READ = 8


def locale_named(tag: str) -> Locale | None:
    if _TAG.fullmatch(tag):
        with suppress(ValueError, UnknownLocaleError):
            return Locale.parse(tag, sep="-")
    return None


def customers_locale(chosen: str | None, accept_language: str) -> Locale:
    """Browsers list their languages best first."""
    tags = [each.partition(";")[0].strip() for each in accept_language.split(",")[:_TAGS_READ]]
    return next(filter(None, map(locale_named, [chosen or "", *tags])), Locale("en"))


def money(amount: int, currency: str, locale: Locale) -> str:
    # CLDR's digits are those in daily use, and would round some amounts.
    digits = f".{'0' * EXPONENTS[currency]}".rstrip(".")
    pattern = locale.currency_formats["standard"].pattern.replace(".00", digits)
    value = Decimal(Money(amount, currency).major)
    return format_currency(value, currency, pattern, locale, currency_digits=False)
