"""Adyen's batches. Each should come to zero, whether or not it has a payout."""

from typing import NamedTuple

from payonce.codec import to_text
from payonce.db.port import Database
from payonce.providers.port import LineKind
from payonce.settlement.inspection import OpenBatch
from payonce.settlement.lines import nets_by_kind
from payonce.settlement.readers import adyen
from payonce.settlement.results import Discrepancy, FileRead, Kind, Run, Side
from payonce.settlement.worksheet import IS_KEPT, Worksheet

# Without one of these, the rows may be only a part of their batch.
_ENDINGS = (LineKind.PAYOUT.value, LineKind.TRANSFER.value)
_IN_FILES = f"""SELECT payout_id, currency, sum(net), max(kind IN {_ENDINGS}) FROM lines l
    WHERE file IN (SELECT value FROM json_each(?)) AND {IS_KEPT} GROUP BY 1, 2"""


class Batch(NamedTuple):
    id: str
    currency: str
    left: int
    has_ending: bool


def adyen_files(files: list[FileRead]) -> list[int]:
    return [index for index, file in enumerate(files) if file.format == adyen.LAYOUT.format]


async def in_files(sheet: Worksheet, run: Run) -> list[Batch]:
    files = adyen_files(run.files)
    return [Batch(*row) for row in await sheet.query(_IN_FILES, to_text(files))] if files else []


async def on_record(
    sheet: Worksheet, database: Database, merchant_id: str, run: Run
) -> list[Batch]:
    """The run's batches, with the rows that earlier runs brought."""
    found = []
    for batch in await in_files(sheet, run):
        nets = await nets_by_kind(database, merchant_id, batch.id)
        has_ending = any(kind in nets for kind in _ENDINGS)
        found.append(batch._replace(left=sum(nets.values()), has_ending=has_ending))
    return found


def review(run: Run, batches: list[Batch]) -> list[Discrepancy]:
    """Notes on the run each that does not close, and gives those that are exceptions."""
    left_open = [batch for batch in batches if batch.left]
    run.batches_not_closing = [OpenBatch(each.id, each.currency, each.left) for each in left_open]
    told = {payout.batch for payout in run.payouts if payout.proofs.lines.status == "failed"}
    return [_discrepancy(batch) for batch in left_open if batch.has_ending and batch.id not in told]


def _discrepancy(batch: Batch) -> Discrepancy:
    theirs = Side(None, batch.id, batch.left, batch.currency, "left over")
    return Discrepancy(Kind.BATCH_DOES_NOT_CLOSE, None, None, None, theirs, None, None, batch.id)
