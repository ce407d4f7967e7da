"""One test payment and one partial refund, each sent twice and judged by what it did."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from payonce.clock import NewId
from payonce.providers.port import Check, IncompleteListing, Inspectable, Provider, Result
from payonce_model.core.calls import (
    Answer,
    ChargeSeen,
    Done,
    OperationKind,
    RefundSeen,
    Report,
    Request,
)
from payonce_model.core.money import Money
from payonce_model.core.time import SECOND, Duration, Instant
from payonce_model.lifecycles.refund import FAILED, PENDING, SUCCEEDED

Seen = TypeVar("Seen", ChargeSeen, RefundSeen)

CHARGED = Money(1000, "USD")
REFUNDED = Money(300, "USD")


class _Inconsistent(Exception):
    pass


class _Unobserved(Exception):
    pass


class Journey:
    def __init__(
        self, provider: Provider, books: Inspectable, timeout: Duration, new_id: NewId, now: Instant
    ) -> None:
        self._provider = provider
        self._books = books
        self._timeout = timeout
        self._started_at = now
        self._payment_id = new_id("pay")
        self._refund_id = new_id("ref")
        self._charge: ChargeSeen | None = None

    async def run(self) -> list[Check]:
        steps: dict[str, Callable[[], Awaitable[str]]] = {
            "count_before": lambda: self._count(0),
            "charge": self._first_charge,
            "repeat_charge": self._repeat_charge,
            "count_after": lambda: self._count(1),
            "refund": self._refund_twice,
            "equation": self._equation,
        }
        return [await _judged(name, step()) for name, step in steps.items()]

    async def _count(self, expected: int) -> str:
        if expected:
            self._paid()
        count = await self._books.count_charges(self._payment_id, self._started_at)
        finding = f"charges for {self._payment_id} at the provider: {count}"
        _require(count == expected, f"{finding}, and there should be {expected}")
        return finding

    async def _first_charge(self) -> str:
        seen = await self._send_charge()
        _require(_has_taken_the_amount(seen), f"we asked for {CHARGED}, and {seen}")
        self._charge = seen
        return str(seen)

    async def _repeat_charge(self) -> str:
        first, again = self._paid(), await self._send_charge()
        is_same = again.charge_id == first.charge_id and _has_taken_the_amount(again)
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
            raise _Unobserved("not run, since the charge did not succeed")
        return self._charge

    async def _send_charge(self) -> ChargeSeen:
        charge_id = None
        if self._provider.traits.two_step:
            created = await self._send(self._request(OperationKind.CREATE), ChargeSeen)
            charge_id = created.charge_id
        return await self._send(self._request(OperationKind.CHARGE, charge_id), ChargeSeen)

    def _request(self, kind: OperationKind, charge_id: str | None = None) -> Request:
        return Request(
            kind,
            f"{self._payment_id}:{kind}",
            self._payment_id,
            CHARGED.amount,
            CHARGED.currency,
            charge_id,
            payment_method=self._books.test_payment_method,
        )

    async def _send(self, request: Request, kind: type[Seen]) -> Seen:
        answer = await self._within_timeout(self._provider.send(request))
        if not isinstance(answer, Done):
            raise _Inconsistent(f"the {request.kind} did not go through: {answer.reason}")
        seen: Report = answer.observations[0]
        if not isinstance(seen, kind):
            raise _Inconsistent(f"the answer to the {request.kind} is that {seen}")
        return seen

    async def _within_timeout(self, call: Awaitable[Answer]) -> Answer:
        try:
            return await asyncio.wait_for(call, self._timeout / SECOND)
        except Exception as error:
            # Only the type is shown: an exception's text may quote a secret.
            raise _Unobserved(f"there was no answer: {type(error).__name__}") from None


def _has_taken_the_amount(seen: ChargeSeen) -> bool:
    return seen.is_captured and Money(seen.amount_captured or 0, seen.currency) == CHARGED


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise _Inconsistent(otherwise)


async def _judged(name: str, step: Awaitable[str]) -> Check:
    try:
        return Check(name, Result.PASSED, await step)
    except _Inconsistent as finding:
        return Check(name, Result.ERROR, str(finding))
    except (_Unobserved, IncompleteListing) as cause:
        return Check(name, Result.UNSUPPORTED, str(cause))
