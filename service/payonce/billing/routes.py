"""The routes of subscriptions, renewals, budgets, reservations and price catalogs."""

from typing import Annotated, Literal

from litestar import Response, post
from litestar.params import FromPath, JSONBody
from msgspec import Meta
from msgspec.structs import asdict

from payonce.billing import commands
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
from payonce.fields import Amount, CurrencyText, Metadata, Name, Prose, Time, Total, metadata_pairs
from payonce.payments.routes import NewPayment
from payonce.web.controller import ApiController, CallerDep, Decide, KernelDep
from payonce.web.guards import admin, finance
from payonce.web.problems import ILLEGAL
from payonce.web.records import children, listing, postings, showing, trail
from payonce.web.schemas import (
    ListQuery,
    Strict,
    check_customer_id,
    check_time_zone,
    currency,
    instant,
)
from payonce_model.billing import budgets, catalogs, changing, reservations, subscriptions
from payonce_model.billing.budgets import Budget, BudgetPeriod, Reset
from payonce_model.billing.catalogs import Catalog
from payonce_model.billing.records import RETRY_DAYS, Interval, Plan, Renewal, Subscription
from payonce_model.billing.reservations import Estimate, Reservation
from payonce_model.billing.subscriptions import Subscribe
from payonce_model.core.money import MAX_AMOUNT
from payonce_model.core.time import DAY, SECOND
from payonce_model.lifecycles.budget import BudgetState
from payonce_model.lifecycles.catalog import CatalogState
from payonce_model.lifecycles.renewal import RenewalState
from payonce_model.lifecycles.reservation import ReservationState
from payonce_model.lifecycles.subscription import SubscriptionState

When = Literal["now", "period_end"]
IntervalCount = Annotated[int, Meta(ge=1, le=366)]
# Eight retries, a day apart at least, are within what Visa and Mastercard allow.
RetryDays = Annotated[tuple[Annotated[int, Meta(ge=1, le=30)], ...], Meta(max_length=8)]


class NewSubscription(Strict):
    customer_id: Name
    amount: Amount
    currency: CurrencyText
    interval: Interval
    payment_method: Name | None = None
    provider_customer_id: Name | None = None
    interval_count: IntervalCount = 1
    time_zone: Name = "UTC"
    anchor_at: Time | None = None
    order_id: Name | None = None
    reference: Name | None = None
    description: Prose | None = None
    trial_days: Annotated[int, Meta(ge=0, le=730)] | None = None
    paid_through_at: Time | None = None
    retry_days: RetryDays = RETRY_DAYS
    metadata: Metadata | None = None
    provider_account: Name | None = None

    def __post_init__(self) -> None:
        # They go on to payments, so they pass the same checks as one.
        self.currency = NewPayment(
            self.amount,
            self.currency,
            self.customer_id,
            reference=self.reference,
        ).currency
        check_time_zone(self.time_zone)
        if self.order_id and self.anchor_at:
            raise ValueError("The anchor is when the order was paid, so leave out `anchor_at`")
        if self.trial_days and (self.order_id or self.anchor_at or self.paid_through_at):
            raise ValueError(
                "`trial_days` cannot go with `order_id`, `anchor_at` or `paid_through_at`"
            )
        if self.order_id and self.paid_through_at:
            raise ValueError("The order pays for the first period, so leave out `paid_through_at`")


class ChangeSubscription(Strict):
    when: When
    amount: Amount | None = None
    interval: Interval | None = None
    interval_count: IntervalCount | None = None

    def __post_init__(self) -> None:
        if not (self.amount or self.interval or self.interval_count):
            raise ValueError("Give `amount`, `interval` or `interval_count`")


class NewMethod(Strict):
    payment_method: Name
    provider_customer_id: Name | None = None
    provider_account: Name | None = None


class CancelSubscription(Strict):
    when: When


class SubscriptionQuery(ListQuery):
    customer_id: Name | None = None
    state: SubscriptionState | None = None


class RenewalQuery(ListQuery):
    customer_id: Name | None = None
    state: RenewalState | None = None


DISTRUST = (
    "catalog_unsigned",
    "catalog_untrusted",
    "catalog_tampered",
    "catalog_for_another_merchant",
    "catalog_not_effective",
)


class CatalogQuery(ListQuery):
    state: CatalogState | None = None


