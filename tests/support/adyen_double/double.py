"""The way of a request: the OpenAPI file, a planned fault, the API key, idempotency, endpoint."""

import base64
import hmac
import json
import re
import secrets
import traceback
from dataclasses import dataclass
from urllib.parse import parse_qsl

from tests.support.adyen_double.books import DAY, ApiError, Books, Card
from tests.support.loopback import Reply
from tests.support.provider_double import ProviderDouble
from tests.support.provider_specs import Spec

ALWAYS = 10_000
REPORT_KEY = "AQEreports"
KEY_LIFETIME = 7 * DAY
CHECKOUT, WEBHOOKS = Spec("adyen-CheckoutService-v72.json"), Spec("adyen-Webhooks-v1.json")
VERSION = "/v72"
ROUTES = {
    "payments": "POST /v72/payments",
    "details": "POST /v72/payments/details",
    "captures": "POST /v72/payments/([^/]+)/captures",
    "cancels": "POST /v72/payments/([^/]+)/cancels",
    "refunds": "POST /v72/payments/([^/]+)/refunds",
    "methods": "POST /v72/paymentMethods",
    "list_tokens": "GET /v72/storedPaymentMethods",
    "delete_token": "DELETE /v72/storedPaymentMethods/([^/]+)",
    "report": "GET /reports/download/MerchantAccount/([^/]+)/([^/]+)",
}
BROWSER = {
    "acceptHeader": "*/*",
    "colorDepth": 24,
    "javaEnabled": False,
    "language": "en-US",
    "screenHeight": 900,
    "screenWidth": 1440,
    "timeZoneOffset": 0,
    "userAgent": "Mozilla/5.0 (X11; Linux x86_64) Chrome/140.0.7339.1207 Safari/537.36",
}
_TEST_CARD = "test_4111111145551142"


@dataclass(frozen=True)
class Call:
    name: str
    target: str
    ids: tuple
    params: dict
    key: str | None
    api_key: str | None


