"""Amounts finer than a minor unit, as whole billionths of one.

Nothing is ever rounded. The ledger follows the whole units of a running total, and the fraction
is carried. Nanos outgrow 64 bits, so they live in records and never in a column.
"""

import re
from typing import TypeAlias

from payonce_model.core.money import Money

Nanos: TypeAlias = int

PLACES = 9
UNIT: Nanos = 1_000_000_000

_DECIMAL = re.compile(r"([0-9]{1,12})(?:\.([0-9]{1,9})0{0,20})?")


def from_text(text: str) -> Nanos:
    if (match := _DECIMAL.fullmatch(text)) is None:
        rule = f"up to 12 digits, then perhaps a point and up to {PLACES} more"
        raise ValueError(f"{text!r} is not an amount of minor units: write {rule}")
    return int(match[1] + (match[2] or "").ljust(PLACES, "0"))


def to_text(amount: Nanos) -> str:
    return f"{whole(amount)}.{amount % UNIT:0{PLACES}}".rstrip("0").rstrip(".")


def to_major(text: str, currency: str) -> str:
    """What `to_text` wrote, in major units: "0.5" cents is "0.005" dollars."""
    units, _, fraction = text.partition(".")
    major = Money(int(units), currency).major
    return major + ("." if fraction and "." not in major else "") + fraction


def whole(amount: Nanos) -> int:
    return amount // UNIT


def units_crossed(total: Nanos, more: Nanos) -> int:
    """What the ledger moves when `more` is added to `total`."""
    return whole(total + more) - whole(total)


def fits(limit: int, spent: Nanos, reserved: Nanos, estimate: Nanos) -> bool:
    return spent < limit * UNIT and spent + reserved + estimate <= limit * UNIT
