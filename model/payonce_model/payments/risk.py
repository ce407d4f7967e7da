"""Rules that refuse a payment before the provider hears of it."""

from dataclasses import dataclass

from payonce_model.core.money import Money
from payonce_model.core.policy import RiskRules
from payonce_model.core.time import Instant


@dataclass(frozen=True, slots=True)
class RecentPayment:
    payment_id: str
    made_at: Instant


@dataclass(frozen=True, slots=True)
class Customer:
    """Committed with each new payment, so that concurrent payments are counted one by one."""

    id: str
    attempts: tuple[RecentPayment, ...] = ()
    revision: int = 0

    def recent_attempts(self, rules: RiskRules, now: Instant) -> tuple[RecentPayment, ...]:
        return tuple(attempt for attempt in self.attempts if attempt.made_at > now - rules.window)

    def is_at_limit(self, rules: RiskRules, now: Instant) -> bool:
        limit = rules.max_attempts
        return limit is not None and len(self.recent_attempts(rules, now)) >= limit

    def without(self, payment_ids: frozenset[str]) -> "Customer":
        kept = tuple(attempt for attempt in self.attempts if attempt.payment_id not in payment_ids)
        return Customer(self.id, kept, self.revision)

    def attempting(self, payment_id: str, rules: RiskRules, now: Instant) -> "Customer":
        attempts = (*self.recent_attempts(rules, now), RecentPayment(payment_id, now))
        return Customer(self.id, attempts, self.revision + 1)


def broken_rule(money: Money, customer: Customer, rules: RiskRules, now: Instant) -> str | None:
    limit = rules.amount_limits.get(money.currency)
    if limit is not None and money.amount > limit:
        return "amount_limit"
    if customer.is_at_limit(rules, now):
        return "velocity"
    return None
