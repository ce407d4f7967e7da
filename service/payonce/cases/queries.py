"""The one list of everything that needs a person."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Text,
    bindparam,
    func,
    literal,
    select,
    true,
    update,
)
from sqlalchemy.dialects import postgresql

from payonce.codec import to_text
from payonce.db.bulk import Given
from payonce.db.paging import Page, Window, matching, read_page, read_row, view_row
from payonce.db.port import Conflict, Database, Row, Statement, Write, inserting
from payonce.db.schema import cases
from payonce_model.core.cases import SELF, Case, CaseKind, Resolution
from payonce_model.core.records import derived_id
from payonce_model.core.time import Instant

CaseState = Literal["open", "resolved"]
# No payment's record knows of these, even where the case names a payment.
OF_RECONCILIATION = (
    CaseKind.SETTLEMENT_MISMATCH,
    CaseKind.MISSING_AT_PROVIDER,
    CaseKind.PAYOUT_MISMATCH,
)
OF_COMMERCE = (
    CaseKind.ORDER_REFUND_FAILED,
    CaseKind.RENEWAL_MISSED,
    CaseKind.CHARGED_AFTER_CANCEL,
    CaseKind.RENEWAL_REVERSED,
)
_EXPLAINED = "A later run explained it."
WAS_EXPLAINED = (cases.c.resolved_by == SELF) & (cases.c.note == _EXPLAINED)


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


class Raised(NamedTuple):
    """A case from reconciliation, as its row."""

    id: str
    kind: CaseKind
    subject: str
    payment_id: str | None
    summary: str
    provider_id: str | None
    currency: str | None
    charged: int | None


_OF_A_LINE = ("provider_id", "charged", "currency")
_OPEN = Statement(inserting(cases, "resolved_at", "resolved_by", "note", *_OF_A_LINE))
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
_RESOLVE_ONCE = Statement(_RESOLVE.clause, must_change_row=True)


def _raising() -> Statement:
    given, merchant = Given(), bindparam("merchant", type_=Text)
    texts = {name: given.text(index) for index, name in enumerate(Raised._fields)}
    values: dict[str, ColumnElement[Any]] = {
        **texts,
        "charged": given.number(Raised._fields.index("charged")),
        "merchant_id": merchant,
        "position": func.next_position(merchant),
        "state": literal("open"),
        "created_at": bindparam("now", type_=BigInteger),
    }
    rows = select(*values.values()).where(true())
    insert = postgresql.insert(cases).from_select(list(values), rows).inline()
    fresh = ("state", "summary", "resolved_at", "resolved_by", "note")
    return Statement(
        insert.on_conflict_do_update(
            index_elements=cases.primary_key,
            set_={name: insert.excluded[name] for name in fresh},
            # What a person resolved stays resolved; what a file explained can be unexplained again.
            where=WAS_EXPLAINED,
        )
    )


_RAISE = _raising()


async def raise_once(
    database: Database, merchant_id: str, found: Sequence[Raised], now: Instant
) -> None:
    if rows := {case.id: case for case in found}:
        values = {"rows": to_text([*rows.values()]), "merchant": merchant_id, "now": now}
        await database.write([(_RAISE, values)])


async def open_after(
    database: Database,
    merchant_id: str,
    kind: CaseKind,
    position: int,
    limit: int,
    *conditions: ColumnElement[bool],
) -> Sequence[Row]:
    query = select(*cases.c["id", "subject", "position"]).where(
        *matching(cases, merchant_id=merchant_id, state="open", kind=kind.value),
        cases.c.position > position,
        *conditions,
    )
    return await database.query(query.order_by(cases.c.position).limit(limit))


async def open_subjects(database: Database, merchant_id: str, kind: CaseKind) -> set[str]:
    is_open = matching(cases, merchant_id=merchant_id, state="open", kind=kind.value)
    return {row[0] for row in await database.query(select(cases.c.subject).where(*is_open))}


async def close_explained(
    database: Database, merchant_id: str, case_ids: Sequence[str], now: Instant
) -> None:
    if case_ids:
        await database.change(
            update(cases)
            .where(*matching(cases, merchant_id=merchant_id), cases.c.id.in_(case_ids))
            .where(cases.c.resolved_at.is_(None))
            .values(state="resolved", resolved_at=now, resolved_by=SELF, note=_EXPLAINED)
        )


async def open_unless_open(
    database: Database, merchant_id: str, kind: CaseKind, subject: str, summary: str, now: Instant
) -> None:
    """The id follows from the latest case of this kind, so racing workers open one between them."""
    latest = select(*cases.c["id", "state"]).where(
        *matching(cases, merchant_id=merchant_id, kind=kind.value)
    )
    rows = await database.query(latest.order_by(cases.c.position.desc()).limit(1))
    if not rows or rows[0]["state"] != "open":
        case = Case(derived_id("case", kind, rows[0]["id"] if rows else ""), kind, subject, summary)
        with suppress(Conflict):
            await database.write([opening(merchant_id, case, None, now)])


async def resolve_alone(
    database: Database, merchant_id: str, resolution: Resolution, now: Instant
) -> None:
    """For a case that no record decides on. It is a Conflict if the case is not open."""
    await database.write([resolving_once(merchant_id, resolution, now)])


def resolving_once(merchant_id: str, resolution: Resolution, now: Instant) -> Write:
    return _RESOLVE_ONCE, resolving(merchant_id, resolution, now)[1]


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
