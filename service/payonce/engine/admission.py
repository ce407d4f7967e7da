"""Refusing quickly what should not be started: too much at once, or too much from one merchant."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import TypeVar

from payonce.engine.loop import Engine
from payonce.engine.merchants import Merchant
from payonce.errors import Problem
from payonce.store.rate_limits import spend_requests
from payonce_model.instants import SECOND

T = TypeVar("T")

# For each process. It leaves room for a slow provider, and keeps every queue behind it bounded.
MAX_IN_FLIGHT = 768
# The limit is counted in the database, so that it holds across workers, a share at a time.
SHARES_A_SECOND = 20


@dataclass(slots=True)
class _Allowance:
    second: int = 0
    left: int = 0
    is_spent: bool = False
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Admission:
    def __init__(self) -> None:
        self._in_flight = 0
        self._allowances: defaultdict[str, _Allowance] = defaultdict(_Allowance)

    def __enter__(self) -> None:
        if self._in_flight >= MAX_IN_FLIGHT:
            raise _overloaded()
        self._in_flight += 1

    def __exit__(self, *_: object) -> None:
        self._in_flight -= 1

    async def aside(self, arriving: Awaitable[T]) -> T:
        """Gives up a request's place while its body arrives, or idle sockets could hold all."""
        self._in_flight -= 1
        try:
            arrived = await arriving
        finally:
            self._in_flight += 1
        if self._in_flight > MAX_IN_FLIGHT:
            raise _overloaded()
        return arrived

    async def spend(self, engine: Engine, merchant: Merchant) -> None:
        limit, allowance = merchant.rate_limit, self._allowances[merchant.id]
        async with allowance.lock:
            second = engine.clock() // SECOND
            if second != allowance.second:
                allowance.second, allowance.left, allowance.is_spent = second, 0, False
            if not allowance.left and not allowance.is_spent:
                share = max(1, limit // SHARES_A_SECOND)
                spent = await spend_requests(engine.database, merchant.id, second, share)
                allowance.left = max(0, min(share, limit - spent + share))
                allowance.is_spent = spent >= limit
            if not allowance.left:
                detail = f"This merchant's limit is {limit} requests a second. Nothing was done."
                raise Problem(429, "rate_limited", detail)
            allowance.left -= 1


def _overloaded() -> Problem:
    detail = "Too many requests are running. Nothing was done; send it again shortly."
    return Problem(503, "overloaded", detail)
