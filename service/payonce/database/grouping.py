"""Calls that wait for the same thing at the same time are made together."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar

from payonce.database.port import Unavailable

Kind = TypeVar("Kind", bound=Hashable)
Call = TypeVar("Call")

MAX_GROUP = 256


class GroupFailed(Exception):
    """Nothing was done for anyone in the group, perhaps because of just one. Try alone."""


class Groups(Generic[Kind, Call]):
    """One group of each kind runs at a time, and the next gathers meanwhile.

    Nobody waits for company: a group leaves as soon as the one before it is back.
    """

    def __init__(self, run: Callable[[Kind, list[Call]], Awaitable[Sequence[Any]]]) -> None:
        self._run = run
        self._waiting: dict[Kind, list[tuple[Call, asyncio.Future[Any]]]] = {}
        self._runners: set[asyncio.Task[None]] = set()

    def join(self, kind: Kind, call: Call) -> asyncio.Future[Any]:
        if kind not in self._waiting:
            self._waiting[kind] = []
            runner = asyncio.create_task(self._run_all(kind))
            self._runners.add(runner)
            runner.add_done_callback(self._runners.discard)
        future = asyncio.get_running_loop().create_future()
        self._waiting[kind].append((call, future))
        return future

    async def _run_all(self, kind: Kind) -> None:
        waiting = self._waiting[kind]
        try:
            while group := waiting[:MAX_GROUP]:
                try:
                    results = await self._run(kind, [call for call, _ in group])
                except Unavailable as error:
                    # Those behind have waited as long, and would only wait as long again.
                    results = [Unavailable(str(error)) for _ in waiting]
                except Exception:
                    results = [GroupFailed() for _ in group]
                for (_, future), result in zip(waiting, results, strict=False):
                    settle(future, result)
                del waiting[: len(results)]
        finally:
            for _, future in self._waiting.pop(kind):
                future.cancel()


def settle(future: asyncio.Future[Any], result: object) -> None:
    if future.cancelled():
        return
    if isinstance(result, Exception):
        future.set_exception(result)
    else:
        future.set_result(result)
