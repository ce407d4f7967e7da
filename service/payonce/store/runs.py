"""Reconciliation runs, with how far each has come and what it found."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from sqlalchemy import select

from payonce.database.port import Database, Row, Statement, inserting
from payonce.store.paging import Window, matching, read_page
from payonce.store.tables import reconciliation_pages as pages
from payonce.store.tables import reconciliation_runs as runs
from payonce.views import Page

Item = TypeVar("Item")

_INSERT = inserting(runs)
_PUT = Statement(
    _INSERT.on_conflict_do_update(
        index_elements=runs.primary_key,
        set_={name: _INSERT.excluded[name] for name in ("state", "record")},
    )
)
_ADD_PAGE = Statement(inserting(pages))


async def put_run(database: Database, merchant_id: str, **columns: object) -> None:
    await database.write([(_PUT, {"merchant_id": merchant_id, **columns})])


async def add_page(
    database: Database, merchant_id: str, run_id: str, number: int, record: str
) -> None:
    values = {"merchant_id": merchant_id, "run_id": run_id, "number": number, "record": record}
    await database.write([(_ADD_PAGE, values)])


async def read_pages(database: Database, merchant_id: str, run_id: str) -> list[str]:
    query = select(pages.c.record).where(*matching(pages, merchant_id=merchant_id, run_id=run_id))
    return [row[0] for row in await database.query(query.order_by(pages.c.number))]


async def list_runs(
    database: Database, merchant_id: str, window: Window, present: Callable[[Row], Item]
) -> Page[Item]:
    return await read_page(database, runs, merchant_id, (), window, present)


async def finished_periods(database: Database, merchant_id: str) -> Sequence[Row]:
    """The runs that reconciled up to an end, in the order in which they began."""
    query = select(*runs.c["start_at", "end_at", "record"]).where(
        *matching(runs, merchant_id=merchant_id, state="finished"), runs.c.end_at.is_not(None)
    )
    return await database.query(query.order_by(runs.c.position))
