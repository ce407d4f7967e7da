"""The account's balance and its events, and the lists that report them."""

import copy
import secrets
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import urlencode

HOUR, DAY = 3600, 86_400
WHOLE_CURRENCIES = ("HUF", "JPY", "TWD")
CURRENCIES = (
    *WHOLE_CURRENCIES,
    *("AUD", "BRL", "CAD", "CHF", "CNY", "CZK", "DKK", "EUR", "GBP", "HKD", "ILS"),
    *("MXN", "MYR", "NOK", "NZD", "PHP", "PLN", "RUB", "SEK", "SGD", "THB", "USD"),
)
# Links name PayPal's own host, as its answers do. A client that followed one would fail.
HOST = "https://api.paypal.invalid"

_ERRORS = {
    400: (
        "INVALID_REQUEST",
        "Request is not well-formed, syntactically incorrect, or violates schema.",
    ),
    403: ("NOT_AUTHORIZED", "Authorization failed due to insufficient permissions."),
    404: ("RESOURCE_NOT_FOUND", "The specified resource does not exist."),
    409: ("RESOURCE_CONFLICT", "The server has detected a conflict while processing this request."),
    422: (
        "UNPROCESSABLE_ENTITY",
        "The requested action could not be performed, semantically incorrect, or failed business "
        "validation.",
    ),
    429: ("RATE_LIMIT_REACHED", "Too many requests. Blocked due to rate limiting."),
    500: ("INTERNAL_SERVER_ERROR", "An internal server error occurred."),
}


class ApiError(Exception):
    def __init__(self, issue=None, status=422, **fields):
        name, message = _ERRORS[status]
        self.status = status
        self.body = {"name": name, "message": message, "debug_id": secrets.token_hex(7)} | fields
        if issue:
            self.body["details"] = [{"issue": issue}]


def found(objects, object_id):
    if object_id not in objects:
        raise ApiError("INVALID_RESOURCE_ID", 404)
    return objects[object_id]


def new_id(length=17):
    return "".join(secrets.choice("0123456789ABCDEFGHJKLMNPRSTUVWXY") for _ in range(length))


def stamp(seconds, zone="Z"):
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}{zone}"


def seconds_of(text):
    return datetime.fromisoformat(text).timestamp()


def value_of(amount):
    return Decimal(amount["value"])


def money(value, currency):
    places = 0 if currency in WHOLE_CURRENCIES else 2
    return {"currency_code": currency, "value": f"{Decimal(value):.{places}f}"}


def checked(amount):
    currency, value = amount["currency_code"], value_of(amount)
    if currency not in CURRENCIES:
        raise ApiError("INVALID_CURRENCY_CODE")
    if value <= 0:
        raise ApiError("CANNOT_BE_ZERO_OR_NEGATIVE")
    if -value.as_tuple().exponent > (0 if currency in WHOLE_CURRENCIES else 2):
        raise ApiError("DECIMAL_PRECISION")
    return money(value, currency)


def link(rel, path, method="GET"):
    return {"href": path if "://" in path else HOST + path, "rel": rel, "method": method}


