"""Finding payments by what a customer has told support.

A text can mean several things: 4242 is an amount, a card or a part of a reference, and 3/4/2027 is
either of two days. Each meaning is one *reading*, and a payment is found by any of them.
"""

import re
from calendar import month_abbr, month_name
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from fractions import Fraction
from typing import NamedTuple

from sqlalchemy import Column

from payonce.clock import to_instant
from payonce.db import schema
from payonce.db.paging import Page, Window
from payonce.db.search import Filter, any_of, completions, fold, words_of
from payonce.errors import invalid_request
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce.payments import queries, search
from payonce.payments.charged import customer_ids
from payonce.payments.schemas import PaymentView
from payonce.periods import ONE_DAY, bound_of, day_of, start_of
from payonce_model.core.money import EXPONENTS
from payonce_model.lifecycles.payment import PaymentState

MAX_TEXT = 300
# A longer text is taken for words alone.
MAX_PIECES = 10
# What begins so many words or customers, or has fewer letters, is too vague to complete.
MAX_COMPLETIONS, MIN_BEGINNING = 20, 3

# These follow the process's locale, which payonce never sets, so they are English.
_MONTHS = {
    name.lower(): number
    for names in (month_abbr, month_name)
    for number, name in enumerate(names)
    if name
} | {"sept": 9}
_MONTH, _DAY = f"(?P<month>{'|'.join(_MONTHS)})\\.?", r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?:,? (?P<year>20\d\d))?"
_DATES = [
    re.compile(rf"(?<!\S)(?:on )?{pattern},?(?!\S)")
    for pattern in (
        r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)",
        r"(?P<day>\d\d?)(?P<mark>[./-])(?P<month>\d\d?)(?P=mark)(?P<year>\d{4}|\d\d)",
        f"{_DAY} {_MONTH}{_YEAR}",
        f"{_MONTH} {_DAY}{_YEAR}",
        "(?P<named>today|yesterday)",
    )
]
_PLAIN_AMOUNT = re.compile(r"(?=.)([0-9]{0,12})(?:[.,]([0-9]{1,4}))?")
_GROUPED_AMOUNT = re.compile(
    r"([1-9][0-9]{0,2}(?:([.,' ])[0-9]{3})(?:\2[0-9]{3}){0,2})(?:(?!\2)[.,]([0-9]{1,4}))?"
)
_CODE, _SYMBOL = "|".join(EXPONENTS).lower(), "[a-z]{0,2}[$¢-¥\u20a0-\u20bf]"
_NUMBER = r"[0-9]{1,3}(?: [0-9]{3})+[.,][0-9]+|[0-9.,']*[0-9]"
_PIECE = re.compile(
    rf"(?P<before>(?:{_SYMBOL}|{_CODE}) ?)?(?P<number>{_NUMBER})"
    rf"(?P<after> ?(?:{_SYMBOL}|{_CODE})(?![0-9]))?,?(?!\S)|\S+"
)
# A run of mask characters is taken whole. Trying each way to split it would never end.
_MASKED_CARD = re.compile(
    r"(?<!\S)(?:(?:card|visa|mastercard|amex|ending|ends|in|with) |[*•·x.]{2,}+[ -]?)+"
    r"([0-9]{4})(?!\S)"
)


class Reading(NamedTuple):
    # Of each set, a record must have one term.
    terms: Sequence[Iterable[str]]
    day: date | None = None
    customers: Sequence[str] = ()


