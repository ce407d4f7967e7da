"""Closing the books through a day: locking them, and saying what is left to do."""

from datetime import date

from msgspec.structs import asdict

from payonce.books.locks import LockView, lock_period, lock_view, read_locks
from payonce.books.report import closing_report
from payonce.kernel.execute import CommandContext, Kernel
from payonce.periods import Period


class Closing(LockView):
    # For the days since the lock before it.
    to_do: list[str]


async def close_through(
    kernel: Kernel, context: CommandContext, through: date, name: str | None
) -> Closing:
    """What is left does not stop a lock. Its postings will be shown as late in the next period."""
    merchant_id = context.merchant_id
    lock = await lock_period(kernel, context, through, name)
    locks = await read_locks(kernel.database, merchant_id)
    start = max((each.ends_at for each in locks if each.id < lock.id), default=None)
    period = Period(start, lock.ends_at, kernel.time_zone(merchant_id))
    report = await closing_report(kernel, merchant_id, period)
    return Closing(**asdict(lock_view(lock)), to_do=report.to_do)
