"""What one worker knows of whether the database and its clock agree with one provider account.

`recovery/watch.py` keeps it up to date. The kernel and the scheduler obey it.
"""

import asyncio

from payonce.errors import Problem
from payonce_model.core.draft import Work
from payonce_model.core.policy import DEFAULT_ACCOUNT
from payonce_model.core.recovery import Recovery
from payonce_model.core.time import MINUTE, SECOND, Instant
from payonce_model.lifecycles.recovery import CATCHING_UP, NORMAL

WAIT_SECONDS = 5
# As much as a webhook's signature allows.
CLOCK_TOLERANCE = 5 * MINUTE


class Gate:
    """While it is closed, nothing that moves money is sent, and no payment changes."""

    def __init__(
        self, recovery: Recovery, account: str = DEFAULT_ACCOUNT, *, is_listed: bool = True
    ) -> None:
        self.recovery = recovery
        self._account, self._is_listed = account, is_listed
        # In a command nothing would open it again.
        self.is_watched = False
        # False from when the database is in doubt until the provider's newest objects have been
        # read. The gate may open before that, but only for what a client asks.
        self.is_checked = True
        self._open = asyncio.Event()
        self._open.set()
        # The provider's time, less that of a clock which never jumps. None until it has said.
        self._provider_lead: int | None = None

    @property
    def is_open(self) -> bool:
        return self._open.is_set()

    @property
    def is_holding(self) -> bool:
        return self.recovery.state is not NORMAL

    @property
    def is_catching_up(self) -> bool:
        return self.recovery.state is CATCHING_UP and self._account not in self.recovery.caught_up

    @property
    def is_barred(self) -> bool:
        """By a restore. Where no listing can show what was lost, only a person lifts that."""
        return self.is_catching_up or (self.is_holding and not self._is_listed)

    def follow(self, recovery: Recovery) -> None:
        self.recovery = recovery
        if self.is_barred and self.is_watched:
            self.close()

    def open(self) -> None:
        self._open.set()

    def close(self) -> None:
        self._open.clear()

    async def wait(self) -> None:
        try:
            await asyncio.wait_for(self._open.wait(), WAIT_SECONDS)
        except TimeoutError:
            detail = "payonce is catching up with the provider. Send this request again shortly."
            if self.is_barred and not self.is_catching_up:
                detail = (
                    f"The database was restored, and the account {self._account} cannot list what "
                    "was lost. Nothing is sent there until `payonce recovery resume`."
                )
            raise Problem(503, "unavailable", detail) from None

    def note_provider_time(self, instant: Instant) -> None:
        self._provider_lead = instant - _steady_time()

    def clock_error(self, now: Instant) -> int:
        """How far ours is ahead of the provider's, if too far. It shows as soon as ours jumps."""
        error = 0 if self._provider_lead is None else now - self._provider_lead - _steady_time()
        return error if abs(error) > CLOCK_TOLERANCE else 0

    def paused(self, now: Instant, *, is_asked: bool) -> frozenset[Work]:
        if not is_asked and (self.recovery.is_elsewhere or not self.is_checked):
            return frozenset(Work)
        return frozenset([Work.DEADLINES] if self.clock_error(now) else ())


def _steady_time() -> int:
    return round(asyncio.get_running_loop().time() * SECOND)
