"""The closing report. It reads all the books, so it is made only when somebody asks for it."""

from datetime import timedelta

from litestar import Response

from payonce.clock import to_datetime
from payonce.console.periods import read_period
from payonce.console.routing import page
from payonce.console.visit import Answer, Visit
from payonce.engine.admission import Heavy
from payonce.reconciliation.closing import ClosingReport, closing_report
from payonce.reconciliation.closing_formats import as_csv


async def _report(visit: Visit) -> ClosingReport:
    start, end = read_period(visit.query("from"), visit.query("to"))
    await visit.take_turn(Heavy.REPORT)
    return await closing_report(visit.database, visit.merchant_id, start, end)


@page("GET", "/report")
async def show_report(visit: Visit) -> Answer:
    if "from" in visit.request.query_params:
        report = await _report(visit)
        return visit.render("report", report=report, start=report.start, end=report.end)
    today = to_datetime(visit.engine.clock()).replace(hour=0, minute=0)
    return visit.render("report", report=None, start=today - timedelta(days=1), end=today)


@page("GET", "/report.csv")
async def export_report(visit: Visit) -> Answer:
    headers = {"Content-Disposition": 'attachment; filename="closing-report.csv"'}
    content = as_csv(await _report(visit)).encode("utf-8-sig")
    return Response(content, media_type="text/csv", headers=headers)
