"""Stripe's Customers, SetupIntents and Payment Element."""

import re
from typing import Any

import stripe
from msgspec import Struct

from payonce.errors import invalid_request
from payonce.providers.stripe import amounts
from payonce.providers.stripe.account import Account
from payonce.providers.stripe.classification import (
    Meaning,
    describe,
    is_missing,
    meaning_of,
    setup_refusal,
)
from payonce.providers.stripe.methods import details_of
from payonce.providers.stripe.objects import MERCHANT_ID, Action, Failure, Id, Object, Word
from payonce.providers.stripe.observations import failure_of, next_action_of
from payonce.providers.stripe.parameters import is_confirmation_token
from payonce.providers.stripe.transport import API_VERSION, Transport, is_replay, path_of
from payonce.providers.vault import BrowserForm, Purchase, SetupRequest, VaultUnavailable
from payonce_model.core.calls import SetupSeen, SetupStatus

SCRIPT_URL = f"https://js.stripe.com/{API_VERSION.partition('.')[2]}/stripe.js"
_SCRIPTS = ("https://js.stripe.com", "https://*.js.stripe.com")
SOURCES = {
    "script-src": _SCRIPTS,
    "frame-src": (*_SCRIPTS, "https://hooks.stripe.com"),
    "connect-src": ("https://api.stripe.com",),
}
KEYS_FOR_A_CUSTOMER = 3

_BROWSER_TOKEN = re.compile(r"ctoken_[A-Za-z0-9_]{1,200}")
_EXPANDED = ["payment_method", "latest_attempt"]
# Any other status is waited on, until the method's deadline.
_STATUSES = {
    "succeeded": SetupStatus.SUCCEEDED,
    "requires_action": SetupStatus.REQUIRES_ACTION,
    "requires_payment_method": SetupStatus.DECLINED,
    "canceled": SetupStatus.DECLINED,
}


class _SetupAttempt(Struct):
    payment_method_details: dict[str, Any] = {}


class _SetupIntent(Object):
    status: Word
    client_secret: str | None = None
    next_action: Action | None = None
    last_setup_error: Failure | None = None
    payment_method: dict[str, Any] | None = None
    latest_attempt: _SetupAttempt | None = None


class _Method(Object):
    customer: Id | None = None


class StripeVault:
    _account: Account
    _transport: Transport

    async def create_customer(self, key: str) -> str:
        """It holds nothing personal. Stripe replays a 500 for a day, so that spends the key."""
        params = {"metadata": {MERCHANT_ID: self._account.merchant_id}}
        for number in range(KEYS_FOR_A_CUSTOMER):
            try:
                made, _ = await self._transport.post("customers", Object, f"{key}:{number}", params)
            except Exception as error:
                cause = describe(error)
                if not is_replay(getattr(error, "headers", None)):
                    break
            else:
                return made.id
        raise VaultUnavailable(cause)

    async def set_up(self, request: SetupRequest) -> SetupSeen:
        given_as = (
            "confirmation_token" if is_confirmation_token(request.token) else "payment_method"
        )
        redirects = "always" if request.return_url else "never"
        params = {
            given_as: request.token,
            "customer": request.provider_customer_id,
            "usage": "off_session",
            "confirm": True,
            "return_url": request.return_url,
            "automatic_payment_methods": {"enabled": True, "allow_redirects": redirects},
            "metadata": {MERCHANT_ID: self._account.merchant_id},
            "expand": _EXPANDED,
        }
        try:
            setup, replayed = await self._transport.post(
                "setup_intents", _SetupIntent, request.key, params
            )
        except Exception as error:
            if reason := setup_refusal(error):
                return SetupSeen(None, SetupStatus.DECLINED, failure_reason=reason)
            raise VaultUnavailable(describe(error)) from None
        return await self.read_setup(setup.id, is_back=False) if replayed else _seen(setup)

    async def read_setup(self, setup_id: str, *, is_back: bool) -> SetupSeen:
        path = path_of("setup_intents", setup_id)
        try:
            setup = await self._transport.get(path, _SetupIntent, urgent=is_back, expand=_EXPANDED)
        except Exception as error:
            raise VaultUnavailable(describe(error)) from None
        return _seen(setup)

    async def detach(self, key: str, token: str) -> None:
        path = path_of("payment_methods", token)
        try:
            try:
                await self._transport.post(f"{path}/detach", Object, key, {})
            except stripe.StripeError as error:
                # It is refused if somebody has detached it already.
                is_refused = meaning_of(error) is Meaning.REJECTED
                if not is_refused or (await self._transport.get(path, _Method)).customer:
                    raise
        except Exception as error:
            if not is_missing(error):
                raise VaultUnavailable(describe(error)) from None

    def browser_form(self, purchase: Purchase) -> BrowserForm:
        if not (key := self._account.publishable_key):
            raise invalid_request(
                "A payment page needs Stripe's publishable key: set `stripe_publishable_key` "
                "for this merchant, or PAYONCE_STRIPE_PUBLISHABLE_KEY for the merchant `default`."
            )
        # Stripe needs a currency, by which it chooses the methods to offer. Cards take any.
        currency = (purchase.currency or "USD").lower()
        elements: dict[str, object] = {"mode": "setup", "currency": currency}
        if money := purchase.money:
            elements = {
                "mode": "payment",
                "amount": amounts.to_stripe(money),
                "currency": currency,
                "captureMethod": purchase.capture.value,
            }
        if purchase.saves_method:
            elements["setupFutureUsage"] = "off_session"
        options = {"key": key, "elements": elements}
        return BrowserForm("stripe", options, SOURCES, scripts=(SCRIPT_URL, "stripe.js"))

    def is_browser_token(self, token: str) -> bool:
        return _BROWSER_TOKEN.fullmatch(token) is not None


def _seen(setup: _SetupIntent) -> SetupSeen:
    status, method = _STATUSES.get(setup.status, SetupStatus.PENDING), setup.payment_method or {}
    attempted = setup.latest_attempt.payment_method_details if setup.latest_attempt else None
    # Only the attempt names a direct debit that was made from the method.
    made = details_of(attempted, method.get("id"))
    details = details_of(method, made.token if made else method.get("id"))
    is_challenged = status is SetupStatus.REQUIRES_ACTION
    action = next_action_of(setup.next_action, setup.client_secret) if is_challenged else None
    return SetupSeen(setup.id, status, details, action, failure_of(setup.last_setup_error))
