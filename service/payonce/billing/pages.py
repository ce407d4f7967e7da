"""The console's pages for subscriptions, budgets and price catalogs."""

from typing import Any

from litestar import Router, get
from litestar.params import FromPath
from litestar.response import Template

from payonce.billing import actions
from payonce.billing.catalogs import trust_of
from payonce.billing.schemas import subscription_view
from payonce.db.paging import Page, Window
from payonce.kernel import records
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce.web.console.handlers import MAX_ROWS, Injected
from payonce.web.console.records import RecordListing, timeline_of
from payonce_model.billing.budgets import Budget, BudgetPeriod
from payonce_model.billing.catalogs import Catalog, approver_of
from payonce_model.billing.records import Renewal, Subscription
from payonce_model.billing.reservations import Reservation
from payonce_model.collecting.records import PaymentLink
from payonce_model.core.pools import Balance
from payonce_model.core.refusals import Refusal
from payonce_model.lifecycles.budget import BudgetState
from payonce_model.lifecycles.subscription import SubscriptionState
from payonce_model.payments.methods import SavedMethod

RECORD_KINDS = (Subscription, Budget, Catalog)
ACTIONS = actions.ACTIONS
PERIODS_SHOWN = 12

_HEADLINES = {
    ("subscription", "active"): ("The subscription is active", "good"),
    ("subscription", "past_due"): ("A period is not paid", "bad"),
    ("subscription", "paused"): ("The subscription was paused", "warn"),
    ("subscription", "canceled"): ("The subscription ended", "plain"),
}


@get("/subscriptions")
async def list_subscriptions(listing: Injected[RecordListing]) -> Template:
    return Template("records.html", context=await listing.context(Subscription, SubscriptionState))


@get("/subscriptions/{subscription_id:str}")
async def show_subscription(
    kernel: Injected[Kernel],
    merchant: Injected[Merchant],
    window: Injected[Window],
    subscription_id: FromPath[str],
) -> Template:
    ours = kernel, merchant
    subscription = await records.load(*ours, Subscription, subscription_id)
    latest, theirs = Window(MAX_ROWS), subscription.customer_id
    links: Page[Any] = await records.show_page(*ours, PaymentLink, latest, customer_id=theirs)
    methods: Page[Any] = await records.show_page(*ours, SavedMethod, latest, customer_id=theirs)
    context = {
        "subscription": subscription_view(subscription, Balance()),
        "links": [each for each in links.data if each.subscription_id == subscription_id],
        "methods": {each.id: each for each in methods.data},
        "renewals": await records.show_page(*ours, Renewal, window, parent_id=subscription_id),
        "timeline": await timeline_of(*ours, {subscription_id: Subscription.noun}, _HEADLINES),
    }
    return Template("subscription.html", context=context)


@get("/budgets")
async def list_budgets(listing: Injected[RecordListing]) -> Template:
    return Template("records.html", context=await listing.context(Budget, BudgetState))


@get("/budgets/{budget_id:str}")
async def show_budget(
    kernel: Injected[Kernel],
    merchant: Injected[Merchant],
    window: Injected[Window],
    budget_id: FromPath[str],
) -> Template:
    ours, latest = (kernel, merchant), Window(PERIODS_SHOWN)
    context = {
        "budget": await records.show(*ours, Budget, budget_id),
        "reservations": await records.show_page(*ours, Reservation, window, parent_id=budget_id),
        "periods": await records.show_page(*ours, BudgetPeriod, latest, parent_id=budget_id),
    }
    return Template("budget.html", context=context)


@get("/catalogs")
async def list_catalogs(listing: Injected[RecordListing]) -> Template:
    return Template("records.html", context=await listing.context(Catalog, None))


@get("/catalogs/{catalog_id:str}")
async def show_catalog(
    kernel: Injected[Kernel], merchant: Injected[Merchant], catalog_id: FromPath[str]
) -> Template:
    catalog, distrust = await records.load(kernel, merchant, Catalog, catalog_id), None
    try:
        approver_of(catalog.document, trust_of(merchant), kernel.clock())
    except Refusal as refusal:
        distrust = refusal.detail
    view = await records.show(kernel, merchant, Catalog, catalog.id)
    return Template("catalog.html", context={"catalog": view, "distrust": distrust})


router = Router(
    "/commerce",
    route_handlers=[
        *(list_subscriptions, show_subscription),
        *(list_budgets, show_budget, list_catalogs, show_catalog),
    ],
)
