"""Amounts, times and codes as people read them, on a page or in a spreadsheet."""

import re
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from datetime import datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any

from babel.dates import format_timedelta
from babel.numbers import format_currency
from jinja2 import pass_context
from litestar.response import Stream

from payonce.clock import to_instant
from payonce.periods import in_zone, zone_name
from payonce.spreadsheets import csv_lines
from payonce.web.console.handlers import time_zone
from payonce_model.billing import nanos
from payonce_model.core.calls import MethodDetails
from payonce_model.core.money import EXPONENTS, Money
from payonce_model.core.time import Instant

LOCALE = "en"
EXPORT_ROWS = 1000

_ACTORS = {
    "webhook": "Webhook {}",
    "console": "Console, {}",
    "recovery": "payonce, by itself",
    "reconciliation": "Reconciliation {}",
}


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


def day_in(zone: tzinfo, at: Instant) -> str:
    time = in_zone(at, zone)
    return f"{time.day} {time:%b %Y}"


def time_in(zone: tzinfo, at: datetime) -> str:
    time = in_zone(to_instant(at), zone)
    return f"{time.day} {time:%b %Y, %H:%M:%S} {zone_name(time)}"


@pass_context
def day(context: Mapping[str, Any], at: Instant) -> str:
    return day_in(time_zone(context["request"]), at)


@pass_context
def timestamp(context: Mapping[str, Any], at: datetime) -> str:
    return time_in(time_zone(context["request"]), at)


def cadence(plan: Any) -> str:
    """Of anything with an `interval` and an `interval_count`."""
    count = plan.interval_count
    return f"every {plural(count, plan.interval) if count > 1 else plan.interval}"


def span(length: timedelta) -> str:
    return format_timedelta(length, threshold=1.5, locale=LOCALE)


def for_staff(summary: str) -> str:
    """A case's summary, without what it tells programs."""
    summary = re.sub(r", or by POST \S+?(?: or /\w+)?(?=\.(?: |$))", "", summary)
    return summary.replace("`paid_elsewhere`", "paid elsewhere")


def sentence(text: str) -> str:
    """Unless it begins with an id, which must keep its case."""
    return text if "_" in text.partition(" ")[0] else text[:1].upper() + text[1:]


def method_name(details: MethodDetails | None) -> str:
    if details is None:
        return "payment method"
    name = words(details.brand).title() if details.brand else words(details.type)
    return f"{name} ending in {details.last4}" if details.last4 else name


def words(code: str) -> str:
    return code.replace("_", " ")


def who(actor: str, key_names: dict[str, str]) -> str:
    kind, _, name = actor.partition(":")
    if kind in _ACTORS:
        return _ACTORS[kind].format(key_names.get(name, name)).strip()
    return f"API, {key_names.get(actor, actor)}" if actor.startswith("key_") else actor


def plural(number: int, noun: str) -> str:
    many = re.sub(r"(?<![aeiou])y$", "ie", noun) + "s"
    return f"{number:,} {noun if number == 1 else many}"


def times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")


def download(
    name: str, header: Sequence[str], batches: AsyncIterator[Iterable[Sequence[object]]]
) -> Stream:
    async def chunks() -> AsyncIterator[str]:
        yield csv_lines([header])
        async for rows in batches:
            yield csv_lines(rows)

    return Stream(for_excel(chunks()), media_type="text/csv", headers=saved_as(f"{name}.csv"))


async def for_excel(chunks: AsyncIterator[str]) -> AsyncIterator[str]:
    """Without the mark, Excel does not take the file for UTF-8."""
    yield "\N{BYTE ORDER MARK}"
    async for chunk in chunks:
        yield chunk


def saved_as(file_name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{file_name}"'}
