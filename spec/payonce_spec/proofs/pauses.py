"""The backoff between attempts."""

from payonce_model.payments.policy import JITTER_STEPS, backoff

# CrossHair tries each power in turn, so they need a bound. The policy stops at 4 attempts.
MOST_ATTEMPTS = 10


def _ceiling(base: int, attempts: int) -> int:
    return base if attempts == 1 else 2 * _ceiling(base, attempts - 1)


def pauses_stay_under_a_doubling_ceiling(base: int, attempts: int, draw: int) -> bool:
    """For any base and up to 10 attempts, a pause is at least 0 and below a ceiling that starts at
    the base and doubles with each attempt.

    pre: base > 0 and 1 <= attempts <= MOST_ATTEMPTS and 0 <= draw < JITTER_STEPS
    post: _
    """
    ceiling = _ceiling(base, attempts)
    return 0 <= backoff(base, attempts, draw) < ceiling


def pauses_cover_the_whole_range(base: int, attempts: int, draw: int) -> bool:
    """For any base and up to 10 attempts, draw n pauses for n/1024 of the ceiling, rounded down, so
    the draws spread evenly from 0 to the ceiling.

    pre: base > 0 and 1 <= attempts <= MOST_ATTEMPTS and 0 <= draw < JITTER_STEPS
    post: _
    """
    ceiling = _ceiling(base, attempts)
    return 0 <= ceiling * draw - backoff(base, attempts, draw) * JITTER_STEPS < JITTER_STEPS
