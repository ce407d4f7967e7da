"""The routes of cases."""

from datetime import date
from typing import Annotated

from litestar import Response, get, post
from litestar.params import FromPath, JSONBody
from msgspec import Meta

from payonce.cases import queries
from payonce.cases.queries import CaseView
from payonce.cases.resolve import load_case, resolve_case
from payonce.db.paging import Page
from payonce.fields import Name, Prose
from payonce.kernel.api_keys import signer
from payonce.kernel.execute import Kernel
from payonce.kernel.idempotency import Caller
from payonce.web.controller import ApiController, CallerDep, KernelDep, Once, Query, record_action
from payonce.web.guards import finance, support
from payonce.web.problems import ILLEGAL
from payonce.web.schemas import ListQuery, Strict
from payonce_model.core.cases import CaseKind, Resolution
from payonce_model.lifecycles.case import CaseState


class CaseQuery(ListQuery):
    state: CaseState | None = None
    kind: CaseKind | None = None
    payment_id: Name | None = None
    run_id: Name | None = None
    day: date | None = None


class CaseResolution(Strict):
    note: Annotated[Prose, Meta(min_length=1)]
    name: Name | None = None
    paid_elsewhere: bool = False


class CaseController(ApiController):
    tags = ("Cases",)

    @get("/cases", guards=[support])
    async def list_cases(
        self, params: Query[CaseQuery], kernel: KernelDep, caller: CallerDep
    ) -> Page[CaseView]:
        """List what needs, or needed, a person, newest first."""
        chosen = queries.CaseFilter(**params.filters())
        selection = await queries.select_cases(kernel, caller.merchant.id, chosen)
        return await selection.page(params.window())

    @get("/cases/{case_id:str}", guards=[support])
    async def get_case(
        self, case_id: FromPath[str], kernel: KernelDep, caller: CallerDep
    ) -> CaseView:
        """Read a case."""
        return await load_case(kernel, caller, case_id)

    @post(
        "/cases/{case_id:str}/resolve",
        guards=[finance],
        status_code=200,
        refusals=[ILLEGAL, "refund_exceeds_payment"],
    )
    async def resolve(
        self,
        case_id: FromPath[str],
        data: JSONBody[CaseResolution],
        kernel: KernelDep,
        caller: CallerDep,
        once: Once,
    ) -> Response[CaseView]:
        """Close a case with a note. This moves no money and frees no reservation.

        A debt that still stands gets a further case, unless it is a refund `paid_elsewhere`.
        """
        name = data.name or await signer(kernel.database, caller.merchant.id, caller.actor)
        resolution = Resolution(case_id, name, data.note, data.paid_elsewhere)
        return await once(_resolve, kernel, caller, resolution)


async def _resolve(kernel: Kernel, caller: Caller, resolution: Resolution) -> CaseView:
    case = await load_case(kernel, caller, resolution.case_id)
    if case.state == "open":
        await record_action(kernel, caller, case.id, "Resolution sent")
    return await resolve_case(kernel, caller, resolution)
