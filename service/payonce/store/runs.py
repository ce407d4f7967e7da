"""Reconciliation runs, with how far each has come and what it found."""

from collections.abc import Callable
from typing import TypeVar

from sqlalchemy import func, select

from payonce.database.port import Database, Row, Statement, inserting
from payonce.store.paging import Window, matching, read_page
from payonce.store.tables import reconciliation_pages as pages
from payonce.store.tables import reconciliation_runs as runs
from payonce.views import Page
from payonce_model.instants import Instant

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


async def covered_since(database: Database, merchant_id: str) -> Instant | None:
    """Where the earliest period that was reconciled up to an end begins."""
    query = select(func.min(func.coalesce(runs.c.start_at, 0))).where(
        *matching(runs, merchant_id=merchant_id, state="finished"), runs.c.end_at.is_not(None)
    )
    since: Instant | None = (await database.query(query))[0][0]
    return since
