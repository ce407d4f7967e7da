"""Every kind of commerce record."""

from functools import partial
from typing import Any

from payonce.billing.calendar import period_around, period_end
from payonce.billing.schemas import (
    budget_view,
    catalog_view,
    period_view,
    pricing_view,
    reference_view,
    renewal_view,
    reservation_view,
    subscription_view,
)
from payonce.kernel.kinds import Kind
from payonce.orders.schemas import (
    approval_view,
    cancellation_view,
    fulfilment_view,
    order_view,
    price_view,
    product_view,
    promotion_view,
    return_view,
    wallet_entry_view,
    wallet_view,
)
from payonce_model.billing import budgets, catalogs, renewing, reservations, resolving
from payonce_model.billing.records import Renewal, Subscription, SubscriptionReference
from payonce_model.orders import following, products, promotions, repaying, wallets
from payonce_model.orders.records import Approval, Cancellation, Fulfilment, Order, Return

_ALL: tuple[Kind[Any], ...] = (
    Kind(products.Product, product_view, tick=products.current, ticks_when_read=True),
    Kind(products.Price, price_view),
    Kind(promotions.Promotion, promotion_view, tick=promotions.current, ticks_when_read=True),
    Kind(wallets.Wallet, wallet_view, tick=wallets.current, ticks_when_read=True),
    Kind(wallets.WalletEntry, wallet_entry_view),
    Kind(
        Order,
        order_view,
        tick=repaying.pursue,
        follow=following.follow,
        on_change=renewing.follow_order,
    ),
    Kind(Approval, approval_view),
    Kind(Fulfilment, fulfilment_view),
    Kind(Cancellation, cancellation_view),
    Kind(Return, return_view),
    Kind(
        Subscription,
        subscription_view,
        tick=partial(renewing.tick, calendar=period_end),
    ),
    Kind(SubscriptionReference, reference_view),
    Kind(
        Renewal,
        renewal_view,
        tick=resolving.tick_renewal,
        follow=renewing.follow,
    ),
    Kind(
        budgets.Budget,
        budget_view,
        tick=partial(budgets.current, calendar=period_around),
        ticks_when_read=True,
    ),
    Kind(budgets.BudgetPeriod, period_view),
    Kind(
        reservations.Reservation,
        reservation_view,
        tick=partial(reservations.current, calendar=period_around),
        ticks_when_read=True,
    ),
    Kind(catalogs.Catalog, catalog_view),
    Kind(catalogs.Pricing, pricing_view),
)

KINDS = {kind.record.noun: kind for kind in _ALL}
