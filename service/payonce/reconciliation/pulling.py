"""A run on lines from the provider's API. The whole listing is in hand before the run begins."""

from datetime import datetime
from tempfile import TemporaryFile
from typing import BinaryIO

from payonce.clock import Clock, to_datetime, to_instant
from payonce.codec import decode, encode
from payonce.database.port import Database
from payonce.errors import Problem, invalid_request
from payonce.providers.lines import SettlementLine
from payonce.providers.port import IncompleteListing, Provider, Settling
from payonce.reconciliation.loading import Listing
from payonce.reconciliation.periods import refuse_backwards
from payonce.reconciliation.results import Run
from payonce.reconciliation.run import DEFAULT_LAG_HOURS, OnStart, Watcher, reconcile
from payonce.reconciliation.settlement import Reading, in_blocks

FORMAT = "provider_api"


async def reconcile_with_provider(
    database: Database,
    merchant_id: str,
    provider: Provider,
    *,
    clock: Clock,
    start: datetime | None = None,
    end: datetime | None = None,
    lag_hours: int = DEFAULT_LAG_HOURS,
    watch: Watcher = lambda run: None,
    on_start: OnStart | None = None,
) -> Run:
    if not isinstance(provider, Settling):
        raise invalid_request("This provider's API lists no settlement lines. Use its files.")
    now = to_datetime(clock())
    end = end or now
    # The closing report takes the period as completely listed.
    if end > now:
        raise invalid_request("`to` is in the future, which the provider cannot list yet.")
    refuse_backwards(start, end)
    with TemporaryFile() as spool:
        await _pull(provider, start, end, spool)
        reading = Reading(
            FORMAT, True, None, in_blocks(decode(row, SettlementLine) for row in spool)
        )
        return await reconcile(
            database,
            merchant_id,
            [Listing("the provider's listing", reading, is_complete=True)],
            clock=clock,
            start=start,
            end=end,
            lag_hours=lag_hours,
            watch=watch,
            on_start=on_start,
        )


async def _pull(provider: Settling, start: datetime | None, end: datetime, spool: BinaryIO) -> None:
    lines = provider.settlement_lines(to_instant(start) if start else None, to_instant(end))
    number = 0
    try:
        async for line in lines:
            number += 1
            spool.write(encode(line._replace(number=number)) + b"\n")
    except IncompleteListing as error:
        raise Problem(503, "unavailable", f"{error} Nothing was imported.") from None
    spool.seek(0)
