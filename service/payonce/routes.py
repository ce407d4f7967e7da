from types import ModuleType

from payonce.billing import routes as billing_routes
from payonce.cases import routes as case_routes
from payonce.events import routes as event_routes
from payonce.monitoring import routes as monitoring_routes
from payonce.orders import routes as order_routes
from payonce.orders import shop_routes
from payonce.payments import routes
from payonce.sandbox import routes as sandbox_routes
from payonce.settlement import routes as settlement_routes
from payonce.web.operations import Route


def routes_in(module: ModuleType) -> list[Route]:
    return [value for value in vars(module).values() if isinstance(value, Route)]


# Under the headings of the API reference.
ROUTES = {
    "Payments": routes_in(routes),
    "Reconciliation": routes_in(settlement_routes),
    "Products, promotions and wallets": routes_in(shop_routes),
    "Orders": routes_in(order_routes),
    "Billing": routes_in(billing_routes),
    "Cases": routes_in(case_routes),
    "Events": routes_in(event_routes),
    "Sandbox": routes_in(sandbox_routes),
    "Health": routes_in(monitoring_routes),
}
