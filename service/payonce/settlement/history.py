"""Runs on record: saving one as it goes, and reading it again."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec.structs import replace
from sqlalchemy import select

from payonce.clock import Clock, to_datetime, to_instant
from payonce.codec import decode, to_text
from payonce.db.paging import Page, Window, matching, read_page, read_row
from payonce.db.port import Database, Row, Statement, inserting
from payonce.db.schema import reconciliation_pages as pages
from payonce.db.schema import reconciliation_runs
from payonce.db.schema import reconciliation_runs as runs
from payonce.errors import found
from payonce.settlement.results import Discrepancy, Run
from payonce_model.core.time import MINUTE, Instant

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


async def _page_of_runs(
    database: Database, merchant_id: str, window: Window, present: Callable[[Row], Item]
) -> Page[Item]:
    return await read_page(database, runs, merchant_id, (), window, present)


async def finished_periods(database: Database, merchant_id: str) -> Sequence[Row]:
    """The runs that reconciled up to an end, in the order in which they began."""
    query = select(*runs.c["start_at", "end_at", "record"]).where(
        *matching(runs, merchant_id=merchant_id, state="finished"), runs.c.end_at.is_not(None)
    )
    return await database.query(query.order_by(runs.c.position))


EXCEPTIONS_PER_PAGE = 500
# A live run saves its progress every second or so. One that was killed cannot say that it was.
SILENT_FOR = 10 * MINUTE


async def save(database: Database, merchant_id: str, run: Run, clock: Clock) -> None:
    run.updated_at = to_datetime(clock())
    await put_run(
        database,
        merchant_id,
        id=run.id,
        state=run.state,
        start_at=run.start and to_instant(run.start),
        end_at=run.end and to_instant(run.end),
        created_at=to_instant(run.created_at),
        record=to_text(replace(run, exceptions=[])),
    )


async def save_exceptions(database: Database, merchant_id: str, run: Run) -> None:
    assert run.id is not None
    for first in range(0, len(run.exceptions), EXCEPTIONS_PER_PAGE):
        page = to_text(run.exceptions[first : first + EXCEPTIONS_PER_PAGE])
        await add_page(database, merchant_id, run.id, first, page)


async def read_run(database: Database, merchant_id: str, run_id: str, now: Instant) -> Run:
    row = found(await read_row(database, reconciliation_runs, merchant_id, run_id), "run")
    run = _run(row, now)
    for page in await read_pages(database, merchant_id, run_id):
        run.exceptions += decode(page, list[Discrepancy])
    return run


async def list_runs(
    database: Database, merchant_id: str, window: Window, now: Instant
) -> Page[Run]:
    """Each without its exceptions, which `exceptions_omitted` counts."""

    def brief(row: Row) -> Run:
        run = _run(row, now)
        return replace(run, exceptions_omitted=run.exception_count)

    return await _page_of_runs(database, merchant_id, window, brief)


def _run(row: Row, now: Instant) -> Run:
    run = decode(row["record"], Run)
    if run.state == "running" and to_instant(run.updated_at) + SILENT_FOR < now:
        run.state = "interrupted"
    return run
