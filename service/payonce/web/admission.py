"""Sharing a worker, so that no merchant, provider or report can take all of it.

A running request holds a place. Heavy work also waits for its turn. A merchant's rate limit is
counted here too. Whatever is refused is refused before it has done anything.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from enum import StrEnum, auto

from sqlalchemy import bindparam, case

from payonce.db.port import Database, Statement, inserting
from payonce.db.schema import rate_windows
from payonce.errors import Problem
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant
from payonce_model.core.time import SECOND

# For each process. It leaves room for a slow provider, and keeps every queue behind it bounded.
MAX_IN_FLIGHT = 768
# A refusal waits this long for each other that is waiting, up to the second of its `Retry-After`.
REFUSAL_PAUSE_SECONDS = 0.002
# For each merchant and kind of heavy work.
MAX_QUEUED = 64
# The limit is counted in the database, so that it holds across workers, a share at a time.
SHARES_A_SECOND = 20


class Traffic(StrEnum):
    """Each has its own share, since writes and webhooks can wait on a provider that hangs."""

    ANONYMOUS = auto()  # its key or session is being looked up, so its merchant is not known
    READ = auto()
    WRITE = auto()
    WEBHOOK = auto()
    CUSTOMER = auto()  # at a payment link

    @classmethod
    def of(cls, method: str) -> "Traffic":
        return cls.READ if method == "GET" else cls.WRITE


class Heavy(StrEnum):
    """Work that grows with a merchant's books. Each kind has a queue, so quick ones pass slow."""

    REPORT = auto()
    EXPORT = auto()
    TOTALS = auto()
    RECONCILIATION = auto()


# For each process. Together they must leave payments some of PostgreSQL's pool of connections.
AT_ONCE = {Heavy.REPORT: 1, Heavy.EXPORT: 2, Heavy.TOTALS: 1, Heavy.RECONCILIATION: 2}


@dataclass(slots=True)
class _Allowance:
    second: int = 0
    left: int = 0
    spent: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass(slots=True)
class _Queue:
    length: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Admission:
    def __init__(self) -> None:
        self._in_flight = self._refusing = 0
        self._places: dict[tuple[Traffic, str], int] = {}
        self._queues: defaultdict[tuple[Heavy, str], _Queue] = defaultdict(_Queue)
        self._turns = {kind: asyncio.Semaphore(count) for kind, count in AT_ONCE.items()}
        self._allowances: defaultdict[str, _Allowance] = defaultdict(_Allowance)

    @contextmanager
    def place(self, traffic: Traffic, merchant_id: str = "") -> Iterator[None]:
        """Take it once the body has arrived, or idle sockets could hold every place.

        Whoever is alone may fill the worker. A full worker still admits those who hold less than
        an equal share, and refuses the others until it is back under its limit.
        """
        places, holder = self._places, (traffic, merchant_id)
        held = places.get(holder, 0)
        if self._in_flight >= MAX_IN_FLIGHT and held * len(places) >= MAX_IN_FLIGHT:
            raise _overloaded()
        self._in_flight += 1
        places[holder] = held + 1
        try:
            yield
        finally:
            self._in_flight -= 1
            places[holder] -= 1
            if not places[holder]:
                del places[holder]

    async def pace_refusal(self) -> None:
        """Otherwise clients that retry without a pause would leave no time for those admitted."""
        pause = min(self._refusing * REFUSAL_PAUSE_SECONDS, 1)
        self._refusing += 1
        try:
            await asyncio.sleep(pause)
        finally:
            self._refusing -= 1

    @asynccontextmanager
    async def turn(self, kind: Heavy, merchant_id: str) -> AsyncIterator[None]:
        """Only the first of each merchant's queue competes for a turn, so merchants alternate."""
        queue = self._queues[kind, merchant_id]
        if queue.length >= MAX_QUEUED:
            raise _overloaded()
        queue.length += 1
        try:
            async with queue.lock, self._turns[kind]:
                yield
        finally:
            queue.length -= 1

    async def spend(self, kernel: Kernel, merchant: Merchant) -> None:
        limit, allowance = merchant.rate_limit, self._allowances[merchant.id]
        async with allowance.lock:
            second = kernel.clock() // SECOND
            if second != allowance.second:
                allowance.second, allowance.left, allowance.spent = second, 0, 0
            if not allowance.left and allowance.spent < limit:
                share = max(1, limit // SHARES_A_SECOND)
                spent = await spend_requests(kernel.database, merchant.id, second, share)
                # Instances whose clocks disagree restart each other's count, but not this one.
                allowance.spent = max(spent, allowance.spent + share)
                allowance.left = max(0, min(share, limit - allowance.spent + share))
            if not allowance.left:
                detail = f"This merchant's limit is {limit} requests a second. Nothing was done."
                raise Problem(429, "rate_limited", detail)
            allowance.left -= 1


def _overloaded() -> Problem:
    detail = "Too many requests are running. Nothing was done; send it again shortly."
    return Problem(503, "overloaded", detail)


# Counting a merchant's requests in the current second, over all instances.


# An instance whose clock is this far behind counts into the later second. A window that is
# further ahead was begun by a clock that was wrong, and waiting for it would refuse everybody.
SKEW_SECONDS = 1

_NEW_WINDOW = inserting(rate_windows)
_IS_NEW = ~(rate_windows.c.second - _NEW_WINDOW.excluded.second).between(0, SKEW_SECONDS)
_SPEND = Statement(
    _NEW_WINDOW.on_conflict_do_update(
        index_elements=list(rate_windows.primary_key),
        set_={
            "second": case((_IS_NEW, _NEW_WINDOW.excluded.second), else_=rate_windows.c.second),
            "spent": bindparam("spent") + case((_IS_NEW, 0), else_=rate_windows.c.spent),
        },
    ).returning(rate_windows.c.spent)
)


async def spend_requests(database: Database, merchant_id: str, second: int, count: int) -> int:
    """Returns how many have been spent in this second, by every instance."""
    values = {"merchant_id": merchant_id, "second": second, "spent": count}
    spent: int = (await database.change(_SPEND, values))[0][0]
    return spent
