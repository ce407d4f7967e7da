"""The console's calendar, and each day's page, from which that day is closed."""

from calendar import Calendar
from collections.abc import Sequence
from datetime import date

from litestar import Router, get
from litestar.params import FromPath, FromQuery
from litestar.response import Template

from payonce.books.calendar import last_of_month, read_month
from payonce.books.closing import report_through
from payonce.books.locks import lock_period, read_locks
from payonce.books.report import report_and_tasks
from payonce.errors import found, illegal_transition, invalid_request
from payonce.kernel.execute import Kernel
from payonce.periods import ONE_DAY, Period, day_of, plain_date
from payonce.settlement.pulling import pullable
from payonce.settlement.run import DEFAULT_LAG_HOURS
from payonce.web.admission import Heavy
from payonce.web.console.effects import Effect
from payonce.web.console.formats import money
from payonce.web.console.handlers import ConsoleRequest, Injected, take_turn, time_zone
from payonce.web.console.signing import SignedAction

# So that each has a month before it and a month after it.
YEARS = range(1970, 9999)


def _read_day(text: str) -> date | None:
    day = plain_date(text)
    return day if day and day.year in YEARS else None


@get("/calendar")
async def show_calendar(
    request: ConsoleRequest,
    kernel: Injected[Kernel],
    month: FromQuery[str] = "",
    provider_account: FromQuery[str] = "",
) -> Template:
    """It opens on yesterday's month, since that is the day to close."""
    merchant_id, today = request.user.merchant.id, day_of(kernel.clock(), time_zone(request))
    if (first := _read_day(f"{month or str(today - ONE_DAY)[:7]}-01")) is None:
        raise invalid_request("Give the month like 2027-01.")
    await take_turn(request, Heavy.TOTALS)
    account = provider_account or None
    shown = await read_month(kernel, merchant_id, first, account)
    if not (month or shown.days):  # the merchant began today, on the first of a month
        shown = await read_month(kernel, merchant_id, first := today.replace(day=1), account)
    context = {
        "month": shown,
        "account": account,
        "first": first,
        "last": last_of_month(first),
        "weeks": Calendar().monthdatescalendar(first.year, first.month),
        "one_day": ONE_DAY,
    }
    return Template("calendar.html", context=context)


@get("/calendar/{day:str}")
async def show_day(
    request: ConsoleRequest,
    kernel: Injected[Kernel],
    day: FromPath[str],
    provider_account: FromQuery[str] = "",
) -> Template:
    shown, merchant, zone = found(_read_day(day), "day"), request.user.merchant, time_zone(request)
    await take_turn(request, Heavy.REPORT)
    period, account = Period.of_days(shown, shown, zone), provider_account or None
    report, tasks = await report_and_tasks(kernel, merchant.id, period, None, account)
    context = {
        "day": shown,
        "today": day_of(kernel.clock(), zone),
        "one_day": ONE_DAY,
        "report": report,
        "tasks": tasks,
        "lag_hours": DEFAULT_LAG_HOURS,
        "account": account,
        "fetchable": [each.account_name for each in pullable(merchant)],
    }
    return Template("day.html", context=context)


class CloseDay(SignedAction):
    path, title = "/calendar/{day:str}/close", "Close the day"

    @property
    def day(self) -> date:
        return found(_read_day(self.id), "day")

    async def about(self) -> str:
        return f"{self.day} ({time_zone(self.request)})"

    async def preview(self) -> Sequence[Effect]:
        kernel, merchant_id, day = self.kernel, self.merchant.id, self.day
        locks = await read_locks(kernel.database, merchant_id)
        if locks and locks[-1].id >= str(day):
            raise illegal_transition(f"{day} is closed already.")
        if day >= day_of(kernel.clock(), time_zone(self.request)):
            raise illegal_transition(f"{day} has not ended.")
        signature = self.signature()
        # Not `take_turn`, which would last while the lock is being written.
        async with self.request.app.state.service.admission.turn(Heavy.REPORT, merchant_id):
            report = await report_through(kernel, merchant_id, day)
        since = locks[-1].open_from if locks else None
        days = f"every day from {since} through {day}" if since else f"{day} and all before it"
        effects = [Effect(f"Closes {day if since == str(day) else days}, for good.", "money")]
        for each in (currency.equation for currency in report.currencies):
            net, captured = (money(amount, each.currency) for amount in (each.net, each.captured))
            effects.append(Effect(f"Locks {each.currency} at {captured} captured and {net} net."))
        effects += [Effect(f"Still to do: {sentence}", "warn") for sentence in report.to_do]
        late = f"Whatever arrives for this time later is booked on {day + ONE_DAY}, or after."
        return [*effects, Effect(late), *signature]

    async def perform(self) -> str:
        lock = await lock_period(self.kernel, self.context, self.day, self.name)
        return f"The books are closed through {lock.id}."


router = Router("/", route_handlers=[show_calendar, show_day])
