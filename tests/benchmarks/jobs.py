"""The jobs that merchants give payonce, with inputs as they would send them."""

import asyncio
import json
import random
import uuid
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter

import aiohttp
import httpx

from payonce.client import AsyncClient
from payonce.providers.stripe.objects import PAYMENT_ID
from tests.benchmarks.load import read
from tests.support.adyen_double.double import AdyenDouble
from tests.support.console import fields_of, form_in, text_of
from tests.support.paypal_double.double import PayPalDouble
from tests.support.stripe_double.double import StripeDouble

CONNECTIONS = 16
OWED_WEBHOOKS = "SELECT count(*) FROM sandbox_dossiers WHERE due_at IS NOT NULL"


class Merchant:
    """A merchant's application. It also carries its provider's webhooks."""

    def __init__(self, server, provider):
        self.server, self.provider = server, provider
        self.random = random.Random()
        # Each payment's, signed. They follow a round's requests, since this process cannot play
        # both merchant and provider and keep the server as busy as wrk keeps the bare route.
        self.owed_webhooks = []
        self.webhooks_sent = 0
        self._unsent = defaultdict(list)

    async def __aenter__(self):
        headers = {"Authorization": self.server.client.headers["Authorization"]}
        self._session = aiohttp.ClientSession(self.server.url, headers=headers)
        self.key = headers["Authorization"].removeprefix("Bearer ")
        self.client = AsyncClient(self.server.url, self.key)
        self.browser = httpx.AsyncClient(
            base_url=f"{self.server.url}/console", follow_redirects=True, trust_env=False
        )
        return self

    async def __aexit__(self, *_):
        await self._session.close()
        await self.client.close()
        await self.browser.aclose()

    async def send(self, method, path, body=None, headers=None):
        async with self._session.request(method, path, data=body, headers=headers) as response:
            answer = await response.read()
            assert response.status < 300, answer
            return answer

    async def post(self, path, **body):
        key = {"Idempotency-Key": str(uuid.uuid4())}
        return json.loads(await self.send("POST", path, json.dumps(body), key))

    async def _deliver(self, webhooks):
        for body, headers in webhooks:
            self.webhooks_sent += 1
            await self.send("POST", "/webhooks/provider", body, headers)

    def events_of(self, payment, new_events, owner_of):
        """Only its own, so that no webhook overtakes the answer to another payment's call."""
        for event in new_events:
            self._unsent[owner_of(event)].append(event)
        return self._unsent.pop(payment["id"])

    async def open(self, path, **query):
        return (await self.browser.get(path, params=query)).raise_for_status()

    async def submit(self, shown, **typed):
        path, fields = form_in(shown)
        return (await self.browser.post(path, data=fields | typed)).raise_for_status()

    async def repeat(self, work, items):
        waiting, results = iter(items), []

        async def connection():
            for item in waiting:
                results.append(await work(self, item))

        await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))
        return results

    async def until_idle(self):
        owed, self.owed_webhooks = self.owed_webhooks, []
        await self.repeat(Merchant._deliver, owed)
        while (await asyncio.to_thread(read, self.server, OWED_WEBHOOKS))[0][0]:  # noqa: ASYNC110
            await asyncio.sleep(0.05)

    def customer(self):
        return f"cus_{uuid.uuid4().hex[:14]}"

    def amount(self):
        """Whole units, since the sandbox reads a fault into an amount's last digits."""
        return 100 * self.random.randrange(5, 500)


async def nothing(merchant, count):
    return [None] * count


async def pay(merchant, _=None, state="succeeded", **way):
    fields = {"customer_id": merchant.customer(), "reference": f"order-{uuid.uuid4().hex[:10]}"}
    paid = await merchant.post(
        "/payments", amount=merchant.amount(), currency="USD", **fields, **way
    )
    assert paid["state"] == state, paid
    return paid


async def payments(merchant, count):
    made = await merchant.repeat(pay, range(count))
    await merchant.until_idle()
    return made


