"""Closing the day unattended: once it has ended, one worker reconciles the provider's lines.

A row for each provider account says how far it has been pulled, and when it is next due. A worker
claims the row by making it due later, and keeps doing so while it works. After a crash the claim
lapses and the same period is pulled again, which is safe because a run is.
"""

from datetime import tzinfo
from functools import partial
from typing import NamedTuple

import structlog
from sqlalchemy import select, update

from payonce.background import TaskPool, Timer, renewing
from payonce.clock import to_datetime
from payonce.db.port import Statement, inserting
from payonce.db.schema import daily_pulls as pulls
from payonce.db.schema import merchants as merchant_rows
from payonce.errors import Problem
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchants
from payonce.periods import ONE_DAY, day_of, start_of
from payonce.providers.port import ListingForbidden, NotListedYet, Settling
from payonce.settings import Settings
from payonce.settlement.pulling import reconcile_with_provider
from payonce.settlement.run import DEFAULT_LAG_HOURS
from payonce_model.core.time import DAY, HOUR, MINUTE, SECOND, Instant

# After midnight, so that the provider has listed the day's last minutes.
DELAY = HOUR
# Pulled again each time, for a line that is listed late or is put in a payout afterwards.
OVERLAP = DEFAULT_LAG_HOURS * HOUR
# A first pull goes back this far at most. Earlier days are for a person to ask for.
FIRST_PULL = 31 * DAY
# So that a long absence is made up in steps, each of which is kept.
LONGEST_PULL = 92 * DAY
LOOK_EVERY = 30 * SECOND
CLAIM_SPAN = 2 * MINUTE
FIRST_RETRY, SLOWEST_RETRY = MINUTE, HOUR
PULLS_AT_ONCE = 2

_ADD = Statement(inserting(pulls).on_conflict_do_nothing())
_MERCHANTS = Statement(select(merchant_rows.c.merchant_id, merchant_rows.c.created_at))
_PULLS = Statement(select(pulls))

log = structlog.get_logger()


class _Account(NamedTuple):
    """With its row, whose figures are None before its first pull."""

    merchant_id: str
    name: str
    joined_at: Instant
    pulled_until_at: Instant | None = None
    due_at: Instant | None = None
    failures: int = 0

    @property
    def key(self) -> tuple[str, str]:
        return self.merchant_id, self.name


def _next_due(pulled_until: Instant, zone: tzinfo) -> Instant:
    return start_of(day_of(pulled_until, zone) + ONE_DAY, zone) + DELAY


