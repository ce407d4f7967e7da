"""Work that no request is waiting for."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, Protocol

import structlog

from payonce.db.port import Unavailable
from payonce.errors import Problem
from payonce_model.core.time import SECOND, Duration, Instant

POLL_SECONDS = 0.1
# After a failure, so that a database outage is one log line a second and not ten.
RETRY_SECONDS = 1.0

log = structlog.get_logger()


async def _logged(work: Awaitable[object], name: str) -> bool:
    try:
        await work
    except Unavailable as error:
        log.warning("database_unavailable", work=name, cause=str(error))
    except Exception as error:
        if isinstance(error, Problem) and error.status == 503:
            # As at a closed gate. The work is still due, and nothing is broken.
            log.warning("background_work_waits", work=name, cause=error.detail)
        else:
            log.exception("background_work_failed", work=name)
    else:
        return True
    return False


class TaskPool:
    """Running jobs in groups, each with its own limit, so a slow group delays no other."""

    def __init__(self, group_limit: int) -> None:
        self._group_limit = group_limit
        self._groups: dict[Hashable, set[asyncio.Task[bool]]] = {}
        self.started = Counter[Hashable]()

    def room(self, group: Hashable) -> int:
        return self._group_limit - len(self._groups.get(group, ()))

    def start(self, group: Hashable, name: str, job: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(_logged(job, name))
        self.started[group] += 1
        running = self._groups.setdefault(group, set())
        running.add(task)
        task.add_done_callback(running.discard)

    def cancel(self) -> None:
        for group in self._groups.values():
            for job in group:
                job.cancel()

    async def drain(self) -> None:
        # In a loop, since a job may start others.
        while jobs := [job for group in self._groups.values() for job in group if not job.done()]:
            await asyncio.wait(jobs)


class Timer:
    """For what a poller does less often than it is polled. It is due until it is first set."""

    def __init__(self, interval: Duration, set_at: Instant | None = None) -> None:
        self._interval = interval
        self.due_at: Instant = 0 if set_at is None else set_at + interval

    def is_due(self, now: Instant) -> bool:
        # A time further off than the interval was set by a clock that has since gone back.
        return not now < self.due_at <= now + self._interval

    def set(self, now: Instant) -> None:
        self.due_at = now + self._interval


class Poller(Protocol):
    pool: TaskPool

    async def run_once(self) -> None:
        """Find what is due, and give the pool whatever may take long."""


@asynccontextmanager
async def repeating(
    poller: Poller,
    *,
    cancels_jobs: bool = False,
    poll_once: Callable[[Poller], Awaitable[None]] = lambda poller: poller.run_once(),
) -> AsyncIterator[None]:
    """Poll until the block ends, then let the jobs that have started finish, or cancel them."""
    stopping = asyncio.Event()

    async def poll() -> None:
        while not stopping.is_set():
            succeeded = await _logged(poll_once(poller), type(poller).__name__)
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    stopping.wait(), POLL_SECONDS if succeeded else RETRY_SECONDS
                )

    polling = asyncio.create_task(poll())
    try:
        yield
    finally:
        stopping.set()
        await polling
        if cancels_jobs:
            poller.pool.cancel()
        await poller.pool.drain()


@contextmanager
def renewing(interval: Duration, renew: Callable[[], Awaitable[object]]) -> Iterator[None]:
    """Keeps a lease alive until the block ends. After a failed renewal, the next is tried."""

    async def keep() -> None:
        while True:
            await asyncio.sleep(interval / SECOND)
            with suppress(Unavailable):
                await renew()

    keeping = asyncio.create_task(keep())
    try:
        yield
    finally:
        keeping.cancel()
