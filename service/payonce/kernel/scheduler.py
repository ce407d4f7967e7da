"""Work that no request waits for: whatever has fallen due, and clearing away what is spent.

The scheduler has no logic of its own. It claims the rows whose `due_at` has passed, and tells each
through the kernel that time has passed. After a crash that is all that recovery takes.
"""

from collections.abc import Awaitable, Callable
from functools import cache, partial
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Table, bindparam, delete, func, select, text, tuple_, update

from payonce.background import TaskPool
from payonce.db.port import Database, Statement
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
from payonce.kernel.inbox import retry_kept
from payonce.kernel.merchants import Merchant, Merchants
from payonce.kernel.records import tick
from payonce_model.core.records import Record
from payonce_model.core.time import DAY, HOUR, SECOND, Instant
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Tick
from payonce_model.payments.records import Payment
from payonce_model.payments.schedule import FURTHEST, Action, next_step

# A claim only spares other workers some wasted effort; the revision is what keeps them safe.
CLAIM_SPAN = 5 * SECOND


async def merchants_with_due(database: Database, table: Table, now: Instant) -> list[str]:
    return [row[0] for row in await database.query(_merchants_with_due(table), {"now": now})]


async def claim_due(
    database: Database,
    table: Table,
    merchant_id: str,
    now: Instant,
    limit: int,
    but_kinds: tuple[str, ...] = (),
    but_accounts: tuple[str, ...] = (),
) -> list[str]:
    """The ids of the earliest. Each is due again after CLAIM_SPAN, unless it is written first."""
    values = {"merchant": merchant_id, "now": now, "until": now + CLAIM_SPAN, "limit": limit}
    claiming = _claiming(table, but_kinds, but_accounts)
    return sorted(row[0] for row in await database.change(claiming, values))


@cache
def _merchants_with_due(table: Table) -> Statement:
    first_due_at = select(func.min(table.c.due_at)).where(
        table.c.merchant_id == merchants.c.merchant_id, table.c.due_at.is_not(None)
    )
    is_due = first_due_at.scalar_subquery() <= bindparam("now")
    return Statement(select(merchants.c.merchant_id).where(is_due))


@cache
def _claiming(table: Table, but_kinds: tuple[str, ...], but_accounts: tuple[str, ...]) -> Statement:
    ours = table.c.merchant_id == bindparam("merchant")
    earliest = (
        select(table.c.id)
        .where(ours, table.c.due_at <= bindparam("now"))
        .where(*(table.c.kind != noun for noun in but_kinds))
        .where(*(table.c.provider_account != name for name in but_accounts))
        .order_by(table.c.due_at)
        .limit(bindparam("limit"))
        .with_for_update(skip_locked=True)
    )
    claim = update(table).where(ours, table.c.id.in_(earliest)).values(due_at=bindparam("until"))
    return Statement(claim.returning(table.c.id))


class DueWork(NamedTuple):
    """A table with an `id` and a `due_at`, and what is done with a row that is due."""

    table: Table
    run: Callable[[Kernel, Merchant, str], Awaitable[object]]
    at_once: int = 32


async def _tick_payment(kernel: Kernel, merchant: Merchant, id: str) -> None:
    payment, now = await kernel.load(merchant.id, Payment, id), kernel.clock()
    merchant = merchant.at(payment.account.name)
    due = next_step(payment, now, merchant.gate.paused(now, is_asked=False))
    # The adapter rations look-ups by itself.
    if due and due.action is not Action.LOOK_UP:
        await merchant.wait_for_turn()
    await kernel.execute(CommandContext(merchant, "recovery"), partial(decide, id=id, input=Tick()))


async def _tick_record(kernel: Kernel, merchant: Merchant, id: str) -> None:
    if not kernel.kinds[(await kernel.load(merchant.id, Record, id)).noun].ticks_when_read:
        await merchant.wait_for_turn()
    await tick(kernel, CommandContext(merchant, "recovery"), id)


DUE_PAYMENTS = DueWork(payments, _tick_payment, at_once=128)
DUE_RECORDS = DueWork(records, _tick_record)
DUE_WEBHOOKS = DueWork(webhook_events, retry_kept, at_once=8)


class Scheduler:
    def __init__(self, kernel: Kernel, merchants: Merchants, work: DueWork) -> None:
        self._kernel, self._merchants, self._work = kernel, merchants, work
        # Each merchant has its own room, so that one provider's outage holds up no other.
        self.pool = TaskPool(work.at_once)

    async def run_once(self) -> None:
        database, table, now = self._kernel.database, self._work.table, self._kernel.clock()
        for merchant_id in await merchants_with_due(database, table, now):
            if room := self.pool.room(merchant_id):
                for due_id in await self._claim(merchant_id, now, room):
                    self.pool.start(merchant_id, due_id, self._run(merchant_id, due_id))

    async def _claim(self, merchant_id: str, now: Instant, room: int) -> list[str]:
        table = self._work.table
        kinds: tuple[str, ...] = ()
        closed: tuple[str, ...] = ()
        # Setting a merchant up may fail, so its jobs do that.
        if merchant := self._merchants.if_known(merchant_id):
            accounts = merchant.accounts
            closed = tuple(name for name, each in accounts.items() if not each.gate.is_open)
            if closed and (table is records or len(closed) == len(accounts)):
                return []
            if table is records:
                paused, is_holding = merchant.paused_anywhere(now), merchant.gate.is_holding
                kinds = self._kernel.kinds.waiting(paused, is_holding=is_holding)
        return await claim_due(self._kernel.database, table, merchant_id, now, room, kinds, closed)

    async def _run(self, merchant_id: str, due_id: str) -> None:
        await self._work.run(self._kernel, await self._merchants.get(merchant_id), due_id)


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
        self._flush_at: Instant = 0
        self._prune_at: Instant = 0
        self._unpruned: list[str] = []
        self.pool = TaskPool(0)  # it starts no jobs

    async def run_once(self) -> None:
        database, now = self._kernel.database, self._kernel.clock()
        # A time further off than its interval was set by a clock that has since gone back.
        if not now < self._flush_at <= now + SECOND:
            self._flush_at = now + SECOND
            await self._kernel.replays.flush(database)
        if not self._unpruned and not now < self._prune_at <= now + PRUNE_EVERY:
            self._unpruned = await list_merchants(database)
            self._prune_at = now + PRUNE_EVERY
            await wake_misdated(database, now)
        if self._unpruned and not await prune(database, self._unpruned[-1], now, PRUNE_ROWS):
            self._unpruned.pop()
