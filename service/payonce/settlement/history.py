"""Saving a run as it goes, and reading it again."""

from msgspec.structs import replace
from sqlalchemy import select

from payonce.clock import Clock, to_datetime, to_instant
from payonce.codec import decode, to_text
from payonce.db.paging import Page, Window, matching, read_page, read_row
from payonce.db.port import Database, Row, Statement, inserting
from payonce.db.schema import reconciliation_pages as pages
from payonce.db.schema import reconciliation_runs as runs
from payonce.errors import found
from payonce.settlement.results import Discrepancy, Run
from payonce_model.core.time import MINUTE, Instant
from payonce_model.lifecycles.reconciliation_run import RUNNING

EXCEPTIONS_PER_PAGE = 500
# A live run saves its progress every second or so. After this long, it is taken to be dead.
SILENT_FOR = 10 * MINUTE

_INSERT = inserting(runs)
_PUT = Statement(
    _INSERT.on_conflict_do_update(
        index_elements=runs.primary_key,
        set_={name: _INSERT.excluded[name] for name in ("state", "record")},
    )
)
_ADD_PAGE = Statement(inserting(pages))


async def save(database: Database, merchant_id: str, run: Run, clock: Clock) -> None:
    run.updated_at = to_datetime(clock())
    values = {
        "merchant_id": merchant_id,
        "id": run.id,
        "state": run.state,
        "start_at": run.start and to_instant(run.start),
        "end_at": run.cut_at,
        "created_at": to_instant(run.created_at),
        "record": to_text(replace(run, exceptions=[])),
    }
    await database.write([(_PUT, values)])


async def save_exceptions(database: Database, merchant_id: str, run: Run) -> None:
    for first in range(0, len(run.exceptions), EXCEPTIONS_PER_PAGE):
        record = to_text(run.exceptions[first : first + EXCEPTIONS_PER_PAGE])
        values = {"merchant_id": merchant_id, "run_id": run.id, "number": first, "record": record}
        await database.write([(_ADD_PAGE, values)])


async def read_run(database: Database, merchant_id: str, run_id: str, now: Instant) -> Run:
    run = _run(found(await read_row(database, runs, merchant_id, run_id), "run"), now)
    query = select(pages.c.record).where(*matching(pages, merchant_id=merchant_id, run_id=run_id))
    for row in await database.query(query.order_by(pages.c.number)):
        run.exceptions += decode(row[0], list[Discrepancy])
    return run


async def list_runs(
    database: Database, merchant_id: str, window: Window, now: Instant
) -> Page[Run]:
    """Each without its exceptions, which `exceptions_omitted` counts."""

    def brief(row: Row) -> Run:
        run = _run(row, now)
        return replace(run, exceptions_omitted=run.exception_count)

    return await read_page(database, runs, merchant_id, (), window, brief)


def _run(row: Row, now: Instant) -> Run:
    run = decode(row["record"], Run)
    if run.state is RUNNING and to_instant(run.updated_at) + SILENT_FOR < now:
        run.fire("interrupt")
    return run
