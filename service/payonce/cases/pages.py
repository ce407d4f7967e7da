"""The console's pages for cases: filter, count, read and export."""

from collections.abc import AsyncIterator
from typing import Annotated, Literal

from litestar import Router, get
from litestar.di import Provide
from litestar.params import FromPath, QueryParameter
from litestar.response import Stream, Template
from msgspec.structs import astuple

from payonce.cases import queries
from payonce.cases.actions import (
    MAX_AT_ONCE,
    NOT_IN_BULK,
    ResolveCase,
    ResolveCases,
    carried_filter,
    read_filter,
)
from payonce.cases.advice import ADVICE
from payonce.cases.queries import CaseFilter, select_cases
from payonce.cases.resolve import OWED_TO_CUSTOMER, load_case
from payonce.db.paging import Window
from payonce.kernel.execute import Kernel
from payonce.settlement import history
from payonce.settlement.cases import raised_by
from payonce.web.admission import Heavy
from payonce.web.console.actions import actions_on
from payonce.web.console.formats import EXPORT_ROWS, download
from payonce.web.console.handlers import PAGE_ROWS, ConsoleRequest, Injected, take_turn
from payonce_model.core.cases import OF_COMMERCE, CaseKind

ACTIONS = (ResolveCase, ResolveCases)


async def provide_filter(
    request: ConsoleRequest,
    state_: Annotated[Literal["open", "resolved", "all"], QueryParameter(name="state")] = "open",
) -> CaseFilter:
    return read_filter(request.query_params, None if state_ == "all" else state_)


@get("/cases")
async def list_cases(
    request: ConsoleRequest,
    kernel: Injected[Kernel],
    window: Injected[Window],
    chosen: Injected[CaseFilter],
) -> Template:
    merchant_id = request.user.merchant.id
    selection = await select_cases(kernel, merchant_id, chosen)
    runs = await history.list_runs(kernel.database, merchant_id, Window(PAGE_ROWS), kernel.clock())
    context = {
        "cases": await selection.page(window),
        "counts": await selection.counts(),
        "chosen": chosen,
        "carried": carried_filter(request.query_params),
        "kinds": sorted(CaseKind),
        "runs": [run for run in runs.data if run.exception_count or run.id == chosen.run_id],
        "advice": chosen.kind and ADVICE[chosen.kind],
        "not_in_bulk": NOT_IN_BULK,
        "max_at_once": MAX_AT_ONCE,
    }
    return Template("cases.html", context=context)


@get("/cases.csv")
async def export_cases(
    request: ConsoleRequest, kernel: Injected[Kernel], chosen: Injected[CaseFilter]
) -> Stream:
    await take_turn(request, Heavy.EXPORT)
    selection = await select_cases(kernel, request.user.merchant.id, chosen)

    async def batches() -> AsyncIterator[list[tuple[object, ...]]]:
        window = Window(EXPORT_ROWS)
        while True:
            found = await selection.page(window)
            yield [astuple(case) for case in found.data]
            if not found.has_more:
                return
            window = Window(EXPORT_ROWS, found.data[-1].id)

    name = "-".join(["cases", *(str(each) for each in chosen if each)])
    return download(name, queries.CaseView.__struct_fields__, batches())


@get("/cases/{case_id:str}")
async def show_case(
    request: ConsoleRequest, kernel: Injected[Kernel], case_id: FromPath[str]
) -> Template:
    database, merchant_id = kernel.database, request.user.merchant.id
    case = await load_case(kernel, request.user, case_id)
    others = await select_cases(kernel, merchant_id, read_filter(request.query_params))
    context = {
        "case": case,
        "advice": ADVICE[case.kind],
        "is_owed": case.kind in OWED_TO_CUSTOMER,
        "has_page": case.kind in (*OF_COMMERCE, CaseKind.PAYOUT_MISMATCH),
        "run_id": raised_by(case.kind, case.summary),
        "further": await queries.further_cases(database, merchant_id, case),
        "carried": carried_filter(request.query_params),
        "left": sum((await others.counts()).values()),
        "following": await others.next_after(case.id),
        "actions": await actions_on(database, merchant_id, case.id),
    }
    return Template("case.html", context=context)


router = Router(
    "/",
    route_handlers=[list_cases, export_cases, show_case],
    dependencies={"chosen": Provide(provide_filter)},
)