def amounts_in(text: str) -> set[Fraction]:
    """In major units. Both 1,000 and 1.000 may be one or a thousand."""
    found = set()
    if plain := _PLAIN_AMOUNT.fullmatch(text):
        found.add(Fraction(f"0{plain[1]}.{plain[2] or 0}"))
    if grouped := _GROUPED_AMOUNT.fullmatch(text):
        found.add(Fraction(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"))
    return found


def _amount_terms(piece: re.Match[str]) -> set[str]:
    code = (piece["before"] or piece["after"] or "").strip().upper()
    return {
        search.amount_term(sign, int(minor), exponent)
        for amount in amounts_in(piece["number"] or "")
        for exponent in ([EXPONENTS[code]] if code in EXPONENTS else search.ALL_EXPONENTS)
        if (minor := amount * 10**exponent).denominator == 1
        for sign in (search.AMOUNT, search.CAPTURED)
    }


def _figure_terms(piece: re.Match[str]) -> set[str]:
    """Bare digits may be more than an amount."""
    terms = _amount_terms(piece)
    if (digits := piece[0].rstrip(",")).isascii() and digits.isdigit():
        terms |= {*words_of(digits), search.NUMBER + digits.lstrip("0"), search.CARD + digits}
    return terms


def _days(found: re.Match[str], today: date) -> Iterator[date]:
    parts = found.groupdict()
    if named := parts.get("named"):
        yield today if named == "today" else today - ONE_DAY
        return
    day, month = int(parts["day"]), _MONTHS.get(parts["month"]) or int(parts["month"])
    year = today.year - ((month, day) > (today.month, today.day))
    if written := parts["year"]:
        year = int(written) + 2000 * (len(written) == 2)
    # With a slash or a dash, an American writes the month first.
    for each in {(month, day), (day, month) if parts.get("mark") in ("/", "-") else (month, day)}:
        with suppress(ValueError):
            yield date(year, *each)


@dataclass
class TextSearch:
    kernel: Kernel
    merchant: Merchant
    text: str

    async def readings(self) -> list[Reading]:
        words = list(dict.fromkeys(words_of(self.text)))
        readings = [Reading([{word} for word in words])] if words else []
        text = " ".join(fold(self.text).split())
        if len(text.split()) > MAX_PIECES:
            return readings
        days, text = self._without_date(text)
        figures = [{search.CARD + digits} for digits in _MASKED_CARD.findall(text)]
        others = []
        for piece in _PIECE.finditer(_MASKED_CARD.sub("", text)):
            if terms := _figure_terms(piece):
                figures.append(terms)
            else:
                others.append(piece[0])
        rest = " ".join(others)
        customers = await self.customers(rest) if rest else []
        known = [each for name in customers for each in customer_ids(self.merchant, name)]
        for day in days or [None]:
            if figures or day:
                readings.append(Reading([*figures, *({word} for word in words_of(rest))], day))
            if known:
                readings.append(Reading(figures, day, known))
        return readings

    def _without_date(self, text: str) -> tuple[Sequence[date | None], str]:
        today = day_of(self.kernel.clock(), self.kernel.time_zone(self.merchant.id))
        for pattern in _DATES:
            if (found := pattern.search(text)) and (days := list(_days(found, today))):
                return days, pattern.sub("", text, 1)
        return [], text

    async def completed(self, prefix: str = "") -> list[Reading]:
        """With its last word taken for the beginning of one."""
        *others, last = words_of(self.text) or [""]
        if len(last) < MIN_BEGINNING:
            return []
        found = await self._completions(schema.search_terms.c.term, prefix + last)
        endings = {term.removeprefix(prefix) for term in found}
        is_clear = 0 < len(endings) <= MAX_COMPLETIONS
        return [Reading([*({word} for word in set(others)), endings])] if is_clear else []

    async def customers(self, text: str, *, is_beginning: bool = False) -> list[str]:
        """Those whose id is this text, or begins with it, in any case."""
        folded = fold(text)
        marked = await self._completions(
            schema.search_terms.c.term, search.customer_beginning(text)
        )
        found = {term.partition("\n")[2] for term in marked}
        for table in (schema.payments, schema.records):
            found.update(await self._completions(table.c.customer_id, folded))
        is_wanted = str.startswith if is_beginning else str.__eq__
        return sorted((each for each in found if is_wanted(fold(each), folded)), key=fold)

    async def _completions(self, column: Column[str], beginning: str) -> list[str]:
        ours = self.kernel.database, self.merchant.id
        return await completions(*ours, column, beginning, MAX_COMPLETIONS + 1)

    async def payments(
        self, readings: Sequence[Reading], window: Window, filters: Sequence[Filter] = ()
    ) -> Page[PaymentView]:
        searches = []
        for terms, day, customers in readings:
            theirs = [queries.of_customers(customers)] if customers else []
            searches.append(
                ([*filters, *theirs, *map(any_of, terms)], self.narrowed(window, day, day))
            )
        return await queries.search_payments(self.kernel.database, self.merchant.id, searches)

    def narrowed(self, window: Window, first: date | None, last: date | None) -> Window:
        zone = self.kernel.time_zone(self.merchant.id)
        starts = [window.created_from, start_of(first, zone) if first else None]
        end = to_instant(bound_of(last, "to", zone)) if last else None
        ends = [window.created_before, end]
        return replace(
            window,
            created_from=max((each for each in starts if each is not None), default=None),
            created_before=min((each for each in ends if each is not None), default=None),
        )


def field_filters(
    state: PaymentState | None, amount: str | None, card: str | None
) -> Iterator[Filter]:
    if state:
        yield Filter(schema.payments, [schema.payments.c.state == state])
    if amount:
        piece = _PIECE.fullmatch("".join(fold(amount).split()))
        if not (terms := piece and _amount_terms(piece)):
            raise invalid_request("Write the amount like 12.50 or 12,50.")
        yield any_of(terms)
    if card:
        if len(digits := re.sub("[^0-9]", "", card)) != 4:
            raise invalid_request("Give only the last four digits of the card.")
        yield any_of([search.CARD + digits])


def printable(text: str) -> str:
    """No stored text has a NUL, and PostgreSQL would refuse one."""
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")
