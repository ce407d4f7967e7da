"""Everything is put together here, once."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import httpx
import structlog
from sqlalchemy import URL

from payonce.background import Poller, repeating
from payonce.clock import Clock, system_clock
from payonce.commerce.loop import follow_payment
from payonce.commerce.recovery import RecordRecovery
from payonce.database.opening import is_sqlite, open_database, sqlite_path
from payonce.database.port import Database, Unavailable
from payonce.engine.admission import Admission
from payonce.engine.housekeeping import Housekeeping
from payonce.engine.loop import Engine
from payonce.engine.merchants import Merchants
from payonce.engine.outbox.courier import Courier
from payonce.engine.outbox.dispatcher import Dispatcher
from payonce.engine.recovery import Recovery
from payonce.engine.webhooks import receive_webhook
from payonce.identifiers import random_ids
from payonce.providers.port import Provider
from payonce.providers.sandbox import shelf
from payonce.providers.sandbox.adapter import SandboxProvider
from payonce.providers.sandbox.events import SIGNATURE_HEADER
from payonce.providers.sandbox.remote import RemoteSandbox
from payonce.providers.sandbox.simulator import Deliver, Sandbox, Simulator
from payonce.reconciliation.loading import RunSlots
from payonce.settings import MerchantSettings, Settings
from payonce.store.schema import migrate


@dataclass(frozen=True, slots=True)
class Service:
    engine: Engine
    merchants: Merchants
    courier: Courier = field(default_factory=Courier)
    admission: Admission = field(default_factory=Admission)
    run_slots: RunSlots = field(default_factory=RunSlots)

    @property
    def database(self) -> Database:
        return self.engine.database


@asynccontextmanager
async def open_store(settings: Settings) -> AsyncIterator[Database]:
    database = await open_database(settings.database_url, migrate)
    try:
        yield database
    finally:
        await database.close()


@asynccontextmanager
async def open_service(
    settings: Settings, *, background: bool, clock: Clock = system_clock
) -> AsyncIterator[Service]:
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(open_store(settings))
        engine = Engine(database, clock, random_ids(clock), follower=follow_payment)

        async def deliver(merchant_id: str, body: bytes, signature: str) -> bool:
            merchant = await merchants.get(merchant_id)
            try:
                await receive_webhook(engine, merchant, body, {SIGNATURE_HEADER: signature})
            except Unavailable:
                return False
            return True

        sandbox: Sandbox
        if settings.sandbox_url:
            client = await stack.enter_async_context(sandbox_client(settings.sandbox_url))
            sandbox = RemoteSandbox(client)
        else:
            books_url = sandbox_books_url(settings.database_url)
            sandbox = await stack.enter_async_context(
                open_simulator(settings, books_url, deliver, clock)
            )
        adapters = partial(provider_for, sandbox, settings.proxy_url)
        merchants = Merchants(settings, database, clock, adapters)
        stack.push_async_callback(merchants.close)
        await merchants.check_all()
        courier = Courier(settings.endpoint_allowed_hosts)
        stack.callback(courier.close)
        if background:
            pollers: list[Poller] = [sandbox] if isinstance(sandbox, Simulator) else []
            pollers += (
                Recovery(engine, merchants),
                RecordRecovery(engine, merchants),
                Dispatcher(engine, courier),
                Housekeeping(engine),
            )
            for poller in pollers:
                await stack.enter_async_context(repeating(poller))
            structlog.get_logger().info("worker_started", pid=os.getpid())
        yield Service(engine, merchants, courier)


def provider_for(
    sandbox: Sandbox, proxy_url: str | None, merchant_id: str, settings: MerchantSettings
) -> Provider:
    if settings.provider == "stripe":
        # Imported here, so that only those who use Stripe wait for its SDK.
        from payonce.providers.stripe.account import Account
        from payonce.providers.stripe.adapter import StripeProvider

        account = Account(
            merchant_id,
            settings.stripe_api_key,
            settings.stripe_api_base,
            settings.stripe_send_details == "on",
            proxy_url,
        )
        return StripeProvider(account, settings.call_timeout, settings.webhook_secrets)
    return SandboxProvider(sandbox, merchant_id, settings.call_timeout, settings.webhook_secrets)


@asynccontextmanager
async def open_simulator(
    settings: Settings, books_url: URL, deliver: Deliver | None, clock: Clock
) -> AsyncIterator[Simulator]:
    books = await open_database(books_url, shelf.create_tables)
    try:
        yield Simulator(
            shelf.Shelf(books, clock),
            clock,
            lambda merchant_id: settings.merchant(merchant_id).webhook_secrets,
            deliver if settings.sandbox_webhooks else None,
        )
    finally:
        await books.close()


def sandbox_books_url(database_url: URL) -> URL:
    """Beside an SQLite file; in PostgreSQL, in tables of its own that every instance shares."""
    if not is_sqlite(database_url):
        return database_url
    return database_url.set(database=str(sandbox_books_path(sqlite_path(database_url))))


def sandbox_books_path(database: Path) -> Path:
    return database.with_stem(f"{database.stem}-sandbox")


def own_sandbox_books(settings: Settings) -> Path | None:
    """Those of an SQLite install's in-process sandbox. A separate sandbox looks after its own."""
    path = sandbox_books_path(sqlite_path(settings.database_url))
    return path if path.exists() and not settings.sandbox_url else None


def sandbox_client(base_url: str = "") -> httpx.AsyncClient:
    # The engine times provider calls; this timeout is the backstop for the /sandbox routes.
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=16, keepalive_expiry=2)
    return httpx.AsyncClient(base_url=base_url, timeout=300, limits=limits, trust_env=False)
