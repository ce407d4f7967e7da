"""Budgets, reservations and catalogs as merchants see them, in responses and in events."""

from datetime import datetime

from payonce.commerce.catalog_files import CatalogFile, Exact, file_of
from payonce.commerce.kind import RecordView, shaped
from payonce_model.commerce.budgets import Budget, BudgetPeriod, Exhaustion, Reset
from payonce_model.commerce.catalogs import Catalog, Pricing
from payonce_model.commerce.nanos import to_text, whole
from payonce_model.commerce.pools import Balance
from payonce_model.commerce.reservations import Reservation
from payonce_model.lifecycles.budget import BudgetState
from payonce_model.lifecycles.catalog import CatalogState
from payonce_model.lifecycles.reservation import SETTLED, ReservationState


class BudgetView(RecordView):
    state: BudgetState
    customer_id: str | None
    currency: str
    limit: int
    spent: int
    reserved: int
    spent_exact: Exact
    reserved_exact: Exact
    remaining_exact: Exact
    exhausted_by: Exhaustion | None
    reset: Reset | None
    time_zone: str
    period_id: str
    period_started_at: datetime
    resets_at: datetime | None


class BudgetPeriodView(RecordView):
    budget_id: str
    currency: str
    limit: int
    spent: int
    spent_exact: Exact
    started_at: datetime
    ended_at: datetime


class ReservationView(RecordView):
    budget_id: str
    state: ReservationState
    sku: str
    currency: str
    unit_price: Exact
    catalog_id: str
    catalog_digest: str
    quantity: int
    estimate_exact: Exact
    expires_at: datetime
    reported_quantity: int | None
    charge_exact: Exact | None
    period_id: str | None
    settled_at: datetime | None


class CatalogView(RecordView):
    state: CatalogState
    digest: str
    approved_by: str
    document: CatalogFile


class PricingView(RecordView):
    catalog_id: str


def budget_view(budget: Budget, balance: Balance) -> BudgetView:
    return shaped(
        BudgetView,
        budget,
        spent=whole(budget.spent),
        reserved=whole(budget.reserved),
        spent_exact=to_text(budget.spent),
        reserved_exact=to_text(budget.reserved),
        remaining_exact=to_text(budget.remaining),
        resets_at=budget.due_at,
    )


def period_view(period: BudgetPeriod, balance: Balance) -> BudgetPeriodView:
    return shaped(
        BudgetPeriodView,
        period,
        budget_id=period.parent_id,
        spent=whole(period.spent),
        spent_exact=to_text(period.spent),
    )


def reservation_view(reservation: Reservation, balance: Balance) -> ReservationView:
    return shaped(
        ReservationView,
        reservation,
        budget_id=reservation.parent_id,
        unit_price=to_text(reservation.unit_price),
        estimate_exact=to_text(reservation.estimate),
        charge_exact=to_text(reservation.charge) if reservation.state is SETTLED else None,
    )


def catalog_view(catalog: Catalog, balance: Balance) -> CatalogView:
    return shaped(CatalogView, catalog, document=file_of(catalog.document))


def pricing_view(pricing: Pricing, balance: Balance) -> PricingView:
    return shaped(PricingView, pricing)
