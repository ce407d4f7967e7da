"""Rations for work that can wait, so that it leaves room for the customers who are paying now."""

import asyncio

# Stripe allows an account 100 requests a second, and a sandbox 25.
LIVE_READS_PER_SECOND = 25
TEST_READS_PER_SECOND = 10
# Background work starts only while all requests together stay under this rate.
LIVE_BUSY_RATE = 75
TEST_BUSY_RATE = 18
# After a refusal it stays away until a shopper's payment has had all of its retries.
BACKGROUND_PAUSES = 4


class Pace:
    """Lets a burst through at once, and spaces out the rest, first come first served."""

    def __init__(self, per_second: int, burst_seconds: float = 1) -> None:
        self._gap = 1 / per_second
        self._burst_seconds = burst_seconds
        self._next_at = self._resume_at = float("-inf")
        self._queue = asyncio.Lock()

    async def wait(self) -> None:
        # A turn is spent only once it has come, so a caller that gives up delays nobody.
        clock = asyncio.get_running_loop().time
        async with self._queue:
            due_at = max(self._next_at, self._resume_at)
            while due_at > clock():
                await asyncio.sleep(due_at - clock())
                if self._resume_at <= due_at:
                    break
                due_at = self._resume_at
            self.count()

    def count(self) -> None:
        """Spends a turn. Requests that never wait put off the next by a second at most."""
        now = asyncio.get_running_loop().time()
        earliest = max(self._next_at, self._resume_at, now - self._burst_seconds)
        self._next_at = min(earliest + self._gap, now + 1)

    def back_off(self, seconds: float) -> None:
        self._resume_at = max(self._resume_at, asyncio.get_running_loop().time() + seconds)
