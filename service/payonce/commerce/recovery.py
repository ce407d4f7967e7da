"""The recovery worker, for records instead of payments."""

from payonce.commerce.kinds import KINDS
from payonce.commerce.loop import tick
from payonce.commerce.reading import load_record
from payonce.engine.loop import Errand
from payonce.engine.recovery import Recovery
from payonce.store.tables import records


class RecordRecovery(Recovery):
    table = records
    at_once = 32

    async def tick(self, errand: Errand, due_id: str) -> None:
        record = await load_record(self.engine.database, errand.merchant.id, due_id)
        if record and not KINDS[record.noun].ticks_when_read:
            await errand.merchant.wait_for_turn()
        await tick(self.engine, errand, due_id)
