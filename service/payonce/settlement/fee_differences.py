"""Posting the difference where the fee on a run's line is not the one that its payment booked."""

from collections.abc import Collection
from contextlib import suppress

from payonce.db.port import Conflict, Database, Write
from payonce.settlement import fees
from payonce.settlement.results import Count
from payonce.settlement.worksheet import IS_STORED, Worksheet
from payonce_model.core.time import Instant

CHARGES_PER_WRITE = 100

_LISTED = f"""SELECT id, l.kind, iif(e.line IS NULL, m.payment_id, NULL), l.currency, fee
    FROM itemized l LEFT JOIN matches m USING (line) LEFT JOIN exceptions e USING (line)
    WHERE l.kind IN {fees.KINDS} AND {IS_STORED}"""


async def post_differences(
    sheet: Worksheet, database: Database, merchant_id: str, now: Instant
) -> dict[str, Count]:
    """Gives those of the run's own lines, by currency, whoever posted them."""
    found: dict[str, Count] = {}
    async for listed in sheet.batches(_LISTED):
        doubtful = await fees.in_doubt(database, merchant_id, listed)
        for first in range(0, len(doubtful), CHARGES_PER_WRITE):
            charge_of = {row[0]: row[1] for row in doubtful[first : first + CHARGES_PER_WRITE]}
            for charge in await _correct(database, merchant_id, charge_of.values(), now):
                for line in charge.lines:
                    if line["id"] in charge_of and (amount := charge.difference(line)):
                        found.setdefault(line["currency"], Count()).add(amount)
    return found


async def _correct(
    database: Database, merchant_id: str, charge_ids: Collection[str], now: Instant
) -> list[fees.Charge]:
    while True:
        charges = await fees.read_charges(database, merchant_id, charge_ids)
        writes: list[Write] = []
        for charge in charges:
            if corrections := list(charge.corrections(now)):
                writes += [charge.taking_turn(), *corrections]
        # Another run, or the payment itself, has taken a turn.
        with suppress(Conflict):
            if writes:
                await database.write(writes)
            return charges
