"""How a backlog drains at Stripe's double, while shoppers go on paying.

    python -m tests.benchmarks.backlog [--size 100000] [renewals look-ups outage]

The clock is virtual, since a backlog of that size takes most of an hour. So the rates are what the
pacing allows, and the processor time says whether a machine could keep up with them. The double is
called in this process, without sockets, and sends no webhooks.
"""

import argparse
import asyncio
import itertools
import json
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, redirect_stderr
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from unittest.mock import patch

import psutil
from multidict import CIMultiDict
from sqlalchemy import select

from payonce.background import TaskPool
from payonce.cli.common import collect_less_garbage
from payonce.db.schema import payments
from payonce.logs import configure_logging
from payonce.providers.transport import ClosedClient, Response
from tests.support import shopping
from tests.support.accounts import config_with
from tests.support.stripe_double.double import StripeDouble
from tests.support.stripe_world import PAYS, PENDS
from tests.support.subscribing import PLAN
from tests.support.virtual_time import START_MS
from tests.support.world import World

HOUR = 3600
ANSWER_SECONDS = 0.4
# Stripe's requests a second, for a live account and for a sandbox.
LIMITS = {True: 100, False: 25}


class Account(StripeDouble):
    """It forgets a payment soon after it is paid, so that any growth in memory is payonce's."""

    def __init__(self, livemode):
        super().__init__(livemode=livemode)
        self.requests_per_second = LIMITS[livemode]
        self.intents.lapse_holds = lambda: None  # there are none, and it reads every object
        self.is_silent = False
        self.requests = self.refused = 0
        self.charged = Counter()

    async def request(self, method, url, headers, body):
        if self.is_silent:
            await asyncio.Future()
        await asyncio.sleep(ANSWER_SECONDS / 2)
        target = url.removeprefix(self.server.url)
        reply = self._answer(method.upper(), target, CIMultiDict(headers), (body or "").encode())
        self.requests += 1
        self.refused += reply.status == 429
        await asyncio.sleep(ANSWER_SECONDS / 2)
        return Response(json.dumps(reply.body).encode(), reply.status, CIMultiDict(reply.headers))

    def forget(self):
        objects = self.books.objects
        for event in self.books.events:
            if event["type"] == "payment_intent.succeeded":
                self.charged[event["data"]["object"]["amount"]] += 1
        for intent in self.books.all("payment_intent", status="succeeded", payment_method=PAYS):
            if intent["created"] < self.now() - 10:
                charge = objects.pop(objects.pop(intent["id"])["latest_charge"])
                del objects[charge["balance_transaction"]]
        for kept in (self.books.events, self.calls, self.keys._uses):
            kept.clear()


@dataclass
class Drained:
    seconds: int = 0
    processor_seconds: float = 0
    requests: int = 0
    refused: int = 0
    # The seconds that each shopper waited, and how many of them did not pay.
    waits: list = field(default_factory=list)
    failed: int = 0
    # Claimed again while its job was still running.
    taken_twice: int = 0
    megabytes: list = field(default_factory=list)


class Shop:
    """A merchant with two Stripe accounts, or one."""

    def __init__(self, stack, folder, *, livemode=True, has_backup=False):
        names = ["default", "backup"] if has_backup else ["default"]
        self.accounts = {name: stack.enter_context(Account(livemode)) for name in names}
        by_address = {f"{each.server.url}/v1/": each for each in self.accounts.values()}

        async def request(client, *arguments):
            return await by_address[client._prefix].request(*arguments)

        stack.enter_context(patch.object(ClosedClient, "request", request))
        others = {name: self.accounts[name].settings for name in names[1:]}
        for name, account in self.accounts.items():
            account.books.account["id"] = f"acct_{name}"
            account.books._numbers = itertools.count(10**9 * names.index(name))
            account.clock = lambda: START_MS / 1000
        settings = self.accounts["default"].settings | {"config": config_with(folder, **others)}
        self.world = World(f"sqlite:///{folder}/payonce.db", risk_max_attempts=0, **settings)
        stack.enter_context(closing(self.world))
        for account in self.accounts.values():
            account.clock = lambda: self.world.loop.now() / 1000
        self.world.advance(10)

    def make(self, path, bodies):
        for number, body in enumerate(bodies):
            customer = {"customer_id": body["customer_id"] or f"cus_{number}"}
            shopping.made(self.world.post(path, body | customer))

    def subscribe(self, count, account="default", due_in=HOUR):
        stripe = self.accounts[account]
        way = {"payment_method": PAYS, "provider_customer_id": stripe.books.add("customer")["id"]}
        if account != "default":
            # Only a saved method can be at another account.
            saving = {"payment_method": PAYS, "provider_account": account, "save_method": True}
            paid = self.world.pay(customer_id="ada", **saving)
            way = {"customer_id": "ada", "payment_method": paid["saved_method_id"]}
        plan = (
            PLAN
            | {"customer_id": None}
            | way
            | {"anchor_at": shopping.in_seconds(self.world, due_in)}
        )
        self.make("/subscriptions", (plan for _ in range(count)))

    def renewed(self, account="default"):
        return self.accounts[account].charged[PLAN["amount"]]

    def is_processing(self):
        waiting = payments.c.merchant_id == "default", payments.c.state == "processing"
        query = select(payments.c.id).where(*waiting, payments.c.amount == PLAN["amount"])
        return bool(self.world.run(self.world.service.database.query(query.limit(1))))

    def drain(self, is_done, shoppers_at="default"):
        """One shopper pays each second meanwhile."""
        world, drained, shoppers = self.world, Drained(), set()
        accounts = self.accounts.values()
        for account in accounts:
            account.requests = account.refused = 0

        async def shop():
            began = world.loop.time()
            body = world.payment_body(payment_method=PAYS, provider_account=shoppers_at)
            answer = await world.begin("POST", "/payments", body)
            drained.waits.append(world.loop.time() - began)
            drained.failed += answer.json().get("state") != "succeeded"

        began = time.process_time()
        with _counting_repeats(drained):
            while not is_done():
                shoppers.add(shopper := world.loop.create_task(shop()))
                shopper.add_done_callback(shoppers.discard)
                world.advance(1)
                for account in accounts:
                    account.forget()
                drained.seconds += 1
                drained.megabytes.append(psutil.Process().memory_info().rss >> 20)
                assert drained.seconds < 12 * HOUR, "it does not drain"
        drained.processor_seconds = time.process_time() - began
        drained.requests = sum(account.requests for account in accounts)
        drained.refused = sum(account.refused for account in accounts)
        while shoppers:
            world.advance(1)
        return drained


