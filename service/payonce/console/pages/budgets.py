"""The list of budgets, and a budget."""

from payonce.commerce import requests
from payonce.console.pages.commerce import filtered_page
from payonce.console.routing import page
from payonce.console.visit import Answer, Visit
from payonce.store.paging import Window
from payonce_model.commerce.budgets import Budget, BudgetPeriod
from payonce_model.commerce.reservations import Reservation
from payonce_model.lifecycles.budget import BudgetState

PERIODS_SHOWN = 12


@page("GET", "/commerce/budgets")
async def list_budgets(visit: Visit) -> Answer:
    return visit.render("budgets", **await filtered_page(visit, Budget, BudgetState))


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
    )
