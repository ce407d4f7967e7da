"""Both sides of a metered call: reserve its estimate before it, and settle its usage after."""

from dataclasses import dataclass

from payonce_model.billing import budgets, catalogs, nanos
from payonce_model.billing.budgets import Budget, Calendar, Exhaustion
from payonce_model.billing.catalogs import Trust
from payonce_model.billing.nanos import UNIT, Nanos
from payonce_model.core.draft import Draft
from payonce_model.core.records import Record
from payonce_model.core.refusals import Invalid, Refusal, RefusalCode, illegal
from payonce_model.core.time import Duration, Instant
from payonce_model.lifecycles.budget import CLOSED
from payonce_model.lifecycles.reservation import HELD, RESERVATION, SETTLED, ReservationState

# In one period. Every JSON reader holds it exactly, and a 64-bit column a thousand times over.
MAX_SPENT = 2**53 - 1


@dataclass(frozen=True)
class Estimate:
    sku: str
    quantity: int
    lifetime: Duration


@dataclass(frozen=True, kw_only=True)
class Reservation(Record):
    """Its price is fixed when it is admitted."""

    noun = "reservation"
    lifecycle = RESERVATION

    state: ReservationState = HELD
    parent_id: str
    sku: str
    currency: str
    unit_price: Nanos
    catalog_id: str
    catalog_digest: str
    quantity: int
    expires_at: Instant
    reported_quantity: int | None = None
    settled_at: Instant | None = None
    period_id: str | None = None

    @property
    def estimate(self) -> Nanos:
        return self.quantity * self.unit_price

    @property
    def charge(self) -> Nanos:
        return (self.reported_quantity or 0) * self.unit_price


def reserve(
    draft: Draft, budget_id: str, new_id: str, asked: Estimate, trust: Trust, calendar: Calendar
) -> Reservation | Refusal:
    """Exhaustion is returned and not raised, so that its event is committed."""
    budget = budgets.read(draft, budget_id, calendar)
    if budget.state is CLOSED:
        raise illegal("A closed budget takes no reservations.")
    catalog, unit_price = catalogs.quote(draft, trust, asked.sku, budget.currency)
    reservation = Reservation(
        id=new_id,
        parent_id=budget.id,
        customer_id=budget.customer_id,
        sku=asked.sku,
        currency=budget.currency,
        unit_price=unit_price,
        catalog_id=catalog.id,
        catalog_digest=catalog.digest,
        quantity=asked.quantity,
        expires_at=draft.now + asked.lifetime,
        due_at=draft.now + asked.lifetime,
    )
    if not nanos.fits(budget.limit, budget.spent, budget.reserved, reservation.estimate):
        return _refuse(draft, budget, reservation.estimate)
    draft.revise(budgets.hold(draft, budget, reservation.estimate, new_id), f"{new_id} is held")
    return draft.add(reservation, f"{asked.quantity} of {asked.sku} fitted its budget")


def _refuse(draft: Draft, budget: Budget, estimate: Nanos) -> Refusal:
    left, wanted = nanos.to_text(budget.remaining), nanos.to_text(estimate)
    reason = f"has {left} minor units of {budget.currency} left for an estimate of {wanted}"
    if budget.exhausted_by is None:
        draft.revise(budget, f"it {reason}", "exhausted", exhausted_by=Exhaustion.RESERVATION)
    return Refusal(RefusalCode.BUDGET_EXHAUSTED, f"{budget.id} {reason}.")


def current(draft: Draft, reservation: Reservation, calendar: Calendar) -> Reservation:
    if not reservation.is_due(draft.now):
        return reservation
    budget = budgets.read(draft, reservation.parent_id, calendar)
    budget = budgets.release(draft, budget, reservation.estimate, reservation.id)
    draft.revise(budget, f"{reservation.id} expired")
    return draft.fire(reservation, "expire", "no usage was reported in time", due_at=None)


def settle(
    draft: Draft, reservation_id: str, sku: str | None, quantity: int, calendar: Calendar
) -> Reservation:
    """Asks no catalog and no limit: the call has been made. The same report again does nothing."""
    before = current(draft, draft.read(Reservation, reservation_id), calendar)
    if sku not in (None, before.sku):
        raise Invalid(f"This reservation is for {before.sku}.")
    if before.state is SETTLED:
        if before.reported_quantity == quantity:
            return before
        detail = f"This reservation was settled already, for {before.reported_quantity}."
        raise illegal(detail)
    budget = budgets.read(draft, before.parent_id, calendar)
    settled = draft.fire(
        before,
        "settle",
        f"{quantity} of {before.sku} was reported",
        reported_quantity=quantity,
        settled_at=draft.now,
        period_id=budget.period_id,
        due_at=None,
    )
    if before.state is HELD:
        budget = budgets.release(draft, budget, before.estimate, before.id)
    _book(draft, budget, settled)
    return settled


def _book(draft: Draft, budget: Budget, settled: Reservation) -> None:
    if nanos.whole(budget.spent + settled.charge) > MAX_SPENT:
        raise Invalid(f"This would take the period's usage past {MAX_SPENT} minor units.")
    booked = budgets.book(draft, budget, settled.charge, settled.id)
    reason = f"{settled.id} was settled"
    if budget.spent < budget.limit * UNIT <= booked.spent:
        draft.revise(booked, reason, "exhausted", exhausted_by=Exhaustion.SETTLEMENT)
    else:
        draft.revise(booked, reason)
