"""Recognising card numbers, so that one sent by mistake is refused and never stored."""

import re

from msgspec import Struct

from payonce.errors import invalid_request
from payonce_model.payments.methods import is_browser_data

_LONG_NUMBER = re.compile(r"(?<![^\W_])[0-9](?:[ .-]?[0-9]){11,18}(?![^\W_])")
# Grouped as on a card or not at all, and not part of a longer id.
_WRITTEN_AS_CARD = re.compile(
    r"(?<![\w-])[0-9]{4}([ -]?)(?:[0-9]{4}\1[0-9]{4}\1[0-9]{4}|[0-9]{6}\1[0-9]{5})(?![\w-])"
)
_ISSUED = re.compile(r"(?:4[0-9]|5[1-5]|2[2-7]|35|6[025])[0-9]{14}|3[47][0-9]{13}")
# Adyen's older tokens are 16 digits, and begin as no network's cards do.
_NUMERIC_TOKEN = re.compile(r"(?!8[126]|9[78])[1789][0-9]{15}")


def _has_long_number(text: str) -> bool:
    """For a field that should hold a token, where even a mistyped card number is refused."""
    if is_browser_data(text):
        return has_card_number(text)  # a browser's version can be as long as a card's number
    return any(not _NUMERIC_TOKEN.fullmatch(number) for number in _LONG_NUMBER.findall(text))


def has_card_number(text: str) -> bool:
    """For free text, where most long numbers are something else."""
    numbers = (re.sub("[ -]", "", match[0]) for match in _WRITTEN_AS_CARD.finditer(text))
    return any(_ISSUED.fullmatch(number) and _passes_luhn(number) for number in numbers)


def _has_grouped_card_number(text: str) -> bool:
    """For an id. Some ordinary ids of 16 digits would pass for a card, but they have no groups."""
    return any(match[1] and has_card_number(match[0]) for match in _WRITTEN_AS_CARD.finditer(text))


_SCREENS = {
    "payment_method": _has_long_number,
    **dict.fromkeys(("description", "metadata", "name", "note", "reason"), has_card_number),
    **dict.fromkeys(("action_result", "header", "provider_customer_id"), has_card_number),
    **dict.fromkeys(("customer_id", "reference"), _has_grouped_card_number),
}


def refuse_card_number(field: str, value: object, within: str = "$") -> None:
    """A field's name says what it holds, in every request and form, and in a list's items."""
    if not value:
        return
    if isinstance(value, list):
        for place, each in enumerate(value):
            for name in each.__struct_fields__ if isinstance(each, Struct) else ():
                refuse_card_number(name, getattr(each, name), f"{within}.{field}[{place}]")
    elif screen := _SCREENS.get(field):
        texts = (*value, *value.values()) if isinstance(value, dict) else (value,)
        if any(isinstance(text, str) and screen(text) for text in texts):
            where = f"`{within}.{field}`"
            raise invalid_request(f"This looks like a card number; never send one - at {where}")


def _passes_luhn(number: str) -> bool:
    weighted = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(number)))
    return sum(sum(divmod(value, 10)) for value in weighted) % 10 == 0
