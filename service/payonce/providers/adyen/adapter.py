"""Adyen as one of a merchant's providers.

Nothing at Adyen can be looked up, and no cancel stops a request that is still on its way. So the
model holds a card first and captures it second, and a late request can only make a hold. A capture,
a cancel and a refund are only *received*: webhooks.py reads what came of them.

Each call is tried once, under the request's idempotency key. payments.py writes and reads the call
that pays, and api.py says whether a call that failed may have had an effect.
"""

from collections.abc import Awaitable, Mapping
from dataclasses import replace
from urllib.parse import quote

from msgspec import Struct

from payonce.codec import to_text
from payonce.errors import invalid_request
from payonce.providers.adyen import amounts, payments, webhooks
from payonce.providers.adyen.account import VERSION, Account
from payonce.providers.adyen.api import Api, Id, answer_to, describe
from payonce.providers.adyen.payments import CARD, Reference
from payonce.providers.adyen.vault import AdyenVault
from payonce.providers.port import Check, IncompleteListing, Result, UnfitAmount, WebhookEvent
from payonce_model.core.amount_limits import AmountLimits
from payonce_model.core.calls import (
    Answer,
    CaptureMode,
    ChargeSeen,
    Done,
    NotProcessed,
    OperationKind,
    Received,
    RefundReason,
    RefundSeen,
    Request,
    Unknown,
)
from payonce_model.core.money import Money
from payonce_model.core.policy import Traits
from payonce_model.core.time import DAY, Duration, Instant
from payonce_model.lifecycles.refund import PENDING
from payonce_model.payments.methods import ERASED
from payonce_model.payments.records import PROVIDER_UNAVAILABLE

_NO_LOOK_UP = "Adyen has no call that reads or lists payments"
_REFUND_REASONS = {
    RefundReason.REQUESTED_BY_CUSTOMER: "CUSTOMER REQUEST",
    RefundReason.DUPLICATE: "DUPLICATE",
    RefundReason.FRAUDULENT: "FRAUD",
    RefundReason.DEFECTIVE: "RETURN",
}
# The test platform takes these in place of encrypted fields.
_TEST_CARD = {
    "type": CARD,
    "encryptedCardNumber": "test_4111111145551142",
    "encryptedExpiryMonth": "test_03",
    "encryptedExpiryYear": "test_2030",
    "encryptedSecurityCode": "test_737",
}


class _Modification(Struct, rename="camel"):
    psp_reference: Id
    amount: amounts.Amount | None = None


