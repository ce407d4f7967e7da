"""Stripe as one merchant's provider."""

import re
from collections.abc import AsyncIterator, Mapping, Sequence

from payonce.errors import invalid_request
from payonce.providers import signatures
from payonce.providers.lines import SettlementLine
from payonce.providers.port import Check, WebhookEvent
from payonce.providers.stripe import amounts, inspection, settlement, webhooks
from payonce.providers.stripe.account import Account
from payonce.providers.stripe.classification import answer_to, is_missing
from payonce.providers.stripe.listings import Listings
from payonce.providers.stripe.reading import read_intent, with_refunds_and_disputes
from payonce.providers.stripe.sending import Sender
from payonce.providers.stripe.transport import Transport
from payonce_model.amount_limits import AmountLimits
from payonce_model.instants import DAY, Duration, Instant
from payonce_model.money import Money
from payonce_model.payments.calls import Answer, Done, OperationKind, Request, Unknown
from payonce_model.payments.observations import Report
from payonce_model.payments.policy import Traits

TRAITS = Traits(key_lifetime=DAY, decline_is_final=False, two_step=True)

# Stripe also takes the ids of its older cards, bank accounts and sources as payment methods.
_CUSTOMER = re.compile(r"cus_[A-Za-z0-9_]+")
_PAYMENT_METHOD = re.compile(r"(pm|card|ba|src)_[A-Za-z0-9_]+")


class StripeProvider:
    traits = TRAITS
    test_payment_method: str | None = "pm_card_visa"

    def __init__(self, account: Account, timeout: Duration, secrets: Sequence[str]) -> None:
        self._account = account
        self._secrets = secrets
        self._transport = Transport(account, timeout)
        self._sender = Sender(self._transport, account)
        self.listings = Listings(self._transport)

    async def send(self, request: Request) -> Answer:
        return await self._sender.send(request)

    async def look_up(self, payment_id: str, charge_ids: tuple[str, ...]) -> Answer:
        """An intent whose id we never learned was never confirmed, so these are all that matter."""
        found: list[Report] = []
        try:
            for intent_id in charge_ids:
                found += await self._look_up_intent(intent_id)
        except Exception as error:
            return answer_to(error)
        if charge_ids and not found:
            # An empty listing could write off a refund that was in fact made.
            return Unknown("Stripe has no such intent: the key may be another account's")
        return Done(tuple(found))

    async def _look_up_intent(self, intent_id: str) -> list[Report]:
        try:
            intent = await read_intent(self._transport, intent_id, urgent=False)
        except Exception as error:
            if is_missing(error):
                return []
            raise
        return await with_refunds_and_disputes(self._transport, intent)

    async def read_webhook(
        self, body: bytes, headers: Mapping[str, str], now: Instant
    ) -> WebhookEvent:
        # Not the SDK's check, which lets a timestamp in the future through.
        signatures.verify(body, headers.get(webhooks.SIGNATURE_HEADER), self._secrets, now)
        return await webhooks.read_event(body, self._account, self._transport)

    def check_amount(self, kind: OperationKind, money: Money) -> None:
        try:
            amounts.to_stripe(money)
            if kind is not OperationKind.REFUND:
                amounts.check_minimum(money)
        except amounts.UnfitAmount as error:
            raise invalid_request(str(error)) from None

    def amount_limits(self, currency: str) -> AmountLimits:
        return AmountLimits(amounts.SAFE_CHARGES.get(currency, 1), amounts.step_of(currency))

    def check_payment_method(self, payment_method: str | None) -> None:
        if not _PAYMENT_METHOD.fullmatch(payment_method or ""):
            raise invalid_request(
                "Stripe needs `payment_method`: the id, such as pm_…, that Stripe.js gives you."
            )

    def check_customer(self, provider_customer_id: str | None) -> None:
        if not _CUSTOMER.fullmatch(provider_customer_id or ""):
            raise invalid_request(
                "Stripe needs `provider_customer_id`: the Customer, cus_…, that has this method."
            )

    async def account_id(self) -> str | None:
        return await self._transport.account_id()

    async def wait_for_turn(self) -> None:
        await self._transport.background.wait()

    async def has_charge(self, charge_id: str) -> bool | None:
        try:
            await read_intent(self._transport, charge_id, urgent=True)
        except Exception as error:
            return False if is_missing(error) else None
        return True

    async def inspect(self) -> list[Check]:
        return await inspection.inspect(self._account, self._transport)

    async def count_charges(self, payment_id: str, since: Instant) -> int:
        return await inspection.count_charges(self._transport, payment_id, since)

    def settlement_lines(
        self, start: Instant | None, end: Instant
    ) -> AsyncIterator[SettlementLine]:
        return settlement.settlement_lines(self.listings, start, end)

    async def close(self) -> None:
        await self._transport.close()
