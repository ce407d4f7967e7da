from functools import partial
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import asdict

from payonce.api.exchange import Exchange
from payonce.api.operations import KeyUse, route
from payonce.api.shapes import ListQuery, Period, Strict
from payonce.reconciliation import history, run
from payonce.reconciliation.loading import open_files
from payonce.reconciliation.pulling import reconcile_with_provider
from payonce.reconciliation.results import Run
from payonce.reconciliation.sources import MAX_FILE_BYTES, Source
from payonce.store.accounts import Role
from payonce.views import Page


class RunQuery(Period):
    lag_hours: Annotated[int, Meta(ge=0, le=run.MAX_LAG_HOURS)] = run.DEFAULT_LAG_HOURS


def _terms(exchange: Exchange) -> dict[str, Any]:
    on_start = partial(exchange.record_action, action="Started")
    return asdict(exchange.query(RunQuery)) | {"clock": exchange.engine.clock, "on_start": on_start}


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
    async with exchange.service.run_slots.take(exchange.merchant_id):
        listings = await open_files([Source(None, exchange.upload)])
        return await run.reconcile(
            exchange.database, exchange.merchant_id, listings, **_terms(exchange)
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
    return await reconcile_with_provider(
        exchange.database,
        exchange.merchant_id,
        exchange.caller.merchant.provider,
        **_terms(exchange),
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
