"""The way of a request: checks, rate limit, planned fault, API key, idempotency, endpoint."""

import hmac
import json
import secrets
import traceback
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime

from tests.support.loopback import Reply
from tests.support.provider_double import ProviderDouble
from tests.support.stripe_double import faults
from tests.support.stripe_double.aftermath import Disputes, Payouts, Refunds
from tests.support.stripe_double.books import API_VERSION, ApiError, Books
from tests.support.stripe_double.intents import Intents
from tests.support.stripe_double.keys import Keys
from tests.support.stripe_double.params import Mismatch, read_form
from tests.support.stripe_double.routes import ROUTES, Route, find_route

ALWAYS = 10_000


@dataclass(frozen=True)
class Call:
    route: Route
    target: str
    ids: tuple
    params: dict
    key: str | None
    api_key: str

    @property
    def name(self):
        return self.route.name


class StripeDouble(ProviderDouble):
    def __init__(self, *, livemode=False):
        super().__init__(route.name for route in ROUTES)
        self.api_key = f"sk_{'live' if livemode else 'test'}_{secrets.token_hex(16)}"
        self.webhook_secret = f"whsec_{secrets.token_hex(16)}"
        self.books = Books(self.now, livemode)
        self.keys = Keys(self.now)
        self.intents, self.refunds = Intents(self.books), Refunds(self.books)
        self.methods = self.intents.saved
        self.disputes, self.payouts = Disputes(self.books), Payouts(self.books)
        self.requests_per_second = None  # those beyond it in one second of the clock get a 429
        self._requests_by_second = Counter()

    @property
    def settings(self):
        """PAYONCE_ variables without the prefix, in lower case."""
        return {
            "provider": "stripe",
            "stripe_api_key": self.api_key,
            "stripe_api_base": self.server.url,
            "webhook_secret": self.webhook_secret,
        }

    def new_events(self):
        return self._new_among(self.books.events)

    def thin(self, event):
        """A snapshot event as a destination for thin events receives it."""
        about = event["data"]["object"]
        path = f"/v1/{about['object']}s/{about['id']}"
        related = {"id": about["id"], "type": about["object"], "url": path}
        return self._thin_event(f"v1.{event['type']}", event["created"], related)

    def ping(self):
        path = "/v2/core/event_destinations/ed_1"
        related = {"id": "ed_1", "type": "v2.core.event_destination", "url": path}
        return self._thin_event("v2.core.event_destination.ping", self.now(), related)

    def _thin_event(self, event_type, created, related):
        return {
            "id": self.books.new_id("evt"),
            "object": "v2.core.event",
            "type": event_type,
            "created": f"{datetime.fromtimestamp(created, UTC):%Y-%m-%dT%H:%M:%S}.000Z",
            "livemode": self.books.livemode,
            "context": None,
            "reason": None,
            "related_object": related,
        }

    def signed(self, event, *, secret=None, age=0):
        """The body and headers of a webhook."""
        body, timestamp = json.dumps(event, indent=2).encode(), self.now() - age
        key = (secret or self.webhook_secret).encode()
        digest = hmac.new(key, b"%d.%s" % (timestamp, body), "sha256").hexdigest()
        # In test mode Stripe adds a v0 that must be ignored.
        return body, {"stripe-signature": f"t={timestamp},v1={digest},v0={'0' * 64}"}

    def process(self, call):
        if call.api_key != self.api_key:
            return faults.unauthorized(self, call)
        return self.keys.earlier_reply(call) or self.keys.store(call, self.perform(call))

    def perform(self, call):
        self.intents.lapse_holds()
        try:
            result = call.route.act(self, call.params, *call.ids)
        except ApiError as error:
            return Reply(error.status, error.body)
        try:
            return Reply(200, self.books.expanded(result, call.params.get("expand", ())))
        except ApiError as error:
            raise Mismatch(error.body["error"]["message"]) from None

    def _answer(self, method, target, headers, body):
        with self.lock:
            try:
                call = _read_call(method, target, headers, body)
                self.calls.append(call)
                if self._is_over_the_limit():
                    return faults.rate_limited(self, call)
                return self._as_planned(call)
            except Mismatch as mismatch:
                self.complaints.append(f"{method} {target}: {mismatch}")
            except Exception:
                self.complaints.append(traceback.format_exc())
            return Reply(400, ApiError(self.complaints[-1]).body)

    def _is_over_the_limit(self):
        if self.requests_per_second is None:
            return False
        second = self.now()
        self._requests_by_second[second] += 1
        return self._requests_by_second[second] > self.requests_per_second


def _read_call(method, target, headers, body):
    path, _, query = target.partition("?")
    route, ids = find_route(method, path)
    if headers["Stripe-Version"] != API_VERSION:
        raise Mismatch(f"the version is {headers['Stripe-Version']}, not {API_VERSION}")
    if "X-Stripe-Client-Telemetry" in headers:
        raise Mismatch("telemetry is on")
    key = headers["Idempotency-Key"] if method == "POST" else None
    if method == "POST" and not 0 < len(key or "") <= 255:
        raise Mismatch("a POST needs a key of 1 to 255 characters")
    params = read_form(body.decode() if method == "POST" else query, route.params_type)
    api_key = headers.get("Authorization", "").removeprefix("Bearer ")
    return Call(route, target, ids, params, key, api_key)
