"""Recognising card numbers, so that one sent by mistake is refused and never stored."""

import re

_LONG_NUMBER = re.compile(r"(?<![^\W_])[0-9](?:[ .-]?[0-9]){11,18}(?![^\W_])")
# Grouped as on a card or not at all, and not part of a longer id.
_WRITTEN_AS_CARD = re.compile(
    r"(?<![\w-])[0-9]{4}([ -]?)(?:[0-9]{4}\1[0-9]{4}\1[0-9]{4}|[0-9]{6}\1[0-9]{5})(?![\w-])"
)
_ISSUED = re.compile(r"(?:4[0-9]|5[1-5]|2[2-7]|35|6[025])[0-9]{14}|3[47][0-9]{13}")


def has_long_number(text: str) -> bool:
    """For a field that should hold a token, where even a mistyped card number is refused."""
    return _LONG_NUMBER.search(text) is not None


def has_card_number(text: str) -> bool:
    """For free text, where most long numbers are something else."""
    numbers = (re.sub("[ -]", "", match[0]) for match in _WRITTEN_AS_CARD.finditer(text))
    return any(_ISSUED.fullmatch(number) and _passes_luhn(number) for number in numbers)


def _passes_luhn(number: str) -> bool:
    weighted = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(number)))
    return sum(sum(divmod(value, 10)) for value in weighted) % 10 == 0
