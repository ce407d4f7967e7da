from payonce.api.exchange import Exchange
from payonce.api.operations import KeyUse, route
from payonce.api.shapes import Period
from payonce.reconciliation.lines import MAX_FILE_BYTES, Source
from payonce.reconciliation.report import Run
from payonce.reconciliation.run import reconcile_files
from payonce.store.accounts import Role


@route(
    "POST",
    "/reconciliation",
    role=Role.FINANCE,
    raw_body="text/csv",
    is_upload=True,
    max_body_bytes=MAX_FILE_BYTES,
    query=Period,
    key=KeyUse.AROUND,
    returns=Run,
)
async def reconcile(exchange: Exchange) -> Run:
    """Compare a settlement file with our payments. A broken one is 400 `malformed_settlement`."""
    period = exchange.query(Period)
    return await reconcile_files(
        exchange.database,
        exchange.merchant_id,
        [Source(None, exchange.upload)],
        start=period.start,
        end=period.end,
        now=exchange.engine.clock(),
    )
