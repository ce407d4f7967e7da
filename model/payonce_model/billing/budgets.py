"""Usage budgets: a limit on what metered calls may cost in each period.

The budget holds the exact totals, so every reservation versions it. Each period has a pool, which
follows those totals in whole minor units.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

from payonce_model.billing import catalogs, nanos
from payonce_model.billing.catalogs import Trust
from payonce_model.billing.nanos import UNIT, Nanos
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.core.pools import Flow, Portion
from payonce_model.core.records import Record, derived_id, evolve
from payonce_model.core.time import Instant
from payonce_model.lifecycles.budget import ACTIVE, BUDGET, CLOSED, BudgetState


class Reset(StrEnum):
    DAY = "day"
    WEEK = "week"
    MONTH = "month"


# The start and end of the period that holds an instant, in a time zone.
Calendar: TypeAlias = Callable[[Instant, Reset, str], tuple[Instant, Instant]]


class Exhaustion(StrEnum):
    RESERVATION = "reservation"
    SETTLEMENT = "settlement"


@dataclass(frozen=True, kw_only=True)
class Budget(Record):
    """It is due when it next resets."""

    noun = "budget"
    lifecycle = BUDGET

    state: BudgetState = ACTIVE
    limit: int
    currency: str
    reset: Reset | None = None
    time_zone: str = "UTC"
    period_started_at: Instant = 0
    spent: Nanos = 0
    reserved: Nanos = 0
    # Until the next reset or admitted reservation, so that a run of refusals is one event.
    exhausted_by: Exhaustion | None = None

    @property
    def period_id(self) -> str:
        return derived_id("bper", self.id, self.period_started_at)

    @property
    def remaining(self) -> Nanos:
        return max(0, self.limit * UNIT - self.spent - self.reserved)

    def portion(self, amount: int) -> Portion:
        return Portion(self.period_id, self.currency, amount)


@dataclass(frozen=True, kw_only=True)
class BudgetPeriod(Record):
    """One that has ended. Only a closed budget's last can change, as late usage is reported."""

    noun = "budget_period"

    parent_id: str
    limit: int
    currency: str
    spent: Nanos
    started_at: Instant
    ended_at: Instant


def create(draft: Draft, budget: Budget, trust: Trust, calendar: Calendar) -> Budget:
    catalogs.install_starter(draft, trust)
    budget = _begin_period(draft, budget, calendar)
    return draft.add(budget, f"it allows {Money(budget.limit, budget.currency)}")


def current(draft: Draft, budget: Budget, calendar: Calendar) -> Budget:
    """In the period that holds now, however many began since it was last looked at.

    Open reservations are carried over, because their usage is booked when it is reported.
    """
    if budget.due_at is None or draft.now < budget.due_at:
        return budget
    draft.move(Flow.RELEASE, budget.portion(nanos.whole(budget.reserved)), budget.id)
    draft.add(_ended_period(budget, budget.due_at), "its budget was reset")
    return draft.revise(_begin_period(draft, budget, calendar), "a new period began", "reset")


def _ended_period(budget: Budget, ended_at: Instant) -> BudgetPeriod:
    return BudgetPeriod(
        id=budget.period_id,
        parent_id=budget.id,
        pool_id=budget.period_id,
        limit=budget.limit,
        currency=budget.currency,
        spent=budget.spent,
        started_at=budget.period_started_at,
        ended_at=ended_at,
    )


def _begin_period(draft: Draft, budget: Budget, calendar: Calendar) -> Budget:
    start, end = draft.now, None
    if budget.reset:
        start, end = calendar(draft.now, budget.reset, budget.time_zone)
    # A change to the zone's rules must not reopen a period that has ended.
    start = max(start, budget.due_at or start)
    budget = evolve(budget, period_started_at=start, due_at=end, spent=0, exhausted_by=None)
    draft.move(Flow.GRANT, budget.portion(budget.limit), budget.id)
    draft.move(Flow.HOLD, budget.portion(nanos.whole(budget.reserved)), budget.id)
    return evolve(budget, pool_id=budget.period_id)


def read(draft: Draft, budget_id: str, calendar: Calendar) -> Budget:
    return current(draft, draft.read(Budget, budget_id), calendar)


def close(draft: Draft, budget_id: str, calendar: Calendar) -> Budget:
    budget = draft.fire(read(draft, budget_id, calendar), "close", "on request", due_at=None)
    draft.add(_ended_period(budget, draft.now), "its budget was closed")
    return budget


def hold(draft: Draft, budget: Budget, estimate: Nanos, cause_id: str) -> Budget:
    draft.move(Flow.HOLD, budget.portion(nanos.units_crossed(budget.reserved, estimate)), cause_id)
    return evolve(budget, reserved=budget.reserved + estimate, exhausted_by=None)


def release(draft: Draft, budget: Budget, estimate: Nanos, cause_id: str) -> Budget:
    rest = budget.reserved - estimate
    draft.move(Flow.RELEASE, budget.portion(nanos.units_crossed(rest, estimate)), cause_id)
    return evolve(budget, reserved=rest)


def book(draft: Draft, budget: Budget, charge: Nanos, cause_id: str) -> Budget:
    """In full: what the pool cannot cover is an overrun."""
    units = nanos.units_crossed(budget.spent, charge)
    covered = min(units, draft.balance(budget.period_id).free)
    draft.move(Flow.SPEND, budget.portion(covered), cause_id)
    draft.move(Flow.OVERRUN, budget.portion(units - covered), cause_id)
    if budget.state is CLOSED and charge:
        last = draft.read(BudgetPeriod, budget.period_id)
        draft.revise(last, f"{cause_id} was settled after the close", spent=last.spent + charge)
    return evolve(budget, spent=budget.spent + charge)
