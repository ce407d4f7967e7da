"""The retry schedule, and what each answer of an endpoint means."""

import pytest

from payonce_model.core.deliveries import after_attempt, endpoint_pause
from payonce_model.core.time import DAY, HOUR, MINUTE, SECOND

NOW = 1_000_000


@pytest.mark.parametrize(
    ("earlier_attempts", "status", "retry_after", "draw", "expected"),
    [
        (0, 200, HOUR, 0, ("succeeded", None)),
        (12, 299, 0, 0, ("succeeded", None)),
        (0, 199, 0, 0, ("pending", NOW + 5000)),
        (0, 300, 0, -1, ("pending", NOW + 4500)),
        (0, None, 0, 1, ("pending", NOW + 5500)),
        (0, 503, SECOND, 0, ("pending", NOW + 5000)),
        (0, 503, HOUR, -1, ("pending", NOW + HOUR)),
        (0, 503, 9 * DAY, 0, ("pending", NOW + DAY)),
        (12, 429, HOUR, 0, ("failed", None)),
        (13, 500, 0, 0, ("failed", None)),
        (12, 410, HOUR, 0, ("pending", NOW)),
    ],
)
def test_what_follows_an_attempt(earlier_attempts, status, retry_after, draw, expected):
    assert after_attempt(earlier_attempts, status, retry_after, NOW, draw) == expected


def test_twelve_retries_span_three_days():
    seconds = [after_attempt(earlier, 500, 0, 0, 0)[1] // SECOND for earlier in range(12)]

    assert seconds == [5, 30, 120, 600, 1800, *(3600 * hours for hours in (1, 2, 4, 8, 12, 20, 24))]


@pytest.mark.parametrize(
    ("status", "retry_after", "last_pause", "expected"),
    [
        (429, 0, 0, SECOND),
        (502, 0, 4 * SECOND, 8 * SECOND),
        (504, 0, HOUR, MINUTE),
        (429, 2 * SECOND, MINUTE, 2 * SECOND),
        (429, DAY, 0, HOUR),
        (503, 5 * MINUTE, 0, 5 * MINUTE),
        (503, 0, SECOND, 0),
        (500, MINUTE, SECOND, 0),
        (None, 0, SECOND, 0),
    ],
)
def test_how_long_an_endpoint_is_paused(status, retry_after, last_pause, expected):
    assert endpoint_pause(status, retry_after, last_pause) == expected
