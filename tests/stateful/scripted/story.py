"""One payment, a step at a time, with all that each step did."""

import json
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from sqlalchemy import bindparam, select

from payonce.db import schema
from payonce.db.port import Statement
from payonce.kernel.execute import CommandContext
from payonce.settings import AccountSettings
from payonce_model.payments.decide import decide
from payonce_model.payments.inputs import Restored
from payonce_spec.invariants.clients import Ruling
from payonce_spec.invariants.obligations import Expiry
from payonce_spec.invariants.progress import Step
from payonce_spec.invariants.responses import Answer, Effect
from tests.stateful.payments.oracle import Oracle
from tests.stateful.payments.two_merchants import TwoMerchants, WholeInstance
from tests.stateful.payments.witness import payment_entries
from tests.stateful.scripted.provider import ScriptedProvider, obscured

MINUTE, HOUR, DAY = 60, 3600, 86400
BOTH = ("one_step", "two_step")
ACCOUNTS = ("default", "second", "third")
# By name: what is played, and under which traits. Those of further accounts follow a space.
SCENES = {}

_DUE = {
    table: Statement(select(table.c.due_at).where(table.c.id == bindparam("id")))
    for table in (schema.payments, schema.webhook_events)
}


def scene(*traits):
    def register(play):
        SCENES[play.__name__] = play, traits or ("one_step",)
        return play

    return register


@dataclass(frozen=True, eq=False)
class Between:
    least: float
    most: float

    def __eq__(self, number):
        return number is not None and self.least <= number <= self.most

    __hash__ = None


@dataclass(frozen=True, eq=False)
class Saying:
    words: str

    def __eq__(self, text):
        return self.words in (text or "")

    __hash__ = None


