"""The recovery worker. It has no logic of its own: it tells what is due that time has passed."""

from payonce.background import Crew
from payonce.engine.loop import Engine, Errand
from payonce.engine.merchants import Merchants
from payonce.store.due import claim_due, merchants_with_due
from payonce.store.tables import payments
from payonce_model.payments.inputs import Tick
from payonce_model.payments.schedule import Action, next_step


class Recovery:
    table = payments
    at_once = 128

    def __init__(self, engine: Engine, merchants: Merchants) -> None:
        self.engine = engine
        self._merchants = merchants
        # A lane for each merchant, so that one provider's outage holds up no other's payments.
        self.crew = Crew(self.at_once)

    async def run_once(self) -> None:
        database, now = self.engine.database, self.engine.clock()
        for merchant_id in await merchants_with_due(database, self.table, now):
            if room := self.crew.room(merchant_id):
                for due_id in await claim_due(database, self.table, merchant_id, now, room):
                    self.crew.start(merchant_id, due_id, self._recover(merchant_id, due_id))

    async def tick(self, errand: Errand, due_id: str) -> None:
        payment = await self.engine.load(errand.merchant, due_id)
        step = next_step(payment, self.engine.clock())
        # The adapter rations look-ups by itself.
        if step and step.action is not Action.LOOK_UP:
            await errand.merchant.wait_for_turn()
        await self.engine.follow(errand, await self.engine.apply(errand, due_id, Tick()))

    async def _recover(self, merchant_id: str, due_id: str) -> None:
        await self.tick(Errand(await self._merchants.get(merchant_id), "recovery"), due_id)
