"""Dividing whole amounts so that the parts add up to the whole."""

from collections.abc import Sequence

# A rate is in millionths, so 12.5% is 125,000.
WHOLE = 1_000_000


def at_rate(amount: int, rate: int) -> int:
    """To the nearest minor unit; a half goes up."""
    return (amount * rate + WHOLE // 2) // WHOLE


def share(amount: int, part: int, whole: int) -> int:
    """`part` in `whole` of an amount, rounded down."""
    return amount * part // whole if whole else 0


def allocate(amount: int, weights: Sequence[int]) -> list[int]:
    """Each takes its share of what the earlier ones left, so the last leaves nothing.

    If the amount is at most the sum of the weights, no part exceeds its weight.
    """
    parts, rest = [], sum(weights)
    for weight in weights:
        parts.append(share(amount, weight, rest))
        amount, rest = amount - parts[-1], rest - weight
    return parts


def fill_from_last(amount: int, limits: Sequence[int]) -> list[int]:
    """The last takes all that it can, then the one before it. What none can take is left."""
    parts = []
    for limit in reversed(limits):
        parts.append(min(amount, limit))
        amount -= parts[-1]
    return parts[::-1]


def value_of_units(total: int, quantity: int, before: int, units: int) -> int:
    """What the next `units` of a line are worth, once `before` of them have been counted."""
    return share(total, before + units, quantity) - share(total, before, quantity)
