"""Work that no request waits for: whatever has fallen due, and clearing away what is spent.

The scheduler has no logic of its own. It claims the rows whose `due_at` has passed, and tells each
through the kernel that time has passed. After a crash that is all that recovery takes.

Due rows wait in *queues*: one for each merchant, kind of record and provider account. Each has its
own room for jobs, so neither a backlog nor an outage holds up any other work.
"""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from functools import cache, partial
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Table, bindparam, delete, func, select, text, tuple_, update

from payonce.background import TaskPool, Timer
from payonce.db.port import Database, Statement, Write
from payonce.db.schema import (
    deliveries,
    idempotency_keys,
    merchants,
    payments,
    records,
    webhook_events,
)
from payonce.kernel.binding import list_merchants
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.merchants import Merchant, Merchants
from payonce.kernel.records import tick
from payonce.providers.port import Paced
from payonce_model.core.calls import Call, Send
from payonce_model.core.draft import Change, Draft
from payonce_model.core.time import DAY, HOUR, SECOND, Instant
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Tick
from payonce_model.payments.records import Payment
from payonce_model.payments.schedule import FURTHEST

# A claim only spares other workers some wasted effort; the revision is what keeps them safe.
CLAIM_SPAN = 5 * SECOND
# An adapter rations its reads. More than these would time out in its line, and delay webhooks.
LOOK_UPS_AT_ONCE = 16
_NEVER = 2**63 - 1


class Queue(NamedTuple):
    """Its fields are columns. Only records have a kind, and they have no account until a job finds
    which one they would call.
    """

    merchant_id: str
    kind: str = ""
    provider_account: str = ""


async def merchants_with_due(database: Database, table: Table, now: Instant) -> list[str]:
    return [row[0] for row in await database.query(_merchants_with_due(table), {"now": now})]


async def queues_with_due(
    database: Database, table: Table, merchant_id: str, now: Instant
) -> list[Queue]:
    """Each queue takes one step in an index, however long it is."""
    found, queue = [], Queue(merchant_id)
    after = {"due_at": -1}
    while row := await database.get(_next_queue(table), queue._asdict() | after):
        queue = Queue(merchant_id, **{each.name: row[each.name] for each in _queued_by(table)})
        after = {"due_at": _NEVER}
        if row["due_at"] <= now:
            found.append(queue)
    return found


async def claim_due(
    database: Database,
    table: Table,
    queue: Queue,
    now: Instant,
    limit: int,
    *,
    latest: bool = False,
) -> list[str]:
    """The ids of the earliest. Each is due again after CLAIM_SPAN, unless it is written first."""
    values = {f"of_{name}": value for name, value in queue._asdict().items()}
    claim = {"now": now, "until": now + CLAIM_SPAN, "limit": limit}
    return sorted(row[0] for row in await database.change(_claiming(table, latest), values | claim))


def _queued_by(table: Table) -> list[Any]:
    return [table.c[name] for name in Queue._fields[1:] if name in table.c]


@cache
def _merchants_with_due(table: Table) -> Statement:
    first_due_at = select(func.min(table.c.due_at)).where(
        table.c.merchant_id == merchants.c.merchant_id, table.c.due_at.is_not(None)
    )
    is_due = first_due_at.scalar_subquery() <= bindparam("now")
    return Statement(select(merchants.c.merchant_id).where(is_due))


@cache
def _next_queue(table: Table) -> Statement:
    key = *_queued_by(table), table.c.due_at
    is_later = tuple_(*key) > tuple_(*(bindparam(each.name, type_=each.type) for each in key))
    ours = table.c.merchant_id == bindparam("merchant_id"), table.c.due_at.is_not(None)
    return Statement(select(*key).where(*ours, is_later).order_by(*key).limit(1))


@cache
def _claiming(table: Table, latest: bool) -> Statement:
    ours, *queued = (
        c == bindparam(f"of_{c.name}") for c in (table.c.merchant_id, *_queued_by(table))
    )
    due = (
        select(table.c.id)
        .where(ours, *queued, table.c.due_at <= bindparam("now"))
        .order_by(table.c.due_at.desc() if latest else table.c.due_at)
        .limit(bindparam("limit"))
        .with_for_update(skip_locked=True)
    )
    claim = update(table).where(ours, table.c.id.in_(due)).values(due_at=bindparam("until"))
    return Statement(claim.returning(table.c.id))


@cache
def _changing_claimed(table: Table, *columns: str) -> Statement:
    """It changes nothing if the row has been written, or claimed by another."""
    is_it = table.c.merchant_id == bindparam("merchant"), table.c.id == bindparam("this_id")
    # With `+ 0` the row is found by its id, and not among all that are due.
    is_held = table.c.due_at + 0 == bindparam("until")
    changes: dict[str, Any] = {name: bindparam(name) for name in columns}
    return Statement(update(table).where(*is_it, is_held).values(changes))


