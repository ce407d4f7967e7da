"""The routes of subscriptions, renewals, budgets, reservations and price catalogs."""

from functools import partial
from typing import Annotated, Literal

from msgspec import Meta

from payonce.billing.calendar import period_around, period_end
from payonce.billing.catalogs import CatalogFile, trust_of
from payonce.billing.schemas import (
    BudgetPeriodView,
    BudgetView,
    CatalogView,
    RenewalView,
    ReservationView,
    SubscriptionView,
)
from payonce.fields import Amount, CurrencyText, Name, Prose, Time, Total
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import Decision
from payonce.kernel.idempotency import Reply, answer
from payonce.payments.routes import NewPayment
from payonce.web.exchange import Exchange
from payonce.web.operations import KeyUse, route
from payonce.web.records import deciding, listing, showing, trail, transfers
from payonce.web.schemas import ListQuery, Strict, check_time_zone, currency, instant
from payonce_model.billing import budgets, catalogs, reservations, subscriptions
from payonce_model.billing.budgets import Budget, BudgetPeriod, Reset
from payonce_model.billing.catalogs import Catalog
from payonce_model.billing.records import Interval, Plan, Renewal, Subscription
from payonce_model.billing.reservations import Estimate, Reservation
from payonce_model.billing.subscriptions import Subscribe
from payonce_model.core.calls import OperationKind
from payonce_model.core.money import MAX_AMOUNT, Money
from payonce_model.core.refusals import Refusal
from payonce_model.core.time import DAY, SECOND
from payonce_model.lifecycles.budget import BudgetState
from payonce_model.lifecycles.catalog import CatalogState
from payonce_model.lifecycles.renewal import RenewalState
from payonce_model.lifecycles.reservation import ReservationState
from payonce_model.lifecycles.subscription import SubscriptionState


class NewSubscription(Strict):
    customer_id: Name
    amount: Amount
    currency: CurrencyText
    interval: Interval
    payment_method: Name
    provider_customer_id: Name | None = None
    interval_count: Annotated[int, Meta(ge=1, le=366)] = 1
    time_zone: Name = "UTC"
    anchor_at: Time | None = None
    order_id: Name | None = None
    reference: Name | None = None
    description: Prose | None = None

    def __post_init__(self) -> None:
        # They go on to payments, so they pass the same checks as one.
        self.currency = NewPayment(
            self.amount,
            self.currency,
            self.customer_id,
            reference=self.reference,
            description=self.description,
            payment_method=self.payment_method,
        ).currency
        check_time_zone(self.time_zone)
        if self.order_id and self.anchor_at:
            raise ValueError("The anchor is when the order was paid, so leave out `anchor_at`")


class NewMethod(Strict):
    payment_method: Name
    provider_customer_id: Name | None = None

    def __post_init__(self) -> None:
        NewPayment(1, "USD", "any", payment_method=self.payment_method)


class CancelSubscription(Strict):
    when: Literal["now", "period_end"]


class SubscriptionQuery(ListQuery):
    customer_id: Name | None = None
    state: SubscriptionState | None = None


class RenewalQuery(ListQuery):
    customer_id: Name | None = None
    state: RenewalState | None = None


@route(
    "POST",
    "/subscriptions",
    role=Role.ADMIN,
    body=NewSubscription,
    key=KeyUse.REQUIRED,
    status=201,
    returns=SubscriptionView,
    refusals=("illegal_transition", "already_exists", "reference_in_use"),
)
async def create_subscription(exchange: Exchange) -> Reply:
    """Start a subscription. Its first period is charged as it begins, unless an order paid it."""
    body = exchange.body(NewSubscription)
    # Now, since its first charge may be months away.
    if limits := exchange.caller.merchant.limits:
        limits.check_amount(OperationKind.CHARGE, Money(body.amount, body.currency))
        limits.check_payment_method(body.payment_method)
        limits.check_customer(body.provider_customer_id)
    cadence = body.interval, body.interval_count, body.time_zone
    command = Subscribe(
        exchange.kernel.new_id("sub"),
        body.customer_id,
        Plan(body.amount, body.currency, *cadence, body.description),
        body.payment_method,
        body.provider_customer_id,
        instant(body.anchor_at),
        body.order_id,
        body.reference,
    )
    decision = partial(subscriptions.create, command=command, calendar=period_end)
    return await answer(exchange.kernel, exchange.caller, decision, 201)


