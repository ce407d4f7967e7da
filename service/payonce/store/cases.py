"""The one list of everything that needs a person."""

from datetime import datetime
from typing import Literal

from msgspec import Struct
from sqlalchemy import bindparam, update

from payonce.database.port import Database, Row, Statement, Write, inserting
from payonce.store.paging import Window, matching, read_page, read_row, view_row
from payonce.store.tables import cases
from payonce.views import Page
from payonce_model.effects import Case, CaseKind, Resolution
from payonce_model.instants import Instant

CaseState = Literal["open", "resolved"]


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


_OPEN = Statement(inserting(cases, "resolved_at", "resolved_by", "note"))
_RESOLVE = Statement(
    update(cases)
    .where(
        cases.c.merchant_id == bindparam("merchant"),
        cases.c.id == bindparam("this_id"),
        cases.c.state == "open",
    )
    .values(
        state="resolved",
        resolved_at=bindparam("resolved_at"),
        resolved_by=bindparam("resolved_by"),
        note=bindparam("note"),
    )
)


def opening(merchant_id: str, case: Case, payment_id: str | None, now: Instant) -> Write:
    return _OPEN, {
        "merchant_id": merchant_id,
        "id": case.id,
        "kind": case.kind,
        "subject": case.subject,
        "payment_id": payment_id,
        "summary": case.summary,
        "state": "open",
        "created_at": now,
    }


def resolving(merchant_id: str, resolution: Resolution, now: Instant) -> Write:
    return _RESOLVE, {
        "merchant": merchant_id,
        "this_id": resolution.case_id,
        "resolved_at": now,
        "resolved_by": resolution.name,
        "note": resolution.note,
    }


async def find_case(database: Database, merchant_id: str, case_id: str) -> CaseView | None:
    row = await read_row(database, cases, merchant_id, case_id)
    return None if row is None else _view(row)


async def list_cases(
    database: Database, merchant_id: str, window: Window, **wanted: object
) -> Page[CaseView]:
    return await read_page(database, cases, merchant_id, matching(cases, **wanted), window, _view)


def _view(row: Row) -> CaseView:
    return view_row(row, CaseView)
