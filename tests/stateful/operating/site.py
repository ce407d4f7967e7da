"""The whole service at either provider, with what its operator can do to it."""

from contextlib import ExitStack
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

from sqlalchemy import select

from payonce.events.deliveries import Result
from payonce_spec.invariants import check
from payonce_spec.invariants.merchants import Listing
from payonce_spec.invariants.responses import Effect
from tests.stateful.ports import Ports, with_faults
from tests.support.provider_world import wait_for_sockets
from tests.support.stripe_double.double import StripeDouble
from tests.support.world import World

HOST, ZONE = "127.0.0.1", "Pacific/Honolulu"


class _Receiver:
    """In place of the dispatcher's sender."""

    def __init__(self, *arguments):
        pass

    async def send(self, *arguments):
        return Result(200, None)

    async def close(self):
        pass


class Site(World):
    def __init__(self, template, provider, reached):
        self._reached, self._held = reached, ExitStack()
        self._held.enter_context(patch("payonce.events.sender.WebhookSender", _Receiver))
        chance = Random(0)
        self._held.enter_context(patch("payonce.clock.Random", lambda: chance))
        # A worker logs an exception and carries on, which would hide it from the machine.
        self._log = self._held.enter_context(patch("payonce.background.log"))
        self._doubles, self._kept_waiting = [], set()
        self.stripe = self.new_account() if provider == "stripe" else None
        own = (
            self.stripe.settings | {"stripe_send_details": "on"}
            if self.stripe
            else {"provider": "sandbox"}
        )
        common = {"endpoint_allowed_hosts": HOST, "time_zone": ZONE, "provider_timeout": 2}
        super().__init__(template.new_url(), **common, **own)
        self.advance(1)

    def start(self):
        super().start()
        database = self.service.database
        real = SimpleNamespace(write=database.write, change=database.change)
        faulty = with_faults(Ports(real, None, self.clock, None)).database
        database.write, database.change = faulty.write, faulty.change

    def new_loop(self):
        loop = super().new_loop()
        wait_for_sockets(loop, self._kept_waiting)
        return loop

    def new_account(self):
        double = self._held.enter_context(StripeDouble())
        double.server.kept_waiting = self._kept_waiting
        double.clock = lambda: self.loop.now() / 1000
        double.books.account["id"] = f"acct_{len(self._doubles)}"
        self._doubles.append(double)
        return double

    def close(self):
        with self._held:
            self.crash()
            super().close()

    def restart(self, **settings):
        self.crash()
        self.environ |= {f"PAYONCE_{name.upper()}": value for name, value in settings.items()}
        self.start()
        self.advance(1)

    def next_number(self):
        return next(self._numbers)

    def sleep_until(self, seconds):
        """Since the epoch. No worker runs meanwhile."""
        self.loop.seconds += seconds - self.loop.now() / 1000

    def counting_turns(self):
        provider = self.provider()
        return patch.object(provider, "wait_for_turn", wraps=provider.wait_for_turn)

    def taken(self):
        """How many charges the provider has captured."""
        if self.stripe:
            return len(self.stripe.books.all("charge", captured=True))
        return sum(charge["amount_captured"] > 0 for charge in self.items("/sandbox/charges"))

    def rows(self, table):
        return self.run(self.service.database.query(select(table)))

    def count(self, category, name):
        self._reached[category].add(name)

    def expect(self, what, predicted, found):
        check(Effect(what, {what: predicted}, {what: found}), self._reached["premise"])

    def expect_fields(self, shown, **predicted):
        check(Effect(shown.get("id", "an answer"), predicted, shown), self._reached["premise"])

    def expect_list(self, what, listed, committed):
        check(Listing(what, tuple(listed), tuple(committed)), self._reached["premise"])

    def expect_no_worker_failed(self):
        self.expect("workers' errors", [], self._log.exception.call_args_list)
