"""The outbox's worker: it turns the feed of events into deliveries, and sends those that are due.

How it works. The Dispatcher polls for endpoints that have work, and keeps an EndpointQueue for
each, so an endpoint that hangs holds up no other. A queue has two kinds of task:

- One database task works in batches. It makes deliveries of new events, claims those that are due
  for a retry, and records how attempts ended. A claim only puts off a delivery's due time, so what
  a dead worker held falls due again by itself.
- Sending tasks empty the queue, and never wait for the database.

The window is how many deliveries a queue may hold, whether queued, in flight or not yet recorded.
As in TCP, it grows by one with each success and halves at each failure. An endpoint that says that
it is overloaded is paused, and then starts again from a window of one.

A claim succeeds only while the endpoint is enabled. When it is paused or disabled, the queue gives
back what it has not tried, which costs those deliveries no attempt.
"""

import random
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import structlog
from msgspec import Struct

from payonce.background import TaskPool
from payonce.db.port import Conflict
from payonce.events import deliveries, endpoints
from payonce.events.deliveries import Attempt, Delivery
from payonce.events.endpoints import BusyEndpoint
from payonce.events.feed import bodies_by_id, unseen_events
from payonce.kernel.execute import Kernel
from payonce_model.core.deliveries import (
    ATTEMPT_SPAN,
    GONE,
    MAX_PAUSE,
    after_attempt,
    endpoint_pause,
)
from payonce_model.core.time import SECOND, Instant
from payonce_model.lifecycles.delivery import FAILED

if TYPE_CHECKING:
    from payonce.events.sender import WebhookSender

FIRST_WINDOW = 16
WIDEST_WINDOW = 1024
MOST_AT_ONCE = 128
ROWS_A_WRITE = 256
# A delivery that has queued for longer is given back, as another worker may disable its endpoint.
QUEUE_SPAN = SECOND
CLAIM_SPAN = 2 * ATTEMPT_SPAN
# How long after the last poll a queue goes on taking deliveries, so that a worker can stop.
TAKING_SPAN = SECOND

log = structlog.get_logger()


class Dispatcher:
    def __init__(
        self,
        kernel: Kernel,
        sender: "WebhookSender",
        is_paused: Callable[[str], bool] = lambda merchant_id: False,
    ) -> None:
        self._kernel, self._is_paused = kernel, is_paused
        self.sender = sender
        self.pool = TaskPool(MOST_AT_ONCE)
        self._queues: dict[str, EndpointQueue] = {}

    async def run_once(self) -> None:
        for endpoint in await endpoints.busy_endpoints(self._kernel.database, self._kernel.clock()):
            if self._is_paused(endpoint.merchant_id):
                continue
            if endpoint.view.id not in self._queues:
                queue = EndpointQueue(self._kernel, self.sender, self.pool, endpoint)
                self._queues[endpoint.view.id] = queue
            self._queues[endpoint.view.id].update(endpoint)
        self._queues = {name: queue for name, queue in self._queues.items() if not queue.is_idle}
        for queue in self._queues.values():
            queue.wake()

    def endpoint_changed(self, endpoint_id: str) -> None:
        """Call it once a new state is committed. What is queued must then be claimed again."""
        if queue := self._queues.get(endpoint_id):
            queue.reset()


class QueuedDelivery(Struct, frozen=True):
    """A delivery that this worker has claimed, with its event."""

    delivery: Delivery
    body: bytes
    claimed_at: Instant


