"""Reading cases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import NamedTuple

from msgspec import Struct
from sqlalchemy import ColumnElement, func, select

from payonce.books.period_cases import belongs_to
from payonce.db.bulk import numbered
from payonce.db.paging import Page, Window, matching, read_page, read_row, view_row
from payonce.db.port import Database, Row
from payonce.db.schema import cases
from payonce.fields import Name
from payonce.kernel.execute import Kernel
from payonce.payments.daily_sums import postings_in, spans_of
from payonce.periods import Period
from payonce.settlement import history
from payonce.settlement.accounts import concerns, require_account
from payonce_model.core.cases import CaseKind
from payonce_model.lifecycles.case import CaseState
from payonce_model.lifecycles.reconciliation_run import FINISHED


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


async def further_cases(database: Database, merchant_id: str, case: CaseView) -> Sequence[CaseView]:
    """The newest open one about the same thing, as a debt that still stands gets."""
    same = {"state": "open", "kind": case.kind, "subject": case.subject}
    return (await list_cases(database, merchant_id, Window(1), **same)).data


def _view(row: Row) -> CaseView:
    return view_row(row, CaseView)


class CaseFilter(NamedTuple):
    state: str | None = None
    kind: CaseKind | None = None
    payment_id: str | None = None
    # The run that raised the case, or that lists it among its exceptions.
    run_id: Name | None = None
    # The merchant's day that the case belongs to, as the closing report has it.
    day: date | None = None
    # With the cases that are about no account's money.
    provider_account: Name | None = None


@dataclass(frozen=True, slots=True)
class Selection:
    """The cases that pass a filter."""

    database: Database
    merchant_id: str
    conditions: Sequence[ColumnElement[bool]]

    def only(self, *conditions: ColumnElement[bool]) -> "Selection":
        return replace(self, conditions=[*self.conditions, *conditions])

    async def page(self, window: Window) -> Page[CaseView]:
        ours = self.database, cases, self.merchant_id
        return await read_page(*ours, self.conditions, window, _view)

    async def counts(self) -> dict[str, int]:
        """By kind, the commonest first."""
        # Grouping by the bare column, SQLite would walk every case in the order of its kind.
        each = select(cases.c.kind.concat("").label("kind"))
        kind = each.where(cases.c.merchant_id == self.merchant_id, *self.conditions).subquery().c[0]
        query = select(kind, func.count()).group_by(kind).order_by(func.count().desc(), kind)
        rows = await self.database.query(query)
        return {row[0]: row[1] for row in rows}

    async def next_after(self, case_id: str) -> CaseView | None:
        """Down the list, and then from its top again."""
        others = self.only(cases.c.id != case_id)
        found = (await others.page(Window(1, case_id))).data or (await others.page(Window(1))).data
        return found[0] if found else None


async def select_cases(kernel: Kernel, merchant_id: str, chosen: CaseFilter) -> Selection:
    database = kernel.database
    conditions = matching(cases, state=chosen.state, kind=chosen.kind, payment_id=chosen.payment_id)
    if account := chosen.provider_account:
        conditions += concerns(account, await require_account(database, merchant_id, account))
    if chosen.run_id:
        run = await history.read_run(database, merchant_id, chosen.run_id, kernel.clock())
        listed = [each.case_id for each in run.exceptions if each.case_id]
        is_listed = cases.c.id.in_(select(numbered("listed", listed).c.value))
        is_raised = cases.c.summary.endswith(f" {run.id}.", autoescape=True)
        # No index finds those, so they are sought only if the run's own list may lack some.
        lists_all = run.state is FINISHED and not run.exceptions_omitted
        conditions.append(is_listed if lists_all else is_listed | is_raised)
    if chosen.day:
        period = Period.of_days(chosen.day, chosen.day, kernel.time_zone(merchant_id))
        spans = await database.query(spans_of(merchant_id, period))
        conditions.append(belongs_to(period, postings_in(merchant_id, period, spans)))
    return Selection(database, merchant_id, conditions)
