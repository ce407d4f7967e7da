"""Each of the model's operations as a request to Stripe."""

from typing import Any, assert_never

import msgspec
import stripe

from payonce.providers.stripe import observations
from payonce.providers.stripe.account import Account
from payonce.providers.stripe.amounts import UnfitAmount, to_stripe
from payonce.providers.stripe.classification import Verdict, answer_to, describe, verdict_on
from payonce.providers.stripe.metadata import description_for, metadata_for
from payonce.providers.stripe.objects import REFUND_ID, Intent, Refund
from payonce.providers.stripe.observations import WITH_FEE, path_of, read_intent
from payonce.providers.stripe.transport import Transport, is_replay
from payonce_model.core.calls import (
    Answer,
    ChargeSeen,
    ChargeStatus,
    Done,
    NotProcessed,
    OperationKind,
    Request,
    Unknown,
)
from payonce_model.core.money import Money

# A refusal that leaves the intent here was the outcome, and the intent has no more to tell.
_UNMOVED = {
    OperationKind.CHARGE: ChargeStatus.CREATED,
    OperationKind.CAPTURE: ChargeStatus.AUTHORIZED,
}


class Sender:
    def __init__(self, transport: Transport, account: Account) -> None:
        self._transport = transport
        self._account = account

    async def send(self, request: Request) -> Answer:
        try:
            amount = to_stripe(Money(request.amount, request.currency))
        except UnfitAmount as error:
            return NotProcessed(str(error), rejection="amount_not_supported")
        try:
            return await self._send(request, amount)
        except Exception as error:
            return answer_to(error, request)

    async def _send(self, request: Request, amount: int) -> Answer:
        match request.kind:
            case OperationKind.CREATE:
                return await self._create(request, amount)
            case OperationKind.CHARGE:
                return_to = {"return_url": request.return_url} if request.return_url else {}
                absent = {"off_session": True} if request.off_session else {}
                return await self._move_intent(request, "confirm", return_to | absent)
            case OperationKind.CONFIRM:
                # Stripe goes on by itself after 3-D Secure, so there is only the result to read.
                return _done(await read_intent(self._transport, request.charge_id, urgent=True))
            case OperationKind.CAPTURE:
                return await self._move_intent(request, "capture", {"amount_to_capture": amount})
            case OperationKind.CANCEL:
                return await self._move_intent(request, "cancel", {})
            case OperationKind.REFUND:
                return await self._refund(request, amount)
            case _:
                assert_never(request.kind)

    async def _create(self, request: Request, amount: int) -> Answer:
        # For a customer who is present, Stripe needs a return URL unless redirects are ruled out.
        # Off session it needs none, and ruling them out would exclude saved methods such as PayPal.
        redirects = "always" if request.return_url or request.off_session else "never"
        params = {
            "amount": amount,
            "currency": request.currency.lower(),
            "payment_method": request.payment_method,
            "customer": request.provider_customer_id,
            "capture_method": request.capture.value,
            "automatic_payment_methods": {"enabled": True, "allow_redirects": redirects},
            "description": description_for(request, self._account),
            "metadata": metadata_for(request, self._account),
        }
        intent, replayed = await self._transport.post(
            "payment_intents", Intent, request.key, params
        )
        return await self._current_intent(intent.id) if replayed else _done(intent)

    async def _move_intent(self, request: Request, verb: str, params: dict[str, Any]) -> Answer:
        path = f"{path_of('payment_intents', request.charge_id)}/{verb}"
        try:
            intent, replayed = await self._transport.post(
                path, Intent, request.key, params | {"expand": WITH_FEE}
            )
        except stripe.StripeError as error:
            if verdict_on(error) is not Verdict.ASK_INTENT:
                raise
            return await self._explain_refusal(request, error)
        return await self._current_intent(intent.id) if replayed else _done(intent)

    async def _explain_refusal(self, request: Request, error: stripe.StripeError) -> Answer:
        intent = _declined_intent(error)
        answer = _done(intent) if intent else await self._current_intent(request.charge_id)
        match answer:
            case Done((ChargeSeen(status=status),)) if status is _UNMOVED.get(request.kind):
                return answer_to(error, request)
        return answer

    async def _refund(self, request: Request, amount: int) -> Answer:
        assert request.charge_id, "only a captured charge is refunded"
        params = {
            "payment_intent": request.charge_id,
            "amount": amount,
            "metadata": metadata_for(request, self._account) | {REFUND_ID: request.refund_id},
        }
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
    """A read that was not processed says nothing of the request that came before it."""
    return Unknown(f"its result could not be read: {describe(error)}")


def _declined_intent(error: stripe.StripeError) -> Intent | None:
    """A fresh decline carries the intent, with a reason that any later update would erase."""
    if not isinstance(error, stripe.CardError) or is_replay(error.headers):
        return None
    body: Any = error.json_body
    return msgspec.convert(body["error"].get("payment_intent"), Intent | None)
