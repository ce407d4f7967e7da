"""One attempt at a delivery: signing it, sending it, and when to try again."""

import random

import structlog
from msgspec import Struct
from standardwebhooks.webhooks import Webhook

from payonce.clock import Clock, to_datetime
from payonce.engine.outbox.courier import Courier
from payonce.store.deliveries import Attempt, Delivery
from payonce.store.endpoints import BusyEndpoint
from payonce_model.instants import HOUR, MINUTE, SECOND, Instant

PAUSES = (
    *(seconds * SECOND for seconds in (5, 30)),
    *(minutes * MINUTE for minutes in (2, 10, 30)),
    *(hours * HOUR for hours in (1, 2, 4, 8, 12, 20, 24)),
)
JITTER = 0.1

log = structlog.get_logger()


class Parcel(Struct, frozen=True):
    """A delivery that this worker holds, with its event."""

    delivery: Delivery
    body: bytes
    taken_at: Instant


async def make_attempt(
    courier: Courier, clock: Clock, endpoint: BusyEndpoint, parcel: Parcel
) -> Attempt:
    delivery, now = parcel.delivery, clock()
    signature = Webhook(endpoint.secret).sign(delivery.event_id, to_datetime(now), parcel.body)
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "payonce",
        "webhook-id": delivery.event_id,
        "webhook-timestamp": str(now // SECOND),
        "webhook-signature": signature,
    }
    result = await courier.post(endpoint.view.url, headers, parcel.body)
    retry_at = _retry_at(delivery.attempts + 1, clock()) if result.error else None
    if result.error and retry_at is None:
        log.warning("delivery_failed", delivery_id=delivery.id, cause=result.error)
    return Attempt(delivery, now, result, retry_at)


def _retry_at(attempts: int, now: Instant) -> Instant | None:
    if attempts > len(PAUSES):
        return None
    return now + round(PAUSES[attempts - 1] * random.uniform(1 - JITTER, 1 + JITTER))
