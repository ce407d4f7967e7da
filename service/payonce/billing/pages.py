"""The console's pages for subscriptions, budgets and price catalogs."""

from payonce.billing.catalogs import trust_of
from payonce.db.paging import Window
from payonce.kernel import records
from payonce.kernel.records import show_page
from payonce.web.console.records import filtered_page
from payonce.web.console.routing import page
from payonce.web.console.timeline import timeline_of
from payonce.web.console.visit import Answer, Visit
from payonce_model.billing.budgets import Budget, BudgetPeriod
from payonce_model.billing.catalogs import Catalog, approver_of
from payonce_model.billing.records import Renewal, Subscription
from payonce_model.billing.reservations import Reservation
from payonce_model.core.refusals import Refusal
from payonce_model.lifecycles.budget import BudgetState
from payonce_model.lifecycles.subscription import SubscriptionState


@page("GET", "/commerce/subscriptions")
async def list_subscriptions(visit: Visit) -> Answer:
    return visit.render(
        "subscriptions", **await filtered_page(visit, Subscription, SubscriptionState)
    )


@page("GET", "/commerce/subscriptions/{subscription_id}")
async def show_subscription(visit: Visit) -> Answer:
    ours = visit.kernel, visit.caller.merchant
    subscription = await records.load(*ours, Subscription, visit.path("subscription_id"))
    moments, is_cut = await timeline_of(visit, [subscription])
    return visit.render(
        "subscription",
        subscription=await records.show(*ours, Subscription, subscription.id),
        renewals=await show_page(*ours, Renewal, visit.window(), parent_id=subscription.id),
        moments=moments,
        is_trail_cut=is_cut,
    )


PERIODS_SHOWN = 12


@page("GET", "/commerce/budgets")
async def list_budgets(visit: Visit) -> Answer:
    return visit.render("budgets", **await filtered_page(visit, Budget, BudgetState))


@page("GET", "/commerce/budgets/{budget_id}")
async def show_budget(visit: Visit) -> Answer:
    ours, budget_id = (visit.kernel, visit.caller.merchant), visit.path("budget_id")
    return visit.render(
        "budget",
        budget=await records.show(*ours, Budget, budget_id),
        reservations=await show_page(*ours, Reservation, visit.window(), parent_id=budget_id),
        periods=await show_page(*ours, BudgetPeriod, Window(PERIODS_SHOWN), parent_id=budget_id),
    )


@page("GET", "/commerce/catalogs")
async def list_catalogs(visit: Visit) -> Answer:
    found = await show_page(visit.kernel, visit.caller.merchant, Catalog, visit.window())
    return visit.render("catalogs", catalogs=found)


@page("GET", "/commerce/catalogs/{catalog_id}")
async def show_catalog(visit: Visit) -> Answer:
    ours = visit.kernel, visit.caller.merchant
    catalog, distrust = await records.load(*ours, Catalog, visit.path("catalog_id")), None
    try:
        approver_of(catalog.document, trust_of(visit.caller.merchant), visit.kernel.clock())
    except Refusal as refusal:
        distrust = refusal.detail
    view = await records.show(*ours, Catalog, catalog.id)
    return visit.render("catalog", catalog=view, distrust=distrust)
