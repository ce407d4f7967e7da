"""Trying again after another writer was first."""

import asyncio
from random import uniform
from typing import Self

from payonce.database.port import Unavailable

# Most conflicts have one rival, which is gone by the time that we have loaded again.
PROMPT_ROUNDS = 3
FIRST_PAUSE_SECONDS = 0.01
LONGEST_PAUSE_SECONDS = 2.0
# About half a minute of losing.
MAX_ROUNDS = 40


class Contended(Unavailable):
    def __init__(self) -> None:
        super().__init__("too many writers are competing for one record")


class Rounds:
    """For `async for`. Each round has one winner, so a crowd that never paused would do work that
    grows with the square of its size. Random pauses spread it out, across workers too.
    """

    def __init__(self) -> None:
        self._begun = 0

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> None:
        if self._begun == MAX_ROUNDS:
            raise StopAsyncIteration
        if self._begun >= PROMPT_ROUNDS:
            longest = FIRST_PAUSE_SECONDS * 2 ** (self._begun - PROMPT_ROUNDS)
            await asyncio.sleep(uniform(0, min(longest, LONGEST_PAUSE_SECONDS)))
        self._begun += 1
