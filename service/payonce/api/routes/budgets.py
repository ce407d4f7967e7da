from functools import partial
from typing import Annotated

from msgspec import Meta

from payonce.api.commerce import deciding, listing, showing, trail, transfers
from payonce.api.exchange import Exchange
from payonce.api.operations import KeyUse
from payonce.api.routes.catalogs import DISTRUST
from payonce.api.shapes import ListQuery, Strict, check_time_zone, currency
from payonce.commerce.budget_views import BudgetPeriodView, BudgetView, ReservationView
from payonce.commerce.loop import Decision
from payonce.commerce.resets import period_around
from payonce.commerce.signing import trust_of
from payonce.fields import Amount, CurrencyText, Name, Total
from payonce_model.commerce import budgets, reservations
from payonce_model.commerce.budgets import Budget, BudgetPeriod, Reset
from payonce_model.commerce.reservations import Estimate, Reservation
from payonce_model.effects import Refusal
from payonce_model.instants import DAY, SECOND
from payonce_model.lifecycles.budget import BudgetState
from payonce_model.lifecycles.reservation import ReservationState
from payonce_model.money import MAX_AMOUNT


class NewBudget(Strict):
    limit: Amount
    currency: CurrencyText
    customer_id: Name | None = None
    reset: Reset | None = None
    time_zone: Name = "UTC"

    def __post_init__(self) -> None:
        self.currency = currency(self.currency)
        check_time_zone(self.time_zone)


class NewReservation(Strict):
    sku: Name
    quantity: Annotated[int, Meta(ge=1, le=MAX_AMOUNT)]
    expires_in: Annotated[int, Meta(ge=1, le=7 * DAY // SECOND, description="Seconds.")] = 900


class Usage(Strict):
    quantity: Total
    sku: Name | None = None


class BudgetQuery(ListQuery):
    customer_id: Name | None = None
    state: BudgetState | None = None


class ReservationQuery(ListQuery):
    state: ReservationState | None = None


@deciding("/budgets", BudgetView, body=NewBudget, status=201)
def create_budget(exchange: Exchange) -> Decision[Budget]:
    """Limit what metered calls may cost, in all or in each day, week or month."""
    body, trust = exchange.body(NewBudget), trust_of(exchange.caller.merchant)
    budget = Budget(
        id=exchange.engine.new_id("bud"),
        limit=body.limit,
        currency=body.currency,
        customer_id=body.customer_id,
        reset=body.reset,
        time_zone=body.time_zone,
    )
    return partial(budgets.create, budget=budget, trust=trust, calendar=period_around)


list_budgets = listing("/budgets", Budget, BudgetView, BudgetQuery)
get_budget = showing("/budgets/{budget_id}", Budget, BudgetView)
list_budget_trail = trail("/budgets/{budget_id}/events", Budget)
list_budget_postings = transfers("/budgets/{budget_id}/postings", Budget)
list_periods = listing(
    "/budgets/{budget_id}/periods", BudgetPeriod, BudgetPeriodView, parent=Budget
)
list_period_postings = transfers("/budget-periods/{period_id}/postings", BudgetPeriod)


@deciding("/budgets/{budget_id}/close", BudgetView, "illegal_transition")
def close_budget(exchange: Exchange) -> Decision[Budget]:
    """Admit no more reservations, and stop resetting. Usage can still be reported."""
    return partial(budgets.close, budget_id=exchange.path("budget_id"), calendar=period_around)


@deciding(
    "/budgets/{budget_id}/reservations",
    ReservationView,
    "budget_exhausted",
    "illegal_transition",
    "catalog_missing",
    *DISTRUST,
    body=NewReservation,
    status=201,
    key=KeyUse.REQUIRED,
)
def create_reservation(exchange: Exchange) -> Decision[Reservation | Refusal]:
    """Before a call, hold its estimate at the current catalog's price."""
    body = exchange.body(NewReservation)
    return partial(
        reservations.reserve,
        budget_id=exchange.path("budget_id"),
        new_id=exchange.engine.new_id("rsv"),
        asked=Estimate(body.sku, body.quantity, body.expires_in * SECOND),
        trust=trust_of(exchange.caller.merchant),
        calendar=period_around,
    )


list_reservations = listing(
    "/budgets/{budget_id}/reservations",
    Reservation,
    ReservationView,
    ReservationQuery,
    parent=Budget,
)
get_reservation = showing("/reservations/{reservation_id}", Reservation, ReservationView)


@deciding(
    "/reservations/{reservation_id}/settle",
    ReservationView,
    "illegal_transition",
    body=Usage,
    key=KeyUse.REQUIRED,
)
def settle_reservation(exchange: Exchange) -> Decision[Reservation]:
    """After a call, book what it used: in full, and once under any key."""
    body, reservation_id = exchange.body(Usage), exchange.path("reservation_id")
    return lambda draft: reservations.settle(
        draft, reservation_id, body.sku, body.quantity, period_around
    )
