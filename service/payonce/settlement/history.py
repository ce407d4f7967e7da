"""Saving a run as it goes, and reading it again."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractContextManager, suppress

from msgspec.structs import replace
from sqlalchemy import ColumnElement, bindparam, delete, func, select, update

from payonce.background import renewing
from payonce.clock import Clock, to_datetime, to_instant
from payonce.codec import decode, to_text
from payonce.db.paging import Page, Window, matching, read_page, read_row
from payonce.db.port import Conflict, Database, Row, Statement, inserting
from payonce.db.schema import reconciliation_pages as pages
from payonce.db.schema import reconciliation_runs as runs
from payonce.errors import found, illegal_transition
from payonce.settlement.results import (
    Discrepancy,
    FileRead,
    OnProgress,
    Progress,
    Run,
    RunFiles,
    Watcher,
)
from payonce_model.core.time import SECOND, Instant
from payonce_model.lifecycles.reconciliation_run import (
    FINISHED,
    INTERRUPTED,
    RUN,
    WORKING,
    RunState,
)

EXCEPTIONS_PER_PAGE = 500
# A live run saves itself at least this often. After a longer silence, it is taken to be dead.
HEARTBEAT_EVERY = 5 * SECOND
SILENT_FOR = 30 * SECOND

_ADD = Statement(inserting(runs))
_REWRITE = Statement(
    update(runs)
    .where(runs.c.merchant_id == bindparam("merchant"), runs.c.id == bindparam("this_id"))
    .where((runs.c.state == bindparam("before")) | (runs.c.state == bindparam("or_before")))
    .values({name: bindparam(name) for name in ("state", "record", "provider_account")}),
    must_change_row=True,
)
_ADD_PAGE = Statement(inserting(pages))


async def add(database: Database, merchant_id: str, run: Run) -> None:
    values = {
        "merchant_id": merchant_id,
        "id": run.id,
        "state": run.state,
        "start_at": run.start and to_instant(run.start),
        "end_at": run.cut_at,
        "created_at": to_instant(run.created_at),
        "record": to_text(run),
        "provider_account": run.provider_account,
    }
    await database.write([(_ADD, values)])


async def save(
    database: Database, merchant_id: str, run: Run, clock: Clock, over: Sequence[RunState]
) -> None:
    """Raises Conflict unless the stored run is in one of the one or two states of `over`."""
    run.updated_at = to_datetime(clock())
    values = {"merchant": merchant_id, "this_id": run.id, "before": over[0], "or_before": over[-1]}
    record = to_text(replace(run, exceptions=[]))
    row = {"state": run.state, "record": record, "provider_account": run.provider_account}
    await database.write([(_REWRITE, values | row)])


async def advance(
    database: Database, merchant_id: str, run: Run, trigger: str, clock: Clock
) -> None:
    """A step that a person asks for. Of two who ask at once, the second is refused."""
    if not RUN.allows(trigger, run.state):
        detail = f"This run is {run.state}, and that does not allow `{trigger}`."
        raise illegal_transition(detail)
    # A run that was interrupted could not say so.
    before = WORKING if run.state is INTERRUPTED else [run.state]
    run.fire(trigger)
    try:
        await save(database, merchant_id, run, clock, before)
    except Conflict:
        raise illegal_transition("Somebody else has just changed this run.") from None


def reporting(
    database: Database, merchant_id: str, run: Run, clock: Clock, watch: Watcher
) -> OnProgress:
    async def on_progress(progress: Progress | None) -> None:
        run.progress = progress
        watch(run)
        if clock() >= to_instant(run.updated_at) + SECOND:
            await save(database, merchant_id, run, clock, [run.state])

    return on_progress


def heartbeat(
    database: Database, merchant_id: str, run: Run, clock: Clock
) -> AbstractContextManager[None]:
    """Shows that the run is alive during a step that reports no progress, such as a look-up."""

    async def beat() -> None:
        with suppress(Conflict):
            await save(database, merchant_id, run, clock, WORKING)

    return renewing(HEARTBEAT_EVERY, beat)


async def discard_exceptions(database: Database, merchant_id: str, run_id: str) -> None:
    own = matching(pages, merchant_id=merchant_id, run_id=run_id)
    await database.change(delete(pages).where(*own))


async def save_exceptions(database: Database, merchant_id: str, run: Run) -> None:
    for first in range(0, len(run.exceptions), EXCEPTIONS_PER_PAGE):
        record = to_text(run.exceptions[first : first + EXCEPTIONS_PER_PAGE])
        values = {"merchant_id": merchant_id, "run_id": run.id, "number": first, "record": record}
        await database.write([(_ADD_PAGE, values)])


async def require_run(database: Database, merchant_id: str, run_id: str) -> Row:
    return found(await read_row(database, runs, merchant_id, run_id), "run")


async def mark_of(database: Database, merchant_id: str, run_id: str) -> str:
    """What stands for the run on each of its lines. Its id would make them much larger."""
    return f"#{(await require_run(database, merchant_id, run_id))['position']}"


async def read_brief(database: Database, merchant_id: str, run_id: str, now: Instant) -> Run:
    """Without its exceptions."""
    return _run(await require_run(database, merchant_id, run_id), now)


async def read_run(database: Database, merchant_id: str, run_id: str, now: Instant) -> Run:
    run = await read_brief(database, merchant_id, run_id, now)
    query = select(pages.c.record).where(*matching(pages, merchant_id=merchant_id, run_id=run_id))
    for row in await database.query(query.order_by(pages.c.number)):
        run.exceptions += decode(row[0], list[Discrepancy])
    return run


async def list_runs(
    database: Database, merchant_id: str, window: Window, now: Instant, account: str | None = None
) -> Page[Run]:
    """Each without its exceptions, which `exceptions_omitted` counts."""

    def brief(row: Row) -> Run:
        run = _run(row, now)
        return replace(run, exceptions_omitted=run.exception_count)

    return await read_page(database, runs, merchant_id, serving(account), window, brief)


def serving(account: str | None) -> list[ColumnElement[bool]]:
    """Selects that account's runs, and those of bank statements. None selects all."""
    return [] if account is None else [func.coalesce(runs.c.provider_account, account) == account]