class NewBudget(Strict):
    limit: Amount
    currency: CurrencyText
    customer_id: Name | None = None
    reset: Reset | None = None
    time_zone: Name = "UTC"

    def __post_init__(self) -> None:
        self.currency = currency(self.currency)
        check_time_zone(self.time_zone)
        check_customer_id(self.customer_id)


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


class BillingController(ApiController):
    tags = ("Billing",)

    @post(
        "/subscriptions",
        guards=[admin],
        needs_key=True,
        refusals=[ILLEGAL, "already_exists", "reference_in_use"],
    )
    async def create_subscription(
        self, data: JSONBody[NewSubscription], kernel: KernelDep, caller: CallerDep, decide: Decide
    ) -> Response[SubscriptionView]:
        """Start a subscription. Its first period is charged as it begins, unless an order paid."""
        cadence = data.interval, data.interval_count, data.time_zone
        command = Subscribe(
            caller.new_id(kernel, "sub"),
            data.customer_id,
            Plan(data.amount, data.currency, *cadence, data.description),
            data.payment_method,
            data.provider_customer_id,
            instant(data.anchor_at),
            data.order_id,
            data.reference,
            data.trial_days,
            instant(data.paid_through_at),
            data.retry_days,
            metadata_pairs(data.metadata),
            data.provider_account,
        )
        return await decide(commands.create, caller.merchant, command)

    list_subscriptions = listing(
        "/subscriptions", Subscription, SubscriptionView, SubscriptionQuery
    )
    get_subscription = showing(
        "/subscriptions/{subscription_id:str}", Subscription, SubscriptionView
    )
    list_subscription_trail = trail("/subscriptions/{subscription_id:str}/events", Subscription)

    @post(
        "/subscriptions/{subscription_id:str}/payment-method",
        guards=[admin],
        status_code=200,
        needs_key=True,
        refusals=[ILLEGAL],
    )
    async def replace_payment_method(
        self,
        subscription_id: FromPath[str],
        data: JSONBody[NewMethod],
        caller: CallerDep,
        decide: Decide,
    ) -> Response[SubscriptionView]:
        """Replace the saved payment method. A period that is due is charged to it at once."""
        return await decide(
            commands.replace_method, caller.merchant, subscription_id, **asdict(data)
        )

    @post(
        "/subscriptions/{subscription_id:str}/cancel",
        guards=[admin],
        status_code=200,
        refusals=[ILLEGAL],
    )
    async def cancel_subscription(
        self, subscription_id: FromPath[str], data: JSONBody[CancelSubscription], decide: Decide
    ) -> Response[SubscriptionView]:
        """Cancel now, or when the present period ends. Nothing is refunded."""
        later = data.when == "period_end"
        return await decide(subscriptions.cancel, subscription_id, period_end, at_period_end=later)

    @post(
        "/subscriptions/{subscription_id:str}/change",
        guards=[admin],
        status_code=200,
        needs_key=True,
        refusals=[ILLEGAL],
    )
    async def change_subscription(
        self,
        subscription_id: FromPath[str],
        data: JSONBody[ChangeSubscription],
        caller: CallerDep,
        decide: Decide,
    ) -> Response[SubscriptionView]:
        """Change the price or the interval, and keep the billing day. `now` is prorated."""
        wanted = data.amount, data.interval, data.interval_count
        command = changing.PlanChange(subscription_id, data.when == "period_end", *wanted)
        return await decide(commands.change_plan, caller.merchant, command)

    @post(
        "/subscriptions/{subscription_id:str}/pause",
        guards=[admin],
        status_code=200,
        refusals=[ILLEGAL],
    )
    async def pause_subscription(
        self, subscription_id: FromPath[str], decide: Decide
    ) -> Response[SubscriptionView]:
        """Begin no more periods until it is resumed. What is paid for runs on."""
        return await decide(changing.pause, subscription_id, period_end)

    @post(
        "/subscriptions/{subscription_id:str}/resume",
        guards=[admin],
        status_code=200,
        refusals=[ILLEGAL],
    )
    async def resume_subscription(
        self, subscription_id: FromPath[str], decide: Decide
    ) -> Response[SubscriptionView]:
        """End a pause, or undo a cancellation. If its paid time is over, a period begins now."""
        return await decide(changing.resume, subscription_id, period_end)

    list_own_renewals = children(
        "/subscriptions/{subscription_id:str}/renewals", Subscription, Renewal, RenewalView
    )
    list_renewals = listing("/renewals", Renewal, RenewalView, RenewalQuery)
    get_renewal = showing("/renewals/{renewal_id:str}", Renewal, RenewalView)
    list_renewal_trail = trail("/renewals/{renewal_id:str}/events", Renewal)

    @post(
        "/renewals/{renewal_id:str}/collect",
        guards=[admin],
        status_code=200,
        needs_key=True,
        refusals=[ILLEGAL],
    )
    async def collect_renewal(
        self, renewal_id: FromPath[str], decide: Decide
    ) -> Response[RenewalView]:
        """Try once to charge an unpaid period. It is 200 whatever came of it: read `state`."""
        return await decide(subscriptions.collect, renewal_id)

    @post("/renewals/{renewal_id:str}/waive", guards=[finance], status_code=200, refusals=[ILLEGAL])
    async def waive_renewal(
        self, renewal_id: FromPath[str], decide: Decide
    ) -> Response[RenewalView]:
        """Forgive an unpaid period."""
        return await decide(subscriptions.waive, renewal_id)

    @post("/catalogs", guards=[admin], refusals=[*DISTRUST, "catalog_outdated"])
    async def create_catalog(
        self, data: JSONBody[CatalogFile], caller: CallerDep, decide: Decide
    ) -> Response[CatalogView]:
        """Make a signed catalog the current one."""
        return await decide(catalogs.install, data.document(), trust_of(caller.merchant))

    list_catalogs = listing("/catalogs", Catalog, CatalogView, CatalogQuery)
    get_catalog = showing("/catalogs/{catalog_id:str}", Catalog, CatalogView)

    @post("/budgets", guards=[admin])
    async def create_budget(
        self, data: JSONBody[NewBudget], kernel: KernelDep, caller: CallerDep, decide: Decide
    ) -> Response[BudgetView]:
        """Limit what metered calls may cost, in all or in each day, week or month."""
        budget = Budget(id=kernel.new_id("bud"), **asdict(data))
        return await decide(budgets.create, budget, trust_of(caller.merchant), period_around)

    list_budgets = listing("/budgets", Budget, BudgetView, BudgetQuery)
    get_budget = showing("/budgets/{budget_id:str}", Budget, BudgetView)
    list_budget_trail = trail("/budgets/{budget_id:str}/events", Budget)
    list_budget_postings = postings("/budgets/{budget_id:str}/postings", Budget)
    list_periods = children(
        "/budgets/{budget_id:str}/periods", Budget, BudgetPeriod, BudgetPeriodView
    )
    list_period_postings = postings("/budget-periods/{period_id:str}/postings", BudgetPeriod)

    @post("/budgets/{budget_id:str}/close", guards=[admin], status_code=200, refusals=[ILLEGAL])
    async def close_budget(self, budget_id: FromPath[str], decide: Decide) -> Response[BudgetView]:
        """Admit no more reservations, and stop resetting. Usage can still be reported."""
        return await decide(budgets.close, budget_id, period_around)

    @post(
        "/budgets/{budget_id:str}/reservations",
        guards=[admin],
        needs_key=True,
        refusals=["budget_exhausted", ILLEGAL, "catalog_missing", *DISTRUST],
    )
    async def create_reservation(
        self,
        budget_id: FromPath[str],
        data: JSONBody[NewReservation],
        kernel: KernelDep,
        caller: CallerDep,
        decide: Decide,
    ) -> Response[ReservationView]:
        """Before a call, hold its estimate at the current catalog's price."""
        new_id, trust = kernel.new_id("rsv"), trust_of(caller.merchant)
        asked = Estimate(data.sku, data.quantity, data.expires_in * SECOND)
        return await decide(reservations.reserve, budget_id, new_id, asked, trust, period_around)

    list_reservations = children(
        "/budgets/{budget_id:str}/reservations",
        Budget,
        Reservation,
        ReservationView,
        ReservationQuery,
    )
    get_reservation = showing("/reservations/{reservation_id:str}", Reservation, ReservationView)

    @post(
        "/reservations/{reservation_id:str}/settle",
        guards=[admin],
        status_code=200,
        needs_key=True,
        refusals=[ILLEGAL],
    )
    async def settle_reservation(
        self, reservation_id: FromPath[str], data: JSONBody[Usage], decide: Decide
    ) -> Response[ReservationView]:
        """After a call, book what it used: in full, and once under any key."""
        usage = data.sku, data.quantity
        return await decide(reservations.settle, reservation_id, *usage, period_around)
