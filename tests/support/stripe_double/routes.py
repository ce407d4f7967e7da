"""Each endpoint: its name in tests, its address, the SDK's type for it, and what it does."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import stripe.params

FILTERS = ("payment_intent", "charge", "customer", "source", "type", "currency", "status")


@dataclass(frozen=True)
class Route:
    name: str
    address: str
    type_name: str
    act: Callable

    @property
    def params_type(self):
        return getattr(stripe.params, f"{self.type_name}Params")


def _readable(name, kind):
    def retrieve(double, params, object_id):
        return double.books.get(kind, object_id)

    def listing(double, params):
        found = double.books.all(kind, **{key: params[key] for key in FILTERS if key in params})
        if "payout" in params:
            found = double.payouts.itemise(params["payout"], found)
        return double.books.page(found, params, f"/v1/{kind}s")

    type_name = kind.title().replace("_", "")
    return (
        Route(f"{name}.list", f"GET /v1/{kind}s", f"{type_name}List", listing),
        Route(f"{name}.retrieve", f"GET /v1/{kind}s/([^/]+)", f"{type_name}Retrieve", retrieve),
    )


def _on_intent(verb):
    return Route(
        f"intent.{verb}",
        f"POST /v1/payment_intents/([^/]+)/{verb}",
        f"PaymentIntent{verb.title()}",
        lambda double, params, intent_id: getattr(double.intents, verb)(intent_id, params),
    )


def _events(double, params):
    """Stripe lists 30 days of them."""
    oldest = double.now() - 30 * 24 * 3600
    events = [event for event in double.books.events if event["created"] >= oldest]
    wanted = [event for event in events if event["type"] in params.get("types", [event["type"]])]
    return double.books.page(wanted, params, "/v1/events")


ROUTES = (
    Route(
        "intent.create",
        "POST /v1/payment_intents",
        "PaymentIntentCreate",
        lambda double, params: double.intents.create(params),
    ),
    Route(
        "intent.search",
        "GET /v1/payment_intents/search",
        "PaymentIntentSearch",
        lambda double, params: double.intents.search(params),
    ),
    *map(_on_intent, ("confirm", "capture", "cancel")),
    Route(
        "refund.create",
        "POST /v1/refunds",
        "RefundCreate",
        lambda double, params: double.refunds.create(params),
    ),
    Route(
        "customer.create",
        "POST /v1/customers",
        "CustomerCreate",
        lambda double, params: double.methods.create_customer(params),
    ),
    Route(
        "setup.create",
        "POST /v1/setup_intents",
        "SetupIntentCreate",
        lambda double, params: double.methods.set_up(params),
    ),
    Route(
        "method.detach",
        "POST /v1/payment_methods/([^/]+)/detach",
        "PaymentMethodDetach",
        lambda double, params, method_id: double.methods.detach(method_id),
    ),
    *_readable("setup", "setup_intent"),
    *_readable("method", "payment_method"),
    *_readable("intent", "payment_intent"),
    *_readable("charge", "charge"),
    *_readable("refund", "refund"),
    *_readable("dispute", "dispute"),
    *_readable("balance_transaction", "balance_transaction"),
    *_readable("payout", "payout"),
    Route("event.list", "GET /v1/events", "EventList", _events),
    Route(
        "account.retrieve",
        "GET /v1/account",
        "AccountRetrieveCurrent",
        lambda double, params: double.books.account,
    ),
    Route(
        "balance.retrieve",
        "GET /v1/balance",
        "BalanceRetrieve",
        lambda double, params: double.books.balance(),
    ),
)


def find_route(method, path):
    """The route and the ids in the path."""
    for route in ROUTES:
        if match := re.fullmatch(route.address, f"{method} {path}"):
            return route, match.groups()
    raise NotImplementedError(f"{method} {path}")
