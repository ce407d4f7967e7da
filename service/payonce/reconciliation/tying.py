"""Finding our side of each line. Only ids do that; amounts are only ever compared."""

from itertools import compress
from typing import NamedTuple

from payonce.database.port import Database
from payonce.reconciliation.results import OnProgress, Progress
from payonce.reconciliation.terms import IS_CAPTURE, IS_PART, IS_UNTIED
from payonce.reconciliation.worksheet import BATCH_LINES, OURS, Worksheet, in_batches
from payonce.store import settlements
from payonce.store.bulk import Columns, columns_of


class _Search(NamedTuple):
    given: str
    key: settlements.Key
    # Whether it ties only a payment that has the line's charge.
    needs_charge: bool = False


# In order of trust: a later one is tried only for lines that are still untied.
_SEARCHES = (
    # It ties nothing that the next would not. But our ids rise with time, as a file's lines do,
    # so this reads an index in order, and the next at random.
    _Search("l.payment_id", "id", needs_charge=True),
    _Search("l.charge_id", "provider_charge_id"),
    _Search("coalesce(l.settlement_charge_id, l.charge_id)", "settlement_id"),
    _Search("l.settlement_charge_id", "provider_charge_id"),
    _Search("l.payment_id", "id"),
)

_TIE_PARTS = f"""
CREATE INDEX parts_by_id ON parts (provider_id);
INSERT OR IGNORE INTO ties (line, {OURS}, part_id)
SELECT line, p.payment_id, p.charge_id, settlement_id, state, p.currency, p.amount, part_id
FROM itemized l CROSS JOIN parts p ON provider_id = source_id
WHERE {IS_PART} AND is_refund = (l.kind IN ('refund', 'refund_return'))
"""


async def tie(
    sheet: Worksheet, database: Database, merchant_id: str, total: int, tell: OnProgress
) -> None:
    done = 0
    for search in _SEARCHES:
        untied = f"""SELECT line, {search.given}, charge_id FROM lines l
            WHERE {IS_UNTIED} AND {search.given} NOT NULL AND {IS_CAPTURE}"""
        async for given in sheet.batches(untied):
            found = await _find(database, merchant_id, search, given)
            done += await sheet.add(f"ties (line, {OURS}, refunded_at)", found)
            await tell(Progress("matching", done, total))
        if done == total:
            return
    if await sheet.query(f"SELECT 1 FROM itemized l WHERE {IS_PART} LIMIT 1"):
        async for parts in in_batches(settlements.parts(database, merchant_id), BATCH_LINES):
            await sheet.add("parts", columns_of(parts))
        await sheet.script(_TIE_PARTS)


async def _find(database: Database, merchant_id: str, search: _Search, given: Columns) -> Columns:
    lines, ids, charges = given
    places, *ours = await settlements.payments_by(database, merchant_id, search.key, ids)
    found = [[lines[place] for place in places], *ours]
    if not search.needs_charge:
        return found
    agree = [own and own == charges[place] for place, own in zip(places, ours[1], strict=True)]
    return found if all(agree) else [list(compress(cells, agree)) for cells in found]
