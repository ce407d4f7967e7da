"""Runs on record: saving one as it goes, and reading it again."""

from msgspec.structs import replace

from payonce.clock import Clock, to_datetime, to_instant
from payonce.codec import decode, to_text
from payonce.database.port import Database, Row
from payonce.errors import found
from payonce.reconciliation.results import Discrepancy, Run
from payonce.store import runs
from payonce.store.paging import Window, read_row
from payonce.store.tables import reconciliation_runs
from payonce.views import Page
from payonce_model.instants import MINUTE, Instant

EXCEPTIONS_PER_PAGE = 500
# A live run saves its progress every second or so. One that was killed cannot say that it was.
SILENT_FOR = 10 * MINUTE


async def save(database: Database, merchant_id: str, run: Run, clock: Clock) -> None:
    run.updated_at = to_datetime(clock())
    await runs.put_run(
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
        await runs.add_page(database, merchant_id, run.id, first, page)


async def read_run(database: Database, merchant_id: str, run_id: str, now: Instant) -> Run:
    row = found(await read_row(database, reconciliation_runs, merchant_id, run_id), "run")
    run = _run(row, now)
    for page in await runs.read_pages(database, merchant_id, run_id):
        run.exceptions += decode(page, list[Discrepancy])
    return run


async def list_runs(
    database: Database, merchant_id: str, window: Window, now: Instant
) -> Page[Run]:
    """Each without its exceptions, which `exceptions_omitted` counts."""

    def brief(row: Row) -> Run:
        run = _run(row, now)
        return replace(run, exceptions_omitted=run.exception_count)

    return await runs.list_runs(database, merchant_id, window, brief)


def _run(row: Row, now: Instant) -> Run:
    run = decode(row["record"], Run)
    if run.state == "running" and to_instant(run.updated_at) + SILENT_FOR < now:
        run.state = "interrupted"
    return run