async def runs_in(
    database: Database, merchant_id: str, states: Sequence[RunState], now: Instant
) -> list[Run]:
    """Those that are stored in one of these states, without their exceptions."""
    query = select(runs.c.record).where(runs.c.merchant_id == merchant_id)
    rows = await database.query(query.where(runs.c.state.in_([each.value for each in states])))
    return [_run(row, now) for row in rows]


async def standing_files(database: Database, merchant_id: str, account: str) -> list[FileRead]:
    query = select(runs.c.record).where(*_standing(merchant_id), runs.c.provider_account == account)
    return [file for row in await database.query(query) for file in decode(row[0], RunFiles).files]


async def standing_case_ids(database: Database, merchant_id: str) -> AsyncIterator[str | None]:
    """The cases of the exceptions that finished runs list."""
    query = select(pages.c.record).where(
        pages.c.merchant_id == merchant_id,
        pages.c.run_id.in_(select(runs.c.id).where(*_standing(merchant_id))),
    )
    async with database.snapshot() as snapshot:
        async for row in snapshot.stream(query):
            for each in decode(row[0], list[Discrepancy]):
                yield each.case_id


def _standing(merchant_id: str) -> list[ColumnElement[bool]]:
    return matching(runs, merchant_id=merchant_id, state=FINISHED.value)


def _run(row: Row, now: Instant) -> Run:
    run = decode(row["record"], Run)
    if run.state in WORKING and to_instant(run.updated_at) + SILENT_FOR < now:
        run.fire("interrupt")
    return run
