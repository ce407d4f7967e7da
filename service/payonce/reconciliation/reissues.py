"""Adyen's fee, reserve and payout rows have no id, so their amount is a part of ours.

A corrected row in a re-issued file would then be a new line, and be posted beside the first. So a
row that is new takes the id of one like it, from an earlier file, that its own file lacks. It is
then judged as any line is that says other than it did before.
"""

from collections.abc import Sequence

from payonce.codec import to_text
from payonce.database.port import Database
from payonce.reconciliation.readers.adyen import BEFORE_AMOUNT
from payonce.reconciliation.worksheet import Worksheet
from payonce.store import settlement_lines

_LOOSE = f"file = ? AND id GLOB '*{BEFORE_AMOUNT}*'"
_ADD_EARLIER = "INSERT OR IGNORE INTO earlier SELECT value FROM json_each(?)"
_RENAME = f"""
WITH own AS (SELECT id FROM lines WHERE {_LOOSE}), changed AS (
    SELECT id, true AS is_new FROM own WHERE id NOT IN earlier
    UNION SELECT id, false FROM earlier WHERE id NOT IN own
), ranked AS (
    SELECT *, row_number() OVER (PARTITION BY likeness, is_new ORDER BY id) AS rank
    FROM (SELECT *, rtrim(id, '-0123456789/') AS likeness FROM changed)
)
UPDATE lines SET id = old.id FROM ranked new JOIN ranked old USING (likeness, rank)
WHERE new.is_new AND NOT old.is_new AND lines.id = new.id AND file = ?"""


async def recognise(
    sheet: Worksheet, files: Sequence[int], on_record: tuple[Database, str] | None
) -> None:
    await sheet.query("CREATE TABLE earlier (id PRIMARY KEY)")
    for file in files:
        if on_record:
            named = await sheet.query(f"SELECT DISTINCT payout_id FROM lines WHERE {_LOOSE}", file)
            for (batch,) in named:
                ids = await settlement_lines.ids_with(*on_record, batch, BEFORE_AMOUNT)
                await sheet.query(_ADD_EARLIER, to_text(ids))
        await sheet.query(_RENAME, file, file)
        await sheet.query(
            f"INSERT OR IGNORE INTO earlier SELECT id FROM lines WHERE {_LOOSE}", file
        )
