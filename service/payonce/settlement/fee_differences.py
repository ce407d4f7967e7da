"""Posting the difference where the fee on a run's line is not the one that its payment booked."""

from collections.abc import Collection
from functools import partial

from payonce.kernel.execute import CommandContext, Kernel
from payonce.settlement import fees
from payonce.settlement.posting import RECONCILIATION
from payonce.settlement.results import Count
from payonce.settlement.worksheet import IS_STORED, Worksheet
from payonce_model.core.draft import Draft
from payonce_model.settlement.fees import ChargeFees, correct

CHARGES_PER_WRITE = 100

_LISTED = f"""SELECT id, l.kind, iif(e.line IS NULL, m.payment_id, NULL), l.currency, fee
    FROM itemized l LEFT JOIN matches m USING (line) LEFT JOIN exceptions e USING (line)
    WHERE l.kind IN {fees.KINDS} AND {IS_STORED}"""


async def post_differences(sheet: Worksheet, kernel: Kernel, merchant_id: str) -> dict[str, Count]:
    """Gives those of the run's own lines, by currency, whoever posted them."""
    found: dict[str, Count] = {}
    context = CommandContext(merchant_id, RECONCILIATION)
    async for listed in sheet.batches(_LISTED):
        doubtful = await fees.in_doubt(kernel.database, merchant_id, listed)
        for first in range(0, len(doubtful), CHARGES_PER_WRITE):
            charge_of = {row[0]: row[1] for row in doubtful[first : first + CHARGES_PER_WRITE]}
            correcting = partial(_correct, charge_ids={*charge_of.values()})
            for charge in await kernel.execute(context, correcting):
                for line in charge.lines:
                    if line.id in charge_of and (amount := charge.difference(line)):
                        found.setdefault(line.fee.currency, Count()).add(amount)
    return found


def _correct(draft: Draft, charge_ids: Collection[str]) -> list[ChargeFees]:
    draft.need(ChargeFees, charge_ids)
    charges = (draft.get(ChargeFees, each) for each in sorted(charge_ids))
    return [correct(draft, charge) for charge in charges if charge]
