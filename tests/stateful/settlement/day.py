"""Two instances and the real sandbox. Trade runs to its end; finance's requests wait at gates."""

import json
from collections import Counter
from dataclasses import replace

from payonce.providers.sandbox import exports
from payonce.providers.sandbox import store as sandbox_store
from payonce.providers.sandbox.adapter import SandboxProvider
from payonce.providers.sandbox.holders import holder_of
from payonce.providers.sandbox.simulator import Simulator
from payonce.settings import AccountSettings, MerchantSettings, load_settings
from payonce_model.core.calls import Done
from payonce_model.core.time import SECOND
from tests.stateful.gates import Gates
from tests.stateful.instances import SETTINGS as USUAL
from tests.stateful.instances import Instance, adopt_tasks
from tests.stateful.payments.simulation import DATABASE_FAULTS
from tests.stateful.payments.witness import MERCHANT
from tests.stateful.settlement.auditor import BACKUP, STRANGER, Auditor
from tests.support.virtual_time import VirtualLoop

TRADE = "trade"
SETTINGS = replace(load_settings(USUAL), further_accounts={MERCHANT: {BACKUP: AccountSettings()}})
MOST_GATES = 500


class Network(SandboxProvider):
    """It can leave the fee off a charge, as Stripe does until it has made the charge's line."""

    def __init__(self, sandbox, holder):
        super().__init__(sandbox, holder, 2 * SECOND, [])
        self.holder, self.withholds_fees = holder, False

    async def send(self, request):
        return self._told(await super().send(request))

    async def look_up(self, payment_id, charge_ids):
        return self._told(await super().look_up(payment_id, charge_ids))

    def _told(self, answer):
        if not self.withholds_fees:
            return answer
        return Done(
            tuple(replace(s, fee=None) if hasattr(s, "fee") else s for s in answer.observations)
        )


class WithBackup(Instance):
    def __init__(self, name, day):
        super().__init__(name, day, 0, SETTINGS)

    def _provider(self, day, merchant_id, settings):
        return day.network if isinstance(settings, MerchantSettings) else day.backup


class Day:
    gates_reads = False

    def __init__(self, store, reached):
        self.loop = VirtualLoop()
        adopt_tasks(self.loop)
        self.database, self._api_key = store.open(), store.api_key
        self._books = store.open_sandbox()
        self.sandbox = Simulator(
            sandbox_store.SandboxStore(self._books, self.loop.now),
            self.loop.now,
            lambda _: [],
            None,
        )
        self.network = Network(self.sandbox, MERCHANT)
        self.backup = Network(self.sandbox, holder_of(MERCHANT, BACKUP))
        self.gates = Gates()
        self.witness = Auditor(self, reached)
        self._numbers = Counter()
        self._requests, self._borrowed = [], {}
        self.instances = {name: self.start(name) for name in "AB"}

    def start(self, name):
        return WithBackup(name, self)

    def close(self):
        for instance in self.instances.values():
            instance.crash()
        self.loop.run_ready()
        self.run(self.database.close())
        self.run(self._books.close())
        self.loop.close()

    def new_id(self, prefix):
        self._numbers[prefix] += 1
        return f"{prefix}_{self._numbers[prefix]}"

    def run(self, coroutine):
        task = self.loop.create_task(coroutine)
        self.loop.run_ready()
        return task.result()

    def download(self, kind):
        if kind == "statement":
            return self.run(self.sandbox.bank_statement(MERCHANT))
        return exports.balance_history(self.run(self.sandbox.lines(MERCHANT)))

    def backups_lines(self):
        """Under the ids of the first account's lines, as far as those go."""
        first, own = (self.run(self.sandbox.lines(at.holder)) for at in (self.network, self.backup))
        namesakes = (line for line in first if STRANGER not in line.id)
        for line, namesake in zip(own, namesakes, strict=False):
            self._borrowed.setdefault(line.id, namesake.id)
        return [line._replace(id=self._borrowed.setdefault(line.id, line.id)) for line in own]

    def ask(self, method, path, name=TRADE, **body):
        """One request to its end, while all others stay where they are."""
        task = self._start("A", name, method, path, json.dumps(body) if body else "")
        self._open(lambda gate: gate.label == name)
        status, _, content = task.result()
        assert status < 300, content
        return json.loads(content)

    def begin(self, via, name, path, body, on_answer):
        name = self.new_id(name)
        self.witness.say(f"{name} to {via}")
        self._requests.append((self._start(via, name, "POST", path, body), on_answer))

    def open_gate(self, is_faulty=False):
        """The newest, so that the request begun last overtakes those that have stalled."""
        if waiting := self.gates.waiting:
            gate = waiting[0]
            if len(waiting) > 1:
                self.witness.count("depth", "requests_interleaved")
            if is_faulty:
                self.witness.count("fault", DATABASE_FAULTS[gate.kind])
                self.witness.say(f"{gate.label}: {DATABASE_FAULTS[gate.kind]}")
            gate.future.set_result(DATABASE_FAULTS[gate.kind] if is_faulty else "ok")
            self.loop.run_ready()

    def finish_all(self):
        """In turn, a gate each, so that two runs read before either of them commits."""
        self._open(lambda gate: True)

    def crash(self, name):
        self.witness.say(f"{name} is killed, and starts again")
        before = len(self.gates.waiting)
        self.instances[name].crash()
        self.loop.run_ready()
        if len(self.gates.waiting) < before:
            self.witness.count("fault", "crash_at_a_commit")
        self.instances[name] = self.start(name)

    def hear_answers(self):
        ended = [request for request in self._requests if request[0].done()]
        self._requests = [request for request in self._requests if request not in ended]
        for task, on_answer in ended:
            if not task.cancelled() and (answer := task.result())[0] != 503:
                on_answer(answer[0], json.loads(answer[2]))

    def _start(self, via, name, method, path, body):
        headers = [("Authorization", f"Bearer {self._api_key}")]
        headers += [("Idempotency-Key", self.new_id("key"))] if name == TRADE else []
        instance = self.instances[via]
        task = instance.start(name, instance.call(method, path, body.encode(), headers))
        self.loop.run_ready()
        return task

    def _open(self, is_wanted):
        for _ in range(MOST_GATES):
            if not (wanted := list(filter(is_wanted, self.gates.waiting))):
                return
            wanted[-1].future.set_result("ok")
            self.loop.run_ready()
        raise AssertionError("a request never stops committing")
