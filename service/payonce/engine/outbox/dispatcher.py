"""The outbox's worker: it turns the feed into deliveries, and makes the attempts that are due."""

import random
from contextlib import suppress

import structlog
from standardwebhooks.webhooks import Webhook

from payonce.background import Crew
from payonce.clock import to_datetime
from payonce.codec import encode
from payonce.database.port import Conflict
from payonce.engine.loop import Engine
from payonce.engine.outbox.courier import ATTEMPT_SECONDS, Courier
from payonce.store import deliveries, endpoints
from payonce.store.deliveries import Attempt
from payonce.store.endpoints import BusyEndpoint
from payonce.store.events import EventView, find_event
from payonce_model.instants import HOUR, MINUTE, SECOND, Instant

ATTEMPTS_AT_ONCE = 16
ROWS_A_WRITE = 256
CLAIM_SPAN = 2 * ATTEMPT_SECONDS * SECOND
# How long a job goes on taking due deliveries, without waiting for the next poll.
STINT = SECOND
PAUSES = (
    *(seconds * SECOND for seconds in (5, 30)),
    *(minutes * MINUTE for minutes in (2, 10, 30)),
    *(hours * HOUR for hours in (1, 2, 4, 8, 12, 20, 24)),
)
JITTER = 0.1

log = structlog.get_logger()


class Dispatcher:
    def __init__(self, engine: Engine, courier: Courier) -> None:
        self._engine = engine
        self._courier = courier
        # A lane for each endpoint, so that one that hangs holds up no other.
        self.crew = Crew(ATTEMPTS_AT_ONCE)
        self._tended: set[str] = set()

    async def run_once(self) -> None:
        engine = self._engine
        for endpoint in await endpoints.busy_endpoints(engine.database, engine.clock()):
            if endpoint.view.id not in self._tended:
                self._tended.add(endpoint.view.id)
                self.crew.start("tending", endpoint.view.id, self._tend(endpoint))

    async def _tend(self, endpoint: BusyEndpoint) -> None:
        lane = endpoint.view.id
        try:
            if endpoint.view.state == "deleted":
                await deliveries.abandon(self._engine.database, endpoint, ROWS_A_WRITE)
                return
            if endpoint.is_behind:
                await self._fan_out(endpoint)
            if room := self.crew.room(lane):
                for attempt in await self._claim(endpoint, room):
                    self.crew.start(lane, attempt.delivery_id, self._work(endpoint, attempt))
        finally:
            self._tended.remove(lane)

    async def _fan_out(self, endpoint: BusyEndpoint) -> None:
        engine, view = self._engine, endpoint.view
        unseen = await deliveries.unseen_events(engine.database, endpoint, ROWS_A_WRITE)
        if not unseen:
            return
        now = engine.clock()
        queued = [
            deliveries.queueing(endpoint.merchant_id, engine.new_id("dlv"), view.id, row["id"], now)
            for row in unseen
            if view.event_types is None or row["type"] in view.event_types
        ]
        with suppress(Conflict):  # another instance has made these deliveries
            advance = endpoints.advancing(endpoint, unseen[-1]["position"])
            await engine.database.write([advance, *queued])

    async def _claim(self, endpoint: BusyEndpoint, limit: int) -> list[Attempt]:
        database, now = self._engine.database, self._engine.clock()
        return await deliveries.claim_due(database, endpoint, now, now + CLAIM_SPAN, limit)

    async def _work(self, endpoint: BusyEndpoint, first: Attempt) -> None:
        clock = self._engine.clock
        stop_at = clock() + STINT
        await self._attempt(endpoint, first)
        while clock() < stop_at and (claimed := await self._claim(endpoint, 1)):
            await self._attempt(endpoint, claimed[0])

    async def _attempt(self, endpoint: BusyEndpoint, attempt: Attempt) -> None:
        database, clock = self._engine.database, self._engine.clock
        event = await find_event(database, endpoint.merchant_id, attempt.event_id)
        assert event is not None, "events are never deleted"
        headers, body = _signed(event, endpoint.secret, clock())
        result = await self._courier.post(endpoint.view.url, headers, body)
        retry_at = _retry_at(attempt.number, clock()) if result.error else None
        await database.write(
            [deliveries.finishing(endpoint.merchant_id, attempt, result, retry_at)]
        )
        if result.error and retry_at is None:
            log.warning("delivery_failed", delivery_id=attempt.delivery_id, cause=result.error)


def _signed(event: EventView, secret: str, now: Instant) -> tuple[dict[str, str], bytes]:
    body = encode(event)
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "payonce",
        "webhook-id": event.id,
        "webhook-timestamp": str(now // SECOND),
        "webhook-signature": Webhook(secret).sign(event.id, to_datetime(now), body),
    }
    return headers, body


def _retry_at(attempts: int, now: Instant) -> Instant | None:
    if attempts > len(PAUSES):
        return None
    return now + round(PAUSES[attempts - 1] * random.uniform(1 - JITTER, 1 + JITTER))
