"""The recovery worker, for records instead of payments."""

from payonce.db.schema import records
from payonce.features import KINDS
from payonce.kernel.execute import CommandContext
from payonce.kernel.loop import tick
from payonce.kernel.reading import load_record
from payonce.kernel.scheduler import Scheduler


class RecordRecovery(Scheduler):
    table = records
    at_once = 32

    async def tick(self, context: CommandContext, due_id: str) -> None:
        record = await load_record(self.kernel.database, context.merchant.id, due_id)
        if record and not KINDS[record.noun].ticks_when_read:
            await context.merchant.wait_for_turn()
        await tick(self.kernel, context, due_id)
