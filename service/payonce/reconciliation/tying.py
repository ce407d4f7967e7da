"""Finding our side of each line. Only ids do that; amounts are only ever compared."""

from collections.abc import Mapping, Sequence

from payonce.database.port import Database
from payonce.reconciliation.report import OnProgress, Progress
from payonce.reconciliation.terms import IS_CAPTURE, IS_PART, IS_UNTIED
from payonce.reconciliation.worksheet import BATCH_LINES, OURS, Worksheet, in_batches
from payonce.store import settlements
from payonce.store.bulk import columns_of

# In order of trust: a later one is tried only for lines that are still untied.
_KEYS: Sequence[Mapping[settlements.Key, str]] = (
    # It finds nothing that the next would not. But our ids rise with time, as a file's lines do,
    # so this reads an index in order, and the next at random.
    {"id": "l.payment_id", "provider_charge_id": "l.charge_id"},
    {"provider_charge_id": "l.charge_id"},
    {"settlement_id": "coalesce(l.settlement_charge_id, l.charge_id)"},
    {"provider_charge_id": "l.settlement_charge_id"},
    {"id": "l.payment_id"},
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
    for keys in _KEYS:
        has_ids = " AND ".join(f"{each} NOT NULL" for each in keys.values())
        untied = f"FROM lines l WHERE {IS_UNTIED} AND {has_ids} AND {IS_CAPTURE}"
        async for given in sheet.batches(f"SELECT line, {', '.join(keys.values())} {untied}"):
            found = await settlements.payments_by(database, merchant_id, tuple(keys), given)
            done += await sheet.add(f"ties (line, {OURS}, refunded_at)", found)
            await tell(Progress("matching", done, total))
        if done == total:
            return
    if await sheet.query(f"SELECT 1 FROM itemized l WHERE {IS_PART} LIMIT 1"):
        async for parts in in_batches(settlements.parts(database, merchant_id), BATCH_LINES):
            await sheet.add("parts", columns_of(parts))
        await sheet.script(_TIE_PARTS)
