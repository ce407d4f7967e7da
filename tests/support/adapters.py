"""Each adapter with a provider behind it, and one way to play that provider's side.

A new adapter joins the conformance suite by adding a bench to BENCHES.
"""

import asyncio
import json
import secrets
from contextlib import AsyncExitStack, closing
from dataclasses import replace

from payonce.background import repeating
from payonce.clock import system_clock
from payonce.demo.server import wait_until
from payonce.providers.sandbox import actions
from payonce.providers.sandbox.adapter import SandboxProvider
from payonce.providers.sandbox.events import SIGNATURE_HEADER
from payonce.providers.sandbox.remote import RemoteSandbox
from payonce.settings import load_settings
from payonce.wiring import open_service, open_simulator, sandbox_client
from payonce_model.core.calls import CaptureMode, Done, OperationKind, Request
from tests.support import stripe_world
from tests.support.processes import ForkedServer
from tests.support.stripe_double import faults
from tests.support.stripe_double.double import StripeDouble
from tests.support.stripe_double.wire import LoopbackServer, Reply

SECRET = "whsec_conformance"
TIMEOUT = 30_000


def fresh(prefix):
    return f"{prefix}_{secrets.token_hex(13)}"


def only(answer):
    assert isinstance(answer, Done), answer
    (seen,) = answer.observations
    return seen


class Bench:
    def __init__(self, folder):
        self._runner, self._stack = asyncio.Runner(), AsyncExitStack()
        self.run = self._runner.run
        self.provider = self.run(self._open(folder))

    def close(self):
        with closing(self._runner):
            self.run(self._stack.aclose())

    def send(self, request):
        return self.run(self.provider.send(request))

    def prepare(self, outcome="pays", capture=CaptureMode.AUTOMATIC):
        """The request that will charge, with the first of two steps already taken."""
        amount, method = self.params(outcome)
        charge = Request(OperationKind.CHARGE, fresh("key"), fresh("pay"), amount, "USD")
        charge = replace(charge, capture=capture, payment_method=method)
        if not self.provider.traits.two_step:
            return charge
        created = only(self.send(replace(charge, kind=OperationKind.CREATE, key=fresh("key"))))
        return replace(charge, charge_id=created.charge_id)

    def charge(self, *arguments, **options):
        """Returns the request, with the charge's id, and what was said of it."""
        request = self.prepare(*arguments, **options)
        seen = only(self.send(request))
        return replace(request, charge_id=seen.charge_id), seen

    def look_up(self, request, kind=object):
        known = (request.charge_id,) if request.charge_id else ()
        answer = self.run(self.provider.look_up(request.payment_id, known))
        assert isinstance(answer, Done), answer
        return [seen for seen in answer.observations if isinstance(seen, kind)]

    def read(self, body, headers, now=None):
        return self.run(self.provider.read_webhook(body, headers, now or system_clock()))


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

    def authenticate(self, request):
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
        opening = open_service(_settings(folder, **self._stripe.settings), background=False)
        service = await self._stack.enter_async_context(opening)
        return (await service.merchants.get("default")).provider

    def params(self, outcome):
        if outcome == "drops":
            self._stripe.fail("intent.confirm", faults.dropped)
        methods = {"declines": stripe_world.DECLINES, "challenges": stripe_world.CHALLENGES}
        return 1000, methods.get(outcome, stripe_world.PAYS)

    def taken(self, request):
        charges = self._stripe.books.all("charge", captured=True)
        ours = [c for c in charges if request.payment_id in c["metadata"].values()]
        return [(charge["amount_captured"], charge["amount_refunded"]) for charge in ours]

    def authenticate(self, request):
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


BENCHES = {"sandbox": SandboxBench, "sandbox over HTTP": RemoteSandboxBench, "stripe": StripeBench}


def _settings(folder, **environ):
    (folder / "payonce.toml").touch()
    environ |= {"database_url": f"sqlite:///{folder}/books.db", "config": f"{folder}/payonce.toml"}
    return load_settings({f"PAYONCE_{name.upper()}": value for name, value in environ.items()})