class _MustWait(Exception):
    """A decision would have made this call. Nothing was written."""

    def __init__(self, call: Call) -> None:
        self.call = call


class _Unasked(CommandContext):
    """Only a decision knows whether it calls a provider, and at which account. If that call has to
    wait, the decision is dropped and made again after it, since a deadline runs from the commit.
    """

    def __init__(self, merchant: Merchant, must_wait: Callable[[Call], bool]) -> None:
        super().__init__(merchant, "recovery")
        self._must_wait, self._has_begun = must_wait, False

    def receipts(self, draft: Draft, result: Any) -> Sequence[Write]:
        if draft.call and not self._has_begun and self._must_wait(draft.call):
            raise _MustWait(draft.call)
        return ()

    def committed(self, change: Change[Any]) -> None:
        self._has_begun = True


class DueWork(NamedTuple):
    """A table with an `id` and a `due_at`, and what is done with a row that is due."""

    table: Table
    run: Callable[[Kernel, Merchant, str, Callable[[Call], bool]], Awaitable[object]]
    # Of one queue. Enough to fill a provider's rate limit when each job takes three seconds.
    at_once: int = 128


async def _tick_payment(
    kernel: Kernel, merchant: Merchant, id: str, must_wait: Callable[[Call], bool]
) -> None:
    if len(merchant.accounts) > 1:
        merchant = merchant.at((await kernel.load(merchant.id, Payment, id)).account.name)
    await kernel.execute(_Unasked(merchant, must_wait), partial(decide, id=id, input=Tick()))


async def _tick_record(
    kernel: Kernel, merchant: Merchant, id: str, must_wait: Callable[[Call], bool]
) -> None:
    await tick(kernel, _Unasked(merchant, must_wait), id)


def due_webhooks(retry: Callable[[Kernel, Merchant, str], Awaitable[object]]) -> DueWork:
    async def run(kernel: Kernel, merchant: Merchant, id: str, must_wait: object) -> None:
        await retry(kernel, merchant, id)

    return DueWork(webhook_events, run, at_once=8)


DUE_PAYMENTS = DueWork(payments, _tick_payment)
DUE_RECORDS = DueWork(records, _tick_record)


class Scheduler:
    def __init__(self, kernel: Kernel, merchants: Merchants, work: DueWork) -> None:
        self._kernel, self._merchants, self._work = kernel, merchants, work
        self.pool = TaskPool(work.at_once)
        self._looking_up: dict[Queue, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(LOOK_UPS_AT_ONCE)
        )
        # A long queue is taken from each end in turn. What has just fallen due, such as a
        # shopper's payment, then waits for no backlog, and the backlog still drains.
        self._latest_is_next: set[Queue] = set()

    async def run_once(self) -> None:
        database, table, now = self._kernel.database, self._work.table, self._kernel.clock()
        for merchant_id in await merchants_with_due(database, table, now):
            for queue in await queues_with_due(database, table, merchant_id, now):
                if (room := self.pool.room(queue)) > 0 and self._is_open(queue, now):
                    latest = queue in self._latest_is_next
                    self._latest_is_next ^= {queue}
                    for each in await claim_due(database, table, queue, now, room, latest=latest):
                        self.pool.start(queue, each, self._run(queue, each, now + CLAIM_SPAN))

    def _is_open(self, queue: Queue, now: Instant) -> bool:
        # Setting a merchant up may fail, so its jobs do that.
        if not (merchant := self._merchants.if_known(queue.merchant_id)):
            return True
        closed = [name for name, each in merchant.accounts.items() if not each.gate.is_open]
        if not queue.kind:
            return queue.provider_account not in closed
        paused, is_holding = merchant.paused_anywhere(now), merchant.gate.is_holding
        waiting = self._kernel.kinds.waiting(paused, is_holding=is_holding)
        return not closed and queue.kind not in waiting

    async def _run(self, queue: Queue, id: str, until: Instant) -> None:
        merchant = await self._merchants.get(queue.merchant_id)
        run = partial(self._work.run, self._kernel, merchant, id)
        is_unsorted = not queue.provider_account and len(merchant.accounts) > 1

        def must_wait(call: Call) -> bool:
            return is_unsorted or isinstance(merchant.at(call.account).provider, Paced)

        try:
            await run(must_wait)
        except _MustWait as stopped:
            call = stopped.call
        else:
            return
        account = merchant.at(call.account)
        own = queue._replace(provider_account=account.account_name)
        if is_unsorted:
            await self._move(own, id, until)
            return
        async with AsyncExitStack() as stack:
            if isinstance(call, Send):
                turn: Awaitable[object] = account.wait_for_turn()
            else:
                turn = stack.enter_async_context(self._looking_up[own])
            await self._keeping_claim(queue, id, until, turn)
            await run(lambda call: False)

    async def _move(self, queue: Queue, id: str, until: Instant) -> None:
        if self.pool.room(queue) > 0:
            self.pool.start(queue, id, self._run(queue, id, until))
        else:
            changes = {"provider_account": queue.provider_account, "due_at": until - CLAIM_SPAN}
            await self._change_claimed(queue, id, until, **changes)

    async def _keeping_claim(
        self, queue: Queue, id: str, until: Instant, turn: Awaitable[object]
    ) -> None:
        waiting = asyncio.ensure_future(turn)
        try:
            while not (await asyncio.wait([waiting], timeout=0.8 * CLAIM_SPAN / SECOND))[0]:
                later = self._kernel.clock() + CLAIM_SPAN
                await self._change_claimed(queue, id, until, due_at=later)
                until = later
        finally:
            waiting.cancel()

    async def _change_claimed(self, queue: Queue, id: str, until: Instant, **changes: Any) -> None:
        claimed = {"merchant": queue.merchant_id, "this_id": id, "until": until}
        statement = _changing_claimed(self._work.table, *changes)
        await self._kernel.database.change(statement, claimed | changes)


