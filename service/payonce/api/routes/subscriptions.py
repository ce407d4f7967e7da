from contextlib import suppress
from functools import partial
from typing import Annotated, Literal

from msgspec import Meta

from payonce.api.commerce import deciding, listing, showing, trail
from payonce.api.exchange import Exchange
from payonce.api.operations import KeyUse, route
from payonce.api.routes.payments import NewPayment
from payonce.api.shapes import ListQuery, Strict, check_time_zone, instant
from payonce.commerce import requests
from payonce.commerce.billing_calendar import period_end
from payonce.commerce.loop import Decision
from payonce.commerce.subscription_views import RenewalView, SubscriptionView
from payonce.engine.idempotency import Reply
from payonce.errors import Problem
from payonce.fields import Amount, CurrencyText, Name, Prose, Time
from payonce.store.accounts import Role
from payonce_model.commerce import subscriptions
from payonce_model.commerce.subscription_records import Interval, Plan, Renewal, Subscription
from payonce_model.commerce.subscriptions import ReferenceInUse, Subscribe
from payonce_model.lifecycles.renewal import RenewalState
from payonce_model.lifecycles.subscription import SubscriptionState
from payonce_model.money import Money
from payonce_model.payments.calls import OperationKind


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
        ).currency
        check_time_zone(self.time_zone)
        if self.order_id and self.anchor_at:
            raise ValueError("The anchor is when the order was paid, so leave out `anchor_at`")


class NewMethod(Strict):
    payment_method: Name
    provider_customer_id: Name | None = None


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
        exchange.engine.new_id("sub"),
        body.customer_id,
        Plan(body.amount, body.currency, *cadence, body.description),
        body.payment_method,
        body.provider_customer_id,
        instant(body.anchor_at),
        body.order_id,
        body.reference,
    )
    decision = partial(subscriptions.create, command=command, calendar=period_end)
    run = partial(requests.run, exchange.engine, exchange.caller, decision, 201)
    with suppress(ReferenceInUse):
        return await run()
    # A twin of this request may have taken the reference after the key was read. If so, its key
    # is found this time.
    try:
        return await run()
    except ReferenceInUse as held:
        detail = f"{held.subscription_id} has this reference, and can still charge its customer."
        raise Problem(
            409, "reference_in_use", detail, subscription_id=held.subscription_id
        ) from None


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
