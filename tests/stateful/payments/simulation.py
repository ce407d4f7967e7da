"""Two instances, one database, one provider, and control over what happens next."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field, replace

from payonce.providers import signatures
from payonce_model.core.calls import ChargeSeen, DisputeSeen, Observation, RefundSeen
from payonce_spec.invariants.clients import Told
from tests.stateful.gates import Gates
from tests.stateful.instances import Instance, adopt_tasks
from tests.stateful.network import FATES, TRAITS, Network
from tests.stateful.payments.witness import Sent, Witness
from tests.support.virtual_time import VirtualLoop

DATABASE_FAULTS = {"commit": "database_refuses", "committed": "commit_unacknowledged"}
FORGERIES = ("wrong_secret", "stale_signature", "no_signature", "altered_body")
LIES = ("wrong_amount", "wrong_currency", "wrong_charge", "wrong_payment", "wrong_id")
# True events in another form: without our payment's id, or with nothing but its object's id.
SPARSE = ("unnamed", "thin")


@dataclass
class Event:
    body: bytes
    flaw: str | None
    seen: Observation
    is_about_our_charge: bool
    responses: list = field(default_factory=list)


class Simulation:
    oracle = Witness
    webhook_path = "/webhooks/provider"

    def __init__(self, store, reached, *, traits, skew, gates_reads):
        self.loop = VirtualLoop()
        adopt_tasks(self.loop)
        self.database, self.api_key = store.open(), store.api_key
        self.gates = Gates()
        self.gates_reads = gates_reads
        self.witness = self.oracle(self.database, reached)
        self.network = Network(TRAITS[traits], self.gates, self.loop.now, self.witness)
        self.witness.network = self.network
        # While set, these override the fate chosen for each send or look-up.
        self._weather = {}
        self.events = {}
        self._numbers = Counter()
        self._skews = {"A": 0, "B": skew}
        self.instances = {name: Instance(name, self, skew) for name, skew in self._skews.items()}
        self.witness.say(f"the provider is {traits}; B's clock is {skew} ms ahead")

    def close(self):
        for instance in self.instances.values():
            instance.crash()
        self.loop.run_ready()
        self.run(self.database.close())
        self.loop.close()

    def new_id(self, prefix):
        self._numbers[prefix] += 1
        return f"{prefix}_{self._numbers[prefix]}"

    def run(self, coroutine):
        """For the simulation's own reads, which pass no gate and take no time."""
        task = self.loop.create_task(coroutine)
        self.loop.run_ready()
        return task.result()

    def each_merchant(self):
        """Acts for each in turn."""
        yield

    def has_work_due(self):
        return self.witness.has_work_due()

    def settle(self):
        self.loop.run_ready()
        self.witness.raise_failure()

    # What Hypothesis schedules.

    def open_gate(self, index, fate="ok"):
        if not (waiting := self.gates.waiting):
            return
        gate = waiting[index % len(waiting)]
        if gate.kind in ("send", "look_up"):
            fate = self._weather.get(gate.kind) or (fate if fate in FATES else "ok")
        elif fate != DATABASE_FAULTS.get(gate.kind):
            fate = "ok"
        if fate != "ok":
            self.witness.count("fault", fate)
        if gate.kind in ("send", "look_up") or fate != "ok":
            self.witness.say(f"{gate.kind} of {gate.label}: {fate}")
        self._open(gate, fate)
        self.settle()

    def _open(self, gate, fate):
        gate.future.set_result(fate)

    def run_to_call(self, index, fate):
        """Take one task through its commits as far as a provider call, and give that its fate."""
        for _ in range(50):
            if not (waiting := self.gates.waiting):
                return
            is_call = waiting[index % len(waiting)].kind in ("send", "look_up")
            self.open_gate(index, fate if is_call else "ok")
            if is_call:
                break
            index = 0
        # A database fault strikes the commit of the answer, where it leaves the most undone.
        while fate in DATABASE_FAULTS.values() and (waiting := self.gates.waiting):
            self.open_gate(0, fate)
            if DATABASE_FAULTS.get(waiting[0].kind) == fate:
                return

    def stall_after_commit(self):
        """The newest task commits, and then sleeps through the deadline that it has just set."""
        while (waiting := self.gates.waiting) and waiting[0].kind in ("read", "commit"):
            self.open_gate(0)
        self.advance(5)

    def open_all(self, fate="ok"):
        for _ in range(2000):
            if not self.gates.waiting:
                return
            self.open_gate(-1, fate if fate in FATES else "ok")
        raise AssertionError("the service never stops calling or committing")

    def advance(self, seconds):
        self.witness.say(f"{seconds:g} s pass")
        self.loop.seconds += seconds
        self.settle()
        self.network.expire()

    def endure(self, sends, look_ups, pauses):
        """An outage long enough to use up every attempt, which chance alone would seldom do."""
        self._weather = {"send": sends, "look_up": look_ups}
        self.open_all()
        for seconds in pauses:
            self.advance(seconds)
            self.poll("A")
            self.open_all()
        self._weather = {}

    def poll(self, name):
        instance = self.instances[name]
        instance.start(f"{name}'s worker", instance.recovery.run_once())
        self.settle()

    def crash(self, name):
        self.witness.say(f"{name} is killed, and starts again")
        self.instances[name].crash()
        self.settle()
        self.instances[name] = self._boot(name)

    def _boot(self, name):
        return Instance(name, self, self._skews[name])

    # Clients.

    def request(self, via, command, path, body, key, payment_id=None):
        name = self.new_id("request")
        sent = Sent(name, path, body, key, command, payment_id, self.witness.tick())
        witness = self.witness
        witness.requests[name] = sent
        self.witness.say(f"{name}: POST {path} {json.dumps(body)} with key {key}, to {via}")
        headers = [("Authorization", f"Bearer {self.api_key}")]
        headers += [("Idempotency-Key", key)] if key else []

        async def exchange(instance):
            response = await instance.call("POST", path, json.dumps(body).encode(), headers)
            witness.answered(sent, told_in(*response))

        self.instances[via].start(name, exchange(self.instances[via]))
        self.settle()
        return sent

    def repeat(self, via, sent):
        return self.request(via, sent.command, sent.path, sent.body, sent.key, sent.payment_id)

    # The provider's webhooks.

    def deliver(self, via, index, flaw=None):
        """The same index and flaw make the same event, so choosing them twice duplicates it."""
        seen, event_id = self.network.events[index], f"evt_{index}_{flaw}"
        if flaw in LIES:
            self.witness.was_lied_to = True
            seen = self._falsified(seen, flaw)
        ours = self.witness.ours(seen.payment_id)
        is_our_charge = isinstance(seen, ChargeSeen) and seen.charge_id == ours.provider_charge_id
        written = replace(seen, payment_id=None) if flaw == "unnamed" else seen
        body = self.network.write_event(event_id, written, index, thin=flaw == "thin")
        fresh = Event(body, flaw, seen, is_our_charge)
        event = self.events.setdefault(event_id, fresh)
        self.witness.count("fault", flaw or ("webhook" if event is fresh else "webhook_repeated"))
        self.witness.say(f"webhook {event_id} to {via}: {seen}")
        self.post_webhook(via, event_id, event.body, self._noting(event_id, event), flaw)

    def _noting(self, event_id, event):
        return event.responses.append

    def post_webhook(self, via, name, body, on_answer, flaw=None, secret=None):
        network, witness, path = self.network, self.witness, self.webhook_path
        secret = secret or ("guessed" if flaw == "wrong_secret" else network.secret)
        signed = body + b" " if flaw == "altered_body" else body
        signed_at = self.loop.now() - 400_000 * (flaw == "stale_signature")
        signature = signatures.sign(signed, [secret], signed_at)
        headers = [] if flaw == "no_signature" else [(network.signature_header, signature)]

        async def exchange(instance):
            told = told_in(*await instance.call("POST", path, body, headers))
            witness.say(f"{name} is answered {told.status} {told.code}")
            witness.count("answer", told.code)
            witness.check(told)
            on_answer(told)

        self.instances[via].start(name, exchange(self.instances[via]))
        self.settle()

    def _falsified(self, seen, flaw):
        others = [ours.id for ours in self.witness.payments() if ours.id != seen.payment_id]
        own_id = {RefundSeen: "provider_refund_id", DisputeSeen: "provider_dispute_id"}
        wrong = {
            "wrong_id": {own_id.get(type(seen), "charge_id"): "unheard_of"},
            "wrong_amount": {"amount": seen.amount + 1},
            "wrong_currency": {"currency": "INR"},
            "wrong_charge": {"charge_id": "ch_unheard_of"},
            "wrong_payment": {"payment_id": others[0]} if others else {"charge_id": "ch_other"},
        }
        return replace(seen, **wrong[flaw])


def told_in(status, headers, body):
    content = json.loads(body)
    return Told(
        status,
        content.get("code") or content.get("outcome"),
        content.get("id") or content.get("payment_id"),
        content.get("state"),
        # A replay leaves out a client secret whose use has ended.
        re.sub(rb'"client_secret":"\w+"', b'"client_secret":null', body),
        b"idempotent-replayed" in headers,
    )
