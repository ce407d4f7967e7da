"""Moving the clock of an install whose every account is a sandbox.

How it works. The clock is the real time plus an offset, which only grows. The offset is in the
database, so every worker and command has it. The sandbox keeps it in its own books too, because a
provider's time does not go back when our database is restored.

A move adds its span to the `goal`. One worker, under a lease, then raises the offset to each moment
at which something is due, and does that work through the ordinary pollers before it goes on. No
other polling is done meanwhile, in any worker. A move that is cut short is finished by the next.

Until the first move there is no row, and workers only look for one now and then. Once there is,
they read it before each request and each poll, so none answers by an earlier time than another has.
"""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

import structlog
from sqlalchemy import BigInteger, Table, bindparam, func, select, update

from payonce.background import Poller, renewing
from payonce.clock import Clock, ShiftedClock, shiftable, system_clock, to_datetime
from payonce.db.port import Database, Statement, Unavailable, Write, inserting
from payonce.db.schema import clocks, deliveries, merchants, payments, records, webhook_events
from payonce.errors import CannotRun, Problem, invalid_request
from payonce.kernel.binding import providers_in_use
from payonce.settings import Settings
from payonce_model.core.time import DAY, HOUR, SECOND, Duration, Instant
from payonce_model.payments.records import Payment
from payonce_model.payments.schedule import Action, agenda

# Every command reads the clock, and only a worker has these.
if TYPE_CHECKING:
    from payonce.events.dispatcher import Dispatcher
    from payonce.kernel.execute import Kernel
    from payonce.kernel.merchants import Merchants
    from payonce.providers.sandbox.simulator import Sandbox
    from payonce.recovery.watch import Watcher

LONGEST_MOVE = 3660 * DAY
FURTHEST_AHEAD = 10 * LONGEST_MOVE
LEASE = 10 * SECOND
LOOK_EVERY_SECONDS = 0.25
# The first move waits for this long, so that every worker has looked.
NOTICE_SECONDS = 1.0
# A long move stops here for a first daily pull, which goes back only a month.
FIRST_CHORES_AFTER = 28 * DAY
# Look-ups that have slowed to this only repeat themselves, so they wait for some other stop.
IDLE_LOOK_UP = HOUR
PAYMENTS_READ = 100
# Requests that arrive during a move keep setting timers, so it must not stop for each without end.
# The longest stride is shorter than any subscription's period.
EXACT_STOPS = 1000
LONGEST_STRIDE = 12 * HOUR
# At one stop, how often a webhook may lead to another.
WEBHOOK_ROUNDS = 25
NEVER: Instant = 2**62

log = structlog.get_logger()

_NOW = bindparam("now", type_=BigInteger)
_READ = Statement(select(clocks))
_CREATE = Statement(inserting(clocks).on_conflict_do_nothing())
_RENEW_LEASE = update(clocks).values(leased_until_at=_NOW + LEASE)
_KEEP_LEASE = Statement(_RENEW_LEASE)
# A lease that ends further off was taken by a clock that has since gone back.
_TAKE_LEASE = Statement(
    _RENEW_LEASE.where(~clocks.c.leased_until_at.between(_NOW, _NOW + 2 * LEASE)).returning(
        clocks.c.slot
    )
)
_END_LEASE = Statement(update(clocks).values(leased_until_at=0))
_SET_GOAL = Statement(update(clocks).values(goal=bindparam("goal")))
_RAISE_OFFSET = Statement(
    update(clocks).where(clocks.c.ahead < bindparam("to")).values(ahead=bindparam("to"))
)


def _first_due_after(table: Table) -> Statement:
    first = select(func.min(table.c.due_at)).where(
        table.c.merchant_id == merchants.c.merchant_id,
        table.c.due_at.is_not(None),
        table.c.due_at > _NOW,
    )
    return Statement(select(func.min(first.scalar_subquery())).select_from(merchants))


_NEXT_DUE = [_first_due_after(each) for each in (records, webhook_events, deliveries)]
_NEXT_PAYMENTS = Statement(
    select(payments.c.merchant_id, payments.c.id, payments.c.due_at)
    .where(payments.c.merchant_id.in_(select(merchants.c.merchant_id)))
    .where(payments.c.due_at.is_not(None), payments.c.due_at > _NOW)
    .order_by(payments.c.due_at)
    .limit(PAYMENTS_READ)
)


