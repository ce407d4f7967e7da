"""Locking a period, and reading the locks."""

from collections.abc import Sequence
from datetime import date, datetime
from functools import partial

from msgspec import Struct
from sqlalchemy import select

from payonce.clock import to_datetime, to_instant
from payonce.db.port import Database
from payonce.db.schema import period_locks
from payonce.errors import refusals_as_problems
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.kinds import Feature
from payonce.kernel.stores import RecordStore, reading
from payonce.periods import LAST_DAY, ONE_DAY, bound_of
from payonce_model.books import locks as model
from payonce_model.books.locks import Day, PeriodLock

STORE = RecordStore(period_locks, reading(PeriodLock), lambda lock: {"open_from": lock.open_from})
BOOKS = Feature(stores={PeriodLock: STORE})


class LockView(Struct):
    through: date
    # The API key, the console's session or the command line, and the name that was given there.
    actor: str
    name: str | None
    created_at: datetime


def lock_view(lock: PeriodLock) -> LockView:
    return LockView(
        date.fromisoformat(lock.id), lock.actor, lock.name, to_datetime(lock.created_at)
    )


async def read_locks(database: Database, merchant_id: str) -> list[PeriodLock]:
    """Oldest first."""
    query = select(period_locks).where(period_locks.c.merchant_id == merchant_id)
    return [STORE.read(row) for row in await database.query(query.order_by(period_locks.c.id))]


def lock_over(locks: Sequence[PeriodLock], day: date) -> PeriodLock | None:
    """The one that closed the day."""
    return next((each for each in locks if each.id >= str(day)), None)


async def lock_period(
    kernel: Kernel, context: CommandContext, through: date, name: str | None
) -> PeriodLock:
    """When this returns, the period's postings are final."""
    database, merchant_id = kernel.database, context.merchant_id
    ends_at = to_instant(bound_of(through, "to", kernel.time_zone(merchant_id)))
    day = Day(str(through), str(min(through, LAST_DAY) + ONE_DAY), ends_at)
    latest = next(reversed(await read_locks(database, merchant_id)), None)
    locking = partial(model.lock, through=day, latest=latest, actor=context.actor, name=name)
    with refusals_as_problems():
        lock = await kernel.execute(context, locking)
    # A commit that began before the lock may still be dating its postings within the period.
    position = await database.horizon(merchant_id)
    await kernel.execute(context, partial(model.note_last_position, id=lock.id, position=position))
    return lock