async def pay_at_stripe(merchant, _):
    def payment_of(event):
        return event["data"]["object"]["metadata"][PAYMENT_ID]

    stripe, payment = merchant.provider, await pay(merchant, payment_method="pm_card_visa")
    events = merchant.events_of(payment, stripe.new_events(), payment_of)
    # The double has the fee at once, and so does not announce it as Stripe would.
    charged = next(each for each in events if each["type"] == "charge.succeeded")
    events.append(charged | {"id": f"{charged['id']}u", "type": "charge.updated"})
    merchant.owed_webhooks.append([stripe.signed(event) for event in events])


async def pay_at_adyen(merchant, _):
    adyen = merchant.provider
    payment = await pay(merchant, state="processing", payment_method=adyen.drop_in())
    items = merchant.events_of(payment, adyen.new_items(), itemgetter("merchantReference"))
    merchant.owed_webhooks.append([(adyen.signed(item), None) for item in items])


async def pay_at_paypal(merchant, _):
    def invoice_of(event):
        return event["resource"].get("purchase_units", [event["resource"]])[0]["invoice_id"]

    paypal, way = merchant.provider, {"payment_method": "paypal", "return_url": "https://a.example"}
    payment = await pay(merchant, state="requires_action", **way)
    with paypal.lock:
        paypal.orders.approve(payment["provider_charge_id"])
    await merchant.post(f"/payments/{payment['id']}/confirm")
    events = merchant.events_of(payment, paypal.new_events(), invoice_of)
    merchant.owed_webhooks.append([paypal.signed(event) for event in events])


async def products(merchant, count):
    async def add(merchant, number):
        body = {"sku": f"sku-{number}", "price": merchant.amount(), "currency": "USD"}
        return await merchant.post("/products", **body)

    skus = [each["sku"] for each in await merchant.repeat(add, range(20))]
    return [merchant.random.sample(skus, 2) for _ in range(count)]


async def check_out(merchant, skus):
    lines = [{"sku": sku, "quantity": 1} for sku in skus]
    order = await merchant.post("/orders", customer_id=merchant.customer(), lines=lines)
    agreed = {name: order[name] for name in ("customer_id", "revision", "total")}
    approval = await merchant.post(f"/orders/{order['id']}/approvals", **agreed)
    paid = await merchant.post(f"/orders/{order['id']}/checkout", approval_id=approval["id"])
    assert paid["state"] == "paid", paid


async def one_budget(merchant, count):
    return [await merchant.post("/budgets", limit=10**9, currency="USD")] * count


