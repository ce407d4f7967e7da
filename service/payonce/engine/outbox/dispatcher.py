"""The outbox's worker: it finds the endpoints that have work, and keeps a lane going for each."""

from payonce.background import Crew
from payonce.engine.loop import Engine
from payonce.engine.outbox.courier import Courier
from payonce.engine.outbox.lane import MOST_AT_ONCE, Lane
from payonce.store.endpoints import busy_endpoints


class Dispatcher:
    def __init__(self, engine: Engine, courier: Courier) -> None:
        self._engine = engine
        self._courier = courier
        self.crew = Crew(MOST_AT_ONCE)
        self._lanes: dict[str, Lane] = {}

    async def run_once(self) -> None:
        for endpoint in await busy_endpoints(self._engine.database, self._engine.clock()):
            if endpoint.view.id not in self._lanes:
                lane = Lane(self._engine, self._courier, self.crew, endpoint)
                self._lanes[endpoint.view.id] = lane
            self._lanes[endpoint.view.id].notice(endpoint)
        self._lanes = {name: lane for name, lane in self._lanes.items() if not lane.is_idle}
        for lane in self._lanes.values():
            lane.tend()