class Books:
    def __init__(self, now):
        self.now = now
        self.account_id = "".join(secrets.choice("23456789ABCDEFGH") for _ in range(13))
        self.rows, self.events = [], []
        self.search_lag = 3 * HOUR
        self.most_search_rows = 10_000
        self.largest_page = 500

    def enter(self, code, own_id, value, currency, *, fee=0, parent=None, about=(), **fields):
        """One row of Transaction Search. `fee` is negative when it is a cost."""
        row = {
            "transaction_id": own_id,
            "transaction_event_code": code,
            "transaction_initiation_date": stamp(self.now(), "+00:00"),
            "transaction_updated_date": stamp(self.now(), "+00:00"),
            "transaction_amount": money(value, currency),
            "transaction_status": "S",
        } | fields
        if fee:
            row["fee_amount"] = money(fee, currency)
        if parent:
            row |= {"paypal_reference_id": parent, "paypal_reference_id_type": "TXN"}
        for theirs, ours in (("custom_id", "custom_field"), ("invoice_id", "invoice_id")):
            if theirs in about:
                row[ours] = about[theirs]
        self.rows.append(row)
        return row

    def withdraw(self, value, currency="USD"):
        """A withdrawal moves the balance while it is still pending."""
        fields = {"transaction_status": "P", "bank_reference_id": new_id(13)}
        return self.enter("T0400", new_id(), -Decimal(value), currency, **fields)

    def balance(self, until=float("inf")):
        totals = Counter()
        for row in self.rows:
            if _moves_balance(row) and _time_of(row) <= until:
                amounts = row["transaction_amount"], row.get("fee_amount", {"value": 0})
                totals[amounts[0]["currency_code"]] += sum(map(value_of, amounts))
        return totals

    def announce(self, event_type, resource_type, resource):
        event = {
            "id": f"WH-{new_id()}-{new_id()}",
            "event_version": "1.0",
            "create_time": stamp(self.now(), ".000Z"),
            "resource_type": resource_type,
            "event_type": event_type,
            "summary": event_type.replace(".", " ").capitalize(),
            "resource": copy.deepcopy(resource),
        }
        self.events.append(event)

    # Endpoints.

    def search(self, call):
        query, refreshed = call.query, self.now() - self.search_lag
        start, end = seconds_of(query["start_date"]), seconds_of(query["end_date"])
        if not 0 <= end - start <= 31 * DAY or start < self.now() - 3 * 365 * DAY:
            raise ApiError("INVALID_DATE_RANGE", 400)
        if start > refreshed:
            message = "Data for the given start date is not available."
            raise ApiError(None, 404, name="INVALID_REQUEST", message=message)
        wants_all = query.get("balance_affecting_records_only") == "N"
        rows = [
            {"transaction_info": row}
            for row in self.rows
            if start <= _time_of(row) <= min(end, refreshed)
            and (wants_all or _moves_balance(row))
            and query.get("transaction_type") in (None, row["transaction_event_code"])
        ]
        if len(rows) > self.most_search_rows:
            raise ApiError(None, 400, name="RESULTSET_TOO_LARGE")
        page, size = int(query.get("page", 1)), self.page_size(query, 100, 500)
        listed = rows[(page - 1) * size : page * size]
        return ({"transaction_details": listed} if listed else {}) | {
            "account_number": self.account_id,
            "start_date": stamp(start),
            "end_date": stamp(min(end, refreshed)),
            "last_refreshed_datetime": stamp(refreshed),
            "page": page,
            "total_items": len(rows),
            "total_pages": -(-len(rows) // size),
        }

    def balances(self, call):
        refreshed = self.now() - self.search_lag
        at = min(refreshed, seconds_of(call.query.get("as_of_time", stamp(refreshed))))
        return {
            "balances": [
                {"currency": currency, "total_balance": money(total, currency)}
                for currency, total in ({"USD": 0} | dict(self.balance(at))).items()
            ],
            "account_id": self.account_id,
            "as_of_time": stamp(at),
            "last_refresh_time": stamp(refreshed),
        }

    def list_events(self, call):
        """Newest first. The link to the next page names the event that this one ends with."""
        query = call.query
        start = seconds_of(query["start_time"]) if "start_time" in query else 0
        end = seconds_of(query["end_time"]) if "end_time" in query else self.now()
        events = [
            event
            for event in reversed(self.events)
            if start <= seconds_of(event["create_time"]) <= end
            and query.get("event_type") in (None, event["event_type"])
        ]
        page, links = self.page(events, "id", call, "index_id", self.page_size(query, 10, 300))
        return {"events": page, "count": len(page), "links": links}

    def page_size(self, query, default, most):
        if not 0 < (size := int(query.get("page_size", default))) <= most:
            raise ApiError("INVALID_PARAMETER_VALUE", 400)
        return min(size, self.largest_page)

    def page(self, items, id_field, call, token_name, size):
        if token := call.query.get(token_name):
            items = items[[item[id_field].encode().hex() for item in items].index(token) + 1 :]
        if len(items) <= size:
            return items, []
        query = urlencode(call.query | {token_name: items[size - 1][id_field].encode().hex()})
        return items[:size], [link("next", f"{call.path}?{query}")]


def _time_of(row):
    return seconds_of(row["transaction_initiation_date"])


def _moves_balance(row):
    code, status = row["transaction_event_code"], row["transaction_status"]
    return not code.startswith("T13") and (status in "SV" or code.startswith("T04"))
