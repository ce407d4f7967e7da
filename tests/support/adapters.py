"""Each adapter with a provider behind it, and one way to play that provider's side.

A new adapter joins the conformance suite by adding a bench to BENCHES.
"""

import asyncio
import json
import secrets
from contextlib import AsyncExitStack, closing
from dataclasses import replace
from decimal import Decimal

from payonce.background import repeating
from payonce.clock import system_clock
from payonce.demo.server import wait_until
from payonce.providers.sandbox import actions
from payonce.providers.sandbox.adapter import SandboxProvider
from payonce.providers.sandbox.events import SIGNATURE_HEADER
from payonce.providers.sandbox.remote import RemoteSandbox
from payonce.settings import load_settings
from payonce.wiring import open_service, open_simulator, sandbox_client
from payonce_model.core.calls import CaptureMode, ChargeSeen, Done, OperationKind, Received, Request
from payonce_model.core.time import MINUTE
from tests.support import stripe_world
from tests.support.adyen_double import faults as adyen_faults
from tests.support.adyen_double.double import AdyenDouble
from tests.support.loopback import LoopbackServer, Reply
from tests.support.paypal_double import faults as paypal_faults
from tests.support.paypal_double import orders
from tests.support.paypal_double.books import value_of
from tests.support.paypal_double.double import PayPalDouble
from tests.support.processes import ForkedServer
from tests.support.stripe_double import faults
from tests.support.stripe_double.double import StripeDouble

SECRET = "whsec_conformance"
TIMEOUT = 30_000
RETURN_URL = "https://shop.example/back"


def fresh(prefix):
    return f"{prefix}_{secrets.token_hex(13)}"


def then(charge, kind, **fields):
    return replace(charge, kind=OperationKind(kind), key=fresh("key"), **fields)


def only(answer):
    assert isinstance(answer, Done), answer
    (seen,) = answer.observations
    return seen


class Bench:
    """It asks and learns as the model would under the adapter's traits.

    A subclass plays the provider's side: `params`, `taken`, `authenticate`, `refund_directly`,
    `return_refund`, `open_dispute`, `decide_dispute` and `webhooks`.
    """

    def __init__(self, folder):
        self._runner, self._stack = asyncio.Runner(), AsyncExitStack()
        self.run = self._runner.run
        self.provider = self.run(self._open(folder))
        self.traits = self.provider.traits

    def close(self):
        with closing(self._runner):
            self.run(self._stack.aclose())

    def send(self, request):
        return self.run(self.provider.send(request))

    def ask(self, request):
        """What came of a request, whether its answer says so or only later news does."""
        answer = self.send(request)
        if isinstance(answer, Received):
            return self.known(request, ChargeSeen)[0]
        seen = only(answer)
        if request.kind is OperationKind.REFUND and not self.traits.can_look_up:
            (seen,) = (each for each in self.known(request) if each.subject == seen.subject)
        return seen

    def prepare(self, outcome="pays", capture=CaptureMode.AUTOMATIC):
        """The request that will charge, with the first of two steps already taken."""
        amount, method = self.params(outcome)
        charge = Request(OperationKind.CHARGE, fresh("key"), fresh("pay"), amount, "USD")
        charge = replace(charge, capture=capture, payment_method=method)
        if not self.traits.has_fence:
            assert self.traits.can_hold(method)
            charge = replace(charge, capture=CaptureMode.MANUAL, return_url=RETURN_URL)
        if not self.traits.two_step:
            return charge
        created = only(self.send(replace(charge, kind=OperationKind.CREATE, key=fresh("key"))))
        return replace(charge, charge_id=created.charge_id)

    def finish(self, request, seen, capture=CaptureMode.AUTOMATIC):
        """Returns the request, with the charge's id, and what was said of it at last."""
        request = replace(request, charge_id=seen.charge_id)
        if seen.status == "authorized" and capture is CaptureMode.AUTOMATIC:
            assert not self.traits.has_fence
            seen = self.ask(then(request, "capture"))
        return request, seen

    def charge(self, outcome="pays", capture=CaptureMode.AUTOMATIC):
        request = self.prepare(outcome, capture)
        return self.finish(request, self.ask(request), capture)

    def known(self, request, kind=object):
        """The latest of the charge, and of each of its refunds and disputes."""
        if not self.traits.can_look_up:
            found = self._last_heard(request)
        else:
            ids = (request.charge_id,) if request.charge_id else ()
            answer = self.run(self.provider.look_up(request.payment_id, ids))
            assert isinstance(answer, Done), answer
            found = answer.observations
        return [seen for seen in found if isinstance(seen, kind)]

    def _last_heard(self, request):
        last = {}
        for seen in self.heard(request.charge_id) if request.charge_id else ():
            before = last.get(seen.subject)
            if not (before and before.status in ("captured", "canceled")):
                # An event may leave out the amount that an earlier one gave.
                last[seen.subject] = replace(seen, amount=seen.amount or before.amount)
        return last.values()

    def heard(self, object_id):
        events = (event for hook in self.webhooks(object_id) for event in self.read(*hook))
        return [event.seen for event in events if event.seen]

    def read(self, body, headers, now=None):
        events = self.run(self.provider.read_webhook(body, headers, now or system_clock()))
        return events if isinstance(events, list) else [events]

    def bad_signatures(self, body, headers):
        """Each with the code of its refusal. These fit a header that signs the body and a time."""
        return [
            ("mismatch", (body + b" ", headers)),
            ("mismatch", (b"not JSON", headers)),
            ("missing", (body, {})),
            ("malformed", (body, dict.fromkeys(headers, "nonsense"))),
            ("stale", (body, headers, system_clock() + 10 * MINUTE)),
            ("stale", (body, headers, system_clock() - 10 * MINUTE)),
        ]

    async def _connect(self, folder, double):
        """The adapter, as the service builds it from the double's settings."""
        opening = open_service(_settings(folder, **double.settings), background=False)
        service = await self._stack.enter_async_context(opening)
        return (await service.merchants.get("default")).provider


