"""This feature's records, as the kernel needs to know them."""

from functools import partial

from payonce.billing import schemas
from payonce.billing.calendar import period_around, period_end
from payonce.kernel.kinds import PERSONAL, Feature, Kind, owned_by
from payonce_model.billing import budgets, catalogs, renewing, reservations, resolving
from payonce_model.billing.records import Renewal, Subscription, SubscriptionReference
from payonce_model.orders.records import Order

BILLING = Feature(
    kinds=[
        Kind(
            Subscription,
            schemas.subscription_view,
            events=("changed", "needs_customer", "trial_ending", "updated"),
            tick=partial(renewing.on_time, calendar=period_end),
            waits_in_hold=True,
            personal=PERSONAL | {"payment_method", "provider_customer_id"},
            as_of=Subscription.as_of,
        ),
        Kind(SubscriptionReference, schemas.reference_view, personal=PERSONAL | {"reference"}),
        Kind(Renewal, schemas.renewal_view, ("attempt_failed", "updated"), resolving.tick_renewal),
        Kind(
            budgets.Budget,
            schemas.budget_view,
            events=("exhausted", "reset", "updated"),
            tick=partial(budgets.current, calendar=period_around),
            ticks_when_read=True,
        ),
        Kind(budgets.BudgetPeriod, schemas.period_view),
        Kind(
            reservations.Reservation,
            schemas.reservation_view,
            events=(),
            tick=partial(reservations.current, calendar=period_around),
            ticks_when_read=True,
        ),
        Kind(catalogs.Catalog, schemas.catalog_view, events=()),
        Kind(catalogs.Pricing, schemas.pricing_view),
    ],
    followers=[owned_by(Renewal, renewing.follow), (Order, renewing.follow_order)],
)
