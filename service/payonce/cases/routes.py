"""The routes of cases."""

from typing import Annotated

from msgspec import Meta

from payonce.cases import queries
from payonce.cases.queries import CaseView
from payonce.cases.resolve import load_case, resolve_case
from payonce.db.paging import Page
from payonce.fields import Name, Prose
from payonce.kernel.api_keys import Role
from payonce.web.exchange import Exchange
from payonce.web.operations import KeyUse, route
from payonce.web.schemas import ListQuery, Strict
from payonce_model.core.cases import CaseKind, Resolution
from payonce_model.lifecycles.case import CaseState


class CaseQuery(ListQuery):
    state: CaseState | None = None
    kind: CaseKind | None = None
    payment_id: Name | None = None


class CaseResolution(Strict):
    name: Name
    note: Annotated[Prose, Meta(min_length=1)]
    paid_elsewhere: bool = False


@route("GET", "/cases", role=Role.SUPPORT, query=CaseQuery, returns=Page[CaseView])
async def list_cases(exchange: Exchange) -> Page[CaseView]:
    """List what needs, or needed, a person, newest first."""
    query = exchange.query(CaseQuery)
    return await queries.list_cases(
        exchange.database, exchange.merchant_id, query.window(), **query.filters()
    )


@route("GET", "/cases/{case_id}", role=Role.SUPPORT, returns=CaseView)
async def get_case(exchange: Exchange) -> CaseView:
    """Read a case."""
    return await load_case(exchange.kernel, exchange.caller, exchange.path("case_id"))


@route(
    "POST",
    "/cases/{case_id}/resolve",
    role=Role.FINANCE,
    body=CaseResolution,
    key=KeyUse.AROUND,
    returns=CaseView,
    refusals=("illegal_transition", "refund_exceeds_payment"),
)
async def resolve(exchange: Exchange) -> CaseView:
    """Close a case with your name and a note. This moves no money and frees no reservation.

    A debt that still stands gets a further case, unless it is a refund that was `paid_elsewhere`.
    """
    body = exchange.body(CaseResolution)
    resolution = Resolution(exchange.path("case_id"), body.name, body.note, body.paid_elsewhere)
    case = await load_case(exchange.kernel, exchange.caller, resolution.case_id)
    if case.state == "open":
        await exchange.record_action(case.id, "Resolution sent")
    return await resolve_case(exchange.kernel, exchange.caller, resolution)
