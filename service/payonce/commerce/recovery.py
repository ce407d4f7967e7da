"""The worker that tells due records that time has passed."""

from payonce.background import Crew
from payonce.commerce.loop import tick
from payonce.engine.loop import Engine, Errand
from payonce.engine.merchants import Merchants
from payonce.store.due import claim_due, merchants_with_due
from payonce.store.tables import records

RECORDS_AT_ONCE = 32


class RecordRecovery:
    def __init__(self, engine: Engine, merchants: Merchants) -> None:
        self._engine = engine
        self._merchants = merchants
        self.crew = Crew(RECORDS_AT_ONCE)

    async def run_once(self) -> None:
        database, now = self._engine.database, self._engine.clock()
        for merchant_id in await merchants_with_due(database, records, now):
            merchant = await self._merchants.get(merchant_id)
            if room := self.crew.room(merchant_id):
                for record_id in await claim_due(database, records, merchant_id, now, room):
                    ticking = tick(self._engine, Errand(merchant, "recovery"), record_id)
                    self.crew.start(merchant_id, record_id, ticking)
