"""A ration for reads that can wait, so that they leave room for the calls that move money."""

import asyncio

# Stripe allows an account 100 requests a second, and a sandbox 25.
LIVE_READS_PER_SECOND = 25
TEST_READS_PER_SECOND = 10


class Pace:
    """Lets one second's reads through at once, and spaces out the rest, first come first served."""

    def __init__(self, per_second: int) -> None:
        self._gap = 1 / per_second
        self._next_at = float("-inf")
        self._queue = asyncio.Lock()

    async def wait(self) -> None:
        # A turn is spent only once it has come, so a caller that gives up delays nobody.
        clock = asyncio.get_running_loop().time
        async with self._queue:
            while (due_at := self._next_at) > clock():
                await asyncio.sleep(due_at - clock())
                if due_at == self._next_at:
                    break
            self._next_at = max(self._next_at, clock() - 1) + self._gap

    def back_off(self, seconds: float) -> None:
        resume_at = asyncio.get_running_loop().time() + seconds
        self._next_at = max(self._next_at, resume_at)
