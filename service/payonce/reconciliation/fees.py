"""The provider's line is the authority on its fee. What its payment booked otherwise is posted.

A line remembers the difference posted for it, and only a change in that is posted again. A payment
can learn its fee after the line came, so every run looks again at the lines that have one.
"""

from collections.abc import Sequence
from contextlib import suppress

from payonce.codec import to_text
from payonce.database.port import Conflict, Database, Row, Write
from payonce.reconciliation.report import Count
from payonce.reconciliation.worksheet import Worksheet
from payonce.store import fees, payouts
from payonce_model.instants import Instant
from payonce_model.payouts import charges

_LISTED = f"""FROM files JOIN lines USING (file)
    WHERE is_itemized AND kind IN {fees.KINDS} GROUP BY id ORDER BY id"""


async def post_differences(
    sheet: Worksheet, database: Database, merchant_id: str, now: Instant
) -> dict[str, Count]:
    """Gives those of the run's own lines, by currency, whichever run posted them."""
    last = ""
    while ids := await fees.differing_after(database, merchant_id, last, sheet.batch_size):
        await _settle(database, merchant_id, to_text([[each] for each in ids]), now)
        last = ids[-1]
    found: dict[str, Count] = {}
    async for _, rows in sheet.packed("id", _LISTED):
        for line in await _settle(database, merchant_id, rows, now):
            if line["difference"]:
                total = found.setdefault(line["currency"], Count())
                total.count += 1
                total.amount += int(line["difference"])
    return found


async def _settle(database: Database, merchant_id: str, rows: str, now: Instant) -> Sequence[Row]:
    while True:
        lines = await fees.differences(database, merchant_id, rows)
        moved = [line for line in lines if line["difference"] != line["posted"]]
        # Another run has posted some of them.
        with suppress(Conflict):
            if moved:
                await database.write([w for line in moved for w in _writes(merchant_id, line, now)])
            return lines


def _writes(merchant_id: str, line: Row, now: Instant) -> list[Write]:
    postings = charges(int(line["difference"]) - line["posted"], 0, line["currency"], line["id"])
    return [fees.moving(merchant_id, line), *payouts.posting(merchant_id, postings, now)]