class SandboxBench(Bench):
    async def _open(self, folder):
        self._webhooks = []
        self._sandbox = await self._open_sandbox(folder)
        return SandboxProvider(self._sandbox, "default", TIMEOUT, [SECRET])

    async def _open_sandbox(self, folder):
        async def deliver(merchant_id, body, signature):
            self._webhooks.append((body, {SIGNATURE_HEADER: signature}))
            return True

        settings = _settings(folder, webhook_secret=SECRET)
        opening = open_simulator(settings, settings.database_url, deliver, system_clock)
        simulator = await self._stack.enter_async_context(opening)
        await self._stack.enter_async_context(repeating(simulator))
        return simulator

    def params(self, outcome):
        return {"pays": 1000, "declines": 1002, "challenges": 1003, "drops": 1008}[outcome], None

    def taken(self, request):
        page = self.run(self._sandbox.charges("default", request.payment_id, 100, None))
        return [(c.amount_captured, c.amount_refunded) for c in page.data if c.amount_captured]

    def authenticate(self, request, action):
        self._play(request.charge_id, actions.Authenticate())

    def refund_directly(self, request, amount):
        return self._play(request.charge_id, actions.RefundDirectly(amount))

    def return_refund(self, refund_id):
        self._play(refund_id, actions.ReturnRefund())

    def open_dispute(self, request, amount):
        return self._play(request.charge_id, actions.OpenDispute(amount))

    def decide_dispute(self, dispute_id, outcome):
        self._play(dispute_id, actions.DecideDispute(outcome))

    def webhooks(self, object_id):
        def sent():
            self.run(asyncio.sleep(0.01))
            return [hook for hook in self._webhooks if object_id.encode() in hook[0]]

        assert wait_until(sent)
        return sent()

    def _play(self, object_id, play):
        return self.run(self._sandbox.perform("default", object_id, play)).id


class RemoteSandboxBench(SandboxBench):
    async def _open_sandbox(self, folder):
        def receive(method, target, headers, body):
            self._webhooks.append((body, {SIGNATURE_HEADER: headers[SIGNATURE_HEADER]}))
            return Reply(200, {})

        receiver = self._stack.enter_context(closing(LoopbackServer(receive)))
        process = self._stack.enter_context(ForkedServer(folder, "sandbox", webhook_secret=SECRET))
        process.start("--webhook-url", receiver.url)
        return RemoteSandbox(await self._stack.enter_async_context(sandbox_client(process.url)))


class StripeBench(Bench):
    async def _open(self, folder):
        self._stripe = self._stack.enter_context(StripeDouble())
        self._stripe.books.largest_page = 2
        return await self._connect(folder, self._stripe)

    def params(self, outcome):
        if outcome == "drops":
            self._stripe.fail("intent.confirm", faults.dropped)
        methods = {"declines": stripe_world.DECLINES, "challenges": stripe_world.CHALLENGES}
        return 1000, methods.get(outcome, stripe_world.PAYS)

    def taken(self, request):
        charges = self._stripe.books.all("charge", captured=True)
        ours = [c for c in charges if request.payment_id in c["metadata"].values()]
        return [(charge["amount_captured"], charge["amount_refunded"]) for charge in ours]

    def authenticate(self, request, action):
        self._stripe.intents.authenticate(request.charge_id)

    def refund_directly(self, request, amount):
        return self._stripe.refunds.in_dashboard(request.charge_id, amount)["id"]

    def return_refund(self, refund_id):
        self._stripe.refunds.fail(refund_id)

    def open_dispute(self, request, amount):
        return self._stripe.disputes.open(request.charge_id, amount)["id"]

    def decide_dispute(self, dispute_id, outcome):
        self._stripe.disputes.move(dispute_id, outcome)

    def webhooks(self, object_id):
        events = self._stripe.books.events
        return [self._stripe.signed(event) for event in events if object_id in json.dumps(event)]


