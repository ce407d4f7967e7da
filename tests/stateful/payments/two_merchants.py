"""The simulation with all of the payment service in it: two merchants, each with its own provider,
rules and oracle, and the inbox and the outbox.

`act_for` chooses whose witness, network and key the rules and the scenes then use.
"""

import json
import traceback
from collections import Counter
from dataclasses import dataclass, field, replace
from unittest.mock import patch

from payonce import background
from payonce.cli.keys import issue_key
from payonce.events.dispatcher import Dispatcher
from payonce.events.guard import AddressGuard
from payonce.kernel.api_keys import Role
from payonce.settings import MerchantSettings, load_settings
from payonce.wiring import Service
from payonce_spec.invariants.clients import Told
from payonce_spec.invariants.merchants import Commit
from payonce_spec.invariants.risk import Rules
from tests.stateful.gates import Gates
from tests.stateful.instances import Instance, adopt_tasks
from tests.stateful.network import FATES, TRAITS, Network
from tests.stateful.payments.oracle import Oracle
from tests.stateful.payments.outbox import HOST, Receivers
from tests.stateful.payments.simulation import DATABASE_FAULTS, Simulation, told_in
from tests.stateful.payments.witness import MERCHANT, payments_written
from tests.stateful.stripe_network import API_BASE, METHOD, StripeNetwork
from tests.support.virtual_time import VirtualLoop

RIVAL = "rival"
PROVIDERS = (*TRAITS, "stripe")
# The limits differ, so that one merchant's rules cannot pass for the other's.
RULES = {MERCHANT: Rules(100, 3, 600_000), RIVAL: Rules(101, 2, 300_000)}


@dataclass
class Account:
    """What the simulation holds for one merchant."""

    witness: Oracle
    network: Network
    settings: MerchantSettings
    api_keys: dict = field(default_factory=dict)
    events: dict = field(default_factory=dict)
    first_arrivals: dict = field(default_factory=dict)


class WholeInstance(Instance):
    def start(self, name, coroutine):
        task = super().start(name, coroutine)
        task.add_done_callback(lambda _: task.cancelled() or self._fail(task.exception()))
        return task

    def _provider(self, simulation, merchant_id, settings):
        network = simulation.accounts[merchant_id].network
        is_stripe = isinstance(network, StripeNetwork)
        return network.adapter(merchant_id, settings) if is_stripe else network

    def _service(self, simulation, kernel, merchants):
        self._fail = simulation.fail
        self.dispatcher = Dispatcher(kernel, simulation.receivers)
        return Service(kernel, merchants, AddressGuard({(HOST, None)}), self.dispatcher)


class _WorkersLog:
    """A worker logs an exception and carries on. Here it is a server error."""

    def __init__(self, simulation):
        self._simulation = simulation

    def warning(self, event, **fields):
        pass

    def exception(self, event, **fields):
        self._simulation.witness.check(Told(500, event, body=traceback.format_exc().encode()))


