"""Requests for one busy record take turns within a worker.

Of many decisions on one version of a record, only one can commit, and the work of the others is
lost. So a decision that is about to load a record which another is writing waits for that commit.
This only saves work. Revisions keep writers safe, in this worker as between workers.
"""

import asyncio
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

# Beyond this the database is in trouble, and a queue would only delay the news of that.
LONGEST_WAIT_SECONDS = 2

# By merchant and id, each record that is being written, with those who wait for it.
Queues = dict[tuple[str, str], deque[asyncio.Future[None]]]


class Turn:
    """One decision's. It waits only while it holds nothing, so two cannot wait for each other."""

    __slots__ = ("_has_given_up", "_held", "_merchant_id", "_queues")

    def __init__(self, queues: Queues, merchant_id: str) -> None:
        self._queues, self._merchant_id = queues, merchant_id
        self._held: list[tuple[str, str]] = []
        self._has_given_up = False

    async def wait_for(self, ids: Iterable[str]) -> bool:
        """Returns whether it waited."""
        if self._held or self._has_given_up or not self._queues:
            return False
        keys = ((self._merchant_id, each) for each in ids)
        if (key := next((each for each in keys if each in self._queues), None)) is None:
            return False
        called = asyncio.get_running_loop().create_future()
        self._queues[key].append(called)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(LONGEST_WAIT_SECONDS):
                    await called
        finally:
            if called.cancelled() or not called.done():
                called.cancel()
                self._has_given_up = True
            else:
                self._held.append(key)
        return True

    def take(self, ids: Iterable[str]) -> None:
        """Of the records that it is about to write, those that are free."""
        for each in ids:
            if (key := (self._merchant_id, each)) not in self._queues:
                self._queues[key] = deque()
                self._held.append(key)

    def end(self) -> None:
        while self._held:
            queue = self._queues[key := self._held.pop()]
            while queue and queue[0].done():
                queue.popleft()
            if queue:
                queue.popleft().set_result(None)
            else:
                del self._queues[key]
