"""Cases: filter, read, resolve and export."""

from collections.abc import AsyncIterator
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import astuple

from payonce.cases import queries
from payonce.cases.queries import CaseView
from payonce.cases.resolve import load_case, resolve_case
from payonce.db.paging import Window
from payonce.errors import Problem
from payonce.fields import Prose
from payonce.kernel.api_keys import Role
from payonce.web.admission import Heavy
from payonce.web.console.formats import EXPORT_ROWS, download
from payonce.web.console.outcomes import Notice
from payonce.web.console.routing import page
from payonce.web.console.visit import Answer, Visit, link, redirect
from payonce_model.core.cases import CaseKind, Resolution


def _filters(visit: Visit) -> dict[str, object]:
    state = visit.query("state", Literal["open", "resolved", "all"]) or "open"
    return {"state": None if state == "all" else state, "kind": visit.query("kind", CaseKind)}


@page("GET", "/cases")
async def list_cases(visit: Visit) -> Answer:
    wanted = _filters(visit)
    found = await queries.list_cases(visit.database, visit.merchant_id, visit.window(), **wanted)
    state = wanted["state"] or "all"
    return visit.render("cases", cases=found, state=state, kind=wanted["kind"], kinds=CaseKind)


@page("GET", "/cases.csv")
async def export_cases(visit: Visit) -> Answer:
    wanted = _filters(visit)
    await visit.take_turn(Heavy.EXPORT)

    async def batches() -> AsyncIterator[list[tuple[object, ...]]]:
        window = Window(EXPORT_ROWS)
        while True:
            found = await queries.list_cases(visit.database, visit.merchant_id, window, **wanted)
            yield [astuple(case) for case in found.data]
            if not found.has_more:
                return
            window = Window(EXPORT_ROWS, found.data[-1].id)

    return download("cases", CaseView.__struct_fields__, batches())


@page("GET", "/cases/{case_id}")
async def show_case(visit: Visit) -> Answer:
    return await _case_page(visit)


async def _case_page(visit: Visit, status: int = 200, notice: Notice | None = None) -> Answer:
    case = await load_case(visit.kernel, visit.caller, visit.path("case_id"))
    typed, actions = visit.form if notice else {}, await visit.actions_on(case.id)
    same = {"state": "open", "kind": case.kind, "subject": case.subject}
    further = await queries.list_cases(visit.database, visit.merchant_id, Window(1), **same)
    return visit.render(
        "case", status, case=case, further=further.data, notice=notice, typed=typed, actions=actions
    )


@page("POST", "/cases/{case_id}/resolve", Role.FINANCE)
async def resolve(visit: Visit) -> Answer:
    case, resolution = await load_case(visit.kernel, visit.caller, visit.path("case_id")), None
    try:
        note = visit.field("note", Annotated[Prose, Meta(min_length=1)])
        is_paid = visit.form.get("paid_elsewhere") == "true"
        resolution = Resolution(case.id, visit.field("name"), note, is_paid)
        if case.state == "open":
            await visit.record(case.id, "Resolution sent")
        await resolve_case(visit.kernel, visit.caller, resolution)
    except Problem as problem:
        case = await load_case(visit.kernel, visit.caller, case.id)
        # A case is resolved once, so a form that is sent twice finds its own note there.
        if not resolution or (resolution.name, resolution.note) != (case.resolved_by, case.note):
            notice = Notice("bad", f"Your note was not saved. {problem.detail}")
            return await _case_page(visit, problem.status, notice)
    return redirect(link(f"/cases/{case.id}"))
