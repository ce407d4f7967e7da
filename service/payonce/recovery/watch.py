"""When a worker catches up with the provider, and when it opens each provider account's gate.

How it works. A gate closes when the worker starts, and whenever the database has been away. It
opens after a *first look* at the provider's newest objects, which each worker takes for itself.
*Passes* over all that is new are made by one worker at a time, under a lease: at start, and every
few minutes.

Once there is a sign of a restore, the merchant's `Recovery` record says `catching_up`, and every
worker keeps its gate closed. One makes a pass, waits until no request from before the restore can
still be on its way, and makes another. That account's gate then opens, and once all have been read
the record is `held`.

A safeguard must not become an outage. With no sign of a restore, a provider that cannot be read
keeps the gate closed only for `PATIENCE_SECONDS`, and then becomes a case. Clients are served from
then on, but work that nobody asked for still waits for the first look.
"""

import asyncio
from typing import Any

import structlog
from sqlalchemy import BigInteger, ColumnElement, bindparam, func, null, or_, select, update

from payonce.background import TaskPool
from payonce.db.opening import is_sqlite
from payonce.db.port import TEXT, Row, Statement, Unavailable
from payonce.db.schema import catch_ups, installs, journal, records
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant, Merchants, load_recovery
from payonce.providers.port import IncompleteListing, Listing
from payonce.recovery import signs
from payonce.recovery.catch_up import CatchUp, CatchUpContext, finish_restore
from payonce.settings import Settings
from payonce_model.core.cases import CaseKind
from payonce_model.core.draft import Draft
from payonce_model.core.recovery import RECOVERY_ID, Sign
from payonce_model.core.time import MINUTE, SECOND, Duration, Instant

CHECK_SECONDS = 1
PATIENCE_SECONDS = 30
# Between two looks, while our clock and the provider's disagree.
CLOCK_RECHECK_SECONDS = 30
PASS_INTERVAL = 3 * MINUTE
# After a worker dies, another takes its pass over this much later.
LEASE = 10 * SECOND
# A pass that has failed for this long is a case.
OVERDUE = 15 * MINUTE

log = structlog.get_logger()

_MERCHANT = bindparam("merchant", type_=TEXT)
_NOW = bindparam("now", type_=BigInteger)
_IS_OUR_LEASE = (
    catch_ups.c.merchant_id == _MERCHANT,
    catch_ups.c.id == bindparam("account", type_=TEXT),
)
_SET_LEASE = update(catch_ups).where(*_IS_OUR_LEASE).values(due_at=bindparam("until"))
_KEEP_LEASE = Statement(_SET_LEASE)
# Anything further off than a lease is only the wait for the next pass.
_TAKE_LEASE = Statement(
    _SET_LEASE.where(
        or_(catch_ups.c.due_at <= _NOW, catch_ups.c.due_at > bindparam("at_most"))
    ).returning(catch_ups.c.listed_until_at)
)
_FINISH_PASS = Statement(_SET_LEASE.values(listed_until_at=bindparam("listed_until_at")))


def _checking(server_started_at: ColumnElement[Any]) -> Statement:
    """All that a worker asks each second, as one statement of index probes."""
    ours = select(journal.c.position).where(journal.c.merchant_id == _MERCHANT)
    latest = ours.order_by(journal.c.position.desc()).limit(1)
    seen_before = ours.where(journal.c.position == bindparam("position", type_=BigInteger))
    is_record = records.c.merchant_id == _MERCHANT, records.c.id == RECOVERY_ID
    columns = {
        "position": latest,
        "created_at": latest.with_only_columns(journal.c.created_at),
        "kept_created_at": seen_before.with_only_columns(journal.c.created_at),
        "version": select(records.c.revision).where(*is_record),
        "due_at": select(catch_ups.c.due_at).where(*_IS_OUR_LEASE),
    }
    asked = (query.scalar_subquery().label(name) for name, query in columns.items())
    return Statement(select(installs.c.copied_at, server_started_at.label("server"), *asked))


_CHECK_SQLITE, _CHECK_POSTGRES = _checking(null()), _checking(func.pg_postmaster_start_time())


def _name(merchant: Merchant) -> str:
    return f"{merchant.id}/{merchant.account_name}"


