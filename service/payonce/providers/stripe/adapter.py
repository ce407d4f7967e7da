"""Stripe as one merchant's provider.

A charge takes two calls. `create` makes a PaymentIntent that cannot pay yet, and `charge` confirms
it once payonce has committed its id. So we know every intent that could take money, and a look-up
or a cancel needs only that id.

Each call is tried once, under the request's idempotency key. Its result is one of three things:

- An object, which observations.py reads. An answer that Stripe replays for a repeated key is an old
  snapshot, so the object is fetched again.
- A decline, or a refusal because of the intent's state. The intent then shows the outcome.
- Any other error, which classification.py calls "not processed" or "unknown".
"""

import re
from collections import OrderedDict
from collections.abc import AsyncIterator, Mapping, Sequence
from typing import Any, assert_never

import msgspec
import stripe

from payonce.errors import invalid_request
from payonce.providers import signatures
from payonce.providers.port import (
    Check,
    ListedPage,
    Listing,
    ListQuery,
    SettlementLine,
    UnfitAmount,
    WebhookEvent,
)
from payonce.providers.stripe import (
    amounts,
    inspection,
    listings,
    observations,
    parameters,
    settlement,
    webhooks,
)
from payonce.providers.stripe.account import Account
from payonce.providers.stripe.classification import (
    Meaning,
    answer_to,
    describe,
    is_missing,
    meaning_of,
)
from payonce.providers.stripe.objects import Intent, Refund
from payonce.providers.stripe.observations import WITH_FEE, read_intent
from payonce.providers.stripe.transport import Transport, is_replay, path_of
from payonce.providers.stripe.vault import StripeVault
from payonce_model.core.amount_limits import AmountLimits
from payonce_model.core.calls import (
    Answer,
    ChargeSeen,
    ChargeStatus,
    Done,
    NotProcessed,
    OperationKind,
    Report,
    Request,
    Unknown,
)
from payonce_model.core.money import Money
from payonce_model.core.policy import Traits
from payonce_model.core.time import DAY, Duration, Instant
from payonce_model.payments.methods import is_saved_id

# Stripe also takes the ids of its older cards, bank accounts and sources as payment methods.
_CUSTOMER = re.compile(r"cus_[A-Za-z0-9_]+")
_PAYMENT_METHOD = re.compile(r"(pm|ctoken|card|ba|src)_[A-Za-z0-9_]+")

# If a refused call leaves the intent in the status that it started from, the refusal is the answer.
_STATUS_BEFORE = {
    OperationKind.CHARGE: ChargeStatus.CREATED,
    OperationKind.CAPTURE: ChargeStatus.AUTHORIZED,
}


# Each payment's `charge.updated` follows within seconds, and would cost a read of its own.
REMEMBERED_FEES = 2000


