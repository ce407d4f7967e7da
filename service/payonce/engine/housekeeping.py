"""Chores that no request waits for: writing the counts of replays, and pruning."""

from payonce.background import Crew
from payonce.engine.loop import Engine
from payonce.store import accounts, retention
from payonce_model.instants import HOUR, SECOND, Instant

PRUNE_EVERY = HOUR
# Small enough that payments, which share the writer, do not notice.
PRUNE_ROWS = 200


class Housekeeping:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._flush_at: Instant = 0
        self._prune_at: Instant = 0
        self._unpruned: list[str] = []
        self.crew = Crew(0)  # it starts no jobs

    async def run_once(self) -> None:
        database, now = self._engine.database, self._engine.clock()
        # A time further off than its interval was set by a clock that has since gone back.
        if not now < self._flush_at <= now + SECOND:
            self._flush_at = now + SECOND
            await self._engine.replays.flush(database)
        if not self._unpruned and not now < self._prune_at <= now + PRUNE_EVERY:
            self._unpruned = await accounts.list_merchants(database)
            self._prune_at = now + PRUNE_EVERY
        if self._unpruned and not await retention.prune(
            database, self._unpruned[-1], now, PRUNE_ROWS
        ):
            self._unpruned.pop()