class Watcher:
    """The poller. It must be made before anything is served, since it closes the gates."""

    def __init__(self, kernel: Kernel, merchants: Merchants, settings: Settings) -> None:
        self._kernel, self._merchants, self._settings = kernel, merchants, settings
        self.pool = TaskPool(1)
        self._watches = {_name(each): self._watch(each) for each in merchants.known_accounts}
        for watch in self._watches.values():
            watch.distrust()
        self._check_at = float("-inf")

    def _watch(self, merchant: Merchant) -> "_Watch":
        return _Watch(self._kernel, merchant, self._settings, self.pool)

    async def run_once(self) -> None:
        if (now := asyncio.get_running_loop().time()) < self._check_at:
            return
        self._check_at = now + CHECK_SECONDS
        await self.check()

    async def check(self) -> None:
        try:
            for merchant in self._merchants.known_accounts:
                if (name := _name(merchant)) not in self._watches:
                    self._watches[name] = self._watch(merchant)
                await self._watches[name].check()
        except Unavailable:
            for watch in self._watches.values():
                watch.distrust()
            raise


class _Watch:
    def __init__(
        self, kernel: Kernel, merchant: Merchant, settings: Settings, pool: TaskPool
    ) -> None:
        self._kernel, self._merchant, self._pool = kernel, merchant, pool
        self._url, self._gate = settings.database_url, merchant.gate
        self._gate.is_watched = True
        self._whose = {"merchant": merchant.id, "account": merchant.account_name}
        self._time = asyncio.get_running_loop().time
        self._last: Row | None = None
        # Counts the reasons for a first look, so that one which began earlier answers no later one.
        self._doubts = self._answered = 0
        self._give_up_at = self._recheck_clock_at = self._renew_at = 0.0
        self._is_pass_wanted = False
        self._failing_since: Instant | None = None
        self._reported: dict[CaseKind, bool] = {}

    def distrust(self) -> None:
        self._gate.close()
        self._gate.is_checked = False
        self._doubts += 1
        self._give_up_at, self._is_pass_wanted = self._time() + PATIENCE_SECONDS, True

    async def check(self) -> None:
        kernel, last = self._kernel, self._last
        statement = _CHECK_SQLITE if is_sqlite(self._url) else _CHECK_POSTGRES
        values = {**self._whose, "position": (last and last["position"]) or 0}
        (row,) = await kernel.database.query(statement, values)
        is_gone = last and last["created_at"] != row["kept_created_at"]
        if is_gone or row["copied_at"] or (last and last["server"] != row["server"]):
            self.distrust()
            await signs.examine(kernel, self._url)
        if is_gone:
            await signs.notice(kernel, self._merchant.id, [Sign.COMMITS_GONE])
        if is_gone or row["copied_at"] or row["version"] != (last and last["version"]):
            await load_recovery(kernel.database, self._merchant)
        self._last = row
        self._set_gate()
        if self._pool.room(_name(self._merchant)):
            self._start_what_is_due(row["due_at"])

    def _set_gate(self) -> None:
        self._gate.is_checked = self._answered == self._doubts
        # A hold is a sign of a restore, whoever began it.
        has_given_up = self._time() >= self._give_up_at and not self._gate.is_holding
        is_trusted = self._gate.is_checked or has_given_up
        if is_trusted and not self._gate.is_barred:
            self._gate.open()
        else:
            self._gate.close()

    def _start_what_is_due(self, due_at: Instant | None) -> None:
        now = self._kernel.clock()
        if (
            self._gate.is_catching_up
            or self._answered != self._doubts
            or self._is_pass_wanted
            or not now < (due_at or 0) <= now + PASS_INTERVAL
            or (self._gate.clock_error(now) and self._time() >= self._recheck_clock_at)
        ):
            self._pool.start(_name(self._merchant), "catching up", self._catch_up())

    async def _catch_up(self) -> None:
        try:
            await self._look_if_needed()
            await self._pass_if_due()
        except IncompleteListing as error:
            now = self._kernel.clock()
            if self._failing_since is None:
                log.warning("catch_up_failed", merchant=self._merchant.id, cause=str(error))
            self._failing_since = self._failing_since or now
            is_unchecked = self._answered != self._doubts or self._gate.is_catching_up
            if (is_unchecked and self._time() >= self._give_up_at) or (
                now - self._failing_since >= OVERDUE
            ):
                await self._report_listings(str(error))
        finally:
            self._set_gate()

    async def _look_if_needed(self) -> None:
        doubts, is_clock_wrong = self._doubts, self._gate.clock_error(self._kernel.clock())
        is_clock_due = is_clock_wrong and self._time() >= self._recheck_clock_at
        if not self._gate.is_catching_up and (self._answered != doubts or is_clock_due):
            self._recheck_clock_at = self._time() + CLOCK_RECHECK_SECONDS
            since = await signs.listed_until(self._kernel.database, *self._whose.values())
            look = CatchUp(self._kernel, self._merchant, since)
            await look.look_at_newest()
            if look.refusals and self._gate.is_holding:
                raise IncompleteListing("; ".join(look.refusals.values()))
            self._answered = doubts
            self._set_gate()
            await self._report_clock()

    async def _pass_if_due(self) -> None:
        kernel, gate, now = self._kernel, self._gate, self._kernel.clock()
        is_urgent = self._is_pass_wanted or gate.is_catching_up
        self._is_pass_wanted = False
        if (since := await self._take_lease(now, LEASE if is_urgent else PASS_INTERVAL)) is None:
            return
        was_catching_up = gate.is_catching_up
        catch_up = CatchUp(kernel, self._merchant, since, self._keep_lease)
        try:
            await catch_up.read_all()
            if was_catching_up:
                await finish_restore(kernel, self._merchant, catch_up, self._keep_lease)
                self._answered = self._doubts
        except IncompleteListing:
            is_waited_for = gate.is_catching_up
            await self._set_lease(LEASE // 2 if is_waited_for else PASS_INTERVAL)
            raise
        if gate.is_catching_up:
            # Noticed in this pass, so the whole of it is made again, behind the gate.
            await self._set_lease(0)
            return
        is_whole = Listing.CHARGES not in catch_up.refusals and catch_up.began_at
        values = {"listed_until_at": catch_up.began_at if is_whole else since}
        await kernel.database.change(_FINISH_PASS, self._lease_of(PASS_INTERVAL) | values)
        self._failing_since = None
        await self._report_listings("; ".join(sorted(set(catch_up.refusals.values()))) or None)
        await self._report_clock()

    async def _take_lease(self, now: Instant, at_most: Duration) -> Instant | None:
        database = self._kernel.database
        if self._last is None or self._last["due_at"] is None:
            await signs.store_first_position(database, *self._whose.values())
        values = self._lease_of(LEASE) | {"now": now, "at_most": now + at_most}
        taken = await database.change(_TAKE_LEASE, values)
        return int(taken[0][0]) if taken else None

    async def _keep_lease(self) -> None:
        if self._time() >= self._renew_at:
            await self._set_lease(LEASE)

    async def _set_lease(self, span: Duration) -> None:
        await self._kernel.database.change(_KEEP_LEASE, self._lease_of(span))

    def _lease_of(self, span: Duration) -> dict[str, Any]:
        self._renew_at = self._time() + LEASE / SECOND / 3
        return {**self._whose, "until": self._kernel.clock() + span}

    async def _report_listings(self, trouble: str | None) -> None:
        if trouble and not self._reported.get(CaseKind.CANNOT_CATCH_UP):
            log.warning("cannot_catch_up", merchant=self._merchant.id, cause=trouble)
        await self._report(
            CaseKind.CANNOT_CATCH_UP,
            trouble
            and f"payonce cannot read the provider's listings: {trouble}. Until it can, it will "
            "not notice a restore, nor a dispute or refund whose webhook was lost.",
        )

    async def _report_clock(self) -> None:
        error = self._gate.clock_error(self._kernel.clock())
        summary = (
            f"A worker's clock is {abs(error) // SECOND:,} seconds "
            f"{'ahead of' if error > 0 else 'behind'} the provider's. Its renewals and expiries "
            "wait until the two agree."
        )
        await self._report(CaseKind.CLOCKS_DISAGREE, summary if error else None)

    async def _report(self, kind: CaseKind, summary: str | None) -> None:
        """Only when the trouble begins or ends, so a case that a person resolves stays so."""

        def decision(draft: Draft) -> None:
            if summary:
                draft.open_standing_case(kind, str(draft.policy.account), summary)
            else:
                draft.close_standing_case(kind, "The trouble has passed.")

        if self._reported.get(kind) != bool(summary):
            await self._kernel.execute(CatchUpContext(self._merchant), decision)
            self._reported[kind] = bool(summary)
