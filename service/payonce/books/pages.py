"""The console's page for the closing report, from which the books are closed and exported."""

from collections.abc import AsyncIterator
from datetime import date
from typing import Annotated, Any

from litestar import Router, get, post
from litestar.params import FromQuery, QueryParameter, URLEncodedBody
from litestar.response import Redirect, Stream, Template

from payonce.books.export import MEDIA_TYPES, Export, Format, Grouping, chosen_names
from payonce.books.locks import lock_period, lock_view, read_locks
from payonce.books.report import closing_report
from payonce.books.report_formats import WholeReport, headline
from payonce.errors import Problem, invalid_request
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import CommandContext, Kernel
from payonce.periods import ONE_DAY, Period, day_of, plain_date
from payonce.web.admission import Heavy
from payonce.web.console.formats import saved_as
from payonce.web.console.forms import Form, Notice, checked, read_period
from payonce.web.console.handlers import (
    ConsoleRequest,
    Injected,
    link,
    see_other,
    take_turn,
    time_zone,
)
from payonce.web.console.sessions import requires

From = Annotated[str | None, QueryParameter(name="from")]


class CloseForm(Form):
    first: str = ""
    through: str = ""
    name: str = ""


def _period(request: ConsoleRequest, start: str | None, end: str) -> Period:
    return Period.between(*read_period(request, start or "", end), time_zone(request))


@get("/report", keep_blank_query=True)
async def show_report(
    request: ConsoleRequest, kernel: Injected[Kernel], from_: From = None, to: FromQuery[str] = ""
) -> Template:
    """It opens on yesterday. A blank `from` is all time."""
    if from_ is None:
        from_ = to = to or str(day_of(kernel.clock(), time_zone(request)) - ONE_DAY)
    return await _page(request, kernel, from_, to)


async def _page(
    request: ConsoleRequest, kernel: Kernel, start: str, end: str, problem: Problem | None = None
) -> Template:
    merchant_id, today = request.user.merchant.id, day_of(kernel.clock(), time_zone(request))
    locks = await read_locks(kernel.database, merchant_id)
    context: dict[str, Any] = {
        "report": None,
        "asked": {"from": start, "to": end},
        "first": plain_date(start),
        "last": plain_date(end),
        "latest_lock": lock_view(locks[-1]) if locks else None,
    }
    try:
        period = _period(request, start, end)
    except Problem as error:
        problem = problem or error
    else:
        await take_turn(request, Heavy.REPORT)
        report = await closing_report(kernel, merchant_id, period)
        is_whole = (period.last_day or date.max) < today and not period.ends_within_a_day
        context |= {"report": report, "headline": headline(report)}
        context |= {"first": period.first_day, "last": period.last_day}
        context["can_close"] = is_whole and not report.lock
    context["notice"] = problem and Notice("bad", problem.detail)
    return Template("report.html", context=context, status_code=problem.status if problem else 200)


@post("/books/close", guards=[requires(Role.FINANCE)])
async def close_books(
    request: ConsoleRequest, kernel: Injected[Kernel], data: URLEncodedBody[CloseForm]
) -> Template | Redirect:
    """A form that is sent twice finds its day locked already."""
    try:
        if (through := plain_date(data.through)) is None:
            raise invalid_request("Give the last day to close like 2027-01-15.")
        context = CommandContext(request.user.merchant, request.user.actor)
        await lock_period(kernel, context, through, checked("name", data.name))
    except Problem as problem:
        return await _page(request, kernel, data.first, data.through, problem)
    return see_other(f"{link('/report', to=through)}&from={plain_date(data.first) or ''}")


@get("/report.csv")
async def export_report(
    request: ConsoleRequest, kernel: Injected[Kernel], from_: From = None, to: FromQuery[str] = ""
) -> Stream:
    period = _period(request, from_, to)
    await take_turn(request, Heavy.REPORT)
    report = await WholeReport.of(kernel, request.user.merchant.id, period)
    headers = saved_as(f"closing-report-{period.in_a_file_name}.csv")
    return Stream(_for_excel(report.as_csv()), media_type="text/csv", headers=headers)


@get("/report/journal")
async def export_journal(
    request: ConsoleRequest,
    kernel: Injected[Kernel],
    from_: From = None,
    to: FromQuery[str] = "",
    format: FromQuery[Format] = "csv",
    by: FromQuery[Grouping] = "posting",
    accounts: FromQuery[str] = "",
) -> Stream:
    merchant, period = request.user.merchant, _period(request, from_, to)
    export = Export(merchant.id, period, format, by, chosen_names(merchant.account_names, accounts))
    await take_turn(request, Heavy.EXPORT)
    text = _for_excel(export.text(kernel)) if format == "csv" else export.text(kernel)
    return Stream(text, media_type=MEDIA_TYPES[format], headers=saved_as(export.file_name))


async def _for_excel(chunks: AsyncIterator[str]) -> AsyncIterator[str]:
    """Without the mark, Excel does not take the file for UTF-8."""
    yield "\N{BYTE ORDER MARK}"
    async for chunk in chunks:
        yield chunk


router = Router("/", route_handlers=[show_report, close_books, export_report, export_journal])
