"""The console's pages for cases: filter, read, resolve and export."""

from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

from litestar import Router, get, post
from litestar.di import Provide
from litestar.params import FromPath, FromQuery, QueryParameter, URLEncodedBody
from litestar.response import Redirect, Stream, Template
from msgspec.structs import astuple

from payonce.cases import queries
from payonce.cases.resolve import load_case, resolve_case
from payonce.db.paging import Window
from payonce.errors import Problem
from payonce.fields import Prose
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import Kernel
from payonce.kernel.idempotency import Caller
from payonce.kernel.merchants import Merchant
from payonce.web.admission import Heavy
from payonce.web.console.actions import actions_on
from payonce.web.console.formats import EXPORT_ROWS, download
from payonce.web.console.forms import Form, Notice, checked, record_action
from payonce.web.console.handlers import ConsoleRequest, Injected, link, see_other, take_turn
from payonce.web.console.sessions import requires
from payonce_model.core.cases import CaseKind, Resolution


class ResolutionForm(Form):
    name: str = ""
    note: str = ""
    paid_elsewhere: str = ""


async def provide_filters(
    state_: Annotated[Literal["open", "resolved", "all"], QueryParameter(name="state")] = "open",
    kind: FromQuery[CaseKind | None] = None,
) -> dict[str, Any]:
    return {"state": None if state_ == "all" else state_, "kind": kind}


@get("/cases")
async def list_cases(
    kernel: Injected[Kernel],
    merchant: Injected[Merchant],
    window: Injected[Window],
    filters: Injected[dict[str, Any]],
) -> Template:
    found = await queries.list_cases(kernel.database, merchant.id, window, **filters)
    chosen = {"state": filters["state"] or "all", "kind": filters["kind"]}
    return Template("cases.html", context={"cases": found, "kinds": CaseKind, **chosen})


@get("/cases.csv")
async def export_cases(
    request: ConsoleRequest, kernel: Injected[Kernel], filters: Injected[dict[str, Any]]
) -> Stream:
    await take_turn(request, Heavy.EXPORT)

    async def batches() -> AsyncIterator[list[tuple[object, ...]]]:
        ours, window = (kernel.database, request.user.merchant.id), Window(EXPORT_ROWS)
        while True:
            found = await queries.list_cases(*ours, window, **filters)
            yield [astuple(case) for case in found.data]
            if not found.has_more:
                return
            window = Window(EXPORT_ROWS, found.data[-1].id)

    return download("cases", queries.CaseView.__struct_fields__, batches())


@get("/cases/{case_id:str}")
async def show_case(
    request: ConsoleRequest, kernel: Injected[Kernel], case_id: FromPath[str]
) -> Template:
    context = await _case_context(kernel, request.user, case_id)
    return Template("case.html", context=context | {"typed": ResolutionForm()})


async def _case_context(kernel: Kernel, caller: Caller, case_id: str) -> dict[str, Any]:
    case = await load_case(kernel, caller, case_id)
    actions = await actions_on(kernel.database, caller.merchant.id, case.id)
    same = {"state": "open", "kind": case.kind, "subject": case.subject}
    further = await queries.list_cases(kernel.database, caller.merchant.id, Window(1), **same)
    return {"case": case, "further": further.data, "actions": actions}


@post("/cases/{case_id:str}/resolve", guards=[requires(Role.FINANCE)])
async def resolve(
    request: ConsoleRequest,
    kernel: Injected[Kernel],
    case_id: FromPath[str],
    data: URLEncodedBody[ResolutionForm],
) -> Template | Redirect:
    case, resolution = await load_case(kernel, request.user, case_id), None
    try:
        note, name = checked("note", data.note, Prose), checked("name", data.name)
        resolution = Resolution(case.id, name, note, data.paid_elsewhere == "true")
        if case.state == "open":
            await record_action(request, data, case.id, "Resolution sent")
        await resolve_case(kernel, request.user, resolution)
    except Problem as problem:
        context = await _case_context(kernel, request.user, case.id)
        case = context["case"]
        # A case is resolved once, so a form that is sent twice finds its own note there.
        if not resolution or (resolution.name, resolution.note) != (case.resolved_by, case.note):
            notice = Notice("bad", f"Your note was not saved. {problem.detail}")
            context |= {"notice": notice, "typed": data}
            return Template("case.html", context=context, status_code=problem.status)
    return see_other(link(f"/cases/{case.id}"))


router = Router(
    "/",
    route_handlers=[list_cases, export_cases, show_case, resolve],
    dependencies={"filters": Provide(provide_filters)},
)
