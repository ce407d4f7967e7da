"""Adyen's tokens, and Drop-in on the payment page."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec import Struct

from payonce.errors import invalid_request
from payonce.providers.adyen import amounts, payments
from payonce.providers.adyen.account import Account
from payonce.providers.adyen.api import NO_SUCH_TOKEN, Api, Id, Refused, answer_to, describe
from payonce.providers.adyen.payments import BANK_REDIRECTS, CARD, Result
from payonce.providers.vault import BrowserForm, Purchase, SetupRequest, VaultUnavailable
from payonce_model.core.calls import (
    CaptureMode,
    MethodDetails,
    NotProcessed,
    OperationKind,
    Request,
    SetupSeen,
    SetupStatus,
)
from payonce_model.core.money import Money
from payonce_model.payments.records import PROVIDER_UNAVAILABLE

DROP_IN_VERSION = "6.48.0"
# 3-D Secure happens on the bank's own page, so this page needs no host but Adyen's.
SOURCES = {
    **dict.fromkeys(
        ("script-src", "frame-src", "connect-src", "img-src"), ("https://*.adyen.com",)
    ),
    "style-src": ("https://*.adyen.com", "'unsafe-inline'"),
}
# For a read that a customer or a webhook waits for. Adyen gives a webhook ten seconds.
QUICK_SECONDS = 3
# Anybody with a link can load its page, so Adyen is asked for its methods this often at most.
METHODS_SECONDS = 600


class _Token(Struct, rename="camel"):
    id: Id
    first_psp_reference: str | None = None
    brand: Id | None = None
    last_four: str = ""
    expiry_month: str = ""
    expiry_year: str = ""


class _Tokens(Struct, rename="camel"):
    stored_payment_methods: list[_Token] = []


class _Methods(Struct, rename="camel"):
    payment_methods: list[dict[str, Any]] = []


class AdyenVault:
    def __init__(self, account: Account, api: Api) -> None:
        self._account, self._api = account, api
        self._offered: dict[str | None, tuple[float, list[dict[str, Any]]]] = {}

    async def create_customer(self, key: str) -> str:
        """Adyen has no customers to make. The key is a digest, and serves as the shopper's name."""
        return key

    async def set_up(self, request: SetupRequest) -> SetupSeen:
        """An authorisation of nothing checks the card, and saves it."""
        shopper, body = request.provider_customer_id, _zero_authorisation(request)
        try:
            if request.action_result:
                result = await self._details(f"{request.key}:details", request.action_result)
            elif body:
                result = await self._api.post("payments", Result, request.key, body)
            else:
                return SetupSeen(
                    None, SetupStatus.DECLINED, failure_reason="invalid_payment_method"
                )
        except Exception as error:
            answer = answer_to(error)
            if not (isinstance(answer, NotProcessed) and answer.rejection):
                raise VaultUnavailable(answer.reason) from None
            reason = PROVIDER_UNAVAILABLE if answer.is_account_fault else answer.rejection
            return SetupSeen(None, SetupStatus.DECLINED, failure_reason=reason)
        setup_id, method = result.psp_reference or request.key, result.method(shopper)
        if result.merchant_reference not in (None, request.key):
            reason = "invalid_details"  # the browser brought back somebody else's redirect
        elif result.result_code == "Authorised" and method and method.token:
            return SetupSeen(setup_id, SetupStatus.SUCCEEDED, method)
        elif result.next_action and request.return_url:
            return SetupSeen(setup_id, SetupStatus.REQUIRES_ACTION, method, result.next_action)
        else:
            plain = "authentication_required" if result.action else "not_saved"
            reason = result.failure_reason or plain
        return SetupSeen(setup_id, SetupStatus.DECLINED, failure_reason=reason)

    async def read_setup(self, setup_id: str, *, is_back: bool) -> SetupSeen:
        raise VaultUnavailable("Adyen has no call that reads a payment")

    async def detach(self, key: str, token: str) -> None:
        token_id, _, shopper = token.partition("@")
        try:
            await self._api.on_tokens("DELETE", f"storedPaymentMethods/{token_id}", shopper)
        except Exception as error:
            if not (isinstance(error, Refused) and error.code == NO_SUCH_TOKEN):
                raise VaultUnavailable(describe(error)) from None

    def browser_form(self, purchase: Purchase) -> BrowserForm:
        account = self._account
        if not account.client_key:
            raise invalid_request(
                "A payment page needs Adyen's client key: set `adyen_client_key` for this "
                "account, or PAYONCE_ADYEN_CLIENT_KEY for the merchant `default`."
            )
        files = (
            f"https://checkoutshopper-{account.environment}.cdn.adyen.com"
            f"/checkoutshopper/sdk/{DROP_IN_VERSION}/adyen"
        )
        return BrowserForm(
            "adyen",
            {"environment": account.environment, "key": account.client_key},
            SOURCES,
            scripts=(f"{files}.js", "adyen.js"),
            stylesheets=(f"{files}.css",),
            result_parameter="redirectResult",
            more_options=partial(self._methods_for, purchase),
        )

    def is_browser_token(self, token: str) -> bool:
        return payments.read_browser_data(token) is not None

    async def _details(self, key: str, redirect_result: str) -> Result:
        body = {"details": {"redirectResult": redirect_result}, "merchantAccount": None}
        return await self._api.post("payments/details", Result, key, body)

    async def _methods(self, money: Money | None) -> list[dict[str, Any]]:
        body = {
            "amount": money and amounts.to_adyen(money),
            "allowedPaymentMethods": [CARD, *BANK_REDIRECTS],
            "channel": "Web",
        }
        return (await self._api.post("paymentMethods", _Methods, None, body)).payment_methods

    async def _methods_for(self, purchase: Purchase) -> dict[str, object]:
        """If Adyen does not say, the page still offers cards."""
        now, money = asyncio.get_running_loop().time(), purchase.money
        currency = money.currency if money else None
        fresh_until, methods = self._offered.get(currency, (now, [{"type": CARD, "name": "Card"}]))
        if now >= fresh_until:
            self._offered[currency] = now + QUICK_SECONDS * 10, methods
            with suppress(Exception):
                methods = await asyncio.wait_for(self._methods(money), QUICK_SECONDS)
                self._offered[currency] = now + METHODS_SECONDS, methods
        needs_card = purchase.saves_method or purchase.capture is CaptureMode.MANUAL
        usable = (CARD,) if needs_card else (CARD, *BANK_REDIRECTS)
        return {"methods": [each for each in methods if each.get("type") in usable]}

    async def _tokens(self, shopper: str) -> list[_Token]:
        body = await self._api.on_tokens("GET", "storedPaymentMethods", shopper)
        return msgspec.json.decode(body, type=_Tokens).stored_payment_methods

    async def _saved_by(self, charge_id: str, shopper: str) -> MethodDetails | None:
        """A webhook's token is not signed, so Adyen is asked which one this payment saved."""
        with suppress(Exception):
            for token in await asyncio.wait_for(self._tokens(shopper), QUICK_SECONDS):
                if token.first_psp_reference == charge_id:
                    expiry = f"{token.expiry_month}/{token.expiry_year}"
                    shown = token.brand, token.last_four, expiry
                    return payments.card_details(*shown, token.id, shopper)
        return None


def _zero_authorisation(setup: SetupRequest) -> dict[str, Any] | None:
    request = Request(
        OperationKind.CHARGE,
        setup.key,
        setup.key,
        0,
        "USD",
        payment_method=setup.token,
        return_url=setup.return_url,
        provider_customer_id=setup.provider_customer_id,
        save_method=True,
    )
    if not payments.read_browser_data(setup.token):
        return None
    return payments.parameters(request, amounts.Amount(request.currency, 0), setup.key)
