"""The risk rules, against every payment that the merchant's customer has made."""

from dataclasses import dataclass

from payonce_spec.invariants.checking import invariant

AMOUNT_LIMIT, VELOCITY = "risk_declined:amount_limit", "risk_declined:velocity"


@dataclass(frozen=True, slots=True)
class Rules:
    amount_limit: int
    max_attempts: int
    # Both in milliseconds. The second is how far the instances' clocks may differ.
    window: int
    skew: int = 0


@dataclass(frozen=True, slots=True)
class EarlierPayment:
    age: int
    # Its `failure_reason` when the new payment was requested, and when that was committed.
    reason_at_first: str | None
    reason: str | None


@dataclass(frozen=True, slots=True)
class Screening:
    """A new payment, as it is committed."""

    rules: Rules
    amount: int
    failure_reason: str | None
    earlier: tuple[EarlierPayment, ...]

    @property
    def fewest_attempts(self) -> int:
        window = self.rules.window - self.rules.skew
        return sum(each.age < window and _counts(each.reason) for each in self.earlier)

    @property
    def most_attempts(self) -> int:
        window = self.rules.window
        return sum(each.age < window and _counts(each.reason_at_first) for each in self.earlier)


def _counts(failure_reason: str | None) -> bool:
    return failure_reason not in (AMOUNT_LIMIT, VELOCITY, "provider_unavailable")


@invariant(Screening, when=lambda new: True)
def the_amount_limit_is_exact(new: Screening) -> bool:
    """A payment is declined for its amount exactly when that is over its merchant's limit."""
    return (new.failure_reason == AMOUNT_LIMIT) == (new.amount > new.rules.amount_limit)


@invariant(Screening, when=lambda new: new.earlier and new.failure_reason is None)
def no_attempt_passes_the_velocity_limit(new: Screening) -> bool:
    """However payments race, a customer gets no more attempts in the window than are allowed."""
    return new.fewest_attempts < new.rules.max_attempts


@invariant(Screening, when=lambda new: new.failure_reason == VELOCITY)
def a_velocity_decline_is_earned(new: Screening) -> bool:
    """A customer is declined only once their attempts with this merchant are used up. Risk
    declines, outages and attempts from before the window do not count."""
    return new.most_attempts >= new.rules.max_attempts
