"""The recovery worker. It has no logic of its own: it tells due payments that time has passed."""

from payonce.background import Crew
from payonce.engine.loop import Engine, Errand
from payonce.engine.merchants import Merchants
from payonce.store.payments import claim_due_payments, merchants_with_due_payments
from payonce_model.payments.inputs import Tick

PAYMENTS_AT_ONCE = 128


class Recovery:
    def __init__(self, engine: Engine, merchants: Merchants) -> None:
        self._engine = engine
        self._merchants = merchants
        # A lane for each merchant, so that one provider's outage holds up no other's payments.
        self.crew = Crew(PAYMENTS_AT_ONCE)

    async def run_once(self) -> None:
        database, now = self._engine.database, self._engine.clock()
        for merchant_id in await merchants_with_due_payments(database, now):
            if room := self.crew.room(merchant_id):
                for payment_id in await claim_due_payments(database, merchant_id, now, room):
                    self.crew.start(merchant_id, payment_id, self._recover(merchant_id, payment_id))

    async def _recover(self, merchant_id: str, payment_id: str) -> None:
        errand = Errand(await self._merchants.get(merchant_id), "recovery")
        await self._engine.follow(errand, await self._engine.apply(errand, payment_id, Tick()))
