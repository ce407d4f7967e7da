"""PayPal as one of a merchant's accounts.

A charge is an order with the intent AUTHORIZE. With a saved wallet, creating it holds the money.
Otherwise the payer approves it at PayPal, and `confirm` holds the money. No call ends an order, so
a request may arrive after we have given up, but all that it can do is hold. Only `capture` takes
money, and `cancel` voids a hold.

When PayPal refuses a call on an order, an earlier call may be the cause. So the order is read, and
the refusal is the answer only if the order has not moved on.
"""

import re
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar, assert_never

import msgspec

from payonce.codec import decode
from payonce.errors import invalid_request
from payonce.providers.paypal import (
    amounts,
    inspection,
    listings,
    observations,
    settlement,
    tags,
    webhooks,
)
from payonce.providers.paypal.account import Account
from payonce.providers.paypal.amounts import Amount
from payonce.providers.paypal.classification import (
    DUPLICATE,
    Inconsistent,
    answer_to,
    describe,
    is_refusal,
)
from payonce.providers.paypal.objects import Named, Order, Transaction
from payonce.providers.paypal.observations import STANDING, UNPAID, read_order
from payonce.providers.paypal.transport import (
    AUTHORIZATIONS,
    CAPTURES,
    ORDERS,
    REFUNDS,
    NotSent,
    PayPalError,
    Transport,
    is_missing,
    path_of,
)
from payonce.providers.paypal.vault import NO_RETURN_URL, USAGE, WALLET, PayPalVault, experience
from payonce.providers.port import (
    Check,
    IncompleteListing,
    ListedPage,
    Listing,
    ListQuery,
    SettlementLine,
    UnfitAmount,
    WebhookEvent,
)
from payonce_model.core.amount_limits import AmountLimits
from payonce_model.core.calls import (
    Answer,
    ChargeSeen,
    ChargeStatus,
    Done,
    NotProcessed,
    OperationKind,
    Received,
    Report,
    Request,
    Unknown,
    Unrecognized,
)
from payonce_model.core.money import Money
from payonce_model.core.policy import Traits
from payonce_model.core.time import HOUR, Duration, Instant
from payonce_model.payments.methods import is_saved_id

T = TypeVar("T")

_VAULT_ID = re.compile(r"[0-9A-Za-z_-]{1,255}")


def _can_hold(payment_method: str | None) -> bool:
    """A wallet always can, and no other method is offered."""
    return True


