"""The recovery worker, for records instead of payments."""

from payonce.commerce.loop import tick
from payonce.engine.loop import Errand
from payonce.engine.recovery import Recovery
from payonce.store.tables import records


class RecordRecovery(Recovery):
    table = records
    at_once = 32

    async def tick(self, errand: Errand, due_id: str) -> None:
        await tick(self.engine, errand, due_id)
