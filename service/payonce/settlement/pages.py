"""The console's pages for reconciliation runs and payouts."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from datetime import date
from hashlib import file_digest
from typing import Annotated, Any, BinaryIO, cast

from litestar import Response, Router, get, post
from litestar.background_tasks import BackgroundTask
from litestar.datastructures import UploadFile
from litestar.params import FromPath, FromQuery, MultipartBody, QueryParameter
from litestar.response import Redirect, Stream, Template
from msgspec import field

from payonce.clock import to_datetime, to_instant
from payonce.db.paging import Window
from payonce.db.port import Row
from payonce.db.schema import settlement_lines as lines
from payonce.errors import Problem, invalid_request
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import Kernel
from payonce.kernel.idempotency import Reply, run_once
from payonce.kernel.merchants import Merchant
from payonce.periods import Period, day_of, plain_date
from payonce.settlement import actions, history, layout_pages, payouts
from payonce.settlement.cases import cases_about
from payonce.settlement.layouts import saved_layouts
from payonce.settlement.loading import open_files
from payonce.settlement.look_ups import looking_up
from payonce.settlement.payout_queries import LINES_PER_PAGE, lines_in
from payonce.settlement.payouts import read_payout
from payonce.settlement.pulling import pullable
from payonce.settlement.readers.files import MAX_FILE_BYTES, Source
from payonce.settlement.results import Discrepancy, Run, Watcher
from payonce.settlement.run import reconcile
from payonce.spreadsheets import Verbatim
from payonce.web.admission import Heavy
from payonce.web.console.actions import actions_on
from payonce.web.console.formats import EXPORT_ROWS, download
from payonce.web.console.forms import Form, Notice, caller_once, read_period
from payonce.web.console.handlers import (
    PAGE_ROWS,
    ConsoleRequest,
    Injected,
    link,
    see_other,
    take_turn,
)
from payonce.web.console.router import SECURITY_HEADERS
from payonce.web.console.sessions import requires
from payonce_model.core.money import Money
from payonce_model.core.time import SECOND
from payonce_model.lifecycles.reconciliation_run import RUN, WITHDRAWING, WORKING
from payonce_model.settlement.matching import SOUND, Verdict

ACTIONS = (
    *(actions.FetchLines, actions.ConfirmRun, actions.WithdrawRun),
    *(actions.ConfirmEntry, actions.UntieEntry),
)

MAX_UPLOAD_BYTES = 4 * MAX_FILE_BYTES
# Less than a proxy's usual timeout.
WAIT_FOR_RESULT, LOOK_EVERY = 25 * SECOND, SECOND // 2
_POLICY = SECURITY_HEADERS["Content-Security-Policy"]
_AT_WORK = (*WORKING, WITHDRAWING)
_EXPORTED = ("kind", "payment_id", "charge_id", "ours", "theirs", "file", "line", "case_id")
_OF_A_LINE = ("id", "kind", "verdict", "payment_id", "charge_id", "source_id", "currency")


class UploadForm(Form):
    files: list[UploadFile] = field(default_factory=list)
    start: str = field(default="", name="from")
    end: str = field(default="", name="to")
    provider_account: str = ""


@get("/reconciliation")
async def list_runs(
    kernel: Injected[Kernel], merchant: Injected[Merchant], window: Injected[Window]
) -> Template:
    return Template("runs.html", context=await _runs_context(kernel, merchant, window))


async def _runs_context(kernel: Kernel, merchant: Merchant, window: Window) -> dict[str, Any]:
    runs = await history.list_runs(kernel.database, merchant.id, window, kernel.clock())
    return {
        "runs": runs,
        "file_limit": MAX_FILE_BYTES >> 20,
        "fetchable": [each.account_name for each in pullable(merchant)],
        "account": None,
        "days": (None, None),
    }


@post("/reconciliation", guards=[requires(Role.FINANCE)], request_max_body_size=MAX_UPLOAD_BYTES)
async def upload(
    request: ConsoleRequest, kernel: Injected[Kernel], data: MultipartBody[UploadForm]
) -> Template | Redirect:
    try:
        return await _start_once(request, kernel, data)
    except Problem as problem:
        if problem.code == "request_in_progress":
            return see_other(link("/reconciliation"))
        if form := await layout_pages.offer_form(request, kernel, data.files, problem):
            return form
        context = await _runs_context(kernel, request.user.merchant, Window(PAGE_ROWS))
        context["notice"] = Notice("bad", problem.detail)
        context["days"] = plain_date(data.start), plain_date(data.end)
        context["account"] = data.provider_account
        return Template("runs.html", context=context, status_code=problem.status)


async def _start_once(request: ConsoleRequest, kernel: Kernel, form: UploadForm) -> Redirect:
    start, end = read_period(request, form.start, form.end)
    if not form.files:
        raise invalid_request("Choose at least one file.")
    sources = [Source(each.filename, cast(BinaryIO, each.file)) for each in form.files]
    digests = [await asyncio.to_thread(_digest, source.content) for source in sources]
    merchant_id, account = request.user.merchant.id, form.provider_account or None

    async def work(watch: Watcher) -> Run:
        layouts = await saved_layouts(kernel, merchant_id)
        listings = await open_files(sources, kernel.time_zone(merchant_id), layouts)
        look_up = looking_up(kernel, request.user.merchant)
        return await reconcile(
            kernel,
            merchant_id,
            listings,
            provider_account=account,
            start=start,
            end=end,
            watch=watch,
            look_up=look_up,
        )

    async def begin() -> Reply:
        return Reply(200, (await actions.start_run(request, form, "Started", work)).encode())

    reply = await run_once(kernel, caller_once(request, form, digests, start, end, account), begin)
    response = see_other(link(f"/reconciliation/{reply.body.decode()}"))
    # Litestar closes the files after the background task, so that must be what waits for the run.
    response.background = BackgroundTask(request.state.held.aclose)
    return response


def _digest(content: Any) -> str:
    digest = file_digest(content, "sha256").hexdigest()
    content.seek(0)
    return digest


# While a run works, only the frame with its progress reloads, so the page keeps its focus.


@get(
    "/reconciliation/{run_id:str}",
    response_headers={"Content-Security-Policy": f"{_POLICY}; frame-src 'self'"},
)
async def show_run(
    kernel: Injected[Kernel],
    merchant: Injected[Merchant],
    run_id: FromPath[str],
    kind: FromQuery[Verdict | None] = None,
    skip: Annotated[int, QueryParameter(ge=0)] = 0,
) -> Template:
    run = await history.read_run(kernel.database, merchant.id, run_id, kernel.clock())
    found, end = [each for each in run.exceptions if kind in (None, each.kind)], skip + PAGE_ROWS
    context = {
        "run": run,
        "day": _day_of(run, kernel, merchant),
        "is_at_work": run.state in _AT_WORK,
        "may_withdraw": RUN.allows("withdraw", run.state),
        "kind": kind,
        "exceptions": found[skip:end],
        "next_skip": end < len(found) and end,
        "actions": await actions_on(kernel.database, merchant.id, run_id),
    }
    waiting = {"Refresh": f"0; url={link(f'/reconciliation/{run.id}/result')}"}
    return Template("run.html", context=context, headers=waiting if run.state in _AT_WORK else {})


def _day_of(run: Run, kernel: Kernel, merchant: Merchant) -> date | None:
    """If its period lies within one."""
    period = Period.between(run.start, run.end, kernel.time_zone(merchant.id))
    return period.first_day if period.first_day == period.last_day else None


@get(
    "/reconciliation/{run_id:str}/progress",
    response_headers={
        "Content-Security-Policy": _POLICY.replace("ancestors 'none'", "ancestors 'self'")
    },
)
async def show_progress(
    kernel: Injected[Kernel], merchant: Injected[Merchant], run_id: FromPath[str]
) -> Template:
    run = await history.read_brief(kernel.database, merchant.id, run_id, kernel.clock())
    context = {
        "run": run,
        "is_at_work": run.state in _AT_WORK,
        "is_silent": kernel.clock() - to_instant(run.updated_at) > 2 * history.HEARTBEAT_EVERY,
    }
    again = {"Refresh": "1"} if run.state in _AT_WORK else {}
    return Template("progress.html", context=context, headers=again)


@get("/reconciliation/{run_id:str}/result")
async def wait_for_result(
    kernel: Injected[Kernel], merchant: Injected[Merchant], run_id: FromPath[str]
) -> Response[Any]:
    """A browser stays on its page while it waits for this, and after an answer of 204."""
    for _ in range(WAIT_FOR_RESULT // LOOK_EVERY):
        run = await history.read_brief(kernel.database, merchant.id, run_id, kernel.clock())
        if run.state not in _AT_WORK:
            return see_other(link(f"/reconciliation/{run.id}"))
        await asyncio.sleep(LOOK_EVERY / SECOND)
    return Response(b"", status_code=204)


@get("/reconciliation/{run_id:str}/exceptions.csv")
async def export_exceptions(
    request: ConsoleRequest, kernel: Injected[Kernel], run_id: FromPath[str]
) -> Stream:
    await take_turn(request, Heavy.EXPORT)
    run = await history.read_run(kernel.database, request.user.merchant.id, run_id, kernel.clock())

    async def batches() -> AsyncIterator[list[list[object]]]:
        for first in range(0, len(run.exceptions), EXPORT_ROWS):
            yield [_cells(each) for each in run.exceptions[first : first + EXPORT_ROWS]]

    return download("exceptions", _EXPORTED, batches())


def _cells(each: Discrepancy) -> list[object]:
    ours, theirs = (
        side and f"{side.status}, {Money(side.amount, side.currency)}"
        for side in (each.ours, each.theirs)
    )
    ids = each.payment_id, each.charge_id
    return [each.kind, *ids, ours, theirs, each.file, each.line, each.case_id]


@get("/payouts")
async def list_payouts(
    kernel: Injected[Kernel], merchant: Injected[Merchant], window: Injected[Window]
) -> Template:
    found = await payouts.list_payouts(kernel.database, merchant.id, window)
    return Template("payouts.html", context={"payouts": found})


@get("/payouts/{payout_id:str}")
async def show_payout(
    kernel: Injected[Kernel], merchant: Injected[Merchant], payout_id: FromPath[str]
) -> Template:
    ours = kernel.database, merchant.id
    payout = await read_payout(*ours, payout_id)
    is_exception = lines.c.verdict.not_in([*map(str, SOUND)])
    failing: Sequence[Row] = await anext(lines_in(*ours, payout, is_exception), [])
    about = await cases_about(*ours, [payout.id, *(row["id"] for row in failing)])
    context = {
        "payout": payout,
        "failing": failing,
        "is_cut": len(failing) == LINES_PER_PAGE,
        "cases": about,
        "day": payout.paid_at and day_of(to_instant(payout.paid_at), kernel.time_zone(merchant.id)),
        "actions": await actions_on(*ours, payout.id),
    }
    return Template("payout.html", context=context)


@get("/payouts/{payout_id:str}/lines.csv")
async def export_lines(
    request: ConsoleRequest, kernel: Injected[Kernel], payout_id: FromPath[str]
) -> Stream:
    await take_turn(request, Heavy.EXPORT)
    ours = kernel.database, request.user.merchant.id
    payout = await read_payout(*ours, payout_id)

    def cells(row: Row) -> list[object]:
        amounts = row["net"] + row["fee"], row["fee"], row["net"]
        figures = (Verbatim(Money(each, payout.currency).major) for each in amounts)
        at = row["occurred_at"] and to_datetime(row["occurred_at"])
        return [*(row[name] for name in _OF_A_LINE), *figures, at]

    batches = ([*map(cells, rows)] async for rows in lines_in(*ours, payout))
    header = (*_OF_A_LINE, "gross", "fee", "net", "occurred_at")
    return download(f"lines-{payout.id}", header, batches)


router = Router(
    "/",
    route_handlers=[
        layout_pages.router,
        *(list_runs, upload, show_run, show_progress, wait_for_result, export_exceptions),
        *(list_payouts, show_payout, export_lines),
    ],
)
