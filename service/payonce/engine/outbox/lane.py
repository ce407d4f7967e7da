"""One endpoint's deliveries in one worker, so that an endpoint that hangs holds up no other.

One job does the lane's database work, in batches: it takes deliveries into a queue and records how
they ended. Senders empty the queue, and never wait for the database. The window is how many
deliveries the lane may hold. As in TCP, it grows with each success and halves at any trouble.
"""

from collections import deque
from contextlib import suppress

from payonce.background import Crew
from payonce.database.port import Conflict
from payonce.engine.loop import Engine
from payonce.engine.outbox.attempts import Parcel, make_attempt
from payonce.engine.outbox.courier import ATTEMPT_SECONDS, Courier
from payonce.store import deliveries, endpoints, outgoing
from payonce.store.deliveries import Attempt, Delivery
from payonce.store.endpoints import BusyEndpoint
from payonce_model.instants import SECOND

NARROWEST_WINDOW = 16
WIDEST_WINDOW = 1024
MOST_AT_ONCE = 128
ROWS_A_WRITE = 256
# A delivery that has queued for longer is given back, as its endpoint may have been disabled.
QUEUE_SPAN = SECOND
CLAIM_SPAN = 2 * ATTEMPT_SECONDS * SECOND
# How long after the last poll a lane goes on taking deliveries, so that a worker can stop.
STINT = SECOND


class Lane:
    def __init__(
        self, engine: Engine, courier: Courier, crew: Crew, endpoint: BusyEndpoint
    ) -> None:
        self._engine, self._courier, self._crew, self._endpoint = engine, courier, crew, endpoint
        self._window = NARROWEST_WINDOW
        self._queue: deque[Parcel] = deque()
        self._senders = 0
        self._attempts: list[Attempt] = []
        self._untried: list[Delivery] = []
        self._is_tended = self._has_due = self._is_behind = self._is_deleted = False
        self._stop_at = 0

    @property
    def is_idle(self) -> bool:
        is_empty = not self._is_tended and self._room == self._window
        return is_empty and self._engine.clock() >= self._stop_at

    @property
    def _room(self) -> int:
        return self._window - len(self._queue) - self._senders - self._unrecorded

    @property
    def _unrecorded(self) -> int:
        return len(self._attempts) + len(self._untried)

    @property
    def _width(self) -> int:
        return min(self._window, MOST_AT_ONCE)

    def notice(self, polled: BusyEndpoint) -> None:
        self._has_due, self._is_behind = polled.has_due, polled.is_behind
        self._is_deleted = polled.view.state == "deleted"
        self._stop_at = self._engine.clock() + STINT

    def tend(self) -> None:
        if not self._is_tended:
            self._is_tended = True
            self._crew.start("tending", self._endpoint.view.id, self._tend())

    async def _tend(self) -> None:
        try:
            self._start_senders()
            await self._record()
            while await self._take() or self._has_batch_to_record():
                await self._record()
        finally:
            self._is_tended = False

    def _has_batch_to_record(self) -> bool:
        """A smaller one waits for the next poll."""
        return self._unrecorded >= (self._window // 4 if self._senders else 1)

    async def _record(self) -> None:
        """If this fails, the deliveries fall due again when their claims end."""
        database, merchant_id = self._engine.database, self._endpoint.merchant_id
        attempts, untried, self._attempts, self._untried = self._attempts, self._untried, [], []
        if attempts:
            await database.write([deliveries.finishing(merchant_id, attempts)])
        if untried:
            await database.write([deliveries.releasing(merchant_id, untried)])
            self._has_due = True

    async def _take(self) -> bool:
        """Returns whether it is worth calling again at once."""
        if self._engine.clock() >= self._stop_at:
            return False
        if self._is_deleted:
            await deliveries.abandon(self._engine.database, self._endpoint, ROWS_A_WRITE)
            return False
        if self._has_due and self._room > 0:
            await self._claim(self._room)
        if self._is_behind and self._window == NARROWEST_WINDOW:
            # What a failing endpoint is owed shows as pending, though the lane cannot hold it.
            await self._fan_out(ROWS_A_WRITE)
        elif self._is_behind and self._room > 0:
            await self._fan_out(self._room)
        return (self._has_due or self._is_behind) and self._room > 0

    async def _claim(self, limit: int) -> None:
        database, endpoint, now = self._engine.database, self._endpoint, self._engine.clock()
        claimed = await deliveries.claim_due(database, endpoint, now, now + CLAIM_SPAN, limit)
        self._has_due = len(claimed) == limit
        if claimed:
            event_ids = [delivery.event_id for delivery in claimed]
            bodies = await outgoing.bodies_by_id(database, endpoint.merchant_id, event_ids)
            self._enqueue([(delivery, bodies[delivery.event_id]) for delivery in claimed])

    async def _fan_out(self, limit: int) -> None:
        """Makes deliveries of new events. Those that there is room for are held from the start."""
        engine, endpoint, types = self._engine, self._endpoint, self._endpoint.view.event_types
        unseen = await outgoing.unseen_events(engine.database, endpoint, limit)
        self._is_behind = False
        if not unseen:
            return
        wanted = [event for event in unseen if types is None or event["type"] in types]
        now, room = engine.clock(), max(0, self._room)
        new = [
            Delivery(engine.new_id("dlv"), now + CLAIM_SPAN if index < room else now, event["id"])
            for index, event in enumerate(wanted)
        ]
        advance = endpoints.advancing(endpoint, unseen[0]["feed_position"], unseen[-1]["position"])
        queueing = deliveries.queueing(endpoint.merchant_id, endpoint.view.id, new, now)
        with suppress(Conflict):  # another worker has made these deliveries
            await engine.database.write([advance, queueing])
            self._is_behind = len(unseen) == limit
            self._has_due |= len(new) > room
            self._enqueue(list(zip(new[:room], map(outgoing.body_of, wanted), strict=False)))

    def _enqueue(self, held: list[tuple[Delivery, bytes]]) -> None:
        now = self._engine.clock()
        self._queue.extend([Parcel(delivery, body, now) for delivery, body in held])
        self._start_senders()

    def _start_senders(self) -> None:
        while self._senders < self._width and (parcel := self._next_parcel()):
            self._senders += 1
            self._crew.start("sending", self._endpoint.view.id, self._send(parcel))

    def _next_parcel(self) -> Parcel | None:
        oldest, untried = self._engine.clock() - QUEUE_SPAN, len(self._untried)
        while self._queue and self._queue[0].taken_at < oldest:
            self._untried.append(self._queue.popleft().delivery)
        if len(self._untried) > untried:
            self._narrow()
        return self._queue.popleft() if self._queue else None

    async def _send(self, parcel: Parcel | None) -> None:
        try:
            while parcel:
                attempt = await make_attempt(
                    self._courier, self._engine.clock, self._endpoint, parcel
                )
                self._attempts.append(attempt)
                if attempt.result.error:
                    self._narrow()
                else:
                    self._window = min(self._window + 1, WIDEST_WINDOW)
                if self._has_batch_to_record():
                    self.tend()
                parcel = self._next_parcel() if self._senders <= self._width else None
        finally:
            self._senders -= 1
            if not self._senders:
                self.tend()

    def _narrow(self) -> None:
        self._window = max(self._window // 2, NARROWEST_WINDOW)
