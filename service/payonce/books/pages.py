"""The console's page for the closing report, and the exports of the books."""

from datetime import date
from typing import Annotated, Any

from litestar import Router, get
from litestar.params import FromQuery, QueryParameter
from litestar.response import Stream, Template

from payonce.books import day_pages
from payonce.books.export import MEDIA_TYPES, Export, Format, Grouping, chosen_names
from payonce.books.locks import lock_view, read_locks
from payonce.books.report import report_and_tasks
from payonce.books.report_formats import WholeReport, headline
from payonce.errors import Problem
from payonce.kernel.execute import Kernel
from payonce.periods import ONE_DAY, Period, day_of, plain_date
from payonce.web.admission import Heavy
from payonce.web.console.formats import for_excel, saved_as
from payonce.web.console.forms import Notice, read_period
from payonce.web.console.handlers import ConsoleRequest, Injected, take_turn, time_zone

From = Annotated[str | None, QueryParameter(name="from")]

ACTIONS = (day_pages.CloseDay,)


def _period(request: ConsoleRequest, start: str | None, end: str) -> Period:
    return Period.between(*read_period(request, start or "", end), time_zone(request))


@get("/report", keep_blank_query=True)
async def show_report(
    request: ConsoleRequest,
    kernel: Injected[Kernel],
    from_: From = None,
    to: FromQuery[str] = "",
    provider_account: FromQuery[str] = "",
) -> Template:
    """It opens on yesterday. A blank `from` is all time."""
    if from_ is None:
        from_ = to = to or str(day_of(kernel.clock(), time_zone(request)) - ONE_DAY)
    merchant_id, today = request.user.merchant.id, day_of(kernel.clock(), time_zone(request))
    locks = await read_locks(kernel.database, merchant_id)
    context: dict[str, Any] = {
        "report": None,
        "asked": {"from": from_, "to": to},
        "account": provider_account,
        "first": plain_date(from_),
        "last": plain_date(to),
        "latest_lock": lock_view(locks[-1]) if locks else None,
    }
    try:
        period = _period(request, from_, to)
    except Problem as problem:
        context["notice"] = Notice("bad", problem.detail)
        return Template("report.html", context=context, status_code=problem.status)
    await take_turn(request, Heavy.REPORT)
    report, tasks = await report_and_tasks(
        kernel, merchant_id, period, None, provider_account or None
    )
    is_whole = (period.last_day or date.max) < today and not period.ends_within_a_day
    context |= {"report": report, "tasks": tasks, "headline": headline(report)}
    context |= {"first": period.first_day, "last": period.last_day}
    context["can_close"] = is_whole and not report.lock and not provider_account
    return Template("report.html", context=context)


@get("/report.csv")
async def export_report(
    request: ConsoleRequest,
    kernel: Injected[Kernel],
    from_: From = None,
    to: FromQuery[str] = "",
    provider_account: FromQuery[str] = "",
) -> Stream:
    period = _period(request, from_, to)
    await take_turn(request, Heavy.REPORT)
    report = await WholeReport.of(
        kernel, request.user.merchant.id, period, provider_account or None
    )
    parts = "closing-report", provider_account, period.in_a_file_name
    headers = saved_as("-".join(filter(None, parts)) + ".csv")
    return Stream(for_excel(report.as_csv()), media_type="text/csv", headers=headers)


@get("/report/journal")
async def export_journal(
    request: ConsoleRequest,
    kernel: Injected[Kernel],
    from_: From = None,
    to: FromQuery[str] = "",
    format: FromQuery[Format] = "csv",
    by: FromQuery[Grouping] = "posting",
    accounts: FromQuery[str] = "",
    provider_account: FromQuery[str] = "",
) -> Stream:
    merchant, period = request.user.merchant, _period(request, from_, to)
    names = chosen_names(merchant.account_names, accounts)
    account = merchant.at(provider_account).account_name if provider_account else None
    export = Export(merchant.id, period, format, by, names, account)
    await take_turn(request, Heavy.EXPORT)
    text = for_excel(export.text(kernel)) if format == "csv" else export.text(kernel)
    return Stream(text, media_type=MEDIA_TYPES[format], headers=saved_as(export.file_name))


router = Router("/", route_handlers=[day_pages.router, show_report, export_report, export_journal])