class DailyPull:
    def __init__(self, kernel: Kernel, merchants: Merchants, settings: Settings) -> None:
        self._kernel, self._merchants, self._settings = kernel, merchants, settings
        self._timer = Timer(LOOK_EVERY)
        self._pulling: set[tuple[str, str]] = set()
        self.pool = TaskPool(PULLS_AT_ONCE)

    async def run_once(self) -> None:
        now = self._kernel.clock()
        if not self._timer.is_due(now):
            return
        self._timer.set(now)
        for row in await self._accounts():
            if not self.pool.room("") or not self._is_due(row, now):
                continue
            if not self._may_work_unattended(row, now):
                self._timer.due_at = now + SECOND
            elif await self._claim(row, now):
                self._pulling.add(row.key)
                self.pool.start("", "daily_pull", self._work(row))

    async def _accounts(self) -> list[_Account]:
        """The one that has waited longest comes first."""
        database, figures = self._kernel.database, _Account._fields[3:]
        rows = {
            (r[0], r["id"]): [r[name] for name in figures] for r in await database.query(_PULLS)
        }
        found = [
            _Account(merchant_id, name, joined_at, *rows.get((merchant_id, name), ()))
            for merchant_id, joined_at in await database.query(_MERCHANTS)
            for name in self._settings.accounts(merchant_id)
        ]
        return sorted(found, key=lambda each: each.due_at or 0)

    def _may_work_unattended(self, row: _Account, now: Instant) -> bool:
        """Not in a copy, nor by a wrong clock, nor while a restored database lacks payments."""
        merchant = self._merchants.if_known(row.merchant_id)
        gate = merchant.at(row.name).gate if merchant else None
        return gate is None or (gate.is_open and not gate.paused(now, is_asked=False))

    def _is_due(self, row: _Account, now: Instant) -> bool:
        merchant_id, due_at = row.merchant_id, row.due_at
        if not self._settings.pulls_daily(merchant_id) or row.key in self._pulling:
            return False
        if due_at is None:
            return _next_due(row.joined_at, self._kernel.time_zone(merchant_id)) <= now
        return not now < due_at <= now + 2 * DAY

    async def _claim(self, row: _Account, now: Instant) -> bool:
        if row.due_at is None:
            new = {"pulled_until_at": None, "due_at": 0, "failures": 0, "error": None}
            key = {"merchant_id": row.merchant_id, "id": row.name}
            await self._kernel.database.write([(_ADD, key | new)])
        return await self._set(row, row.due_at or 0, due_at=now + CLAIM_SPAN)

    async def _set(self, row: _Account, if_due_at: Instant | None, **values: object) -> bool:
        change = update(pulls).where(pulls.c.merchant_id == row.merchant_id, pulls.c.id == row.name)
        change = change.values(values)
        if if_due_at is not None:
            change = change.where(pulls.c.due_at == if_due_at)
        return bool(await self._kernel.database.change(change.returning(pulls.c.id)))

    async def _work(self, row: _Account) -> None:
        try:
            with renewing(CLAIM_SPAN // 4, partial(self._renew_claim, row)):
                outcome = await self._pull(row)
        except Exception as error:
            outcome = self._after_failure(row, error)
        finally:
            self._pulling.remove(row.key)
        await self._set(row, None, **outcome)
        # Another step, or another account, may be waiting.
        self._timer.due_at = 0

    async def _renew_claim(self, row: _Account) -> None:
        await self._set(row, None, due_at=self._kernel.clock() + CLAIM_SPAN)

    async def _pull(self, row: _Account) -> dict[str, object]:
        """Returns the row's new values."""
        kernel, merchant = self._kernel, (await self._merchants.get(row.merchant_id)).at(row.name)
        zone = kernel.time_zone(merchant.id)

        def midnight_before(at: Instant) -> Instant:
            return start_of(day_of(at, zone), zone)

        end = midnight_before(kernel.clock() - DELAY)
        done = row.pulled_until_at
        start = end - FIRST_PULL if done is None else min(done, end) - OVERLAP
        start = midnight_before(max(start, min(row.joined_at, end - 1)))
        end = min(end, midnight_before(start + LONGEST_PULL))
        if isinstance(merchant.provider, Settling):
            await reconcile_with_provider(
                kernel, merchant, start=to_datetime(start), end=to_datetime(end)
            )
        due_at = _next_due(end, zone)
        return {"pulled_until_at": end, "due_at": due_at, "failures": 0, "error": None}

    def _after_failure(self, row: _Account, error: Exception) -> dict[str, object]:
        about, failures = {"merchant": row.merchant_id, "account": row.name}, row.failures
        if isinstance(error, NotListedYet):
            return {"due_at": self._kernel.clock() + SLOWEST_RETRY}
        wait = min(FIRST_RETRY << min(failures, 10), SLOWEST_RETRY)
        detail = error.detail if isinstance(error, Problem) else "It stopped. See the log."
        if isinstance(error.__cause__, ListingForbidden):
            # Nothing is wrong with a merchant who keeps the key narrow and uploads files.
            wait = DAY
        elif not isinstance(error, Problem):
            log.error("daily_pull_failed", **about, exc_info=error)
        elif not failures:
            log.warning("daily_pull_failed", **about, cause=detail)
        return {"due_at": self._kernel.clock() + wait, "failures": failures + 1, "error": detail}