class TwoMerchants(Simulation):
    oracle = Oracle

    def __init__(self, store, reached, *, providers, skew, gates_reads):
        self.loop = VirtualLoop()
        adopt_tasks(self.loop)
        self.database, self.gates, self.gates_reads = store.open(), Gates(), gates_reads
        self._weather, self._numbers, self._skews = {}, Counter(), {"A": 0, "B": skew}
        self._callers = {}  # the merchant for whom each request or webhook runs
        self.writers = set()  # the tasks that have committed
        self.receivers = Receivers(self)
        self._log = patch.object(background, "log", _WorkersLog(self))
        self._log.start()
        self.accounts, story = {}, []
        for (merchant_id, rules), provider in zip(RULES.items(), providers, strict=True):
            rules = replace(rules, skew=abs(skew))
            oracle = self.oracle(self.database, reached, merchant_id, rules, self.loop.now)
            oracle.story = story
            self.accounts[merchant_id] = self._open_account(oracle, provider)
        merchants = {name: account.settings for name, account in self.accounts.items()}
        self._settings = replace(load_settings({}), merchants=merchants)
        for merchant_id in reversed(self.accounts):
            self.act_for(merchant_id)
        self.instances = {name: self._boot(name) for name in self._skews}
        self.witness.say(f"B's clock is {skew} ms ahead")

    def close(self):
        super().close()
        self._log.stop()

    def fail(self, error):
        """For an exception inside a task, which nobody else would hear of."""
        self.witness.failure = self.witness.failure or error

    def _open_account(self, oracle, provider):
        rules, own = oracle.rules, {"named_provider": "sandbox"}
        if provider == "stripe":
            network = StripeNetwork(self.gates, self.loop.now, oracle)
            own = {"named_provider": "stripe", "stripe_api_key": network.double.api_key}
            own["stripe_api_base"] = API_BASE
            oracle.least_capture = 50
        else:
            network = Network(TRAITS[provider], self.gates, self.loop.now, oracle)
        oracle.network, network.secret = network, f"whsec_{oracle.merchant_id}"
        oracle.say(f"the provider of {oracle.merchant_id} is {provider}")
        oracle.count("provider", provider)
        settings = MerchantSettings(
            provider_timeout=2,
            webhook_secret=network.secret,
            risk_amount_limits=f"USD=1.{rules.amount_limit - 100:02}",
            risk_max_attempts=rules.max_attempts,
            risk_window=rules.window / 1000,
            **own,
        )
        return Account(oracle, network, settings)

    def _boot(self, name):
        return WholeInstance(name, self, self._skews[name], self._settings)

    # Whose turn it is.

    def act_for(self, merchant_id):
        self.account = account = self.accounts[merchant_id]
        self.witness, self.network, self.events = account.witness, account.network, account.events
        self.api_key = self.key_for(Role.ADMIN)
        self.webhook_path = f"/webhooks/provider/{merchant_id}".removesuffix(f"/{MERCHANT}")

    def switch(self):
        self.act_for(self.other.witness.merchant_id)
        self.witness.say(f"now for the merchant {self.witness.merchant_id}")

    @property
    def other(self):
        return next(account for account in self.accounts.values() if account is not self.account)

    def each_merchant(self):
        for _ in self.accounts:
            yield
            self.act_for(self.other.witness.merchant_id)

    def key_for(self, role):
        keys, merchant_id = self.account.api_keys, self.witness.merchant_id
        if role not in keys:
            keys[role] = self.run(issue_key(self.database, self._settings, merchant_id, role))
        return keys[role]

    @property
    def _oracles(self):
        return [account.witness for account in self.accounts.values()]

    def has_work_due(self):
        return any(oracle.has_work_due() for oracle in self._oracles)

    def settle(self):
        self.loop.run_ready()
        for oracle in self._oracles:
            oracle.raise_failure()

    async def committed(self, task_name, writes):
        self.writers.add(task_name)
        named = {values.get("merchant_id") or values["merchant"] for _, values in writes}
        named.update(filter(None, [self._callers.get(task_name)]))
        for payment_id in payments_written(writes):
            owners = {each.merchant_id for each in self._oracles if payment_id in each.records}
            is_new = any(values.get("revision") == 1 for _, values in writes)
            named |= set() if is_new or owners & named else owners
        self.witness.check(Commit(frozenset(named)))
        if len(named) == 1:
            oracle = self.accounts[named.pop()].witness
            try:
                await oracle.committed(task_name, writes)
            except Exception as error:
                self.fail(error)

    # What Hypothesis schedules.

    def _open(self, gate, fate):
        is_true = fate in FATES and FATES[fate].reply == "true"
        for oracle in self._oracles:
            oracle.disturb(but=gate.task_name if is_true else None)
            if fate in DATABASE_FAULTS.values():
                oracle.met_database_fault.add(gate.task_name)
                self.receivers.may_have_been_forgotten()
        super()._open(gate, fate)

    def open_together(self):
        """Every waiting read, and then every waiting commit, reaches the database as one group."""
        for kind in ("read", "commit"):
            while group := [gate for gate in self.gates.waiting[::-1] if gate.kind == kind]:
                if len(group) > 1:
                    self.witness.count("group", kind)
                    self.witness.say(f"{kind}s of {', '.join(g.label for g in group)} go together")
                for gate in group:
                    self._open(gate, "ok")
                self.settle()
                if kind == "commit":
                    return

    def advance(self, seconds):
        for oracle in self._oracles:
            oracle.disturb()
        super().advance(seconds)
        self.other.network.expire()

    def poll(self, name):
        instance = self.instances[name]
        if any(oracle.kept for oracle in self._oracles):
            instance.start(f"{name}'s worker", instance.inbox.run_once())
        super().poll(name)
        self.dispatch(name)

    def dispatch(self, name):
        if self.receivers.endpoints:
            if not self.gates.waiting:
                self.receivers.workers_are_idle()
            self.instances[name].start(
                f"{name}'s worker", self.instances[name].dispatcher.run_once()
            )
            self.settle()

    def crash(self, name):
        self.receivers.may_have_been_forgotten()
        super().crash(name)

    # Clients and webhooks.

    def request(self, via, command, path, body, key, payment_id=None):
        name = f"request_{self._numbers['request'] + 1}"
        self._callers[name] = self.witness.merchant_id
        self.witness.sent(name)
        body = body | {"payment_method": METHOD} if command == "pay" else body
        return super().request(via, command, path, body, key, payment_id)

    def task_of(self, event_id):
        return f"{event_id} of {self.witness.merchant_id}"

    def _noting(self, event_id, event):
        oracle, name = self.witness, self.task_of(event_id)
        # Copies share a name, so one that comes beside another counts as disturbed.
        if not self.gates.waiting and not event.flaw:
            oracle.sent(name)
        else:
            oracle.undisturbed.discard(name)

        def note(told):
            event.responses.append(told)
            oracle.webhook_answered(name, event.seen, told)

        return note

    def post_webhook(self, via, name, *arguments, **options):
        self.account.first_arrivals.setdefault(name, self.loop.now())
        name = self.task_of(name)
        self._callers[name] = self.witness.merchant_id
        super().post_webhook(via, name, *arguments, **options)

    def finish(self, name):
        """Opens one task's gates, while all others stay where they are."""
        while own := [gate for gate in self.gates.waiting if gate.task_name == name]:
            self._open(own[0], "ok")
            self.settle()

    def fetch(self, via, method, path, body=None, *, role=Role.ADMIN, key=None):
        """A request that meets no fault and no rival. Returns the answer, and whether it wrote."""
        name, instance = self.new_id("fetch"), self.instances[via]
        self._callers[name] = self.witness.merchant_id
        headers = [("Authorization", f"Bearer {self.key_for(role)}")] if role else []
        headers += [("Idempotency-Key", key)] if key else []
        content = b"" if body is None else json.dumps(body).encode()
        task = instance.start(name, instance.call(method, path, content, headers))
        self.settle()
        self.finish(name)
        if not task.done():
            raise AssertionError(f"{method} {path} is never answered")
        told = told_in(*task.result())
        if method != "GET":
            self.witness.say(f"{method} {path} {body} is answered {told.status} {told.code}")
        self.witness.check(told)
        return told, name in self.writers

    def items(self, path, via="A", limit=100):
        """Every page of a list, oldest first."""
        found, path = [], f"{path}{'&' if '?' in path else '?'}limit={limit}"
        for _ in range(100):
            after = f"&starting_after={found[-1]['id']}" if found else ""
            told, _ = self.fetch(via, "GET", path + after, role=Role.SUPPORT)
            assert told.status == 200, told
            page = json.loads(told.body)
            found += page["data"]
            if not page["has_more"]:
                break
        return found[::-1]
