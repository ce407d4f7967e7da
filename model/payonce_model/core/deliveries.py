"""What an endpoint's answer means for a delivery, and for the endpoint's other deliveries.

Statuses are treated as the Standard Webhooks specification advises. A status of None stands for no
answer, and a `retry_after` of 0 for no Retry-After header.
"""

from payonce_model.core.time import DAY, HOUR, MINUTE, SECOND, Duration, Instant
from payonce_model.lifecycles.delivery import DELIVERY, PENDING, DeliveryState

# From the look-up of the host to the status of the answer.
ATTEMPT_SPAN = 10 * SECOND
RETRY_DELAYS = (
    *(seconds * SECOND for seconds in (5, 30)),
    *(minutes * MINUTE for minutes in (2, 10, 30)),
    *(hours * HOUR for hours in (1, 2, 4, 8, 12, 20, 24)),
)
JITTER = 0.1
MAX_RETRY_AFTER = DAY

GONE = 410
OVERLOADED = (429, 502, 504)
UNAVAILABLE = 503
FIRST_PAUSE = SECOND
MAX_PAUSE = MINUTE
# Shorter than for one delivery, so that one wrong header cannot hold back every event for a day.
MAX_REQUESTED_PAUSE = HOUR


def is_success(status: int | None) -> bool:
    return status is not None and 200 <= status < 300


def after_attempt(
    earlier_attempts: int, status: int | None, retry_after: Duration, now: Instant, draw: float
) -> tuple[DeliveryState, Instant | None]:
    """A pending delivery's next state, and when it is next due. `draw` is from -1 to 1."""
    if is_success(status):
        return DELIVERY.fire("succeed", PENDING, None), None
    if status == GONE:
        # The endpoint is disabled, and the delivery goes as soon as it is enabled again.
        return PENDING, now
    if earlier_attempts >= len(RETRY_DELAYS):
        return DELIVERY.fire("fail", PENDING, None), None
    delay = round(RETRY_DELAYS[earlier_attempts] * (1 + JITTER * draw))
    return PENDING, now + max(delay, min(retry_after, MAX_RETRY_AFTER))


def endpoint_pause(status: int | None, retry_after: Duration, last_pause: Duration) -> Duration:
    """How long to send the endpoint nothing. `last_pause` is 0 if it has succeeded since."""
    requested = min(retry_after, MAX_REQUESTED_PAUSE)
    if status in OVERLOADED:
        return requested or min(max(2 * last_pause, FIRST_PAUSE), MAX_PAUSE)
    return requested if status == UNAVAILABLE else 0