@contextmanager
def _counting_repeats(drained):
    start, running = TaskPool.start, {}

    def counted(pool, group, name, job):
        async def run():
            running[name] = asyncio.current_task()
            try:
                await job
            finally:
                if running.get(name) is asyncio.current_task():
                    del running[name]

        # A job may hand its row on to another.
        is_running = running.get(name) not in (None, asyncio.current_task())
        drained.taken_twice += is_running and name.startswith(("sub_", "pay_"))
        start(pool, group, name, run())

    with patch.object(TaskPool, "start", counted):
        yield


def renewals(open_shop, size):
    shop = open_shop()
    shop.subscribe(size)
    shop.world.loop.seconds += HOUR
    yield "Renewals due at once", size, shop.drain(lambda: shop.renewed() >= size)
    assert shop.renewed() == size


def look_ups(open_shop, size):
    """Bank debits that settled while payonce was down, and whose webhooks it missed."""
    shop = open_shop()
    world, stripe = shop.world, shop.accounts["default"]
    stripe.requests_per_second = None
    debit = world.payment_body(PLAN["amount"], payment_method=PENDS, customer_id=None)
    with patch(f"{__name__}.ANSWER_SECONDS", 0):
        shop.make("/payments", (debit for _ in range(size)))
    for intent in stripe.books.all("payment_intent"):
        stripe.intents.settle(intent["id"])
    # Listing them would also find the payments, which is not what is measured here.
    stripe.requests_per_second, stripe.books.all = LIMITS[True], lambda kind, **wanted: []
    world.loop.seconds += HOUR
    yield "Payments to look up", size, shop.drain(lambda: not shop.is_processing())


def outage(open_shop, size):
    """The preferred account is silent, and its renewals fall due before the other's."""
    shop = open_shop(has_backup=True)
    shop.subscribe(size)
    shop.subscribe(few := size // 4, "backup", HOUR + 1)
    shop.accounts["default"].is_silent = True
    shop.world.loop.seconds += HOUR
    drained = shop.drain(lambda: shop.renewed("backup") >= few, shoppers_at="backup")
    yield "Renewals at one account, while another is silent", few, drained
    shop.accounts["default"].is_silent = False
    yield "The other's, once it answers", size, shop.drain(lambda: shop.renewed() >= size)
    assert (shop.renewed(), shop.renewed("backup")) == (size, few)


# Each with its share of the size.
SCENARIOS = {"renewals": (renewals, 1), "look-ups": (look_ups, 0.1), "outage": (outage, 0.1)}


def show(title, count, drained):
    seconds, memory = drained.seconds, drained.megabytes
    print(
        f"{title}: {count:,} in {seconds:,} s, {count / seconds:.1f} a second\n"
        f"  {drained.requests / seconds:.1f} requests a second, {drained.refused} refused\n"
        f"  {drained.failed} of {len(drained.waits):,} shoppers failed;"
        f" the longest wait was {max(drained.waits):.1f} s\n"
        f"  {drained.taken_twice} claims taken twice\n"
        f"  {1000 * drained.processor_seconds / count:.1f} ms of processor time each\n"
        f"  MB after each quarter: {[memory[n * (len(memory) - 1) // 4] for n in (1, 2, 3, 4)]}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=", ".join(SCENARIOS))
    parser.add_argument("--size", type=int, default=100_000)
    options = parser.parse_args()
    configure_logging()
    collect_less_garbage()
    for scenario, share in map(SCENARIOS.get, options.scenarios or SCENARIOS):
        with ExitStack() as stack:
            stack.enter_context(redirect_stderr(stack.enter_context(TemporaryFile("w"))))
            folder = Path(stack.enter_context(TemporaryDirectory()))
            for figures in scenario(partial(Shop, stack, folder), round(share * options.size)):
                show(*figures)


if __name__ == "__main__":
    main()