list_subscriptions = listing("/subscriptions", Subscription, SubscriptionView, SubscriptionQuery)
get_subscription = showing("/subscriptions/{subscription_id}", Subscription, SubscriptionView)
list_subscription_trail = trail("/subscriptions/{subscription_id}/events", Subscription)


@deciding(
    "/subscriptions/{subscription_id}/payment-method",
    SubscriptionView,
    body=NewMethod,
    key=KeyUse.REQUIRED,
)
def replace_payment_method(exchange: Exchange) -> Decision[Subscription]:
    """Replace the saved payment method. A period that is due is charged to it at once."""
    body = exchange.body(NewMethod)
    if limits := exchange.caller.merchant.limits:
        limits.check_payment_method(body.payment_method)
        if body.provider_customer_id:
            limits.check_customer(body.provider_customer_id)
    return partial(
        subscriptions.replace_method,
        id=exchange.path("subscription_id"),
        payment_method=body.payment_method,
        provider_customer_id=body.provider_customer_id,
        calendar=period_end,
    )


@deciding(
    "/subscriptions/{subscription_id}/cancel",
    SubscriptionView,
    "illegal_transition",
    body=CancelSubscription,
)
def cancel_subscription(exchange: Exchange) -> Decision[Subscription]:
    """Cancel now, or when the present period ends. Nothing is refunded."""
    return partial(
        subscriptions.cancel,
        id=exchange.path("subscription_id"),
        calendar=period_end,
        at_period_end=exchange.body(CancelSubscription).when == "period_end",
    )


list_own_renewals = listing(
    "/subscriptions/{subscription_id}/renewals", Renewal, RenewalView, parent=Subscription
)
list_renewals = listing("/renewals", Renewal, RenewalView, RenewalQuery)
get_renewal = showing("/renewals/{renewal_id}", Renewal, RenewalView)
list_renewal_trail = trail("/renewals/{renewal_id}/events", Renewal)


@deciding("/renewals/{renewal_id}/collect", RenewalView, "illegal_transition", key=KeyUse.REQUIRED)
def collect_renewal(exchange: Exchange) -> Decision[Renewal]:
    """Try once to charge an unpaid period. It is 200 whatever came of it: read `state`."""
    return partial(subscriptions.collect, renewal_id=exchange.path("renewal_id"))


@deciding("/renewals/{renewal_id}/waive", RenewalView, "illegal_transition", role=Role.FINANCE)
def waive_renewal(exchange: Exchange) -> Decision[Renewal]:
    """Forgive an unpaid period."""
    return partial(subscriptions.waive, renewal_id=exchange.path("renewal_id"))


DISTRUST = (
    "catalog_unsigned",
    "catalog_untrusted",
    "catalog_tampered",
    "catalog_for_another_merchant",
    "catalog_not_effective",
)


class CatalogQuery(ListQuery):
    state: CatalogState | None = None


@deciding("/catalogs", CatalogView, *DISTRUST, "catalog_outdated", body=CatalogFile, status=201)
def create_catalog(exchange: Exchange) -> Decision[Catalog]:
    """Make a signed catalog the current one."""
    document, trust = exchange.body(CatalogFile).document(), trust_of(exchange.caller.merchant)
    return partial(catalogs.install, document=document, trust=trust)


list_catalogs = listing("/catalogs", Catalog, CatalogView, CatalogQuery)
get_catalog = showing("/catalogs/{catalog_id}", Catalog, CatalogView)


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
        id=exchange.kernel.new_id("bud"),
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
        new_id=exchange.kernel.new_id("rsv"),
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