class AdyenProvider(AdyenVault):
    traits = Traits(
        key_lifetime=7 * DAY,
        decline_is_final=True,
        two_step=False,
        can_look_up=False,
        has_fence=False,
        can_hold=payments.can_hold,
        is_listed=False,
    )
    test_payment_method: str | None = to_text({"paymentMethod": _TEST_CARD})

    def __init__(self, account: Account, timeout: Duration) -> None:
        super().__init__(account, Api(account, timeout))

    async def send(self, request: Request) -> Answer:
        try:
            amount = amounts.to_adyen(Money(request.amount, request.currency))
        except UnfitAmount as error:
            return NotProcessed(str(error), rejection="amount_not_supported")
        try:
            return await self._send(request, amount)
        except Exception as error:
            answer = answer_to(error)
        # A renewal counts any other failure reason as the customer's decline.
        is_ours = isinstance(answer, NotProcessed) and answer.is_account_fault and answer.rejection
        if is_ours and request.kind is OperationKind.CHARGE:
            return NotProcessed(answer.reason, PROVIDER_UNAVAILABLE, is_account_fault=True)
        return answer

    async def look_up(self, payment_id: str, charge_ids: tuple[str, ...]) -> Answer:
        return Unknown(_NO_LOOK_UP)

    async def read_webhook(
        self, body: bytes, headers: Mapping[str, str], now: Instant
    ) -> list[WebhookEvent]:
        events = []
        for item, event in webhooks.read(body, headers, self._account, now):
            seen, shopper = event.seen, item.extra("tokenization.shopperReference")
            if shopper and isinstance(seen, ChargeSeen) and seen.payment_id:
                method = await self._saved_by(seen.subject, shopper)
                event = replace(event, seen=replace(seen, method=method))
            events.append(event)
        return events

    def check_amount(self, kind: OperationKind, money: Money) -> None:
        try:
            amounts.to_adyen(money)
        except UnfitAmount as error:
            raise invalid_request(str(error)) from None

    def amount_limits(self, currency: str) -> AmountLimits:
        return AmountLimits(amounts.step_of(currency), amounts.step_of(currency))

    def check_payment_method(self, payment_method: str | None) -> None:
        text = payment_method or ""
        if not (text == ERASED or payments.read_token(text) or payments.read_browser_data(text)):
            raise invalid_request(
                "Adyen needs `payment_method`: a saved method's id, a storedPaymentMethodId, or "
                "Drop-in's `state.data` as JSON text, for an encrypted card or one of "
                f"{', '.join(payments.BANK_REDIRECTS)}."
            )

    def needs_return_url(self, payment_method: str | None) -> bool:
        return not payments.can_hold(payment_method)

    def check_customer(self, provider_customer_id: str | None) -> None:
        if len(provider_customer_id or "") < 3:
            raise invalid_request(
                "Adyen needs `provider_customer_id`: the shopperReference, of 3 characters or "
                "more, that has this method."
            )

    async def fetch_report(self, name: str) -> bytes:
        try:
            return await self._api.report(name)
        except Exception as error:
            raise IncompleteListing(describe(error)) from None

    async def account_id(self) -> str | None:
        """Every call names it, so it is the account whatever the key."""
        return self._account.merchant_account

    async def has_charge(self, charge_id: str) -> bool | None:
        return None

    async def inspect(self) -> list[Check]:
        account = self._account
        try:
            methods = await self._methods(None)
        except Exception as error:
            return [Check("credentials", Result.ERROR, describe(error))]
        accepted = f"Adyen accepts the key for {account.merchant_account}, at API {VERSION}"
        mode = f"the address is that of the {'live' if account.is_live else 'test'} platform"
        cards = Check("cards", Result.PASSED, "the merchant account takes cards")
        if not any(method.get("type") == CARD for method in methods):
            cards = Check("cards", Result.ERROR, "the merchant account takes no cards")
        return [
            Check("credentials", Result.PASSED, accepted),
            Check("mode", Result.PASSED, mode),
            cards,
            await _checked("read_tokens", self._tokens("payonce-check"), "the key can list tokens"),
        ]

    async def count_charges(self, payment_id: str, since: Instant) -> int:
        raise IncompleteListing(_NO_LOOK_UP)

    async def close(self) -> None:
        await self._api.close()

    async def _send(self, request: Request, amount: amounts.Amount) -> Answer:
        match request.kind:
            case OperationKind.CHARGE:
                return await self._charge(request, amount)
            case OperationKind.CONFIRM if request.action_result:
                result = await self._details(request.key, request.action_result)
                return Done((payments.report_of(result, request),))
            case OperationKind.CAPTURE:
                await self._modify(request, "captures", amount=amount)
                return Received()
            case OperationKind.CANCEL:
                await self._modify(request, "cancels")
                return Received()
            case OperationKind.REFUND:
                return await self._refund(request, amount)
        # A confirm with no result has nothing to send. Only a webhook can say how it ended.
        return Done(())

    async def _charge(self, request: Request, amount: amounts.Amount) -> Answer:
        if len(request.return_url or "") > payments.MAX_RETURN_URL:
            limit = f"Adyen takes a return URL of {payments.MAX_RETURN_URL} characters at most"
            return NotProcessed(limit, rejection="invalid_return_url")
        token = payments.read_token(request.payment_method or "")
        if token and not (token[1] or request.provider_customer_id):
            # Adyen would name a missing field, which passes for a fault of the whole account.
            reason = "a storedPaymentMethodId needs its shopperReference as provider_customer_id"
            return NotProcessed(reason, rejection="invalid_payment_method")
        reference = Reference(request.payment_id, request.capture is CaptureMode.AUTOMATIC)
        if (body := payments.parameters(request, amount, str(reference))) is None:
            reason = "only a card can be held, saved, or charged with no return URL"
            return NotProcessed(reason, rejection="invalid_payment_method")
        result = await self._api.post("payments", payments.Result, request.key, body)
        return Done((payments.report_of(result, request),))

    async def _refund(self, request: Request, amount: amounts.Amount) -> Answer:
        reason = request.refund_reason and _REFUND_REASONS.get(request.refund_reason, "OTHER")
        made = await self._modify(request, "refunds", amount=amount, merchantRefundReason=reason)
        assert request.charge_id
        money = amounts.from_adyen(made.amount or amount)
        ids = request.payment_id, request.charge_id, made.psp_reference, request.refund_id
        return Done((RefundSeen(*ids, PENDING, money.amount, money.currency),))

    async def _modify(self, request: Request, noun: str, **fields: object) -> _Modification:
        assert request.charge_id, "only a charge that Adyen has named is modified"
        reference = str(Reference(request.payment_id, refund_id=request.refund_id))
        path, body = (
            f"payments/{quote(request.charge_id, safe='')}/{noun}",
            fields | {"reference": reference},
        )
        return await self._api.post(path, _Modification, request.key, body)


async def _checked(name: str, call: Awaitable[object], detail: str) -> Check:
    try:
        await call
    except Exception as error:
        return Check(name, Result.ERROR, describe(error))
    return Check(name, Result.PASSED, detail)