class AdyenDouble(ProviderDouble):
    def __init__(self):
        super().__init__(ROUTES)
        self.api_key = f"AQE{secrets.token_urlsafe(40)}"
        self.hmac_key, self.account = secrets.token_hex(32).upper(), "ShopECOM"
        self.books = Books(self.now, self.account, lambda: self.server.url)
        self._cards, self._keys = {_TEST_CARD: Card()}, {}

    @property
    def settings(self):
        """PAYONCE_ variables without the prefix, in lower case."""
        return {
            "provider": "adyen",
            "adyen_api_key": self.api_key,
            "adyen_merchant_account": self.account,
            "adyen_api_base": self.server.url,
            "adyen_client_key": "test_CLIENTKEY",
            "webhook_secret": self.hmac_key,
        }

    def drop_in(self, **behaviour):
        """The `state.data` that Drop-in gives for a card, as JSON."""
        names = ("CardNumber", "ExpiryMonth", "ExpiryYear", "SecurityCode")
        method = {f"encrypted{name}": f"eyJhbGci.{secrets.token_urlsafe(600)}" for name in names}
        card = self._cards[method["encryptedCardNumber"]] = Card(**behaviour)
        method |= {"type": "scheme", "holderName": "", "brand": card.brand}
        rest = {"origin": "https://shop.example", "clientStateDataIndicator": True}
        risk = {"clientData": secrets.token_urlsafe(300)}
        return json.dumps(
            {"riskData": risk, "paymentMethod": method, "browserInfo": BROWSER} | rest
        )

    def new_items(self):
        """The notification items since this was last asked, oldest first."""
        return self._new_among(self.books.items)

    def signed(self, *items, key=None, live="false"):
        """A webhook's body."""
        wrapped = [{"NotificationRequestItem": self._sign(item, key)} for item in items]
        for item, wrapper in zip(items, wrapped, strict=True):
            # This one's schema forbids the signature that its own example has.
            checked = (
                {"NotificationRequestItem": item}
                if item["eventCode"] == "OFFER_CLOSED"
                else wrapper
            )
            alone = {"live": live, "notificationItems": [checked]}
            self.complaints += WEBHOOKS.check_webhook(f"/{item['eventCode']}", alone)
        return json.dumps({"live": live, "notificationItems": wrapped}).encode()

    def _sign(self, item, key):
        names = ("pspReference", "originalReference", "merchantAccountCode", "merchantReference")
        fields = [item.get(name, "") for name in names]
        fields += item["amount"]["value"], item["amount"]["currency"]
        text = ":".join(map(str, [*fields, item["eventCode"], item["success"]]))
        digest = hmac.digest(bytes.fromhex(key or self.hmac_key), text.encode(), "sha256")
        signature = {"hmacSignature": base64.b64encode(digest).decode()}
        return item | {"additionalData": item.get("additionalData", {}) | signature}

    # A request.

    def _answer(self, method, target, headers, body):
        with self.lock:
            try:
                call = self._read(method, target, headers, json.loads(body) if body else None)
                self.calls.append(call)
                return self._as_planned(call)
            except Exception:
                self.complaints.append(f"{method} {target}: {traceback.format_exc()}")
                return Reply(400, ApiError(400, "702", "Structure is not valid").body)

    def _read(self, method, target, headers, body):
        path, _, query = target.partition("?")
        matches = {name: re.fullmatch(route, f"{method} {path}") for name, route in ROUTES.items()}
        ((name, match),) = (each for each in matches.items() if each[1])
        key = headers["Idempotency-Key"]
        assert len(key or "") <= 64, "a key holds 64 characters"
        assert key or method != "POST" or name == "methods", "a repeat would be a second request"
        assert body is None or headers["Content-Type"] == "application/json"
        if name != "report":
            complaints = CHECKOUT.check_request(method, target.removeprefix(VERSION), headers, body)
            assert not complaints, complaints
        params = body or dict(parse_qsl(query))
        return Call(name, target, match.groups(), params, key, headers["X-API-Key"])

    def process(self, call):
        if call.api_key != (REPORT_KEY if call.name == "report" else self.api_key):
            return _refusal(ApiError(401, "000", "HTTP Status Response - Unauthorized", "security"))
        reply, first_used_at = self._keys.get(call.key, (None, None))
        if first_used_at is None or self.now() >= first_used_at + KEY_LIFETIME:
            return self.keep(call, self.perform(call))
        # A replay is the first answer, whatever the parameters are this time.
        return reply or _refusal(ApiError(422, "704", "request already processed or in progress"))

    def keep(self, call, reply):
        """`reply` is None while the request is running. An error is not stored."""
        if call.key and (reply is None or reply.status < 400):
            self._keys[call.key] = reply, self.now()
        return reply

    def perform(self, call):
        try:
            if call.params.get("merchantAccount", self.account) != self.account:
                raise ApiError(403, "901", "Invalid Merchant Account", "security")
            reply = getattr(self, f"_{call.name}")(call.params, *call.ids)
        except ApiError as error:
            self.complaints += CHECKOUT.check_schema("ServiceError", error.body)
            return _refusal(error)
        if call.name != "report":
            asked = ROUTES[call.name].split()[0], call.target.removeprefix(VERSION)
            self.complaints += CHECKOUT.check_response(*asked, reply.status, reply.body or None)
        return reply

    # The endpoints.

    def _payments(self, params):
        method = params["paymentMethod"]
        token, shopper = method.get("storedPaymentMethodId"), params.get("shopperReference")
        if token or params.get("storePaymentMethod"):
            for name in ("shopperReference", "shopperInteraction", "recurringProcessingModel"):
                if len(params.get(name, "")) < 3:
                    raise ApiError(422, "217", f"Field '{name}' is missing or not valid")
        if method["type"] == "ideal":
            card = Card(challenges=True, brand="ideal")
        elif token:
            owner, card, _ = self.books.tokens.get(token, (None, None, None))
            if owner != shopper:
                raise ApiError(422, "800", "Contract not found")
            if params["shopperInteraction"] != "ContAuth":
                raise ApiError(422, "14_029", "The security code is missing")
        elif not (card := self._cards.get(method.get("encryptedCardNumber"))):
            raise ApiError(422, "174", "Unable to decrypt data")
        return Reply(200, self.books.pay(params, card))

    def _details(self, params):
        return Reply(200, self.books.finish(params["details"].get("redirectResult")))

    def _captures(self, params, psp):
        own = self.books.capture(psp, params["amount"], params.get("reference"))
        return _received(params, own, paymentPspReference=psp)

    def _cancels(self, params, psp):
        own = self.books.cancel(psp, params.get("reference"))
        return _received(params, own, paymentPspReference=psp)

    def _refunds(self, params, psp):
        own = self.books.refund(psp, params["amount"], params.get("reference"))
        return _received(params, own, paymentPspReference=psp)

    def _methods(self, params):
        methods = [
            {"type": "scheme", "name": "Cards", "brands": ["visa", "mc", "amex"]},
            {"type": "ideal", "name": "iDEAL"},
        ]
        allowed = params.get("allowedPaymentMethods")
        offered = [each for each in methods if not allowed or each["type"] in allowed]
        return Reply(200, {"paymentMethods": offered})

    def _list_tokens(self, params):
        shown = {"type": "scheme", "lastFour": "1142", "expiryMonth": "03", "expiryYear": "30"}
        stored = [
            shown | {"id": token, "brand": card.brand, "firstPspReference": first}
            for token, (shopper, card, first) in self.books.tokens.items()
            if shopper == params["shopperReference"]
        ]
        return Reply(200, params | ({"storedPaymentMethods": stored} if stored else {}))

    def _delete_token(self, params, token):
        if self.books.tokens.get(token, [None])[0] != params["shopperReference"]:
            raise ApiError(422, "800", "Contract not found")
        del self.books.tokens[token]
        return Reply(204, b"")

    def _report(self, params, account, name):
        if account != self.account or name not in self.books.reports:
            return Reply(404, b"Not found", {"Content-Type": "text/html"})
        return Reply(200, self.books.reports[name], {"Content-Type": "text/csv"})


def _received(params, own, **more):
    return Reply(201, params | more | {"pspReference": own, "status": "received"})


def _refusal(error):
    return Reply(error.status, error.body)
