"""The list of budgets, a budget, and the catalogs that price their usage."""

from payonce.commerce import requests
from payonce.commerce.signing import trust_of
from payonce.console.routing import page
from payonce.console.visit import Answer, Visit
from payonce.store.paging import Window
from payonce_model.commerce import nanos
from payonce_model.commerce.budgets import Budget, BudgetPeriod
from payonce_model.commerce.catalogs import Catalog, approver_of
from payonce_model.commerce.reservations import Reservation
from payonce_model.effects import Refusal
from payonce_model.lifecycles.budget import BudgetState

PERIODS_SHOWN = 12


def _exact(minor_units: str, currency: str) -> str:
    return f"{nanos.to_major(minor_units, currency)} {currency}"


@page("GET", "/commerce/budgets")
async def list_budgets(visit: Visit) -> Answer:
    state, customer_id = visit.query("state", BudgetState), visit.query("customer")
    ours = visit.engine, visit.caller.merchant
    found = await requests.show_page(
        *ours, Budget, visit.window(), state=state, customer_id=customer_id
    )
    return visit.render(
        "budgets", budgets=found, state=state, states=BudgetState, customer_id=customer_id
    )


@page("GET", "/commerce/budgets/{budget_id}")
async def show_budget(visit: Visit) -> Answer:
    ours, budget_id = (visit.engine, visit.caller.merchant), visit.path("budget_id")
    return visit.render(
        "budget",
        budget=await requests.show(*ours, Budget, budget_id),
        reservations=await requests.show_page(
            *ours, Reservation, visit.window(), parent_id=budget_id
        ),
        periods=await requests.show_page(
            *ours, BudgetPeriod, Window(PERIODS_SHOWN), parent_id=budget_id
        ),
        exact=_exact,
    )


@page("GET", "/commerce/catalogs")
async def list_catalogs(visit: Visit) -> Answer:
    found = await requests.show_page(visit.engine, visit.caller.merchant, Catalog, visit.window())
    return visit.render("catalogs", catalogs=found)


@page("GET", "/commerce/catalogs/{catalog_id}")
async def show_catalog(visit: Visit) -> Answer:
    ours = visit.engine, visit.caller.merchant
    catalog, distrust = await requests.load(*ours, Catalog, visit.path("catalog_id")), None
    try:
        approver_of(catalog.document, trust_of(visit.caller.merchant), visit.engine.clock())
    except Refusal as refusal:
        distrust = refusal.detail
    view = await requests.show(*ours, Catalog, catalog.id)
    return visit.render("catalog", catalog=view, distrust=distrust, exact=_exact)
