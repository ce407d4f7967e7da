"""The account's objects and events, and how they are read: expanded, and a page at a time."""

import itertools
from copy import deepcopy

API_VERSION = "2026-12-16.endive"
DAY = 24 * 3600

PREFIXES = {
    "payment_intent": "pi",
    "charge": "ch",
    "refund": "re",
    "dispute": "du",
    "balance_transaction": "txn",
    "payout": "po",
    "customer": "cus",
    "payment_method": "pm",
    "setup_intent": "seti",
}
WITHOUT_LIVEMODE = ("refund", "balance_transaction")
DEEPEST_EXPANSION = 4


class ApiError(Exception):
    def __init__(self, message, code=None, status=400, kind="invalid_request_error", **members):
        self.status = status
        error = {"type": kind, "message": message, "code": code, **members}
        self.body = {"error": {name: value for name, value in error.items() if value is not None}}


class Books:
    def __init__(self, clock, livemode):
        self.clock = clock
        self.livemode = livemode
        self.objects = {}
        self.events = []
        self.largest_page = 100
        self.account = {
            "id": "acct_double",
            "object": "account",
            "country": "US",
            "default_currency": "usd",
            "charges_enabled": True,
            "payouts_enabled": True,
            "details_submitted": True,
            "capabilities": {"card_payments": "active", "transfers": "active"},
        }
        self._numbers = itertools.count(1)

    def add(self, kind, **fields):
        new = {"id": self.new_id(PREFIXES[kind]), "object": kind, "created": self.clock()}
        if kind not in WITHOUT_LIVEMODE:
            new["livemode"] = self.livemode
        return self.objects.setdefault(new["id"], new | fields)

    def new_id(self, prefix):
        return f"{prefix}_{next(self._numbers):014}"

    def get(self, kind, object_id):
        found = self.objects.get(object_id)
        if found is None or found["object"] != kind:
            raise ApiError(f"No such {kind}: '{object_id}'", "resource_missing", 404)
        return found

    def all(self, kind, **wanted):
        """Oldest first."""
        wanted = {"object": kind, **wanted}
        return [each for each in list(self.objects.values()) if wanted.items() <= each.items()]

    def move(self, source, kind, category, amount, fee=0):
        """A balance transaction. Every currency settles as itself."""
        detail = {"amount": fee, "currency": source["currency"], "type": "stripe_fee"}
        return self.add(
            "balance_transaction",
            source=source["id"],
            type=kind,
            reporting_category=category,
            amount=amount,
            fee=fee,
            fee_details=[detail] if fee else [],
            net=amount - fee,
            currency=source["currency"],
            exchange_rate=None,
            description=None,
            balance_type="payments",
            status="available",
            available_on=self.clock(),
        )

    def balance(self):
        totals = {self.account["default_currency"]: 0}
        for moved in self.all("balance_transaction"):
            totals[moved["currency"]] = totals.get(moved["currency"], 0) + moved["net"]
        return {
            "object": "balance",
            "livemode": self.livemode,
            "available": [{"amount": net, "currency": code} for code, net in totals.items()],
            "pending": [{"amount": 0, "currency": code} for code in totals],
        }

    def announce(self, event_type, about):
        """An event holds the object as it is now, never expanded."""
        self.events.append(
            {
                "id": self.new_id("evt"),
                "object": "event",
                "type": event_type,
                "api_version": API_VERSION,
                "created": self.clock(),
                "livemode": self.livemode,
                "pending_webhooks": 1,
                "request": {"id": None, "idempotency_key": None},
                "data": {"object": deepcopy(about)},
            }
        )

    def page(self, items, params, url):
        """`items` are oldest first, and a page is newest first."""
        limit = params.get("limit", 10)
        if not 1 <= limit <= 100:
            raise ApiError("The limit must be from 1 to 100.", param="limit")
        if "ending_before" in params:
            raise NotImplementedError("paging backwards")
        items = [each for each in reversed(items) if _within(each["created"], params)]
        if after := params.get("starting_after"):
            ids = [each["id"] for each in items]
            if after not in ids:
                raise ApiError(f"No such object: '{after}'", "resource_missing")
            items = items[ids.index(after) + 1 :]
        limit = min(limit, self.largest_page)
        return {"object": "list", "url": url, "data": items[:limit], "has_more": len(items) > limit}

    def expanded(self, value, paths):
        value = deepcopy(value)
        for path in paths:
            if path.count(".") >= DEEPEST_EXPANSION:
                raise ApiError(f"You cannot expand more than 4 levels ({path}).")
            self._expand(value, *path.split("."))
        return value

    def _expand(self, holder, name, *rest):
        if holder.get("object") == "charge" and name == "refunds" and name not in holder:
            refunds = self.all("refund", charge=holder["id"])
            holder[name] = deepcopy(self.page(refunds, {}, f"/v1/charges/{holder['id']}/refunds"))
        inner = holder.get(name, "")
        if isinstance(inner, str):
            if inner not in self.objects:
                raise ApiError(f"This property cannot be expanded ({name}).")
            inner = holder[name] = deepcopy(self.objects[inner])
        if rest and inner:
            for each in inner if isinstance(inner, list) else [inner]:
                self._expand(each, *rest)


def _within(created, params):
    bounds = params.get("created", {})
    if isinstance(bounds, int):
        return created == bounds
    earliest = max(bounds.get("gte", 0), bounds.get("gt", -1) + 1)
    return earliest <= created <= min(bounds.get("lte", created), bounds.get("lt", created + 1) - 1)
