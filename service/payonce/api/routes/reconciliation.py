from functools import partial
from typing import Annotated

from msgspec import Meta

from payonce.api.exchange import Exchange
from payonce.api.operations import KeyUse, route
from payonce.api.shapes import ListQuery, Period, Strict
from payonce.reconciliation import history, run
from payonce.reconciliation.closing import ClosingReport, closing_report
from payonce.reconciliation.closing_formats import as_csv
from payonce.reconciliation.lines import MAX_FILE_BYTES, Source
from payonce.reconciliation.loading import open_files
from payonce.reconciliation.pulling import reconcile_with_provider
from payonce.reconciliation.report import Run
from payonce.store.accounts import Role
from payonce.views import Page


class RunQuery(Period):
    lag_hours: Annotated[int, Meta(ge=0, le=run.MAX_LAG_HOURS)] = run.DEFAULT_LAG_HOURS


@route(
    "POST",
    "/reconciliation",
    role=Role.FINANCE,
    raw_body="text/csv",
    is_upload=True,
    max_body_bytes=MAX_FILE_BYTES,
    query=RunQuery,
    key=KeyUse.AROUND,
    returns=Run,
)
async def reconcile(exchange: Exchange) -> Run:
    """Reconcile a settlement file or bank statement. A broken one is 400 `malformed_settlement`."""
    query = exchange.query(RunQuery)
    return await run.reconcile(
        exchange.database,
        exchange.merchant_id,
        await open_files([Source(None, exchange.upload)]),
        clock=exchange.engine.clock,
        start=query.start,
        end=query.end,
        lag_hours=query.lag_hours,
        on_start=partial(exchange.record, action="Started"),
    )


@route(
    "POST",
    "/reconciliation/provider",
    role=Role.FINANCE,
    body=Strict,
    query=RunQuery,
    key=KeyUse.AROUND,
    returns=Run,
)
async def reconcile_from_provider(exchange: Exchange) -> Run:
    """Reconcile a period's lines from the provider's API. An incomplete listing is a 503."""
    query = exchange.query(RunQuery)
    return await reconcile_with_provider(
        exchange.database,
        exchange.merchant_id,
        exchange.caller.merchant.provider,
        clock=exchange.engine.clock,
        start=query.start,
        end=query.end,
        lag_hours=query.lag_hours,
        on_start=partial(exchange.record, action="Started"),
    )


@route("GET", "/reconciliation", role=Role.SUPPORT, query=ListQuery, returns=Page[Run])
async def list_runs(exchange: Exchange) -> Page[Run]:
    """List runs, newest first, with their progress and without their exceptions."""
    window, now = exchange.query(ListQuery).window(), exchange.engine.clock()
    return await history.list_runs(exchange.database, exchange.merchant_id, window, now)


@route("GET", "/reconciliation/{run_id}", role=Role.SUPPORT, returns=Run)
async def get_run(exchange: Exchange) -> Run:
    """Read a run."""
    run_id, now = exchange.path("run_id"), exchange.engine.clock()
    return await history.read_run(exchange.database, exchange.merchant_id, run_id, now)


@route("GET", "/report", role=Role.SUPPORT, query=Period, returns=ClosingReport)
async def get_report(exchange: Exchange) -> ClosingReport:
    """The closing report: for each currency, what closes and what is still unproven."""
    return await _report(exchange)


@route("GET", "/report.csv", role=Role.SUPPORT, query=Period, returns=str, media_type="text/csv")
async def get_report_as_csv(exchange: Exchange) -> str:
    """The closing report, for a spreadsheet."""
    return as_csv(await _report(exchange))


async def _report(exchange: Exchange) -> ClosingReport:
    period = exchange.query(Period)
    return await closing_report(exchange.database, exchange.merchant_id, period.start, period.end)
