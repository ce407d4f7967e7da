"""The amounts that a provider takes. Its adapter declares them, and orders fit within them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import lcm
from typing import TypeAlias


@dataclass(frozen=True)
class AmountLimits:
    """What a provider takes in one currency."""

    minimum_charge: int = 1
    # Every charge and every refund is a multiple of this.
    step: int = 1

    def round_up(self, amount: int) -> int:
        return amount + -amount % self.step


LimitsOf: TypeAlias = Callable[[str], AmountLimits]


def no_limits(currency: str) -> AmountLimits:
    return AmountLimits()


def strictest(limits: Sequence[AmountLimits]) -> AmountLimits:
    """For a payment that may be taken at any of several accounts."""
    minimum = max(each.minimum_charge for each in limits)
    return AmountLimits(minimum, lcm(*(each.step for each in limits)))