class AdyenBench(Bench):
    async def _open(self, folder):
        self._adyen = self._stack.enter_context(AdyenDouble())
        self._books = self._adyen.books
        return await self._connect(folder, self._adyen)

    def params(self, outcome):
        if outcome == "drops":
            self._adyen.fail("payments", adyen_faults.dropped)
        cards = {"declines": {"refusal": 12}, "challenges": {"challenges": True}}
        return 1000, self._adyen.drop_in(**cards.get(outcome, {}))

    def taken(self, request):
        payments = self._books.payments.values()
        ours = (each for each in payments if request.payment_id in each.request["reference"])
        return [(each.captured, each.refunded) for each in ours if each.captured]

    def authenticate(self, request, action):
        return self._books.authenticate(action.url)

    def refund_directly(self, request, amount):
        return self._books.refund(request.charge_id, {"value": amount, "currency": "USD"})

    def return_refund(self, refund_id):
        self._books.undo_refund(refund_id, "REFUNDED_REVERSED")

    def open_dispute(self, request, amount):
        return self._books.open_dispute(request.charge_id, amount)

    def decide_dispute(self, dispute_id, outcome):
        codes = {"won": "CHARGEBACK_REVERSED", "lost": "DISPUTE_DEFENSE_PERIOD_ENDED"}
        self._books.move_dispute(dispute_id, codes[outcome])

    def webhooks(self, object_id):
        items = (item for item in self._books.items if object_id in json.dumps(item))
        return [(self._adyen.signed(item), {}) for item in items]

    def bad_signatures(self, body, headers):
        return [
            ("mismatch", (body.replace(b'"true"', b'"false"'), headers)),
            ("missing", (body.replace(b"hmacSignature", b"other"), headers)),
            ("malformed", (b"not JSON", headers)),
        ]


class PayPalBench(Bench):
    async def _open(self, folder):
        self._paypal = self._stack.enter_context(PayPalDouble())
        self._orders, self._paypal.books.largest_page = self._paypal.orders, 2
        return await self._connect(folder, self._paypal)

    def params(self, outcome):
        if outcome == "drops":
            self._paypal.fail("order.create", paypal_faults.dropped)
        wallet = self._paypal.vault.store(orders.DENIED if outcome == "declines" else orders.PAYS)
        return 1000, "paypal" if outcome == "challenges" else wallet["id"]

    def taken(self, request):
        ours = (c for c in self._orders.captures.values() if c["invoice_id"] == request.payment_id)
        return [(100 * value_of(c["amount"]), 100 * self._orders.refunded(c)) for c in ours]

    def authenticate(self, request, action):
        self._orders.approve(request.charge_id)

    def refund_directly(self, request, amount):
        return self._orders.refund_on_website(request.charge_id, Decimal(amount) / 100)["id"]

    def return_refund(self, refund_id):
        self._orders.end_refund(refund_id, "FAILED")

    def open_dispute(self, request, amount):
        return self._paypal.disputes.open(request.charge_id, Decimal(amount) / 100)

    def decide_dispute(self, dispute_id, outcome):
        winner = {"won": "SELLER", "lost": "BUYER"}[outcome]
        self._paypal.disputes.decide(dispute_id, f"RESOLVED_{winner}_FAVOUR")

    def webhooks(self, object_id):
        events = self._paypal.books.events
        return [self._paypal.signed(event) for event in events if object_id in json.dumps(event)]

    def bad_signatures(self, body, headers):
        return [each for each in super().bad_signatures(body, headers) if each[0] != "stale"]


BENCHES = {
    "sandbox": SandboxBench,
    "sandbox over HTTP": RemoteSandboxBench,
    "stripe": StripeBench,
    "adyen": AdyenBench,
    "paypal": PayPalBench,
}


def _settings(folder, **environ):
    (folder / "payonce.toml").touch()
    environ |= {"database_url": f"sqlite:///{folder}/books.db", "config": f"{folder}/payonce.toml"}
    return load_settings({f"PAYONCE_{name.upper()}": value for name, value in environ.items()})
