"""Our captures, refunds and chargebacks that no line lists."""

from collections.abc import AsyncIterator

from payonce.clock import to_instant
from payonce.database.port import Database
from payonce.reconciliation import periods
from payonce.reconciliation.results import FOUND_AT_ONCE, Discrepancy, Kind, Run, Side
from payonce.reconciliation.worksheet import Worksheet, in_batches
from payonce.store import unlisted
from payonce.store.unlisted import Unlisted
from payonce_model.instants import HOUR


async def find(
    sheet: Worksheet, database: Database, merchant_id: str, run: Run
) -> AsyncIterator[list[Discrepancy]]:
    """Those that are due. The rest are counted on the run."""
    ours, lag = (database, merchant_id), run.lag_hours * HOUR
    reach = run.start and await periods.reach_of(*ours, to_instant(run.start), lag)
    start = reach.earliest if reach else None
    searches = [(unlisted.captures(*ours, start, run.cut), run.cut)]
    ((itemized, last_at),) = await sheet.query("SELECT count(*), max(earliest_at) FROM itemized")
    # Without `to`, the files were cut no earlier than their last line.
    if itemized and (last := run.cut or last_at):
        searches.append((unlisted.parts(*ours, start, last), last))
    for found, cut in searches:
        async for batch in in_batches(found, FOUND_AT_ONCE):
            covered = [each for each in batch if not reach or reach.covers(each.at)]
            due = [_missing(each) for each in covered if cut is None or each.at < cut - lag]
            run.not_yet_due += len(covered) - len(due)
            yield due


def _missing(each: Unlisted) -> Discrepancy:
    ours = Side(each.payment_id, each.charge_id, each.amount, each.currency, each.status)
    ids = each.payment_id, each.charge_id
    return Discrepancy(Kind.MISSING_AT_PROVIDER, *ids, ours, None, None, None, each.subject)
