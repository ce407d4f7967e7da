"""The console's pages for reconciliation runs and payouts."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from hashlib import file_digest
from typing import Annotated, Any, BinaryIO, cast

import structlog
from litestar import Router, get, post
from litestar.background_tasks import BackgroundTask
from litestar.datastructures import UploadFile
from litestar.params import FromPath, FromQuery, MultipartBody, QueryParameter, URLEncodedBody
from litestar.response import Redirect, Stream, Template
from msgspec import field

from payonce.clock import to_datetime
from payonce.db.paging import Window
from payonce.errors import Problem, invalid_request
from payonce.fields import Prose
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import CommandContext, Kernel
from payonce.kernel.idempotency import Reply, run_once
from payonce.kernel.merchants import Merchant
from payonce.settlement import history, layout_pages, payouts
from payonce.settlement.layouts import saved_layouts
from payonce.settlement.loading import open_files
from payonce.settlement.look_ups import looking_up
from payonce.settlement.payouts import confirm_credit, read_payout
from payonce.settlement.readers.files import MAX_FILE_BYTES, Source
from payonce.settlement.results import Discrepancy, Run, Signature, Watcher
from payonce.settlement.run import confirm as confirm_held
from payonce.settlement.run import reconcile
from payonce.settlement.withdrawal import withdraw
from payonce.web.admission import Heavy
from payonce.web.console.actions import actions_on
from payonce.web.console.formats import EXPORT_ROWS, download
from payonce.web.console.forms import Form, Notice, caller_once, checked, read_period, record_action
from payonce.web.console.handlers import (
    PAGE_ROWS,
    ConsoleRequest,
    Injected,
    link,
    see_other,
    take_turn,
)
from payonce.web.console.sessions import requires
from payonce_model.core.money import Money
from payonce_model.lifecycles.reconciliation_run import RUN, WITHDRAWING, WORKING
from payonce_model.settlement.matching import Verdict

MAX_UPLOAD_BYTES = 4 * MAX_FILE_BYTES
_EXPORTED = ("kind", "payment_id", "charge_id", "ours", "theirs", "file", "line", "case_id")

log = structlog.get_logger()


class UploadForm(Form):
    files: list[UploadFile] = field(default_factory=list)
    start: str = field(default="", name="from")
    end: str = field(default="", name="to")


class ConfirmationForm(Form):
    entry: str = ""
    name: str = ""


class ReasonForm(Form):
    name: str = ""
    note: str = ""

    def signed(self, kernel: Kernel) -> Signature:
        who_and_why = checked("name", self.name), checked("note", self.note, Prose)
        return Signature(*who_and_why, to_datetime(kernel.clock()))


@get("/reconciliation")
async def list_runs(
    kernel: Injected[Kernel], merchant: Injected[Merchant], window: Injected[Window]
) -> Template:
    return Template("runs.html", context=await _runs_context(kernel, merchant, window))


async def _runs_context(kernel: Kernel, merchant: Merchant, window: Window) -> dict[str, Any]:
    runs = await history.list_runs(kernel.database, merchant.id, window, kernel.clock())
    return {"runs": runs, "file_limit": MAX_FILE_BYTES >> 20}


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
        return Template("runs.html", context=context, status_code=problem.status)


async def _start_once(request: ConsoleRequest, kernel: Kernel, form: UploadForm) -> Redirect:
    start, end = read_period(request, form.start, form.end)
    if not form.files:
        raise invalid_request("Choose at least one file.")
    sources = [Source(each.filename, cast(BinaryIO, each.file)) for each in form.files]
    digests = [await asyncio.to_thread(_digest, source.content) for source in sources]
    merchant_id = request.user.merchant.id

    async def work(watch: Watcher) -> Run:
        layouts = await saved_layouts(kernel, merchant_id)
        listings = await open_files(sources, kernel.time_zone(merchant_id), layouts)
        look_up = looking_up(kernel, request.user.merchant)
        return await reconcile(
            kernel, merchant_id, listings, start=start, end=end, watch=watch, look_up=look_up
        )

    return await _in_background(request, kernel, form, "Started", work, digests, start, end)


def _digest(content: Any) -> str:
    digest = file_digest(content, "sha256").hexdigest()
    content.seek(0)
    return digest


async def _in_background(
    request: ConsoleRequest,
    kernel: Kernel,
    form: Form,
    action: str,
    work: Callable[[Watcher], Coroutine[Any, Any, Run]],
    *content: object,
) -> Redirect:
    """Answers once the run's new state is in the database, where every worker can see it."""
    running: list[asyncio.Task[Run]] = []
    saved: asyncio.Future[Run] = asyncio.Future()

    def watch(run: Run) -> None:
        if not saved.done():
            saved.set_result(run)

    async def begin() -> Reply:
        await take_turn(request, Heavy.RECONCILIATION)
        task = asyncio.create_task(work(watch))
        await asyncio.wait([saved, task], return_when=asyncio.FIRST_COMPLETED)
        run = (saved if saved.done() else task).result()
        assert run.id is not None
        running.append(task)
        await record_action(request, form, run.id, action)
        return Reply(200, run.id.encode())

    reply = await run_once(kernel, caller_once(request, form, *content), begin)
    response = see_other(link(f"/reconciliation/{reply.body.decode()}"))
    # The request outlives its response: that keeps its files open, and makes a shutdown wait.
    response.background = BackgroundTask(_wait_for, running)
    return response


async def _wait_for(running: list[asyncio.Task[Run]]) -> None:
    for result in await asyncio.gather(*running, return_exceptions=True):
        # What is wrong with a file is on the run's own page.
        if isinstance(result, Exception) and not isinstance(result, Problem):
            log.error("reconciliation_failed", exc_info=result)