class EndpointQueue:
    def __init__(
        self, kernel: Kernel, sender: "WebhookSender", pool: TaskPool, endpoint: BusyEndpoint
    ) -> None:
        self._kernel, self._sender, self._pool, self._endpoint = kernel, sender, pool, endpoint
        self._window = FIRST_WINDOW
        self._queue: deque[QueuedDelivery] = deque()
        self._in_flight = 0
        # What the database has yet to be told.
        self._attempts: list[Attempt] = []
        self._untried: list[Delivery] = []
        self._is_gone = False
        # What the last poll saw.
        self._has_due = self._is_behind = self._is_deleted = False
        self._take_until = 0
        self._is_awake = self._is_claim_stale = False
        self._last_pause = self._paused_until = 0

    @property
    def is_idle(self) -> bool:
        """A queue outlives its pause, so that the next pause can be longer."""
        needed_until = max(self._take_until, self._paused_until + MAX_PAUSE)
        return not self._is_awake and not self._held and self._kernel.clock() >= needed_until

    @property
    def _held(self) -> int:
        return len(self._queue) + self._in_flight + self._unrecorded

    @property
    def _unrecorded(self) -> int:
        return len(self._attempts) + len(self._untried)

    @property
    def _room(self) -> int:
        if self._is_gone or self._kernel.clock() < self._paused_until:
            return 0
        return max(0, self._window - self._held)

    @property
    def _most_in_flight(self) -> int:
        return min(self._window, MOST_AT_ONCE)

    def update(self, polled: BusyEndpoint) -> None:
        self._has_due, self._is_behind = polled.has_due, polled.is_behind
        self._is_deleted = polled.view.state == "deleted"
        self._take_until = self._kernel.clock() + TAKING_SPAN

    def reset(self) -> None:
        self._last_pause = self._paused_until = 0
        self._give_back()

    def wake(self) -> None:
        if not self._is_awake:
            self._is_awake = True
            self._pool.start("database", self._endpoint.view.id, self._take_and_record())

    async def _take_and_record(self) -> None:
        try:
            self._start_sending()
            await self._record()
            while await self._take() or self._has_batch_to_record():
                await self._record()
        finally:
            self._is_awake = False

    def _has_batch_to_record(self) -> bool:
        """A smaller one waits for the next poll."""
        return self._unrecorded > (self._window // 4 if self._in_flight else 0)

    async def _record(self) -> None:
        """If this fails, the deliveries fall due again when their claims end."""
        database, endpoint = self._kernel.database, self._endpoint
        attempts, untried, self._attempts, self._untried = self._attempts, self._untried, [], []
        is_gone, self._is_gone = self._is_gone, False
        if attempts:
            disabling = [endpoints.marking_gone(endpoint)] if is_gone else []
            await database.write([*disabling, deliveries.finishing(endpoint.merchant_id, attempts)])
        if is_gone:
            log.warning(
                "endpoint_gone", merchant=endpoint.merchant_id, endpoint_id=endpoint.view.id
            )
        if untried:
            await database.write([deliveries.releasing(endpoint.merchant_id, untried)])
            self._has_due = True

    async def _take(self) -> bool:
        """Returns whether it is worth calling again at once."""
        if self._kernel.clock() >= self._take_until:
            return False
        if self._is_deleted:
            await deliveries.abandon(self._kernel.database, self._endpoint, ROWS_A_WRITE)
            return False
        self._is_claim_stale = False
        if self._has_due and self._room:
            await self._claim(self._room)
        if self._is_behind and self._window <= FIRST_WINDOW:
            # What a failing endpoint is owed shows as pending, though the queue cannot hold it.
            await self._fan_out(ROWS_A_WRITE)
        elif self._is_behind and self._room:
            await self._fan_out(self._room)
        return (self._has_due or self._is_behind) and self._room > 0

    async def _claim(self, limit: int) -> None:
        database, endpoint, now = self._kernel.database, self._endpoint, self._kernel.clock()
        claimed = await deliveries.claim_due(database, endpoint, now, now + CLAIM_SPAN, limit)
        self._has_due = len(claimed) == limit
        if claimed:
            event_ids = [delivery.event_id for delivery in claimed]
            bodies = await bodies_by_id(database, endpoint.merchant_id, event_ids)
            self._enqueue([(delivery, bodies[delivery.event_id]) for delivery in claimed])

    async def _fan_out(self, limit: int) -> None:
        """Makes deliveries of new events. Those that there is room for are held from the start."""
        kernel, endpoint, types = self._kernel, self._endpoint, self._endpoint.view.event_types
        unseen = await unseen_events(kernel.database, endpoint, limit)
        self._is_behind = False
        if not unseen:
            return
        wanted = [event for event in unseen.events if types is None or event.type in types]
        room = self._room
        bodies = await kernel.journal(endpoint.merchant_id).bodies(wanted[:room])
        now = kernel.clock()
        new = [
            Delivery(kernel.new_id("dlv"), now + CLAIM_SPAN if index < room else now, event.id)
            for index, event in enumerate(wanted)
        ]
        advance = endpoints.advancing(endpoint, unseen.after, unseen.through)
        queueing = deliveries.queueing(endpoint.merchant_id, endpoint.view.id, new, now)
        with suppress(Conflict):  # another worker has made these deliveries
            await kernel.database.write([advance, queueing])
            self._is_behind = unseen.has_more
            self._has_due |= len(new) > room
            self._enqueue(list(zip(new, bodies, strict=False)))

    def _enqueue(self, claimed: list[tuple[Delivery, bytes]]) -> None:
        now = self._kernel.clock()
        self._queue.extend([QueuedDelivery(delivery, body, now) for delivery, body in claimed])
        if self._is_claim_stale:
            self._give_back()
        self._start_sending()

    def _give_back(self) -> None:
        """All that is queued, and whatever a claim that is under way brings."""
        self._untried += [queued.delivery for queued in self._queue]
        self._queue.clear()
        self._is_claim_stale = True

    def _start_sending(self) -> None:
        while self._in_flight < self._most_in_flight and (queued := self._next()):
            self._in_flight += 1
            self._pool.start("sending", self._endpoint.view.id, self._send(queued))

    def _next(self) -> QueuedDelivery | None:
        oldest, untried = self._kernel.clock() - QUEUE_SPAN, len(self._untried)
        while self._queue and self._queue[0].claimed_at < oldest:
            self._untried.append(self._queue.popleft().delivery)
        if len(self._untried) > untried:
            self._narrow()
        return self._queue.popleft() if self._queue else None

    async def _send(self, queued: QueuedDelivery | None) -> None:
        try:
            while queued:
                attempt = await self._attempt(queued)
                self._attempts.append(attempt)
                self._adjust_pace(attempt)
                if self._has_batch_to_record():
                    self.wake()
                queued = self._next() if self._in_flight <= self._most_in_flight else None
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self.wake()

    async def _attempt(self, queued: QueuedDelivery) -> Attempt:
        delivery, endpoint, clock = queued.delivery, self._endpoint, self._kernel.clock
        began_at = clock()
        result = await self._sender.send(
            endpoint.view.url, endpoint.secret, delivery.event_id, queued.body
        )
        state, retry_at = after_attempt(
            delivery.attempts, result.status, result.retry_after, clock(), random.uniform(-1, 1)
        )
        if state is FAILED:
            log.warning("delivery_failed", delivery_id=delivery.id, cause=result.error)
        return Attempt(delivery, began_at, result, state, retry_at)

    def _adjust_pace(self, attempt: Attempt) -> None:
        result = attempt.result
        # Attempts that were in flight together when a pause began count as one.
        is_since_pause = attempt.began_at >= self._paused_until
        if result.error is None:
            self._window = min(self._window + 1, WIDEST_WINDOW)
            if is_since_pause:
                self._last_pause = 0
        elif result.status == GONE:
            self._is_gone = True
            self._give_back()
        elif pause := endpoint_pause(
            result.status, result.retry_after, self._last_pause if is_since_pause else 0
        ):
            self._last_pause = max(self._last_pause, pause)
            self._paused_until = max(self._paused_until, self._kernel.clock() + pause)
            self._window = 1
            self._give_back()
        else:
            self._narrow()

    def _narrow(self) -> None:
        if self._window > FIRST_WINDOW:
            self._window = max(self._window // 2, FIRST_WINDOW)
