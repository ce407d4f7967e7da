"""Reading cases."""

from datetime import datetime

from msgspec import Struct

from payonce.db.paging import Page, Window, matching, read_page, read_row, view_row
from payonce.db.port import Database, Row
from payonce.db.schema import cases
from payonce_model.core.cases import CaseKind
from payonce_model.lifecycles.case import CaseState


class CaseView(Struct):
    id: str
    kind: CaseKind
    state: CaseState
    subject: str
    payment_id: str | None
    summary: str
    created_at: datetime
    resolved_at: datetime | None
    resolved_by: str | None
    note: str | None


async def find_case(database: Database, merchant_id: str, case_id: str) -> CaseView | None:
    row = await read_row(database, cases, merchant_id, case_id)
    return None if row is None else _view(row)


async def list_cases(
    database: Database, merchant_id: str, window: Window, **wanted: object
) -> Page[CaseView]:
    return await read_page(database, cases, merchant_id, matching(cases, **wanted), window, _view)


def _view(row: Row) -> CaseView:
    return view_row(row, CaseView)