async def reserve_and_settle(merchant, budget):
    path, most = f"/budgets/{budget['id']}/reservations", merchant.random.randrange(2, 50)
    reservation = await merchant.post(path, sku="demo-call", quantity=most)
    await merchant.post(f"/reservations/{reservation['id']}/settle", quantity=most // 2)


async def refund(merchant, payment):
    made = await merchant.post("/refunds", payment_id=payment["id"], amount=300)
    assert made["state"] == "succeeded", made


async def places_in_the_list(merchant, count):
    ids = [each["id"] for each in await payments(merchant, 1000)][200:]
    return merchant.random.choices(ids, k=count)


async def read_page(merchant, after):
    await merchant.send("GET", f"/payments?limit=100&starting_after={after}")


async def read_payment(merchant, payment_id):
    await merchant.send("GET", f"/payments/{payment_id}")


async def sent_once(merchant, count):
    body = {"amount": merchant.amount(), "currency": "USD", "customer_id": merchant.customer()}
    request = json.dumps(body), {"Idempotency-Key": str(uuid.uuid4())}
    await replay(merchant, request)
    await merchant.until_idle()
    return [request] * count


async def replay(merchant, request):
    await merchant.send("POST", "/payments", *request)


async def subscribe(merchant, _):
    plan = {"amount": merchant.amount(), "currency": "USD", "interval": "month"}
    way = {"customer_id": merchant.customer(), "payment_method": "pm_sandbox_normal"}
    assert (await merchant.post("/subscriptions", **plan, **way))["state"] == "active"


async def read_events(merchant, _):
    await merchant.send("GET", "/events?limit=100")


async def pay_by_client(merchant, _):
    paid = await merchant.client.payments.create(
        amount=merchant.amount(), currency="USD", customer_id=merchant.customer()
    )
    assert paid.state == "succeeded", paid


async def list_by_client(merchant, _):
    assert len([each async for each in merchant.client.payments.list()]) == 1000


async def signed_in(merchant, count):
    """Gives payments to work on."""
    form = fields_of(await merchant.open("/sign-in"), "/sign-in")
    await merchant.browser.post("/sign-in", data=form | {"key": merchant.key})
    return await payments(merchant, count)


async def find_in_console(merchant, payment):
    shown = await merchant.open("/search", q=payment["reference"])
    assert shown.url.path.endswith(payment["id"]), shown.url


async def refund_in_console(merchant, payment):
    form = await merchant.open(f"/payments/{payment['id']}/refund")
    done = await merchant.submit(await merchant.submit(form, amount="3.00"))
    assert "partially refunded" in text_of(done).lower(), text_of(done)


def console_page(path):
    async def show(merchant, _):
        assert (await merchant.open(path)).url.path.rstrip("/") == f"/console{path}"

    return show


@dataclass(frozen=True)
class Job:
    name: str
    title: str
    target: float | None
    run: Callable
    prepare: Callable = nothing
    times: int = 400
    provider: Callable | None = None
    settings: dict = field(default_factory=dict)
    # The calls that it makes to its provider, and the webhooks that it takes. Each run counts them.
    exchanges: tuple[int, int] | None = None


def at_provider(name, title, run, provider, *, calls, webhooks):
    """Stripe's six exchanges may cost 28 bare requests, and another's as much for each."""
    title, target = f"{title}: {calls} calls, {webhooks} webhooks", 28 * (calls + webhooks) / 6
    return Job(name, title, target, run, provider=provider, exchanges=(calls, webhooks))


QUIET = {"sandbox_webhooks": "off"}
JOBS = [
    at_provider("stripe", "A Stripe payment", pay_at_stripe, StripeDouble, calls=2, webhooks=4),
    at_provider("adyen", "An Adyen payment", pay_at_adyen, AdyenDouble, calls=2, webhooks=2),
    at_provider("paypal", "A PayPal payment", pay_at_paypal, PayPalDouble, calls=9, webhooks=3),
    Job("sandbox", "A sandbox payment, with its webhook", None, pay),
    Job("quiet", "A sandbox payment, with webhooks off", None, pay, settings=QUIET),
    Job("order", "An order, its approval and checkout", 22, check_out, products),
    Job(
        "budget",
        "A reservation and its settlement, on one budget",
        18,
        reserve_and_settle,
        one_budget,
    ),
    Job("refund", "A refund", 10, refund, payments),
    Job("subscribe", "A subscription, with its first charge", None, subscribe),
    Job("read", "Reading a payment", None, read_payment, places_in_the_list, times=2000),
    Job("replay", "A payment's replay", None, replay, sent_once, times=2000),
    Job("page", "A page of 100 payments", 14, read_page, places_in_the_list, times=200),
    Job("events", "A page of 100 events", None, read_events, places_in_the_list, times=200),
    Job("client", "Client: a sandbox payment, with its webhook", None, pay_by_client),
    Job("paging", "Client: all of 1,000 payments", None, list_by_client, places_in_the_list, 32),
    Job("overview", "Console: the first page", None, console_page(""), signed_in, 100),
    Job("list", "Console: the list of payments", None, console_page("/payments"), signed_in, 100),
    Job("find", "Console: finding and opening a payment", None, find_in_console, signed_in, 100),
    Job("confirm", "Console: a refund, with its review", None, refund_in_console, signed_in, 100),
]
