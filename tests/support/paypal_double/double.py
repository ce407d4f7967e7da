"""The way of a request: its checks, any planned fault, its token, its request id, its endpoint."""

import base64
import copy
import json
import re
import secrets
import traceback
import uuid
import zlib
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from operator import attrgetter
from urllib.parse import parse_qsl, urlencode

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.support.loopback import Reply
from tests.support.paypal_double.books import DAY, HOUR, ApiError, Books, found, new_id, stamp
from tests.support.paypal_double.disputes import Disputes
from tests.support.paypal_double.orders import Orders
from tests.support.paypal_double.vault import Vault
from tests.support.provider_double import ProviderDouble
from tests.support.provider_specs import Spec

ALWAYS = 10_000
TOKEN_LIFETIME = 9 * HOUR

ORDERS, PAYMENTS, DISPUTES, REPORTING, WEBHOOKS = (
    Spec(f"paypal-{name}.json")
    for name in (
        "checkout_orders_v2",
        "payments_payment_v2",
        "customer_disputes_v1",
        "reporting_transactions_v1",
        "notifications_webhooks_v1",
    )
)
# Errors that PayPal documents, and that the files leave out of some calls.
_UNDESCRIBED = re.compile("INSTRUMENT_DECLINED|RESULTSET_TOO_LARGE")
_RESOURCES = {
    "checkout-order": (ORDERS, "order"),
    "authorization": (PAYMENTS, "authorization-2"),
    "capture": (PAYMENTS, "capture-2"),
    "refund": (PAYMENTS, "refund"),
    "dispute": (DISPUTES, "dispute"),
}


@dataclass(frozen=True)
class Route:
    request: str  # the method and the path, with * for an id
    endpoint: str
    # None where PayPal's files that we have do not describe it.
    spec: Spec | None
    key_lifetime: int = 0


ROUTES = {
    "token": Route("POST /v1/oauth2/token", "issue_token", None),
    "certificate": Route("GET /v1/notifications/certs/*", "read_certificate", None),
    "order.create": Route("POST /v2/checkout/orders", "orders.create", ORDERS, 6 * HOUR),
    "order.read": Route("GET /v2/checkout/orders/*", "orders.read", ORDERS),
    "order.authorize": Route(
        "POST /v2/checkout/orders/*/authorize", "orders.authorize", ORDERS, 6 * HOUR
    ),
    "hold.read": Route("GET /v2/payments/authorizations/*", "orders.read_authorization", PAYMENTS),
    "hold.capture": Route(
        "POST /v2/payments/authorizations/*/capture", "orders.capture", PAYMENTS, 45 * DAY
    ),
    "hold.void": Route(
        "POST /v2/payments/authorizations/*/void", "orders.void", PAYMENTS, 45 * DAY
    ),
    "capture.read": Route("GET /v2/payments/captures/*", "orders.read_capture", PAYMENTS),
    "capture.refund": Route(
        "POST /v2/payments/captures/*/refund", "orders.refund", PAYMENTS, 45 * DAY
    ),
    "refund.read": Route("GET /v2/payments/refunds/*", "orders.read_refund", PAYMENTS),
    "dispute.list": Route("GET /v1/customer/disputes", "disputes.list", DISPUTES),
    "dispute.read": Route("GET /v1/customer/disputes/*", "disputes.read", DISPUTES),
    "search": Route("GET /v1/reporting/transactions", "books.search", REPORTING),
    "balances": Route("GET /v1/reporting/balances", "books.balances", REPORTING),
    "event.list": Route("GET /v1/notifications/webhooks-events", "books.list_events", WEBHOOKS),
    "webhook.read": Route("GET /v1/notifications/webhooks/*", "read_webhook", WEBHOOKS),
    "setup.create": Route("POST /v3/vault/setup-tokens", "vault.create_setup", None, 3 * HOUR),
    "setup.read": Route("GET /v3/vault/setup-tokens/*", "vault.read_setup", None),
    "vault.create": Route("POST /v3/vault/payment-tokens", "vault.create_token", None, 3 * HOUR),
    "vault.read": Route("GET /v3/vault/payment-tokens/*", "vault.read_token", None),
    "vault.delete": Route("DELETE /v3/vault/payment-tokens/*", "vault.delete_token", None),
}


@dataclass(frozen=True)
class Call:
    name: str
    path: str
    ids: tuple
    query: dict
    headers: object
    body: dict | None

    @property
    def key(self):
        return self.headers.get("PayPal-Request-Id")


@cache
def _signer():
    """A key and its certificate, made once because that is slow."""
    key = rsa.generate_private_key(65537, 2048)
    name = x509.Name.from_rfc4514_string("CN=messageverificationcerts.sandbox.paypal.com")
    years = datetime(2000, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *years)
    return key, builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