class StripeProvider(StripeVault):
    traits = Traits(key_lifetime=DAY, decline_is_final=False, two_step=True)
    test_payment_method: str | None = "pm_card_visa"

    def __init__(self, account: Account, timeout: Duration, secrets: Sequence[str]) -> None:
        self._account = account
        self._with_fee: OrderedDict[str, ChargeSeen] = OrderedDict()
        self._secrets = secrets
        self._transport = Transport(account, timeout)

    async def send(self, request: Request) -> Answer:
        try:
            amount = amounts.to_stripe(Money(request.amount, request.currency))
        except UnfitAmount as error:
            return NotProcessed(str(error), rejection="amount_not_supported")
        try:
            answer = await self._send(request, amount)
        except Exception as error:
            return answer_to(error, request)
        match answer:
            case Done((ChargeSeen(charge_id=str(intent_id), fee=Money()) as seen,)):
                self._with_fee[intent_id] = seen
                if len(self._with_fee) > REMEMBERED_FEES:
                    self._with_fee.popitem(last=False)
        return answer

    async def look_up(self, payment_id: str, charge_ids: tuple[str, ...]) -> Answer:
        """Only `charge_ids` matter: an intent whose id we never learned was never confirmed."""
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
        return await observations.with_refunds_and_disputes(self._transport, intent)

    async def read_webhook(
        self, body: bytes, headers: Mapping[str, str], now: Instant
    ) -> WebhookEvent:
        # Not the SDK's check, which lets a timestamp in the future through.
        signatures.verify(body, headers.get(webhooks.SIGNATURE_HEADER), self._secrets, now)
        return await self.read_event(body)

    async def read_event(self, body: bytes) -> WebhookEvent:
        return await webhooks.read_event(body, self._account, self._transport, self._with_fee)

    def check_amount(self, kind: OperationKind, money: Money) -> None:
        try:
            amounts.to_stripe(money)
            if kind is not OperationKind.REFUND:
                amounts.check_minimum(money)
        except UnfitAmount as error:
            raise invalid_request(str(error)) from None

    def amount_limits(self, currency: str) -> AmountLimits:
        return AmountLimits(amounts.SAFE_CHARGES.get(currency, 1), amounts.step_of(currency))

    def check_payment_method(self, payment_method: str | None) -> None:
        if not _PAYMENT_METHOD.fullmatch(payment_method or "") and not is_saved_id(payment_method):
            raise invalid_request(
                "Stripe needs `payment_method`: the ctoken_… or pm_… that Stripe.js gives you, "
                "or a saved method's id."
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

    async def list_page(self, listing: Listing, query: ListQuery) -> ListedPage:
        return await listings.list_page(self._account, self._transport, listing, query)

    async def list_charge(self, charge_id: str) -> ListedPage:
        return await listings.list_charge(self._account, self._transport, charge_id)

    def settlement_lines(
        self, start: Instant | None, end: Instant
    ) -> AsyncIterator[SettlementLine]:
        return settlement.settlement_lines(self._transport, start, end)

    async def balances(self) -> list[Money]:
        return await settlement.balances(self._transport)

    async def close(self) -> None:
        await self._transport.close()

    async def _send(self, request: Request, amount: int) -> Answer:
        match request.kind:
            case OperationKind.CREATE:
                params = parameters.for_intent(request, amount, self._account)
                return await self._post_intent("payment_intents", request.key, params)
            case OperationKind.CHARGE:
                params = parameters.for_confirm(request)
                return await self._act_on_intent(request, "confirm", params)
            case OperationKind.CONFIRM:
                # Stripe goes on by itself after 3-D Secure, so there is only the result to read.
                return _done(await read_intent(self._transport, request.charge_id, urgent=True))
            case OperationKind.CAPTURE:
                params = parameters.for_capture(request, amount)
                return await self._act_on_intent(request, "capture", params)
            case OperationKind.CANCEL:
                return await self._act_on_intent(request, "cancel", {})
            case OperationKind.REFUND:
                return await self._refund(request, amount)
            case _:
                assert_never(request.kind)

    async def _act_on_intent(self, request: Request, verb: str, params: dict[str, Any]) -> Answer:
        path = f"{path_of('payment_intents', request.charge_id)}/{verb}"
        try:
            return await self._post_intent(path, request.key, params | {"expand": WITH_FEE})
        except stripe.StripeError as error:
            if meaning_of(error) is not Meaning.ASK_INTENT:
                raise
            return await self._explain_refusal(request, error)

    async def _post_intent(self, path: str, key: str, params: dict[str, Any]) -> Answer:
        intent, replayed = await self._transport.post(path, Intent, key, params)
        return await self._current_intent(intent.id) if replayed else _done(intent)

    async def _explain_refusal(self, request: Request, error: stripe.StripeError) -> Answer:
        intent = _declined_intent(error)
        answer = _done(intent) if intent else await self._current_intent(request.charge_id)
        match answer:
            case Done((ChargeSeen(status=status),)) if status is _STATUS_BEFORE.get(request.kind):
                return answer_to(error, request)
        return answer

    async def _refund(self, request: Request, amount: int) -> Answer:
        assert request.charge_id, "only a captured charge is refunded"
        params = parameters.for_refund(request, amount, self._account)
        refund, replayed = await self._transport.post("refunds", Refund, request.key, params)
        if replayed:
            try:
                path = path_of("refunds", refund.id)
                refund = await self._transport.get(path, Refund, urgent=True)
            except Exception as error:
                return _unread(error)
        return Done((observations.of_refund(refund, request.charge_id),))

    async def _current_intent(self, intent_id: str | None) -> Answer:
        try:
            return _done(await read_intent(self._transport, intent_id, urgent=True))
        except Exception as error:
            return _unread(error)


def _done(intent: Intent) -> Done:
    return Done((observations.of_intent(intent),))


def _unread(error: Exception) -> Unknown:
    """Always Unknown: whatever stopped the read, the call before it may have taken effect."""
    return Unknown(f"its result could not be read: {describe(error)}")


def _declined_intent(error: stripe.StripeError) -> Intent | None:
    """A fresh decline carries the intent, with a reason that any later update would erase."""
    if not isinstance(error, stripe.CardError) or is_replay(error.headers):
        return None
    body: Any = error.json_body
    return msgspec.convert(body["error"].get("payment_intent"), Intent | None)
