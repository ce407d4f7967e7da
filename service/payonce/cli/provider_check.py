"""What `payonce provider check` does, through a merchant's adapter and without its database.

The journey sends one test charge and one partial refund, each twice, and then runs a checkout on a
scratch database. A check is an `error` if what it observed is wrong, and `unsupported` if it could
observe nothing.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from tempfile import TemporaryDirectory
from typing import TypeVar

from payonce.clock import Clock, random_ids
from payonce.db.opening import parse_url
from payonce.errors import Problem
from payonce.features import new_kernel
from payonce.kernel.execute import CommandContext
from payonce.kernel.merchants import Merchants
from payonce.providers.port import Check, IncompleteListing, Inspectable, Limited, Provider, Result
from payonce.settings import Settings
from payonce.storage import open_store
from payonce_model.core.calls import (
    Answer,
    CaptureMode,
    ChargeSeen,
    ChargeStatus,
    Done,
    OperationKind,
    Received,
    RefundSeen,
    Request,
)
from payonce_model.core.draft import Draft
from payonce_model.core.money import Money
from payonce_model.core.pools import Balance
from payonce_model.core.time import SECOND, Duration
from payonce_model.lifecycles.order import PAID
from payonce_model.lifecycles.refund import FAILED, PENDING, SUCCEEDED
from payonce_model.orders import checkout, pricing, products
from payonce_model.orders.records import Order, Units

Seen = TypeVar("Seen", ChargeSeen, RefundSeen)

CHARGED, REFUNDED = Money(1000, "USD"), Money(300, "USD")
NAME, PRICE = "provider-check", Money(500, "USD")
STOCKED, BOUGHT = 5, 2
NO_CHARGE = "not run, since the charge did not succeed"


async def check_provider(
    settings: Settings,
    merchant_id: str,
    provider: Provider,
    clock: Clock,
    *,
    journey: bool,
    payment_method: str | None = None,
) -> list[Check]:
    if not isinstance(provider, Inspectable):
        return [Check("inspect", Result.UNSUPPORTED, "the adapter offers nothing to inspect")]
    checks = await provider.inspect()
    if not journey:
        return checks
    # The provider may be in live mode whatever the key says.
    if any(check.name in ("credentials", "mode") and not passed(check) for check in checks):
        reason = "not run, since the credentials and the mode must pass first"
        return [*checks, Check("journey", Result.UNSUPPORTED, reason)]
    method = payment_method or provider.test_payment_method
    if isinstance(provider, Limited):
        try:
            provider.check_payment_method(method)
        except Problem as problem:
            reason = f"not run, since it needs --payment-method. {problem.detail}"
            return [*checks, Check("journey", Result.UNSUPPORTED, reason)]
    timeout = settings.merchant(merchant_id).call_timeout
    checks += await _Journey(provider, provider, method, timeout, clock).run()
    if not any(check.name == "charge" and passed(check) for check in checks):
        return [*checks, Check("stock", Result.UNSUPPORTED, NO_CHARGE)]
    if not provider.traits.can_look_up:
        return checks  # only a webhook would finish the checkout, and none comes here
    return [*checks, await _check_stock(settings, merchant_id, provider, method, clock)]


def passed(check: Check) -> bool:
    return check.result is Result.PASSED


class _Inconsistent(Exception):
    pass


class _Unobserved(Exception):
    pass


class _Journey:
    def __init__(
        self,
        provider: Provider,
        books: Inspectable,
        method: str | None,
        timeout: Duration,
        clock: Clock,
    ) -> None:
        self._provider = provider
        self._books = books
        self._method = method
        self._timeout = timeout
        self._started_at = clock()
        self._payment_id, self._refund_id = map(random_ids(clock), ("pay", "ref"))
        self._charge: ChargeSeen | None = None

    async def run(self) -> list[Check]:
        steps: dict[str, Callable[[], Awaitable[str]]] = {
            "count_before": partial(self._count, 0),
            "charge": self._first_charge,
            "repeat_charge": self._repeat_charge,
            "count_after": partial(self._count, 1),
            "refund": self._refund_twice,
            "equation": self._equation,
        }
        if not self._provider.traits.is_listed:
            del steps["count_before"], steps["count_after"]
        if not self._provider.traits.can_look_up:
            del steps["equation"]
        return [await _checked(name, step()) for name, step in steps.items()]

    async def _count(self, expected: int) -> str:
        if expected:
            self._paid()
        count = await self._books.count_charges(self._payment_id, self._started_at)
        finding = f"charges for {self._payment_id} at the provider: {count}"
        _require(count == expected, f"{finding}, and there should be {expected}")
        return finding

    async def _first_charge(self) -> str:
        seen = await self._send_charge()
        _require(self._has_the_amount(seen), f"we asked for {CHARGED}, and {seen}")
        self._charge = seen
        return str(seen)

    async def _repeat_charge(self) -> str:
        first, again = self._paid(), await self._send_charge()
        is_same = again.charge_id == first.charge_id and self._has_the_amount(again)
        _require(is_same, f"at first {first}; under the same key, {again}")
        return "the same key gave the same charge, in the same state"

    async def _refund_twice(self) -> str:
        request = replace(
            self._request(OperationKind.REFUND, self._paid().charge_id),
            amount=REFUNDED.amount,
            refund_id=self._refund_id,
        )
        first = await self._send(request, RefundSeen)
        is_made = first.status is not FAILED and Money(first.amount, first.currency) == REFUNDED
        _require(is_made, f"we asked for {REFUNDED}, and {first}")
        again = await self._send(request, RefundSeen)
        _require(again.subject == first.subject, f"at first {first}; under the same key, {again}")
        return f"{first}, and the same key gave the same refund"

    async def _equation(self) -> str:
        look_up = self._provider.look_up(self._payment_id, (self._paid().subject,))
        answer = await self._within_timeout(look_up)
        if not isinstance(answer, Done):
            raise _Unobserved(f"the look-up failed: {answer.reason}")
        charges = [seen for seen in answer.observations if isinstance(seen, ChargeSeen)]
        refunds = [seen for seen in answer.observations if isinstance(seen, RefundSeen)]
        if any(refund.status is PENDING for refund in refunds):
            raise _Unobserved("the refund is still pending")
        captured = sum(charge.amount_captured or 0 for charge in charges)
        refunded = sum(refund.amount for refund in refunds if refund.status is SUCCEEDED)
        on_charge = sum(charge.amount_refunded for charge in charges)
        wrong = f"the provider lists refunds of {refunded}, but its charge shows {on_charge}"
        _require(on_charge == refunded, f"{wrong} minor units refunded")
        net = captured - refunded
        terms = (Money(amount, CHARGED.currency) for amount in (captured, refunded, net))
        equation = "captured {} - refunded {} = net {}".format(*terms)
        expected = (CHARGED.amount, REFUNDED.amount, CHARGED.amount - REFUNDED.amount)
        wrong = f"we charged {CHARGED} and refunded {REFUNDED}, but the provider has {equation}"
        _require((captured, refunded, net) == expected, wrong)
        return equation

    def _paid(self) -> ChargeSeen:
        if self._charge is None:
            raise _Unobserved(NO_CHARGE)
        return self._charge

    async def _send_charge(self) -> ChargeSeen:
        charge_id = None
        if self._provider.traits.two_step:
            created = await self._send(self._request(OperationKind.CREATE), ChargeSeen)
            charge_id = created.charge_id
        charge = self._request(OperationKind.CHARGE, charge_id)
        if self._provider.traits.has_fence:
            return await self._send(charge, ChargeSeen)
        seen = await self._send(replace(charge, capture=CaptureMode.MANUAL), ChargeSeen)
        if seen.status is not ChargeStatus.AUTHORIZED:
            return seen
        capture = self._request(OperationKind.CAPTURE, seen.charge_id)
        if self._provider.traits.can_look_up:
            return await self._send(capture, ChargeSeen)
        answer = await self._within_timeout(self._provider.send(capture))
        _require(isinstance(answer, Received), f"{seen}, and its capture was not received")
        return seen

    def _has_the_amount(self, seen: ChargeSeen) -> bool:
        """Where only a webhook tells of a capture, the hold is all that can be observed."""
        if seen.status is ChargeStatus.AUTHORIZED and not self._provider.traits.can_look_up:
            return Money(seen.amount, seen.currency) == CHARGED
        return seen.is_captured and Money(seen.amount_captured or 0, seen.currency) == CHARGED

    def _request(self, kind: OperationKind, charge_id: str | None = None) -> Request:
        return Request(
            kind,
            f"{self._payment_id}:{kind}",
            self._payment_id,
            CHARGED.amount,
            CHARGED.currency,
            charge_id,
            payment_method=self._method,
        )

    async def _send(self, request: Request, kind: type[Seen]) -> Seen:
        answer = await self._within_timeout(self._provider.send(request))
        if isinstance(answer, Received):
            raise _Unobserved(f"the {request.kind} was received, and a webhook gives its outcome")
        if not isinstance(answer, Done):
            raise _Inconsistent(f"the {request.kind} did not go through: {answer.reason}")
        seen = answer.observations[0]
        if not isinstance(seen, kind):
            raise _Inconsistent(f"the answer to the {request.kind} is that {seen}")
        return seen

    async def _within_timeout(self, call: Awaitable[Answer]) -> Answer:
        try:
            return await asyncio.wait_for(call, self._timeout / SECOND)
        except Exception as error:
            # Only the type is shown: an exception's text may quote a secret.
            raise _Unobserved(f"there was no answer: {type(error).__name__}") from None


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise _Inconsistent(otherwise)


async def _checked(name: str, finding: Awaitable[str]) -> Check:
    try:
        return Check(name, Result.PASSED, await finding)
    except _Inconsistent as error:
        return Check(name, Result.ERROR, str(error))
    except (_Unobserved, IncompleteListing) as cause:
        return Check(name, Result.UNSUPPORTED, str(cause))


async def _check_stock(
    settings: Settings, merchant_id: str, provider: Provider, method: str | None, clock: Clock
) -> Check:
    with TemporaryDirectory() as folder:
        scratch = replace(settings, database_url=parse_url(f"sqlite:///{folder}/shop.db"))
        async with open_store(scratch) as database:
            kernel = new_kernel(database, settings, clock)
            merchants = Merchants(settings, kernel.database, clock, lambda *_: provider)
            context = CommandContext(await merchants.get(merchant_id), NAME)
            ids = (kernel.new_id(prefix) for prefix in ("ord", "appr", "pay"))
            command = checkout.Checkout(next(ids), next(ids), next(ids), payment_method=method)
            product = await kernel.execute(context, lambda draft: _prepare(draft, command))
            before = await kernel.find(merchant_id, Balance, product.id)
            await kernel.execute(context, lambda draft: checkout.check_out(draft, command))
            after = await kernel.find(merchant_id, Balance, product.id)
            order = await kernel.load(merchant_id, Order, command.order_id)
    return _compare_stock(order, before or Balance(), after or Balance())


def _prepare(draft: Draft, command: checkout.Checkout) -> products.Product:
    product = products.create(
        draft, sku=NAME, price=PRICE.amount, currency=PRICE.currency, stock=STOCKED, cost=None
    )
    order = pricing.create(draft, command.order_id, NAME, [Units(NAME, BOUGHT)], None)
    pricing.approve(draft, order.id, command.approval_id, NAME, order.revision, order.total)
    return product


def _compare_stock(order: Order, before: Balance, after: Balance) -> Check:
    card = order.card
    assert card, "no wallet was named"
    is_paid = order.state is PAID
    sold, held = BOUGHT if is_paid else 0, BOUGHT if card.is_open else 0
    expected = Balance(STOCKED - sold - held, held, sold)
    finding = (
        f"{before.available} in stock before a checkout of {BOUGHT}; after it, {_in_words(after)}"
    )
    if (before, after) != (Balance(STOCKED), expected):
        return Check("stock", Result.ERROR, f"{finding}, and there should be {_in_words(expected)}")
    if not is_paid:
        cause = f" ({card.failure_reason})" if card.failure_reason else ""
        unseen = f"no sale was seen, since {card.payment_id} is {card.state}{cause}"
        return Check("stock", Result.UNSUPPORTED, f"{unseen}: {finding}")
    return Check("stock", Result.PASSED, finding)


def _in_words(stock: Balance) -> str:
    return f"{stock.available} available, {stock.held} held and {stock.spent} sold"
