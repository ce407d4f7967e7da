"""One running copy of the service: the real app, kernel and schedulers."""

import asyncio
import contextvars
from dataclasses import replace
from functools import cache

from payonce.features import KINDS
from payonce.kernel.execute import Kernel
from payonce.kernel.inbox import retry_kept
from payonce.kernel.merchants import Merchants
from payonce.kernel.scheduler import DUE_PAYMENTS, DUE_RECORDS, Scheduler, due_webhooks
from payonce.server import create_app
from payonce.settings import Settings, load_settings
from payonce.wiring import Service
from tests.stateful.gates import OWNER, GatedDatabase
from tests.stateful.payments.witness import MERCHANT
from tests.stateful.ports import Ports, with_faults

# A low limit, so that the velocity rule is met in a short run.
SETTINGS = {"PAYONCE_RISK_MAX_ATTEMPTS": "3"}


@cache
def _app(name):
    return create_app(None)


def adopt_tasks(loop):
    """A task belongs to the instance that started it, or started its parent."""

    def factory(loop, coroutine, **options):
        task = asyncio.Task(coroutine, loop=loop, **options)
        # The database is not part of any instance, and finishes a commit that it has begun.
        # The closing of an abandoned async generator has no name.
        if (owner := OWNER.get()) and "_flush" not in getattr(coroutine, "__qualname__", ""):
            owner.tasks.append(task)
            task.set_name(f"{owner.name}'s worker")
        return task

    loop.set_task_factory(factory)


class Instance:
    def __init__(self, name, simulation, skew, settings=SETTINGS):
        self.name = name
        self.tasks = []
        self._loop = simulation.loop
        self._database = GatedDatabase(
            simulation.database,
            simulation.gates,
            getattr(simulation, "committed", simulation.witness.committed),
            gates_reads=simulation.gates_reads,
        )

        def clock():
            return simulation.loop.now() + skew

        def provider_for(merchant_id, account, merchant_settings):
            provider = self._provider(simulation, merchant_id, merchant_settings)
            return with_faults(replace(ports, provider=provider)).provider

        self.clock = clock
        ports = with_faults(Ports(self._database, simulation.network, clock, KINDS))
        kernel = Kernel(ports.database, ports.clock, simulation.new_id, ports.kinds)
        settings = settings if isinstance(settings, Settings) else load_settings(settings)
        merchants = Merchants(settings, simulation.database, ports.clock, provider_for)
        self.merchant = simulation.run(merchants.get(MERCHANT))
        self.recovery = Scheduler(kernel, merchants, DUE_PAYMENTS)
        self.timers = Scheduler(kernel, merchants, DUE_RECORDS)
        self.inbox = Scheduler(kernel, merchants, due_webhooks(retry_kept))
        self.app = _app(name)
        self.app.state["service"] = self._service(simulation, kernel, merchants)

    def _provider(self, simulation, merchant_id, settings):
        return simulation.network

    def _service(self, simulation, kernel, merchants):
        return Service(kernel, merchants)

    def start(self, name, coroutine):
        def create():
            OWNER.set(self)
            task = self._loop.create_task(coroutine)
            task.set_name(name)
            return task

        return contextvars.copy_context().run(create)

    def crash(self):
        self._database.is_cut_off = True
        for task in self.tasks:
            task.cancel()

    @property
    def is_busy(self):
        self.tasks = [task for task in self.tasks if not task.done() or task.exception()]
        return bool(self.tasks)

    async def call(self, method, path, body=b"", headers=()):
        """One request through ASGI. Returns the status, the headers and the body."""
        path, _, query = path.partition("?")
        scope = {
            "type": "http",
            "http_version": "1.1",
            "method": method,
            "scheme": "http",
            "path": path,
            "raw_path": path.encode(),
            "root_path": "",
            "query_string": query.encode(),
            "headers": [(name.lower().encode(), value.encode()) for name, value in headers],
            "server": ("test", 80),
        }
        messages = []

        async def receive():
            return {"type": "http.request", "body": body}

        async def send(message):
            messages.append(message)

        await self.app(scope, receive, send)
        start, *parts = messages
        return start["status"], dict(start["headers"]), b"".join(part["body"] for part in parts)