class PayPalDouble(ProviderDouble):
    def __init__(self):
        super().__init__(ROUTES)
        self.client_id, self.client_secret = secrets.token_urlsafe(60), secrets.token_urlsafe(60)
        self.webhook_id, self.certificate_id = new_id(), f"CERT-{secrets.token_hex(4)}-a5cafa77"
        self.event_types = ["*"]
        self.books = Books(self.now)
        self.vault = Vault(self.books)
        self.orders = Orders(self.books, self.vault)
        self.disputes = Disputes(self.books, self.orders)
        self.in_progress = set()
        self.replays_errors = False
        self.tokens = {}  # each with the time at which it expires
        self._results = {}

    def _check_at_end(self):
        for event in self.books.events:
            self.complaints += WEBHOOKS.check_schema("event", event)
            if described := _RESOURCES.get(event["resource_type"]):
                self.complaints += described[0].check_schema(described[1], event["resource"])

    @property
    def settings(self):
        """PAYONCE_ variables without the prefix, in lower case."""
        return {
            "provider": "paypal",
            "paypal_client_id": self.client_id,
            "paypal_client_secret": self.client_secret,
            "paypal_webhook_id": self.webhook_id,
            "paypal_api_base": self.server.url,
        }

    def new_events(self):
        return self._new_among(self.books.events)

    def signed(self, event, *, webhook_id=None):
        """The body and headers of a webhook."""
        body, sent_id, sent_at = json.dumps(event).encode(), str(uuid.uuid4()), stamp(self.now())
        message = f"{sent_id}|{sent_at}|{webhook_id or self.webhook_id}|{zlib.crc32(body)}"
        signature = _signer()[0].sign(message.encode(), padding.PKCS1v15(), hashes.SHA256())
        return body, {
            "paypal-transmission-id": sent_id,
            "paypal-transmission-time": sent_at,
            "paypal-transmission-sig": base64.b64encode(signature).decode(),
            "paypal-cert-url": f"{self.server.url}/v1/notifications/certs/{self.certificate_id}",
            "paypal-auth-algo": "SHA256withRSA",
        }

    # Endpoints.

    def issue_token(self, call):
        secret = base64.b64encode(f"{self.client_id}:{self.client_secret}".encode()).decode()
        if call.headers.get("Authorization") != f"Basic {secret}":
            return Reply(401, {"error": "invalid_client", "error_description": "Not accepted"})
        assert call.body == {"grant_type": "client_credentials"}
        token = f"A21AA{secrets.token_urlsafe(60)}"
        self.tokens[token] = self.now() + TOKEN_LIFETIME
        lifetime = {"expires_in": TOKEN_LIFETIME, "app_id": "APP-80W284485P519543T"}
        return Reply(200, {"access_token": token, "token_type": "Bearer"} | lifetime)

    def read_certificate(self, call, certificate_id):
        pem = found({self.certificate_id: _signer()[1]}, certificate_id)
        return Reply(200, pem, {"Content-Type": "application/x-pem-file"})

    def read_webhook(self, call, webhook_id):
        found({self.webhook_id: None}, webhook_id)
        types = [{"name": name} for name in self.event_types]
        return {"id": webhook_id, "url": "https://shop.example/webhooks", "event_types": types}

    # The way of a request.

    def process(self, call):
        token = call.headers.get("Authorization", "").removeprefix("Bearer ")
        if call.name not in ("token", "certificate") and self.tokens.get(token, 0) <= self.now():
            return Reply(401, {"error": "invalid_token", "error_description": "Not found"})
        if call.key and call.key in self.in_progress:
            return Reply(409, ApiError("PREVIOUS_REQUEST_IN_PROGRESS", 409).body)
        return self.perform(call)

    def perform(self, call):
        route = ROUTES[call.name]
        earlier, expires_at = self._results.get((call.name, call.key), (None, 0))
        is_replay = self.now() < expires_at
        try:
            result = earlier if is_replay else attrgetter(route.endpoint)(self)(call, *call.ids)
        except ApiError as error:
            result = Reply(error.status, error.body)
        is_kept = callable(result) or self.replays_errors
        if call.key and is_kept and not is_replay:
            self._results[call.name, call.key] = result, self.now() + route.key_lifetime
        reply = self._reply(call, result, is_replay=is_replay)
        if route.spec and not (reply.status >= 400 and _UNDESCRIBED.search(str(reply.body))):
            said = route.request.split()[0], call.path, reply.status, reply.body or None
            self.complaints += [f"{call.name}: {c}" for c in route.spec.check_response(*said)]
        return reply

    def _reply(self, call, result, *, is_replay):
        if isinstance(result, Reply):
            return result
        if not callable(result):
            return Reply(204, b"") if result is None else Reply(200, copy.deepcopy(result))
        # A replay gives the latest state, and only what is asked for is promised.
        try:
            body = copy.deepcopy(result())
        except ApiError as error:
            return Reply(error.status, error.body)
        if call.headers.get("Prefer") != "return=representation" and call.path.startswith("/v2/"):
            if call.name == "hold.void":
                return Reply(204, b"")
            body = {name: body[name] for name in ("id", "status", "links")}
        is_ok = call.name == "hold.void" or (is_replay and call.name.startswith("order."))
        return Reply(200 if is_ok else 201, body)

    def _answer(self, method, target, headers, body):
        with self.lock:
            try:
                call = self._read_call(method, target, headers, body)
                self.calls.append(call)
                return self._as_planned(call)
            except Exception:
                self.complaints.append(f"{method} {target}: {traceback.format_exc()}")
                return Reply(400, ApiError(None, 400).body)

    def _read_call(self, method, target, headers, raw):
        path, _, query = target.partition("?")
        ((name, match),) = (
            (name, match)
            for name, route in ROUTES.items()
            if (match := re.fullmatch(route.request.replace("*", "([^/]+)"), f"{method} {path}"))
        )
        route, body = ROUTES[name], None
        if name == "token":
            assert headers["Content-Type"] == "application/x-www-form-urlencoded"
            body = dict(parse_qsl(raw.decode()))
        elif method == "POST":
            assert headers["Content-Type"] == "application/json"
            assert headers["PayPal-Request-Id"], "whatever changes something needs a request id"
            body = json.loads(raw) if raw else None
        call = Call(name, path, match.groups(), dict(parse_qsl(query)), headers, body)
        if route.spec:
            # The file leaves out the parameter that PayPal's own link to the next events has.
            described = urlencode({n: v for n, v in call.query.items() if n != "index_id"})
            found_wrong = route.spec.check_request(method, f"{path}?{described}", headers, body)
            self.complaints += [f"{name}: {complaint}" for complaint in found_wrong]
        return call