async def install_clock(database: Database, real: Clock = system_clock) -> ShiftedClock:
    row = await database.get(_READ, {})
    return ShiftedClock(real, row["ahead"] if row else 0)


async def announce_moves(database: Database, leased_until_at: Instant = 0) -> None:
    row = {"slot": 1, "ahead": 0, "goal": 0, "leased_until_at": leased_until_at}
    await database.write([(_CREATE, row)])


async def has_only_sandboxes(database: Database, settings: Settings) -> bool:
    """Another instance may have other settings, so the database is asked too."""
    return settings.providers | await providers_in_use(database) == {"sandbox"}


async def refuse_moved_clock(database: Database, settings: Settings) -> None:
    if real := settings.providers - {"sandbox"}:
        row = await database.get(_READ, {})
        if ahead := row and max(row["ahead"], row["goal"]):
            raise CannotRun(
                f"This database's clock was moved {ahead // SECOND:,} seconds ahead by POST "
                f"/sandbox/clock, so it can never be used with {min(real)}. Give that provider a "
                "new database."
            )


async def agree_with_sandbox(database: Database, clock: ShiftedClock, sandbox: Sandbox) -> None:
    """Whichever of the two is behind catches up, as our database must after a restore."""
    ours = clock.offset
    if (theirs := await sandbox.set_clock(ours)) > ours:
        await announce_moves(database)
        await database.write([(_RAISE_OFFSET, {"to": theirs})])
        clock.raise_offset(theirs)


def refusal() -> Problem:
    detail = "This install has an account at a real provider, so its clock cannot be moved."
    return Problem(404, "not_found", detail)


@dataclass(frozen=True, slots=True)
class Work:
    """What a move must see done."""

    sandbox: Sandbox
    schedulers: Sequence[Poller]
    dispatcher: Dispatcher
    # These catch up with any span afterwards, so they do not run at every stop.
    chores: Sequence[Poller]
    watcher: Watcher


