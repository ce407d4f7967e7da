"""Closing the books through a day: locking them, and saying what is left to do."""

from datetime import date

from msgspec.structs import asdict

from payonce.books.locks import LockView, lock_period, lock_view, read_locks
from payonce.books.report import closing_report
from payonce.books.schemas import ClosingReport
from payonce.clock import to_instant
from payonce.kernel.execute import CommandContext, Kernel
from payonce.periods import Period, bound_of


class Closing(LockView):
    # For the days since the lock before it.
    to_do: list[str]


async def close_through(
    kernel: Kernel, context: CommandContext, through: date, name: str | None
) -> Closing:
    """What is left does not stop a lock. Its postings will be shown as late in the next period."""
    lock = await lock_period(kernel, context, through, name)
    report = await report_through(kernel, context.merchant_id, date.fromisoformat(lock.id))
    return Closing(**asdict(lock_view(lock)), to_do=report.to_do)


async def report_through(kernel: Kernel, merchant_id: str, through: date) -> ClosingReport:
    """Of the days that a lock through this one closes: those since the lock before it."""
    locks, zone = await read_locks(kernel.database, merchant_id), kernel.time_zone(merchant_id)
    start = max((each.ends_at for each in locks if each.id < str(through)), default=None)
    end = to_instant(bound_of(through, "to", zone))
    return await closing_report(kernel, merchant_id, Period(start, end, zone))
