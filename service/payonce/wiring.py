"""Everything is put together here, once."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import structlog
from sqlalchemy import URL

from payonce.background import Poller, repeating
from payonce.clock import Clock, shiftable, system_clock
from payonce.db.opening import open_database
from payonce.db.port import Database, Unavailable
from payonce.errors import Problem
from payonce.events.dispatcher import Dispatcher
from payonce.events.guard import AddressGuard
from payonce.features import new_kernel
from payonce.kernel.execute import Kernel
from payonce.kernel.inbox import receive_webhook
from payonce.kernel.merchants import Merchants
from payonce.kernel.scheduler import (
    DUE_PAYMENTS,
    DUE_RECORDS,
    Housekeeping,
    Scheduler,
    due_webhooks,
)
from payonce.payments.daily_sums import Summing
from payonce.payments.methods import MethodKeeper
from payonce.providers.port import Provider
from payonce.providers.sandbox import store
from payonce.providers.sandbox.adapter import SandboxProvider
from payonce.providers.sandbox.events import SIGNATURE_HEADER
from payonce.providers.sandbox.holders import account_of, holder_of
from payonce.providers.sandbox.migrations import migrate_books
from payonce.providers.sandbox.remote import RemoteSandbox
from payonce.providers.sandbox.simulator import Deliver, Sandbox, Simulator
from payonce.recovery.signs import examine
from payonce.recovery.watch import Watcher
from payonce.sandbox.clock import (
    SandboxClock,
    Work,
    agree_with_sandbox,
    has_only_sandboxes,
    install_clock,
    refuse_moved_clock,
)
from payonce.settings import AccountSettings, Settings
from payonce.storage import open_store, sandbox_books_url
from payonce.web.admission import Admission

# aiohttp is slow to import, so only a command that makes calls imports it.
if TYPE_CHECKING:
    import aiohttp


@dataclass(frozen=True, slots=True)
class Service:
    kernel: Kernel
    merchants: Merchants
    guard: AddressGuard = field(default_factory=AddressGuard)
    dispatcher: Dispatcher | None = None
    admission: Admission = field(default_factory=Admission)
    # For the payment pages: where they are, and each merchant's name on them.
    public_url: str | None = None
    display_names: Mapping[str, str] = field(default_factory=dict)
    # Only in a worker, and only if every account is a sandbox.
    sandbox_clock: SandboxClock | None = None

    @property
    def database(self) -> Database:
        return self.kernel.database


@asynccontextmanager
async def open_service(
    settings: Settings, *, background: bool, examines: bool = False, clock: Clock = system_clock
) -> AsyncIterator[Service]:
    """One that works in the background always examines its database for signs of a restore."""
    async with AsyncExitStack() as stack:
        database = await stack.enter_async_context(open_store(settings))
        clock = shifted = await install_clock(database, clock)
        kernel = new_kernel(database, settings, clock)

        async def deliver(holder: str, body: bytes, signature: str) -> bool:
            merchant_id, account = account_of(holder)
            merchant = await merchants.get(merchant_id)
            try:
                merchant = merchant.at(account)
                await receive_webhook(kernel, merchant, body, {SIGNATURE_HEADER: signature})
            except (Unavailable, Problem):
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
        if is_sandbox := await has_only_sandboxes(database, settings):
            # A sandbox in another process may be away. Each move of the clock asks it again.
            with suppress(Problem, TimeoutError):
                async with asyncio.timeout(1 if settings.sandbox_url else None):
                    await agree_with_sandbox(database, shifted, sandbox)
        if background or examines:
            await examine(kernel, settings.database_url)
        adapters = partial(provider_for, sandbox, settings.proxy_url)
        merchants = Merchants(settings, database, clock, adapters)
        stack.push_async_callback(merchants.close)
        await merchants.all()  # so that a setting which the database contradicts stops the start
        # Again, since another instance could move the clock until those merchants were stored.
        await refuse_moved_clock(database, settings)
        guard = AddressGuard(settings.endpoint_allowed_hosts, settings.proxy_url)
        stack.callback(guard.close)
        dispatcher = sandbox_clock = None
        if background:
            dispatcher, sandbox_clock = await _start_workers(
                stack, settings, kernel, merchants, guard, sandbox, is_sandbox=is_sandbox
            )
        names = {name: each.display_name for name, each in settings.merchants.items()}
        yield Service(
            kernel,
            merchants,
            guard,
            dispatcher,
            Admission(),
            settings.public_url,
            names,
            sandbox_clock,
        )


async def _start_workers(
    stack: AsyncExitStack,
    settings: Settings,
    kernel: Kernel,
    merchants: Merchants,
    guard: AddressGuard,
    sandbox: Sandbox,
    *,
    is_sandbox: bool,
) -> tuple[Dispatcher, SandboxClock | None]:
    # Imported here, so that no command waits for what only a worker does.
    from payonce.books.daily_pull import DailyPull
    from payonce.erasure.erasing import ErasureKeeper
    from payonce.events.sender import WebhookSender
    from payonce.settlement.announced import carry_on_kept
    from payonce.settlement.withdrawal import RunKeeper

    sender = WebhookSender(guard, shiftable(kernel.clock).real)
    dispatcher = Dispatcher(kernel, sender, merchants.is_elsewhere)
    stack.push_async_callback(dispatcher.sender.close)
    due = DUE_PAYMENTS, DUE_RECORDS, due_webhooks(carry_on_kept)
    schedulers = [Scheduler(kernel, merchants, each) for each in due]
    methods = MethodKeeper(kernel, merchants)
    daily_pull = DailyPull(kernel, merchants, settings)
    pollers: list[Poller] = [sandbox] if isinstance(sandbox, Simulator) else []
    pollers += (
        *schedulers,
        methods,
        ErasureKeeper(kernel, merchants),
        dispatcher,
        Housekeeping(kernel),
        RunKeeper(kernel),
        Summing(kernel),
    )
    # A pass can be long, and loses nothing by being cut short.
    watcher = Watcher(kernel, merchants, settings)
    await stack.enter_async_context(repeating(watcher, cancels_jobs=True))
    repeat = partial(repeating)
    sandbox_clock = None
    if is_sandbox:
        work = Work(sandbox, schedulers, dispatcher, [methods, daily_pull], watcher)
        sandbox_clock = SandboxClock(kernel, settings, merchants, work)
        await sandbox_clock.read()
        repeat = partial(repeating, poll_once=sandbox_clock.poll)
    for poller in pollers:
        await stack.enter_async_context(repeat(poller))
    await stack.enter_async_context(repeat(daily_pull, cancels_jobs=True))
    structlog.get_logger().info("worker_started", pid=os.getpid())
    return dispatcher, sandbox_clock


def provider_for(
    sandbox: Sandbox,
    proxy_url: str | None,
    merchant_id: str,
    account_name: str,
    settings: AccountSettings,
) -> Provider:
    if settings.provider == "adyen":
        from payonce.providers.adyen import account as adyen
        from payonce.providers.adyen.adapter import AdyenProvider

        at_adyen = adyen.Account(
            merchant_id,
            settings.adyen_merchant_account,
            settings.adyen_api_key,
            settings.webhook_secrets,
            settings.adyen_api_base,
            settings.adyen_client_key,
            settings.adyen_webhook_login,
            settings.adyen_report_key,
            proxy_url,
        )
        return AdyenProvider(at_adyen, settings.call_timeout)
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
            settings.stripe_publishable_key,
        )
        return StripeProvider(account, settings.call_timeout, settings.webhook_secrets)
    if settings.provider == "paypal":
        from payonce.providers.paypal import account as paypal
        from payonce.providers.paypal.adapter import PayPalProvider

        app = settings.paypal_client_id, settings.paypal_client_secret, settings.paypal_webhook_id
        at_paypal = paypal.Account(merchant_id, *app, settings.paypal_api_base, proxy_url)
        return PayPalProvider(at_paypal, settings.call_timeout)
    holder = holder_of(merchant_id, account_name)
    return SandboxProvider(sandbox, holder, settings.call_timeout, settings.webhook_secrets)


@asynccontextmanager
async def open_simulator(
    settings: Settings, books_url: URL, deliver: Deliver | None, clock: Clock
) -> AsyncIterator[Simulator]:
    def secrets_of(holder: str) -> list[str]:
        merchant_id, name = account_of(holder)
        account = settings.accounts(merchant_id).get(name)
        return account.webhook_secrets if account else []

    clock = shiftable(clock)
    books = await open_database(books_url, migrate_books)
    try:
        yield Simulator(
            store.SandboxStore(books, clock),
            clock,
            secrets_of,
            deliver if settings.sandbox_webhooks else None,
        )
    finally:
        await books.close()


def sandbox_client(base_url: str | None = None, seconds: float = 300) -> "aiohttp.ClientSession":
    import aiohttp

    return aiohttp.ClientSession(
        base_url and f"{base_url.rstrip('/')}/",
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
        headers={"Content-Type": "application/json"},
        # The kernel times provider calls; this timeout is the backstop for the /sandbox routes.
        timeout=aiohttp.ClientTimeout(total=seconds),
    )