class SandboxClock:
    def __init__(
        self,
        kernel: Kernel,
        settings: Settings,
        merchants: Merchants,
        work: Work,
    ) -> None:
        self._kernel, self._database = kernel, kernel.database
        self._settings, self._merchants = settings, merchants
        self._clock, self._work = shiftable(kernel.clock), work
        self._has_row = self._is_moving_here = False
        self._goal: Duration = 0
        self._leased_until_at: Instant = 0
        self._look_at = float("-inf")
        self._polling: defaultdict[Poller, asyncio.Lock] = defaultdict(asyncio.Lock)

    @property
    def offset(self) -> Duration:
        return self._clock.offset

    async def before_request(self) -> None:
        if self._has_row:
            # The request will find that out for itself, and answer as it should.
            with suppress(Unavailable):
                await self.read()

    async def poll(self, poller: Poller) -> None:
        async with self._polling[poller]:
            now = asyncio.get_running_loop().time()
            if self._has_row or now >= self._look_at:
                self._look_at = now + LOOK_EVERY_SECONDS
                await self.read()
            is_leased = 0 <= self._leased_until_at - self._clock.real() <= 2 * LEASE
            if not is_leased and not self._is_moving_here:
                await poller.run_once()

    async def read(self) -> None:
        if row := await self._database.get(_READ, {}):
            self._has_row, self._leased_until_at = True, row["leased_until_at"]
            self._clock.raise_offset(row["ahead"])
            self._goal = max(self._goal, row["goal"])

    @asynccontextmanager
    async def moving(self) -> AsyncIterator[None]:
        """Waits for any other move to end. `goal_after` and `move_to` belong inside it."""
        await self._require_only_sandboxes()
        for merchant in await self._merchants.all():
            for account in merchant.accounts.values():
                await account.gate.wait()
        await self.read()
        if not self._has_row:
            await announce_moves(
                self._database, self._clock.real() + round(NOTICE_SECONDS * SECOND)
            )
        while True:
            if await self._database.change(_TAKE_LEASE, {"now": self._clock.real()}):
                break
            await asyncio.sleep(0.05)
        self._is_moving_here = True
        try:
            with renewing(LEASE // 4, self._renew_lease):
                await self._require_only_sandboxes()
                await self.read()
                await agree_with_sandbox(self._database, self._clock, self._work.sandbox)
                for poller, lock in list(self._polling.items()):
                    async with lock:
                        await poller.pool.drain()
                yield
        finally:
            self._is_moving_here = False
            await self._database.change(_END_LEASE)

    async def _require_only_sandboxes(self) -> None:
        if not await has_only_sandboxes(self._database, self._settings):
            raise refusal()

    async def _renew_lease(self) -> None:
        await self._database.change(_KEEP_LEASE, {"now": self._clock.real()})

    def goal_after(self, span: Duration) -> Duration:
        goal = max(self._goal, self.offset) + span
        if goal > FURTHEST_AHEAD:
            raise invalid_request(f"The clock can be {FURTHEST_AHEAD // DAY:,} days ahead at most.")
        return goal

    async def move_to(self, goal: Duration, receipts: Sequence[Write] = ()) -> None:
        """`receipts` are committed with the goal, so that a retry does not add its span again."""
        await self._database.write([*receipts, (_SET_GOAL, {"goal": goal})])
        clock, stops = self._clock, 0
        stride = min((goal - clock.offset) // EXACT_STOPS, LONGEST_STRIDE)
        chores_at: Instant | None = clock() + FIRST_CHORES_AFTER
        next_at = await self._do_what_is_due()
        while clock.offset < goal:
            stops += 1
            step = _earliest(next_at, chores_at) - clock()
            offset = min(clock.offset + max(step, stride if stops > EXACT_STOPS else 1), goal)
            await self._database.write([(_RAISE_OFFSET, {"to": offset})])
            clock.raise_offset(offset)
            await self._work.sandbox.set_clock(offset)
            next_at = await self._do_what_is_due()
            if offset == goal or (chores_at and clock() >= chores_at):
                await self._do_chores()
                next_at, chores_at = await self._do_what_is_due(), None
        if stops:
            log.info("clock_moved", now=to_datetime(clock()), stops=stops)

    async def _do_what_is_due(self) -> Instant:
        """Returns when more is. Work that a hold or a disabled endpoint keeps back stays due."""
        work, webhook_rounds = self._work, 0
        sent = work.dispatcher.pool.started
        while True:
            began_at, sent_before = self._clock(), sent["sending"]
            timers = await work.sandbox.run_timers()
            has_worked = [await _run(scheduler) for scheduler in work.schedulers]
            await _run(work.dispatcher)
            if not any(has_worked):
                webhook_rounds += 1
                is_quiet = not timers.have_run and sent["sending"] == sent_before
                if is_quiet or webhook_rounds >= WEBHOOK_ROUNDS:
                    break
        rows = [await self._database.get(each, {"now": began_at}) for each in _NEXT_DUE]
        times = [timers.next_at, *(row[0] for row in rows if row)]
        return _earliest(*times, await self._next_for_payments(began_at))

    async def _next_for_payments(self, after: Instant) -> Instant:
        """An open dispute is looked up four times a day, which would be most of a year's stops."""
        first, rows = NEVER, await self._database.query(_NEXT_PAYMENTS, {"now": after})
        for merchant_id, payment_id, due_at in rows:
            if due_at >= first:
                return first
            payment = await self._kernel.load(merchant_id, Payment, payment_id)
            if payment.look_up_interval < IDLE_LOOK_UP or due_at != payment.look_up_at:
                return _earliest(due_at)
            others = (when for when, action, _ in agenda(payment) if action is not Action.LOOK_UP)
            first = _earliest(first, *(when for when in others if when and when > after))
        return _earliest(first, rows[-1]["due_at"]) if len(rows) == PAYMENTS_READ else first

    async def _do_chores(self) -> None:
        watcher = self._work.watcher
        # A pass that is under way may have begun before the clock got here.
        await watcher.pool.drain()
        await watcher.check()
        await watcher.pool.drain()
        for chore in self._work.chores:
            while await _run(chore):
                pass


def _earliest(*times: Instant | None) -> Instant:
    return min(filter(None, times), default=NEVER)


async def _run(poller: Poller) -> bool:
    """One poll, and its jobs. Returns whether there were any."""
    before = poller.pool.started.total()
    await poller.run_once()
    await poller.pool.drain()
    return poller.pool.started.total() > before