class _Oracle(Oracle):
    """The provider's books are no measure of us here, since it does not tell the truth of them."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.was_lied_to = True
        self.trail, self.postings = [], []
        self.has_one_fenced_account = True

    def check(self, subject):
        """Otherwise the scene alone predicts answers and deadlines. A failover drops a charge."""
        if not self.has_one_fenced_account:
            if isinstance(subject, Answer | Ruling | Expiry):
                return
            if isinstance(subject, Step) and self.records[subject.after.id].params.fallbacks:
                subject = Step(replace(subject.before, provider_charge_id=None), subject.after)
        super().check(subject)

    def books_changed(self, payment_id):
        pass

    async def committed(self, task_name, writes):
        self.trail += (entry for _, entry in payment_entries(writes))
        self.postings += (values for _, values in writes if "movement" in values)
        await super().committed(task_name, writes)


class _Instance(WholeInstance):
    def _provider(self, simulation, merchant_id, settings):
        return simulation.providers[settings.webhook_secret.removeprefix("whsec_")]


class Story(TwoMerchants):
    """The provider's timeout is 2 s. A step's `sends` are the fates of its requests in turn, and
    the last is for all the rest."""

    oracle = _Oracle

    def __init__(self, store, reached, traits):
        self._traits = dict(zip(ACCOUNTS, traits.split(), strict=False))
        self.providers, self._calls = {}, []
        super().__init__(store, reached, providers=BOTH, skew=0, gates_reads=False)
        self.witness.has_one_fenced_account = traits in BOTH
        self.id = self.event_id = self.told = None
        self._stalls, self._stalled = False, []
        self._begin()

    def _open_account(self, oracle, provider):
        account = super()._open_account(oracle, provider)
        if oracle.merchant_id != ACCOUNTS[0]:
            return account
        for name, traits in self._traits.items():
            ports = self._calls, self.gates, self.loop.now, oracle
            self.providers[name] = ScriptedProvider(name, traits, *ports)
        oracle.network = self.providers[ACCOUNTS[0]]
        return replace(account, network=oracle.network)

    def _boot(self, name):
        further = {each: AccountSettings(webhook_secret=each) for each in list(self._traits)[1:]}
        settings = replace(self._settings, further_accounts={ACCOUNTS[0]: further})
        return _Instance(name, self, 0, settings)

    def at(self, account):
        """It is the provider from now on. Payments still begin at the first."""
        self.network = self.providers[account]
        self.webhook_path = f"/webhooks/provider/default/{account}"
        return self

    @property
    def is_two_step(self):
        return self.network.traits.two_step

    @property
    def requests(self):
        """Those of the last step."""
        return [call for _, call in self._calls if call]

    # The newest of each in the provider's books.

    @property
    def books(self):
        return self.network.books_of(self.id)

    @property
    def charge(self):
        return self.books.charges[-1]

    @property
    def refund(self):
        return self.books.refunds[-1]

    @property
    def dispute(self):
        return self.books.disputes[-1]

    # What the provider does and says. We hear of it only in a later step.

    def happen(self, seen, happening, *arguments, **options):
        self.network.change(seen, happening, *arguments, **options)
        return self

    def misreport(self, kind, **fields):
        self.network.distortions[kind] = lambda seen: replace(seen, **fields)
        return self

    def obscure(self, kind):
        self.network.distortions[kind] = obscured
        return self

    def conceal(self, kind):
        self.network.distortions[kind] = lambda seen: None
        return self

    def also_list(self, *reports):
        self.network.further = reports
        return self

    def tell_the_truth(self):
        self.network.distortions, self.network.further = {}, ()
        return self

    def answer(self, *answers):
        self.network.answers += answers
        return self

    # Steps.

    def pay(self, sends="ok", look_ups="ok", **fields):
        """`sends` begins with the charge. A first step that moves no money goes well."""
        self.id = None
        body = {"amount": 100, "currency": "USD", "customer_id": self.new_id("cus"), **fields}
        sends = f"ok {sends}" if self.is_two_step else sends
        return self._post("pay", "/payments", body, sends, look_ups)

    def ask(self, command, sends="ok", look_ups="ok", **body):
        path = f"/payments/{self.id}/{command}"
        if command == "refund" and "amount" in body:
            path, body = "/refunds", body | {"payment_id": self.id}
        elif command == "reissue":
            returned = [r for r in self.witness.ours(self.id).refunds if r.state == "returned"]
            path = f"/refunds/{returned[-1].id}/reissue"
        return self._post(command, path, body, sends, look_ups, self.id)

    def sync(self, sends="ok", look_ups="ok"):
        return self.ask("sync", sends, look_ups)

    def resolve(self, kind, sends="ok", look_ups="ok", **fields):
        """The newest of that kind that is open, or else the newest."""
        cases = (case for case in reversed(self.cases) if case["kind"] == kind)
        case = max(cases, key=lambda case: case["state"] == "open")
        body = {"name": "finance", "note": "looked into", **fields}
        return self._post("resolve", f"/cases/{case['id']}/resolve", body, sends, look_ups)

    def _post(self, command, path, body, sends, look_ups, payment_id=None):
        self._begin()
        self.sent = self.request("A", command, path, body, self.new_id("key"), payment_id)
        self._carry_out(sends, look_ups)
        self.id = self.id or min(self.sent.made, default=None) or self.sent.told.object_id
        self.told = self.sent.told
        return self

    def hear(self, seen, sends="ok", look_ups="ok", *, again=False, **fields):
        """A webhook about `seen`, as the provider would tell it, but for `fields`."""
        said = replace(seen, **fields) if fields else self.network.as_said(seen) or seen
        return self.hear_together(said, sends, look_ups, again=again)

    def hear_together(self, said, sends="ok", look_ups="ok", *, again=False):
        """One webhook, which may hold a list of events."""
        self._begin()
        self.event_id = self.event_id if again else self.new_id("evt")
        body = self.network.write_event(self.event_id, said)
        self.post_webhook("A", self.event_id, body, lambda told: setattr(self, "told", told))
        self._carry_out(sends, look_ups)
        return self

    def wait(self, *pauses, sends="ok", look_ups="ok"):
        self._begin()
        for seconds in pauses:
            self.advance(seconds)
            self._carry_out(sends, look_ups)
            self.poll("A")
            self._carry_out(sends, look_ups)
        return self

    def doubt_after_a_restore(self):
        """As catching up does for an account that has no listings."""
        self._begin()
        instance = self.instances["A"]
        context = CommandContext(instance.merchant.at(self.network.name), "catch-up")
        doubting = partial(decide, id=self.id, input=Restored())
        instance.start(
            "catching up", instance.app.state["service"].kernel.execute(context, doubting)
        )
        self.settle()
        self._carry_out("ok", "ok")
        return self

    def send_again(self, sent):
        self._begin()
        again = self.repeat("A", sent)
        self._carry_out("ok", "ok")
        self.told = again.told
        return self

    @contextmanager
    def stalled_after_a_call(self, step, *arguments, **options):
        """The step's first answer is committed only after the block, as a step of its own."""
        self._stalls = True
        step(*arguments, **options)
        self._stalls, self._stalled = False, self.gates.waiting
        yield
        self._stalled = []
        self._begin()
        self._carry_out("ok", "ok")

    def _begin(self):
        oracle = self.witness
        self.told = None
        self._before = self.id and {"state": self.view["state"], "cases": self._open_kinds}
        self._events_before = len(oracle.events)
        self._calls[:], oracle.trail, oracle.postings = [], [], []

    def _carry_out(self, sends, look_ups):
        fates = sends.split()
        for _ in range(200):
            waiting = self.gates.waiting
            gate = next((each for each in reversed(waiting) if each not in self._stalled), None)
            if gate is None or (self._stalls and self._calls and gate.kind == "commit"):
                return
            fate = look_ups if gate.kind == "look_up" else "ok"
            if gate.kind == "send":
                fate = fates.pop(0) if fates[1:] else fates[0]
            self.open_gate(waiting.index(gate), fate)
        raise AssertionError("the service never stops calling or committing")

    # What the last step did.

    @property
    def view(self):
        return self.witness.view(self.id)

    @property
    def cases(self):
        return [case for case in self.witness.cases.values() if case["payment_id"] == self.id]

    @property
    def _open_kinds(self):
        return " ".join(sorted(case["kind"] for case in self.cases if case["state"] == "open"))

    def seconds_until_due(self, table=schema.payments, row_id=None):
        (due_at,) = self.run(self.database.get(_DUE[table], {"id": row_id or self.id}))
        return due_at and (due_at - self.loop.now()) / 1000

    def then(self, **predicted):
        """Unless it is predicted, nothing was refused, called or posted, and the payment has the
        state and the open cases that it had. `refund_` and `dispute_` begin the fields of the
        newest of each, `sent_` those of the last request, and `case_` those of the last case."""
        quiet = {"told": None, "calls": "", "posted": "", **(self._before or {"cases": ""})}
        predicted = quiet | predicted
        found = self._found()
        self.expect("the last step", predicted, {name: found[name] for name in predicted})
        return self

    def expect(self, what, predicted, found):
        self.witness.check(Effect(what, predicted, found))
        self.settle()

    def _found(self):
        oracle, calls = self.witness, self._calls
        ours, requests = oracle.ours(self.id), self.requests
        newest = {
            "refund": oracle.view(ours.refunds[-1].id) if ours.refunds else {},
            "dispute": oracle.view(ours.disputes[-1].id) if ours.disputes else {},
            "sent": {n: getattr(r, n) for r in requests[-1:] for n in r.__dataclass_fields__},
            "case": self.cases[-1] if self.cases else {},
        }
        now, answer = self.loop.now(), json.loads(self.told.body) if self.told else {}
        return {
            **self.view,
            **{f"{noun}_{n}": v for noun, fields in newest.items() for n, v in fields.items()},
            "told": self.told and self.told.code,
            "shown": answer.get("state"),
            "detail": answer.get("detail"),
            "names": self.told and self.told.object_id,
            "calls": " ".join(
                f"{account}:{call.kind if call else 'look_up'}".removeprefix("default:")
                for account, call in calls
            ),
            "posted_at": {posting["provider_account"] for posting in oracle.postings},
            "tried": " ".join(
                f"{each['provider_account']}:{each['failure_reason'] or each['state']}"
                for each in self.view["attempts"]
            ),
            "posted": " ".join(f"{p['movement']}:{p['amount']}" for p in oracle.postings),
            "ages": [(now - posting["occurred_at"]) / 1000 for posting in oracle.postings],
            "cases": self._open_kinds,
            "notes": " ".join(case.get("note", "") for case in self.cases),
            "events": " ".join(event.type for event in oracle.events[self._events_before :]),
            "trail": " ".join(entry.type for entry in oracle.trail),
            "reasons": " ".join(entry.reason for entry in oracle.trail),
            "due": self.seconds_until_due(),
        }
