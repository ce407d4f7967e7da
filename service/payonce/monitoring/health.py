"""The health check: whether the database takes a write."""

import asyncio
import secrets

from payonce.db.port import Database, Statement, Unavailable, inserting
from payonce.db.schema import console_sessions
from payonce.kernel.binding import probe_for_writing

# Inside the time that a load balancer usually gives its check.
PROBE_TIMEOUT_SECONDS = 2
# Anybody may ask for a check, so one write answers for this long.
PROBE_INTERVAL_SECONDS = 1
# More than a payment's commit. A smaller write can fit in the room that a failed payment leaves.
PROBE_BYTES = 192 << 10
_NEW_SESSION = inserting(console_sessions)
_PROBE = Statement(
    _NEW_SESSION.on_conflict_do_update(
        index_elements=[console_sessions.c.digest], set_={"key_id": _NEW_SESSION.excluded.key_id}
    )
)


class WriteProbe:
    """Commits a real write, because a full disk still grants the lock and takes an empty commit.

    It rewrites one expired console session that no cookie can name, so it takes no more room.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._next_at = float("-inf")
        self._has_written = False

    async def check(self, database: Database, merchant_id: str) -> None:
        try:
            async with asyncio.timeout(PROBE_TIMEOUT_SECONDS):
                # This costs no flush, and tells at once if the database is away or locked.
                await probe_for_writing(database)
                async with self._lock:
                    await self._write_if_due(database, merchant_id)
        except TimeoutError:
            raise Unavailable("the health check timed out") from None
        if not self._has_written:
            raise Unavailable("the health check's last write failed")

    async def _write_if_due(self, database: Database, merchant_id: str) -> None:
        # The event loop's clock, unlike the time of day, never jumps.
        now = asyncio.get_running_loop().time()
        if now < self._next_at:
            return
        self._next_at, self._has_written = now + PROBE_INTERVAL_SECONDS, False
        # Random, or a database would compress it, or skip the pages that stay the same.
        filler = secrets.token_hex(PROBE_BYTES // 2)
        row = {"merchant_id": merchant_id, "digest": "health", "key_id": filler, "expires_at": 0}
        await database.change(_PROBE, row)
        self._has_written = True
