"""Two instances whose clocks differ, each with its worker and its own list of trusted keys."""

from collections import Counter

from payonce.providers.sandbox.adapter import SandboxProvider
from payonce_model.core.time import SECOND
from tests.stateful.budgets.oracle import Oracle
from tests.stateful.gates import Gates
from tests.stateful.instances import Instance, adopt_tasks
from tests.stateful.payments.witness import MERCHANT
from tests.stateful.settlement.day import Day
from tests.support.metering import TRUSTED
from tests.support.virtual_time import VirtualLoop

SKEWS = {"A": 0, "B": -5 * SECOND}


class Meter(Day):
    def __init__(self, store, reached):
        self.loop = VirtualLoop()
        adopt_tasks(self.loop)
        self.database, self._api_key = store.open(), store.api_key
        self.network = SandboxProvider(None, MERCHANT, 2 * SECOND, [])  # never called
        self.gates = Gates()
        self.witness = Oracle(self, reached)
        self._numbers = Counter()
        self._requests = []
        self.is_trusting = dict.fromkeys(SKEWS, True)
        self.instances = {name: self.start(name) for name in SKEWS}

    def close(self):
        for instance in self.instances.values():
            instance.crash()
        self.loop.run_ready()
        self.run(self.database.close())
        self.loop.close()

    def crash(self, name, is_trusting=True):
        self.is_trusting[name] = is_trusting
        super().crash(name)

    def start(self, name):
        settings = {"PAYONCE_CATALOG_KEYS": TRUSTED if self.is_trusting[name] else ""}
        return Instance(name, self, SKEWS[name], settings)

    def work(self, via):
        self.instances[via].start("worker", self.instances[via].timers.run_once())
        self.loop.run_ready()

    def post(self, via, path, body, key, on_answer):
        self.witness.say(f"{path} {body} to {via} under {key}")
        headers = [("Authorization", f"Bearer {self._api_key}"), ("Idempotency-Key", key)]
        instance = self.instances[via]
        task = instance.start(key, instance.call("POST", path, body.encode(), headers))
        self._requests.append((task, on_answer))
        self.loop.run_ready()
