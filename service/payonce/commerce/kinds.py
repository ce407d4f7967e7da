"""Every kind of commerce record."""

from functools import partial
from typing import Any

from payonce.commerce import budget_views, order_views, subscription_views, views
from payonce.commerce.billing_calendar import period_end
from payonce.commerce.kind import Kind
from payonce.commerce.resets import period_around
from payonce_model.commerce import (
    budgets,
    catalogs,
    following,
    products,
    promotions,
    renewing,
    repaying,
    reservations,
    resolving,
    wallets,
)
from payonce_model.commerce.order_records import Approval, Cancellation, Fulfilment, Order, Return
from payonce_model.commerce.subscription_records import Renewal, Subscription, SubscriptionReference

_ALL: tuple[Kind[Any], ...] = (
    Kind(products.Product, views.product_view, tick=products.current, ticks_when_read=True),
    Kind(products.Price, views.price_view),
    Kind(promotions.Promotion, views.promotion_view, tick=promotions.current, ticks_when_read=True),
    Kind(wallets.Wallet, views.wallet_view, tick=wallets.current, ticks_when_read=True),
    Kind(wallets.WalletEntry, views.wallet_entry_view),
    Kind(
        Order,
        order_views.order_view,
        tick=repaying.pursue,
        follow=following.follow,
        on_change=renewing.follow_order,
    ),
    Kind(Approval, order_views.approval_view),
    Kind(Fulfilment, order_views.fulfilment_view),
    Kind(Cancellation, order_views.cancellation_view),
    Kind(Return, order_views.return_view),
    Kind(
        Subscription,
        subscription_views.subscription_view,
        tick=partial(renewing.tick, calendar=period_end),
    ),
    Kind(SubscriptionReference, subscription_views.reference_view),
    Kind(
        Renewal,
        subscription_views.renewal_view,
        tick=resolving.tick_renewal,
        follow=renewing.follow,
    ),
    Kind(
        budgets.Budget,
        budget_views.budget_view,
        tick=partial(budgets.current, calendar=period_around),
        ticks_when_read=True,
    ),
    Kind(budgets.BudgetPeriod, budget_views.period_view),
    Kind(
        reservations.Reservation,
        budget_views.reservation_view,
        tick=partial(reservations.current, calendar=period_around),
        ticks_when_read=True,
    ),
    Kind(catalogs.Catalog, budget_views.catalog_view),
    Kind(catalogs.Pricing, budget_views.pricing_view),
)

KINDS = {kind.record.noun: kind for kind in _ALL}
