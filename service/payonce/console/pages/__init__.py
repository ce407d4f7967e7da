"""Every page. To add some, list their module here, and a section in the navigation."""

from payonce.console.pages import (
    access,
    actions,
    budgets,
    cases,
    catalogs,
    commerce,
    orders,
    overview,
    payments,
    payouts,
    reconciliation,
    report,
    search,
    subscriptions,
    wallets,
)
from payonce.console.routing import Page

_MODULES = (
    *(access, overview, search, payments, actions, cases, reconciliation, payouts, report),
    *(commerce, budgets, catalogs, orders, subscriptions, wallets),
)

PAGES = [each for module in _MODULES for each in vars(module).values() if isinstance(each, Page)]
NAVIGATION = {
    "Overview": "",
    "Payments": "/payments",
    "Commerce": "/commerce",
    "Cases": "/cases",
    "Reconciliation": "/reconciliation",
    "Payouts": "/payouts",
    "Report": "/report",
}
