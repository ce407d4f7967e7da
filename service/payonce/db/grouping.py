"""Calls that wait for the same thing at the same time are made together."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from copy import copy
from typing import Any, Generic, TypeVar

from payonce.db.port import Unavailable

Kind = TypeVar("Kind", bound=Hashable)
Call = TypeVar("Call")
T = TypeVar("T")

MAX_GROUP = 256
MAX_WAITING = 4096
QUIET_TURNS = 4


class Groups(Generic[Kind, Call]):
    """One group of each kind runs at a time, and the next gathers meanwhile.

    `run` gives a result or an exception for each call, or raises for them all.
    """

    def __init__(self, run: Callable[[Kind, list[Call]], Awaitable[Sequence[Any]]]) -> None:
        self._run = run
        self._waiting: dict[Kind, list[tuple[Call, asyncio.Future[Any]]]] = {}
        self._flushers: dict[Kind, asyncio.Task[None]] = {}

    def join(self, kind: Kind, call: Call) -> asyncio.Future[Any]:
        if kind not in self._waiting:
            self._waiting[kind] = []
            self._flushers[kind] = asyncio.create_task(self._flush(kind))
        waiting = self._waiting[kind]
        if len(waiting) >= MAX_WAITING:
            raise Unavailable("too many calls are waiting")
        future = asyncio.get_running_loop().create_future()
        waiting.append((call, future))
        return future

    async def drain(self) -> None:
        await asyncio.gather(*self._flushers.values())

    async def _flush(self, kind: Kind) -> None:
        waiting = self._waiting[kind]
        try:
            while waiting:
                group = await _gathered(waiting)
                try:
                    results = await self._run(kind, [call for call, _ in group])
                except Unavailable as error:
                    # Those behind have waited too, and would only wait as long again.
                    results = [copy(error) for _ in waiting]
                except Exception as error:
                    results = [error] * len(group)
                for (_, future), result in zip(waiting, results, strict=False):
                    _settle(future, result)
                del waiting[: len(results)]
        finally:
            del self._flushers[kind]
            for _, future in self._waiting.pop(kind):
                future.cancel()


async def _gathered(waiting: list[T]) -> list[T]:
    """Lets requests that are ready to run catch up. It waits for no timer, so a lone call is quick.

    Otherwise the first of a crowd would leave alone, and the crowd would stay split from then on.
    """
    quiet_turns = 0
    while quiet_turns < QUIET_TURNS and (count := len(waiting)) < MAX_GROUP:
        await asyncio.sleep(0)
        quiet_turns = quiet_turns + 1 if len(waiting) == count else 0
    return waiting[:MAX_GROUP]


def _settle(future: asyncio.Future[Any], result: object) -> None:
    if future.cancelled():
        return
    if isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)
