"""The payments simulation, with the worker that renews and an oracle for subscriptions."""

import json
from collections import Counter
from dataclasses import replace
from unittest.mock import patch

from payonce_model.core.calls import NotProcessed
from payonce_spec import provider
from tests.stateful.gates import Gates
from tests.stateful.instances import Instance, adopt_tasks
from tests.stateful.network import TRAITS, Network
from tests.stateful.payments.simulation import Simulation
from tests.stateful.subscriptions.bookkeeper import Bookkeeper
from tests.support.virtual_time import VirtualLoop


class Billing(Simulation):
    gates_reads = False

    def __init__(self, store, reached, *, traits, skew):
        self.loop = VirtualLoop()
        adopt_tasks(self.loop)
        self.database, self.api_key = store.open(), store.api_key
        self.gates = Gates()
        self.witness = Bookkeeper(self, reached)
        self.network = Network(TRAITS[traits], self.gates, self.loop.now, self.witness)
        self._weather, self._numbers, self._skews = {}, Counter(), {"A": 0, "B": skew}
        self.instances = {name: Instance(name, self, self._skews[name]) for name in "AB"}
        self.witness.say(f"the provider is {traits}; B's clock is {skew} ms ahead")

    def advance(self, seconds):
        self.loop.seconds += seconds
        self.witness.something_changed()
        self.loop.seconds -= seconds
        super().advance(seconds)

    def poll(self, name):
        instance = self.instances[name]
        instance.start(f"{name}'s worker", instance.timers.run_once())
        super().poll(name)

    def crash(self, name):
        self.witness.say(f"{name} is killed, and starts again")
        before = len(self.gates.waiting)
        self.instances[name].crash()
        self.settle()
        if len(self.gates.waiting) < before:
            self.witness.count("fault", "crash_mid_work")
        self.instances[name] = Instance(name, self, self._skews[name])

    def post(self, via, path, body):
        """Returns the request's task, whose result is the answer's body."""
        key = self.new_id("key")
        self.witness.say(f"POST {path} {json.dumps(body)}, to {via}")
        headers = [("Authorization", f"Bearer {self.api_key}"), ("Idempotency-Key", key)]

        self.witness.watch(key, path, body, self.instances[via].clock)

        async def exchange(instance):
            status, _, content = await instance.call(
                "POST", path, json.dumps(body).encode(), headers
            )
            self.witness.answered(key, status, json.loads(content))
            return json.loads(content)

        task = self.instances[via].start(key, exchange(self.instances[via]))
        self.settle()
        return task

    def ask(self, path, **body):
        """A request that meets no fault."""
        task = self.post("A", path, body)
        self.open_all()
        return task.result()

    def paid_order(self):
        sku = self.new_id("sku")
        self.ask("/products", sku=sku, price=900, currency="USD")
        order = self.ask("/orders", customer_id="ada", lines=[{"sku": sku, "quantity": 1}])
        path = f"/orders/{order['id']}"
        approval = self.ask(f"{path}/approvals", customer_id="ada", revision=1, total=900)
        return self.ask(f"{path}/checkout", approval_id=approval["id"])

    def limit_amounts(self, limit):
        for instance in self.instances.values():
            instance.merchant.policy.risk.amount_limits["USD"] = limit
        self.witness.limit = limit
        self.witness.something_changed()

    def work_with_a_bad_account(self, pauses):
        async def refuse(request):
            return NotProcessed("the key is revoked", is_account_fault=True)

        with patch.object(self.network, "send", refuse):
            self.work(pauses)

    def work_with_stolen_cards(self, pauses):
        judged = provider._judged

        def stolen(*arguments):
            return replace(judged(*arguments), failure_reason="stolen_card")

        with patch.object(provider, "_judged", stolen):
            self.work(pauses, "declined")

    def work(self, pauses, sends="ok"):
        """Both workers run after each pause, and every send has this fate."""
        self._weather = {"send": sends}
        for seconds in pauses:
            self.advance(seconds)
            for name in "AB":
                self.poll(name)
            self.open_all()
        self._weather = {}