RESPONSE_LIFETIME = 7 * DAY
# Ten times as long as providers go on retrying, and as we do.
WEBHOOK_ID_LIFETIME = DELIVERY_LIFETIME = 30 * DAY


async def prune(database: Database, merchant_id: str, now: Instant, limit: int) -> bool:
    """One batch from each table. Returns whether there may be more."""
    keys = idempotency_keys
    has_old_body = (text("body IS NOT NULL"), keys.c.created_at < now - RESPONSE_LIFETIME)
    # Deliveries are made in order, so the old ones are the first of their state.
    is_old = deliveries.c.created_at < now - DELIVERY_LIFETIME
    old_event = webhook_events.c.received_at < now - WEBHOOK_ID_LIFETIME

    def batch(table: Table, *conditions: Any, order: Any = None) -> ColumnElement[bool]:
        key = list(table.primary_key)
        first = select(*key).where(table.c.merchant_id == merchant_id, *conditions)
        return tuple_(*key).in_(first.order_by(order).limit(limit))

    old_keys = batch(keys, *has_old_body, order=keys.c.created_at)
    clauses: list[Any] = [
        delete(keys).where(old_keys, keys.c.expires_at <= now),
        # A key that made something stays for good; a replay then shows that thing as it is now.
        update(keys).where(old_keys, keys.c.expires_at.is_(None)).values(body=None, rendering=None),
        delete(webhook_events).where(batch(webhook_events, old_event)),
        *(
            delete(deliveries).where(
                batch(deliveries, deliveries.c.state == state, order=deliveries.c.position), is_old
            )
            for state in ("succeeded", "failed")
        ),
    ]
    changed = [await database.change(c.returning(c.table.c.merchant_id)) for c in clauses]
    return sum(map(len, changed)) >= limit


async def wake_misdated(database: Database, now: Instant) -> None:
    """A clock that ran fast has put off whatever it touched. No true timer is this far away."""
    for table in (payments, webhook_events, deliveries):
        furthest = FURTHEST if table is payments else 4 * DAY
        is_ours = table.c.merchant_id.in_(select(merchants.c.merchant_id))
        is_far = table.c.due_at.is_not(None), table.c.due_at > now + furthest
        await database.change(update(table).where(is_ours, *is_far).values(due_at=now))


PRUNE_EVERY = HOUR
# Small enough that payments, which share the writer, do not notice.
PRUNE_ROWS = 200


class Housekeeping:
    """Writes the counts of replays, and prunes."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._flushing, self._pruning = Timer(SECOND), Timer(PRUNE_EVERY)
        self._unpruned: list[str] = []
        self.pool = TaskPool(0)  # it starts no jobs

    async def run_once(self) -> None:
        database, now = self._kernel.database, self._kernel.clock()
        if self._flushing.is_due(now):
            self._flushing.set(now)
            await self._kernel.replays.flush(database)
        if not self._unpruned and self._pruning.is_due(now):
            self._unpruned = await list_merchants(database)
            self._pruning.set(now)
            await wake_misdated(database, now)
        if self._unpruned and not await prune(database, self._unpruned[-1], now, PRUNE_ROWS):
            self._unpruned.pop()