class PayPalProvider(PayPalVault):
    traits = Traits(
        key_lifetime=6 * HOUR,
        decline_is_final=True,
        two_step=False,
        has_fence=False,
        can_hold=_can_hold,
        is_listed=False,
    )
    # A payer must approve each payment, unless they have saved their wallet.
    test_payment_method: str | None = None

    def __init__(self, account: Account, timeout: Duration) -> None:
        self._merchant_id = account.merchant_id
        self._transport = Transport(account, timeout)
        self._verifier = webhooks.Verifier(self._transport)

    async def send(self, request: Request) -> Answer:
        try:
            amount = amounts.to_paypal(Money(request.amount, request.currency))
        except UnfitAmount as error:
            return NotProcessed(str(error), rejection="amount_not_supported")
        try:
            return await self._send(request, amount)
        except Exception as error:
            is_charge = request.kind in (OperationKind.CHARGE, OperationKind.CONFIRM)
            return answer_to(error, is_charge=is_charge)

    async def look_up(self, payment_id: str, charge_ids: tuple[str, ...]) -> Answer:
        """An order that is not found may have expired unpaid, or be too old, or be another's."""
        found: list[Report] = []
        try:
            for order_id in charge_ids:
                if order := await self._transport.find(path_of(ORDERS, order_id), Order):
                    found += await observations.history(self._transport, order)
        except Exception as error:
            answer = answer_to(error)
            return replace(answer, rejection=None) if isinstance(answer, NotProcessed) else answer
        if charge_ids and not found:
            # An empty listing could write off a capture or a refund that was in fact made.
            return Unknown("PayPal has no such order")
        return Done(tuple(found))

    async def read_webhook(
        self, body: bytes, headers: Mapping[str, str], now: Instant
    ) -> WebhookEvent:
        await self._verifier.verify(body, headers, now)
        return await self.read_event(body)

    async def read_event(self, body: bytes) -> WebhookEvent:
        return await webhooks.read_event(body, self._transport)

    def check_amount(self, kind: OperationKind, money: Money) -> None:
        try:
            amounts.to_paypal(money)
        except UnfitAmount as error:
            raise invalid_request(str(error)) from None

    def amount_limits(self, currency: str) -> AmountLimits:
        step = amounts.step_of(currency)
        return AmountLimits(step, step)

    def check_payment_method(self, payment_method: str | None) -> None:
        if not _VAULT_ID.fullmatch(payment_method or "") and not is_saved_id(payment_method):
            raise invalid_request(
                f"PayPal needs `payment_method`: `{WALLET}` with a `return_url`, for the customer "
                "to approve, or a saved method's id, or the id of a token in PayPal's vault."
            )

    def needs_return_url(self, payment_method: str | None) -> bool:
        return payment_method == WALLET

    def check_customer(self, provider_customer_id: str | None) -> None:
        """A token in the vault is charged without its customer."""

    async def account_id(self) -> str | None:
        with suppress(Exception):
            return (await self._transport.get(settlement.BALANCES, settlement.Balances)).account_id
        return None

    async def has_charge(self, charge_id: str) -> bool | None:
        """Never False, since an order that nobody approved is not found either."""
        with suppress(Exception):
            return bool(await read_order(self._transport, charge_id))
        return None

    async def inspect(self) -> list[Check]:
        return await inspection.inspect(self._transport)

    async def count_charges(self, payment_id: str, since: Instant) -> int:
        raise IncompleteListing("PayPal lists a payment's captures only hours later")

    async def list_page(self, listing: Listing, query: ListQuery) -> ListedPage:
        return await listings.list_page(self._transport, listing, query)

    async def list_charge(self, charge_id: str) -> ListedPage:
        return await listings.list_charge(self._transport, charge_id)

    def settlement_lines(
        self, start: Instant | None, end: Instant
    ) -> AsyncIterator[SettlementLine]:
        return settlement.settlement_lines(self._transport, start, end)

    async def listed_until(self) -> Instant:
        return await settlement.listed_until(self._transport)

    async def balances(self) -> list[Money]:
        return await settlement.balances(self._transport)

    async def close(self) -> None:
        await self._transport.close()

    async def _send(self, request: Request, amount: Amount) -> Answer:
        match request.kind:
            case OperationKind.CREATE | OperationKind.CHARGE:
                return await self._create(request, amount)
            case OperationKind.CONFIRM:
                return await self._authorize(request)
            case OperationKind.CAPTURE:
                return await self._capture(request, amount)
            case OperationKind.CANCEL:
                return await self._void(request)
            case OperationKind.REFUND:
                return await self._refund(request, amount)
            case _:
                assert_never(request.kind)

    async def _create(self, request: Request, amount: Amount) -> Answer:
        if self.needs_return_url(request.payment_method) and not request.return_url:
            return NotProcessed(
                "PayPal must have somewhere to send the payer back to", NO_RETURN_URL
            )
        unit = {"amount": amount, **tags.for_order(request, self._merchant_id)}
        body = {
            "intent": "AUTHORIZE",
            "purchase_units": [unit],
            "payment_source": {"paypal": _wallet(request)},
        }
        try:
            answer = await self._transport.post(ORDERS, request.key, body)
        except PayPalError as error:
            # No order was made, so there is nothing to report but what was asked.
            asked = request.amount, request.currency
            seen = ChargeSeen(request.payment_id, None, ChargeStatus.DECLINED, *asked)
            return _refused(error, seen)
        return self._done(await self._whole(answer, ORDERS, Order))

    async def _authorize(self, request: Request) -> Answer:
        path = path_of(ORDERS, request.charge_id, "authorize")
        try:
            answer = await self._transport.post(path, request.key, {})
        except PayPalError as error:
            if not is_refusal(error) or is_missing(error):
                raise
            seen = await self._read_after(request.charge_id)
            if not isinstance(seen, ChargeSeen) or not seen.is_approved:
                return Done((seen,))
            if error.issue in ("ORDER_ALREADY_AUTHORIZED", "ORDER_NOT_APPROVED"):
                return Unknown("the order does not show what PayPal says of it")
            ended = replace(seen, status=ChargeStatus.DECLINED, is_approved=False)
            return _refused(error, ended)
        return self._done(await self._whole(answer, ORDERS, Order))

    async def _capture(self, request: Request, amount: Amount) -> Answer:
        order = await self._read_before(request.charge_id)
        holds = [each for each in order.payments.authorizations if each.status == "CREATED"]
        if holds and all(each.status in UNPAID for each in order.payments.captures):
            path = path_of(AUTHORIZATIONS, holds[-1].id, "capture")
            # Without `final_capture`, the same hold could be captured again.
            body = {"amount": amount, "final_capture": True}
            try:
                answer = await self._transport.post(path, request.key, body)
            except PayPalError as error:
                return await self._explain(error, order, "AUTHORIZATION_ALREADY_CAPTURED")
            capture = await self._whole(answer, CAPTURES, Transaction)
            order.payments.captures = [*order.payments.captures, capture]
        is_pending = any(each.status == "PENDING" for each in order.payments.captures)
        is_paid = bool(observations.paid_captures(order))
        return Received() if is_pending and not is_paid else self._done(order)

    async def _void(self, request: Request) -> Answer:
        order = await self._read_before(request.charge_id)
        captures = order.payments.captures
        if any(each.status not in UNPAID for each in captures):
            return self._done(order)
        for hold in order.payments.authorizations:
            if hold.status in STANDING:
                path = path_of(AUTHORIZATIONS, hold.id, "void")
                try:
                    await self._transport.post(path, f"{request.key}:{hold.id}")
                except PayPalError as error:
                    return await self._explain(error, order, "PREVIOUSLY_CAPTURED")
            # A final capture that failed has used its hold up.
            if hold.status in STANDING or (hold.status == "CAPTURED" and captures):
                hold.status = "VOIDED"
        return self._done(order)

    async def _explain(self, error: PayPalError, before: Order, if_captured: str) -> Answer:
        """For a capture or a void that did not go through."""
        if not is_refusal(error):
            raise error
        seen = await self._read_after(before.id)
        if not isinstance(seen, ChargeSeen) or seen.status is not ChargeStatus.AUTHORIZED:
            return Done((seen,))
        if error.issue == if_captured:
            return Unknown("the hold is captured, and its order does not show it yet")
        if error.issue == "AUTHORIZATION_EXPIRED":
            lapsed = "authorization_expired"
            return Done((replace(seen, status=ChargeStatus.CANCELED, failure_reason=lapsed),))
        raise error

    async def _refund(self, request: Request, amount: Amount) -> Answer:
        assert request.charge_id, "only a captured charge is refunded"
        capture_id = request.settlement_id
        if capture_id is None:
            captures = observations.paid_captures(await self._read_before(request.charge_id))
            if not captures:
                return NotProcessed("the order shows no capture to refund")
            capture_id = captures[0].id
        # With no amount, PayPal would refund all that is left.
        body = {"amount": amount, **tags.for_refund(request)}
        answer = await self._transport.post(
            path_of(CAPTURES, capture_id, "refund"), request.key, body
        )
        # It is the answer to our own key, so it is ours even if it does not repeat our id.
        refund = await self._whole(answer, REFUNDS, Transaction)
        refund.invoice_id = request.refund_id
        return Done((observations.of_refund(refund, request.charge_id, request.payment_id),))

    async def _whole(self, answer: bytes, collection: str, kind: type[T]) -> T:
        """`Prefer` is only a wish, and all that an answer must have is an id and a status."""
        with suppress(msgspec.ValidationError):
            return decode(answer, kind)
        try:
            return await self._transport.get(path_of(collection, decode(answer, Named).id), kind)
        except Exception as error:
            # The call itself has had its effect, so this must not pass for its refusal.
            raise Inconsistent(f"what was made could not be read: {describe(error)}") from None

    async def _read_before(self, order_id: str | None) -> Order:
        try:
            return await read_order(self._transport, order_id)
        except Exception as error:
            raise NotSent(error.cause if isinstance(error, NotSent) else error) from None

    async def _read_after(self, order_id: str | None) -> Report:
        try:
            order = await read_order(self._transport, order_id)
        except Exception as error:
            # Whatever stopped the read, it says nothing of the calls before it.
            raise Inconsistent(f"the order could not be read: {describe(error)}") from None
        return observations.of_order(order, self._merchant_id)

    def _done(self, order: Order) -> Done:
        return Done((observations.of_order(order, self._merchant_id),))


def _wallet(request: Request) -> dict[str, Any]:
    if request.payment_method != WALLET:
        return {"vault_id": request.payment_method}
    saving = {
        "customer": {"merchant_customer_id": request.provider_customer_id},
        "vault": USAGE | {"store_in_vault": "ON_SUCCESS"},
    }
    return {
        "experience_context": experience(request.return_url) | {"user_action": "PAY_NOW"},
        "attributes": saving if request.save_method else None,
    }


def _refused(error: PayPalError, declined: ChargeSeen) -> Answer:
    """For a call that would have held money."""
    if is_refusal(error) and error.issue == DUPLICATE:
        subject = declined.payment_id or declined.subject
        saying = f"another order has paid under the invoice id {subject}"
        charge_id = declined.charge_id or subject
        return Done((Unrecognized(declined.payment_id, charge_id, subject, saying),))
    answer = answer_to(error, is_charge=True)
    if isinstance(answer, NotProcessed) and answer.rejection and not answer.is_account_fault:
        return Done((replace(declined, failure_reason=answer.rejection),))
    return answer
