from types import ModuleType

from payonce.api.operations import Route
from payonce.api.routes import (
    aftersales,
    budgets,
    cases,
    catalogs,
    deliveries,
    disputes,
    endpoints,
    events,
    health,
    ledger,
    orders,
    payments,
    payouts,
    products,
    promotions,
    reconciliation,
    refunds,
    report,
    sandbox,
    subscriptions,
    wallets,
    webhooks,
)


def routes_in(module: ModuleType) -> list[Route]:
    return [value for value in vars(module).values() if isinstance(value, Route)]


# Under the headings of the API reference.
ROUTES = {
    "Payments": routes_in(payments),
    "Refunds": routes_in(refunds),
    "Disputes": routes_in(disputes),
    "Ledger": routes_in(ledger),
    "Reconciliation": routes_in(reconciliation) + routes_in(report),
    "Payouts": routes_in(payouts),
    "Products": routes_in(products),
    "Promotions": routes_in(promotions),
    "Wallets": routes_in(wallets),
    "Orders": routes_in(orders),
    "Fulfilment, returns and cancellation": routes_in(aftersales),
    "Subscriptions": routes_in(subscriptions),
    "Budgets": routes_in(budgets),
    "Price catalogs": routes_in(catalogs),
    "Cases": routes_in(cases),
    "Events": routes_in(events),
    "Endpoints": routes_in(endpoints),
    "Deliveries": routes_in(deliveries),
    "Provider webhooks": routes_in(webhooks),
    "Sandbox": routes_in(sandbox),
    "Health": routes_in(health),
}
