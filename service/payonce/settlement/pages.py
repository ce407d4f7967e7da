"""The console's pages for reconciliation runs, payouts and the closing report."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from datetime import datetime, timedelta
from hashlib import file_digest
from typing import Annotated, Any, BinaryIO, cast

import structlog
from litestar import Response
from litestar.background_tasks import BackgroundTask
from litestar.datastructures import UploadFile
from msgspec import Meta

from payonce.clock import to_datetime
from payonce.errors import Problem, invalid_request
from payonce.kernel.api_keys import Role
from payonce.kernel.idempotency import Reply, run_once
from payonce.settlement import history, payout_queries
from payonce.settlement.loading import open_files
from payonce.settlement.payouts import confirm_credit, read_payout
from payonce.settlement.readers.files import MAX_FILE_BYTES, Source
from payonce.settlement.report import ClosingReport, closing_report
from payonce.settlement.report_formats import as_csv
from payonce.settlement.results import Discrepancy, Run
from payonce.settlement.run import reconcile
from payonce.web.admission import Heavy
from payonce.web.console.formats import EXPORT_ROWS, download
from payonce.web.console.forms import read_period
from payonce.web.console.outcomes import Notice
from payonce.web.console.routing import page
from payonce.web.console.visit import PAGE_ROWS, Answer, Visit, link, redirect
from payonce_model.core.money import Money
from payonce_model.settlement.matching import Verdict

MAX_UPLOAD_BYTES = 4 * MAX_FILE_BYTES
_EXPORTED = ("kind", "payment_id", "charge_id", "ours", "theirs", "file", "line", "case_id")

log = structlog.get_logger()


@page("GET", "/reconciliation")
async def list_runs(visit: Visit) -> Answer:
    return await _runs_page(visit)


async def _runs_page(visit: Visit, status: int = 200, notice: Notice | None = None) -> Answer:
    now = visit.kernel.clock()
    runs = await history.list_runs(visit.database, visit.merchant_id, visit.window(), now)
    return visit.render("runs", status, runs=runs, notice=notice, file_limit=MAX_FILE_BYTES >> 20)


@page("POST", "/reconciliation", Role.FINANCE, MAX_UPLOAD_BYTES)
async def upload(visit: Visit) -> Answer:
    try:
        return await _start_once(visit)
    except Problem as problem:
        if problem.code == "request_in_progress":
            return redirect(link("/reconciliation"))
        return await _runs_page(visit, problem.status, Notice("bad", problem.detail))


async def _start_once(visit: Visit) -> Answer:
    start, end = read_period(visit.form.get("from"), visit.form.get("to"))
    uploads = [each for each in visit.form.getall("files", []) if isinstance(each, UploadFile)]
    if not uploads:
        raise invalid_request("Choose at least one file.")
    sources = [Source(each.filename, cast(BinaryIO, each.file)) for each in uploads]
    digests = [await asyncio.to_thread(_digest, source.content) for source in sources]
    running: list[asyncio.Task[Run]] = []

    async def begin() -> Reply:
        await visit.take_turn(Heavy.RECONCILIATION)
        run_id, task = await _start(visit, sources, start, end)
        running.append(task)
        await visit.record(run_id, "Started")
        return Reply(200, run_id.encode())

    reply = await run_once(visit.kernel, visit.caller_once(digests, start, end), begin)
    answer = redirect(link(f"/reconciliation/{reply.body.decode()}"))
    # The request outlives its answer: that keeps its files open, and makes a shutdown wait.
    answer.background = BackgroundTask(_see_out, running)
    return answer


def _digest(content: Any) -> str:
    digest = file_digest(content, "sha256").hexdigest()
    content.seek(0)
    return digest


async def _start(
    visit: Visit, sources: Sequence[Source], start: datetime | None, end: datetime | None
) -> tuple[str, asyncio.Task[Run]]:
    """Returns once the run is in the database, where every worker can see its progress."""
    saved: asyncio.Future[Run] = asyncio.Future()

    def watch(run: Run) -> None:
        if not saved.done():
            saved.set_result(run)

    async def work() -> Run:
        ours, clock = (visit.database, visit.merchant_id), visit.kernel.clock
        listings = await open_files(sources)
        return await reconcile(*ours, listings, clock=clock, start=start, end=end, watch=watch)

    task = asyncio.create_task(work())
    await asyncio.wait([saved, task], return_when=asyncio.FIRST_COMPLETED)
    run = (saved if saved.done() else task).result()
    assert run.id is not None
    return run.id, task


async def _see_out(running: list[asyncio.Task[Run]]) -> None:
    for result in await asyncio.gather(*running, return_exceptions=True):
        # What is wrong with a file is on the run's own page.
        if isinstance(result, Exception) and not isinstance(result, Problem):
            log.error("reconciliation_failed", exc_info=result)


async def _run(visit: Visit) -> Run:
    run_id, now = visit.path("run_id"), visit.kernel.clock()
    return await history.read_run(visit.database, visit.merchant_id, run_id, now)


@page("GET", "/reconciliation/{run_id}")
async def show_run(visit: Visit) -> Answer:
    run, kind = await _run(visit), visit.query("kind", Verdict)
    skipped = int(visit.query("skip", Annotated[str, Meta(pattern="^[0-9]{1,9}$")]) or 0)
    found = [each for each in run.exceptions if kind in (None, each.kind)]
    answer = visit.render(
        "run",
        run=run,
        kind=kind,
        exceptions=found[skipped : skipped + PAGE_ROWS],
        next_skip=skipped + PAGE_ROWS < len(found) and skipped + PAGE_ROWS,
        actions=await visit.actions_on(visit.path("run_id")),
    )
    if run.state == "running":
        answer.set_header("Refresh", "1")
    return answer


@page("GET", "/reconciliation/{run_id}/exceptions.csv")
async def export_exceptions(visit: Visit) -> Answer:
    await visit.take_turn(Heavy.EXPORT)
    found = (await _run(visit)).exceptions

    async def batches() -> AsyncIterator[list[list[object]]]:
        for first in range(0, len(found), EXPORT_ROWS):
            yield [_cells(each) for each in found[first : first + EXPORT_ROWS]]

    return download("exceptions", _EXPORTED, batches())


def _cells(each: Discrepancy) -> list[object]:
    ours, theirs = (
        side and f"{side.status}, {Money(side.amount, side.currency)}"
        for side in (each.ours, each.theirs)
    )
    ids = each.payment_id, each.charge_id
    return [each.kind, *ids, ours, theirs, each.file, each.line, each.case_id]


@page("GET", "/payouts")
async def list_payouts(visit: Visit) -> Answer:
    found = await payout_queries.list_payouts(visit.database, visit.merchant_id, visit.window())
    return visit.render("payouts", payouts=found)


@page("GET", "/payouts/{payout_id}")
async def show_payout(visit: Visit) -> Answer:
    return await _payout_page(visit)


async def _payout_page(visit: Visit, status: int = 200, notice: Notice | None = None) -> Answer:
    payout = await read_payout(visit.database, visit.merchant_id, visit.path("payout_id"))
    actions = await visit.actions_on(payout.id)
    return visit.render("payout", status, payout=payout, notice=notice, actions=actions)


@page("POST", "/payouts/{payout_id}/confirm", Role.FINANCE)
async def confirm(visit: Visit) -> Answer:
    ours, entry_id = (visit.database, visit.merchant_id), visit.field("entry")
    payout_id, name = (await read_payout(*ours, visit.path("payout_id"))).id, visit.field("name")
    await visit.record(payout_id, "Confirmation sent")
    try:
        await confirm_credit(*ours, payout_id, entry_id, name, visit.kernel.clock())
    except Problem as problem:
        # A payout is credited once, so a form that is sent twice finds its own entry there.
        if (await read_payout(*ours, payout_id)).bank_entry_id != entry_id:
            notice = Notice("bad", f"Nothing was done. {problem.detail}")
            return await _payout_page(visit, problem.status, notice)
    return redirect(link(f"/payouts/{payout_id}"))


# The closing report. It reads all the books, so it is made only when somebody asks for it.


async def _report(visit: Visit) -> ClosingReport:
    start, end = read_period(visit.query("from"), visit.query("to"))
    await visit.take_turn(Heavy.REPORT)
    return await closing_report(visit.database, visit.merchant_id, start, end)


@page("GET", "/report")
async def show_report(visit: Visit) -> Answer:
    if "from" in visit.request.query_params:
        report = await _report(visit)
        return visit.render("report", report=report, start=report.start, end=report.end)
    today = to_datetime(visit.kernel.clock()).replace(hour=0, minute=0)
    return visit.render("report", report=None, start=today - timedelta(days=1), end=today)


@page("GET", "/report.csv")
async def export_report(visit: Visit) -> Answer:
    headers = {"Content-Disposition": 'attachment; filename="closing-report.csv"'}
    content = as_csv(await _report(visit)).encode("utf-8-sig")
    return Response(content, media_type="text/csv", headers=headers)
