"""The whole service in this process, on a virtual clock, behind a blocking client.

Everything is real but the time: the ASGI app, the kernel, the database and the sandbox.
"""

import asyncio
import hmac
import itertools
import json
from contextlib import AsyncExitStack
from unittest.mock import patch

import httpx

from payonce.cli.keys import issue_key
from payonce.kernel.api_keys import Role
from payonce.monitoring.health import WriteProbe
from payonce.monitoring.latency import Latency
from payonce.server import create_app
from payonce.settings import load_settings
from payonce.wiring import open_service
from tests.support.templates import copy_sqlite_template
from tests.support.virtual_time import VirtualLoop

WEBHOOK_SECRET = "whsec_test"
FRESH = object()
# Building an app takes longer than most tests do, and all that it remembers is in its state.
_IDLE_APPS = []


class World:
    def __init__(self, database_url, **environ):
        """`environ` holds PAYONCE_ variables without the prefix, in lower case."""
        copy_sqlite_template(database_url)
        environ = {"database_url": database_url, "webhook_secret": WEBHOOK_SECRET, **environ}
        # Most tests that let days pass are about what happens when nobody reconciles.
        environ.setdefault("daily_pull", "off")
        self.environ = {f"PAYONCE_{name.upper()}": str(value) for name, value in environ.items()}
        self.loop = self.new_loop()
        # How far the service's clock is ahead of the true one, in milliseconds.
        self.clock_error = 0
        self._numbers = itertools.count(1)
        self._app = _IDLE_APPS.pop() if _IDLE_APPS else create_app(None)
        self.start()
        self.key = self.new_key()
        # So that no test meets the first pass over the provider's listings half done.
        self.loop.run_ready()

    def new_loop(self):
        return VirtualLoop()

    def clock(self):
        return self.loop.now() + self.clock_error

    def start(self):
        self.settings = load_settings(self.environ)
        self._stack = AsyncExitStack()
        opening = open_service(self.settings, background=True, clock=self.clock)
        self.service = self.run(self._stack.enter_async_context(opening))
        fresh = {"latency": Latency(None), "probe": WriteProbe()}
        self._app.state.update(fresh, service=self.service)
        transport = httpx.ASGITransport(self._app)
        self.client = httpx.AsyncClient(transport=transport, base_url="http://test")

    def stop(self):
        self.run(self._stack.aclose())

    def crash(self):
        """Stop as `kill -9` would: nothing more is written. `start` brings it back."""

        async def dead(*arguments):
            raise asyncio.CancelledError

        database = self.service.database
        database.write = database.change = dead
        while tasks := asyncio.all_tasks(self.loop):
            for task in tasks:
                if "_flush" not in task.get_coro().__qualname__:
                    task.cancel()
            self.loop.run_ready()
        self.run(asyncio.wait([self.loop.create_task(self._stack.aclose())]))

    def close(self):
        self.stop()
        self.loop.close()
        _IDLE_APPS.append(self._app)

    def run(self, awaitable):
        return self.loop.run_until_complete(awaitable)

    def advance(self, seconds):
        """Let time pass with the background work running."""
        self.run(asyncio.sleep(seconds))

    def idle(self, seconds):
        """`advance` for a long wait. Until its last seconds, the workers poll once a second."""
        with patch("payonce.background.POLL_SECONDS", 1.0):
            self.advance(seconds - 2)
        self.advance(2)

    def jump(self, seconds):
        """Let a long time pass at once, as if the machine had slept, then run for a moment."""
        self.loop.seconds += seconds
        self.advance(1)

    def new_key(self, merchant="default", role="admin"):
        return self.run(issue_key(self.service.database, self.settings, merchant, Role(role)))

    def provider(self, merchant="default"):
        return self.run(self.service.merchants.get(merchant)).provider

    def begin(self, method, path, body=None, *, key=FRESH, api_key=FRESH, headers=(), **options):
        """Start a request without waiting for it. A POST gets a new key unless one is given."""
        sent = dict(headers)
        api_key = self.key if api_key is FRESH else api_key
        if key is FRESH:
            key = f"key-{next(self._numbers)}" if method == "POST" else None
        if api_key is not None:
            sent["Authorization"] = f"Bearer {api_key}"
        if key is not None:
            sent["Idempotency-Key"] = key
        content = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = self.client.request(method, path, content=content, headers=sent, **options)
        return self.loop.create_task(request)

    def finish(self, *requests):
        return self.run(asyncio.gather(*requests))

    def post(self, path, body=None, **options):
        return self.run(self.begin("POST", path, body, **options))

    def get(self, path, *, api_key=FRESH, **query):
        return self.run(self.begin("GET", path, api_key=api_key, params=query or None))

    def items(self, path, **query):
        """Every page of a list."""
        found = []
        while True:
            page = self.get(path, **query).raise_for_status().json()
            found += page["data"]
            if not page["has_more"]:
                return found
            query["starting_after"] = found[-1]["id"]

    def payment_body(self, amount=1000, **fields):
        customer = f"cus_{next(self._numbers)}"
        return {"amount": amount, "currency": "USD", "customer_id": customer, **fields}

    def pay(self, amount=1000, **fields):
        response = self.post("/payments", self.payment_body(amount, **fields))
        assert response.status_code == 201, response.text
        return response.json()

    def reload(self, payment):
        return self.get(f"/payments/{payment['id']}").raise_for_status().json()

    def charges(self, payment):
        """From the provider's own books."""
        return self.items("/sandbox/charges", payment_id=payment["id"])

    def balances(self, **query):
        rows = self.get("/ledger/balances", **query).raise_for_status().json()["data"]
        return {row["account"]: row["balance"] for row in rows if row["balance"]}

    def event_body(self, event_type, payment, *, event_id=None, **data):
        about = {name: payment[name] for name in ("amount", "currency")}
        about |= {"charge_id": payment["provider_charge_id"], "payment_id": payment["id"]}
        event_id = event_id or f"evt_test_{next(self._numbers)}"
        created = self.loop.now() // 1000
        event = {"id": event_id, "type": event_type, "created": created, "data": about | data}
        return json.dumps(event).encode()

    def signature(self, body, *, secret=WEBHOOK_SECRET, age=0):
        """Written from the contract, and not with the service's own signing code."""
        timestamp = self.loop.now() // 1000 - age
        digest = hmac.new(secret.encode(), b"%d.%s" % (timestamp, body), "sha256").hexdigest()
        return {"Provider-Signature": f"t={timestamp},v1={digest}"}

    def webhook(self, event_type, payment, **options):
        """Send a well-signed event, and return its outcome."""
        body = self.event_body(event_type, payment, **options)
        headers = self.signature(body)
        response = self.post("/webhooks/provider", body, key=None, api_key=None, headers=headers)
        assert response.status_code == 200, response.text
        return response.json()["outcome"]
