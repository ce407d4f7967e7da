"""Adyen's batches: recognising a corrected row, and checking that each batch comes to zero."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, func, select

from payonce.codec import to_text
from payonce.db.paging import matching
from payonce.db.port import Database
from payonce.db.schema import settlement_lines as lines
from payonce.settlement.inspection import OpenBatch
from payonce.settlement.readers import adyen
from payonce.settlement.readers.files import BEFORE_AMOUNT
from payonce.settlement.results import Discrepancy, FileRead, MovementView, Run
from payonce.settlement.worksheet import IS_STORED, Worksheet
from payonce_model.settlement.matching import Verdict, at_account

_UNNAMED = f"file IN (SELECT value FROM json_each(?1)) AND id GLOB '*{BEFORE_AMOUNT}*'"
_ADD_EARLIER = "INSERT OR IGNORE INTO earlier SELECT value FROM json_each(?)"
_ADD_OWN = f"INSERT OR IGNORE INTO earlier SELECT id FROM lines WHERE {_UNNAMED}"
_RENAME = f"""
WITH own AS (SELECT id FROM lines WHERE {_UNNAMED}), changed AS (
    SELECT id, true AS is_new FROM own WHERE id NOT IN earlier
    UNION SELECT id, false FROM earlier WHERE id NOT IN own
), ranked AS (
    SELECT *, row_number() OVER (PARTITION BY likeness, is_new ORDER BY id) AS rank
    FROM (SELECT *, rtrim(id, '-0123456789/') AS likeness FROM changed)
)
UPDATE lines SET id = old.id,
    source_id = iif(?2 || source_id = new.id, substr(old.id, length(?2) + 1), source_id)
FROM ranked new JOIN ranked old USING (likeness, rank)
WHERE new.is_new AND NOT old.is_new AND lines.id = new.id
    AND file IN (SELECT value FROM json_each(?1))"""

# Without one of these, the rows may be only a part of their batch.
_ENDINGS = ("payout", "transfer")
_TOTALS = f"""SELECT payout_id, currency, sum(net), max(kind IN {_ENDINGS}) FROM lines l
    WHERE file IN (SELECT value FROM json_each(?)) AND {IS_STORED} GROUP BY 1, 2"""


class Batch(NamedTuple):
    id: str
    currency: str
    net: int
    has_ending: bool


def _adyen_files(files: Sequence[FileRead]) -> list[int]:
    return [index for index, file in enumerate(files) if file.format == adyen.LAYOUT.format]


async def identify_corrections(
    sheet: Worksheet,
    files: Sequence[FileRead],
    stored_in: tuple[Database, str] | None,
    *,
    are_merged: bool = False,
) -> None:
    """Adyen's fee, reserve and payout rows have no id, so the id that we make has their amount.

    A corrected row in a re-issued file would then be posted beside the first. So a new row takes
    the id of a similar row that an earlier file had and its own file lacks. It is then judged like
    any other line that has changed. Once their overlaps `are_merged`, the files count as one.
    """
    await sheet.query("DROP TABLE IF EXISTS earlier; CREATE TABLE earlier (id PRIMARY KEY)")
    indexes = _adyen_files(files)
    for file in map(to_text, [indexes] if are_merged and indexes else [[each] for each in indexes]):
        if stored_in:
            database, merchant_id = stored_in
            named = f"SELECT DISTINCT payout_id FROM lines WHERE {_UNNAMED}"
            for (batch,) in await sheet.query(named, file):
                query = select(lines.c.id).where(lines.c.id.contains(BEFORE_AMOUNT))
                query = query.where(*_in_batch(merchant_id, sheet.account, batch))
                ids = [row[0] for row in await database.query(query)]
                await sheet.query(_ADD_EARLIER, to_text(ids))
        await sheet.query(_RENAME, file, sheet.id_prefix)
        await sheet.query(_ADD_OWN, file)


def _in_batch(merchant_id: str, account: str, batch_id: str) -> list[ColumnElement[bool]]:
    return matching(lines, merchant_id=merchant_id, provider_account=account, batch=batch_id)


async def in_files(sheet: Worksheet, run: Run) -> list[Batch]:
    files = _adyen_files(run.files)
    return [Batch(*row) for row in await sheet.query(_TOTALS, to_text(files))] if files else []


async def on_record(database: Database, merchant_id: str, account: str, batch_id: str) -> Batch:
    """With the rows that any run has stored. A batch is in one currency."""
    groups = lines.c["kind", "currency"]
    query = select(*groups, func.sum(lines.c.net)).group_by(*groups)
    rows = await database.query(query.where(*_in_batch(merchant_id, account, batch_id)))
    has_ending = any(row[0] in _ENDINGS for row in rows)
    return Batch(batch_id, rows[0][1] if rows else "", sum(int(row[2]) for row in rows), has_ending)


def review(run: Run, account: str, batches: Sequence[Batch]) -> list[Discrepancy]:
    """Lists on the run each batch that does not close, and gives those that are exceptions."""
    left_open = [batch for batch in batches if batch.net]
    run.batches_not_closing = [OpenBatch(each.id, each.currency, each.net) for each in left_open]
    # A payout whose lines do not add up to it is an exception already.
    own = (payout for payout in run.payouts if payout.provider_account == account)
    reported = {payout.batch for payout in own if payout.proofs.lines.status == "failed"}
    faulty = (each for each in left_open if each.has_ending and each.id not in reported)
    return [_discrepancy(each, at_account(account, each.id)) for each in faulty]


def _discrepancy(batch: Batch, subject: str) -> Discrepancy:
    theirs = MovementView(None, batch.id, batch.net, batch.currency, "left over")
    return Discrepancy(Verdict.BATCH_DOES_NOT_CLOSE, None, None, None, theirs, None, None, subject)