@get("/reconciliation/{run_id:str}")
async def show_run(
    kernel: Injected[Kernel],
    merchant: Injected[Merchant],
    run_id: FromPath[str],
    kind: FromQuery[Verdict | None] = None,
    skip: Annotated[int, QueryParameter(ge=0)] = 0,
) -> Template:
    context = await _run_context(kernel, merchant, run_id, kind, skip)
    headers = {"Refresh": "1"} if context["is_at_work"] else {}
    return Template("run.html", context=context, headers=headers)


async def _run_context(
    kernel: Kernel, merchant: Merchant, run_id: str, kind: Verdict | None = None, skip: int = 0
) -> dict[str, Any]:
    run = await history.read_run(kernel.database, merchant.id, run_id, kernel.clock())
    found, end = [each for each in run.exceptions if kind in (None, each.kind)], skip + PAGE_ROWS
    return {
        "run": run,
        "is_at_work": run.state in (*WORKING, WITHDRAWING),
        "may_withdraw": RUN.allows("withdraw", run.state),
        "kind": kind,
        "exceptions": found[skip:end],
        "next_skip": end < len(found) and end,
        "actions": await actions_on(kernel.database, merchant.id, run_id),
    }


@post("/reconciliation/{run_id:str}/confirm", guards=[requires(Role.FINANCE)])
async def confirm_run(
    request: ConsoleRequest,
    kernel: Injected[Kernel],
    run_id: FromPath[str],
    data: URLEncodedBody[ReasonForm],
) -> Template | Redirect:
    step = partial(confirm_held, kernel, request.user.merchant.id, run_id)
    return await _sign(request, kernel, run_id, data, "Confirmed", step)


@post("/reconciliation/{run_id:str}/withdraw", guards=[requires(Role.FINANCE)])
async def withdraw_run(
    request: ConsoleRequest,
    kernel: Injected[Kernel],
    run_id: FromPath[str],
    data: URLEncodedBody[ReasonForm],
) -> Template | Redirect:
    context = CommandContext(request.user.merchant.id, request.user.actor)
    step = partial(withdraw, kernel, context, run_id)
    return await _sign(request, kernel, run_id, data, "Withdrawn", step)


async def _sign(
    request: ConsoleRequest,
    kernel: Kernel,
    run_id: str,
    form: ReasonForm,
    action: str,
    step: Callable[[Signature, Watcher], Coroutine[Any, Any, Run]],
) -> Template | Redirect:
    try:
        work = partial(step, form.signed(kernel))
        return await _in_background(request, kernel, form, action, work, form.name, form.note)
    except Problem as problem:
        context = await _run_context(kernel, request.user.merchant, run_id)
        context["notice"] = Notice("bad", f"Nothing was done. {problem.detail}")
        return Template("run.html", context=context, status_code=problem.status)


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
    return Template("payout.html", context=await _payout_context(kernel, merchant, payout_id))


async def _payout_context(kernel: Kernel, merchant: Merchant, payout_id: str) -> dict[str, Any]:
    payout = await read_payout(kernel.database, merchant.id, payout_id)
    return {"payout": payout, "actions": await actions_on(kernel.database, merchant.id, payout.id)}


@post("/payouts/{payout_id:str}/confirm", guards=[requires(Role.FINANCE)])
async def confirm(
    request: ConsoleRequest,
    kernel: Injected[Kernel],
    payout_id: FromPath[str],
    data: URLEncodedBody[ConfirmationForm],
) -> Template | Redirect:
    ours, entry_id = (kernel.database, request.user.merchant.id), checked("entry", data.entry)
    payout_id, name = (await read_payout(*ours, payout_id)).id, checked("name", data.name)
    await record_action(request, data, payout_id, "Confirmation sent")
    try:
        await confirm_credit(
            kernel,
            CommandContext(request.user.merchant, request.user.actor),
            payout_id,
            entry_id,
            name,
        )
    except Problem as problem:
        context = await _payout_context(kernel, request.user.merchant, payout_id)
        # A payout is credited once, so a form that is sent twice finds its own entry there.
        if context["payout"].bank_entry_id != entry_id:
            context["notice"] = Notice("bad", f"Nothing was done. {problem.detail}")
            return Template("payout.html", context=context, status_code=problem.status)
    return see_other(link(f"/payouts/{payout_id}"))


@post("/payouts/{payout_id:str}/unmatch", guards=[requires(Role.FINANCE)])
async def unmatch(
    request: ConsoleRequest,
    kernel: Injected[Kernel],
    payout_id: FromPath[str],
    data: URLEncodedBody[ReasonForm],
) -> Template | Redirect:
    merchant = request.user.merchant
    payout_id = (await read_payout(kernel.database, merchant.id, payout_id)).id

    async def untie() -> Reply:
        signed, context = data.signed(kernel), CommandContext(merchant, request.user.actor)
        await record_action(request, data, payout_id, "Correction sent")
        await payouts.unmatch_credit(kernel, context, payout_id, signed.name, signed.note)
        return Reply(200, b"")

    try:
        # Sent twice, it would also untie whatever entry the payout has taken meanwhile.
        await run_once(kernel, caller_once(request, data, data.name, data.note), untie)
    except Problem as problem:
        context = await _payout_context(kernel, merchant, payout_id)
        context["notice"] = Notice("bad", f"Nothing was done. {problem.detail}")
        return Template("payout.html", context=context, status_code=problem.status)
    return see_other(link(f"/payouts/{payout_id}"))


router = Router(
    "/",
    route_handlers=[
        layout_pages.router,
        *(list_runs, upload, show_run, confirm_run, withdraw_run, export_exceptions),
        *(list_payouts, show_payout, confirm, unmatch),
    ],
)
