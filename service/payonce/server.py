"""The ASGI applications: the service, and the sandbox as a server of its own."""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial

from litestar import Litestar
from litestar.datastructures import State
from sqlalchemy import URL

from payonce.background import repeating
from payonce.billing.routes import BillingController
from payonce.books.routes import BooksController
from payonce.cases.routes import CaseController
from payonce.clock import system_clock
from payonce.collecting.payment_page import PaymentPagePlugin
from payonce.collecting.routes import CollectingController
from payonce.console.plugin import ConsolePlugin
from payonce.erasure.routes import ErasureController
from payonce.events.openapi import WEBHOOKS, EventSchemaPlugin
from payonce.events.routes import EventController
from payonce.logs import configure_logging
from payonce.monitoring.health import WriteProbe
from payonce.monitoring.latency import SHARED_FOLDER, Latency
from payonce.monitoring.routes import HealthController
from payonce.orders.routes import OrderController
from payonce.orders.shop_routes import ShopController
from payonce.payments.routes import PaymentController
from payonce.providers.sandbox.simulator import Simulator
from payonce.recovery.routes import RecoveryController
from payonce.sandbox.clock_routes import ClockController, follow_clock
from payonce.sandbox.routes import SandboxController
from payonce.sandbox.server import post_webhook, sandbox_app
from payonce.settings import Settings, load_settings
from payonce.settlement.routes import SettlementController
from payonce.web.app import assemble
from payonce.web.openapi import StrictSchemaPlugin, openapi_config
from payonce.wiring import Service, open_service, open_simulator, sandbox_client

# In the order of the API reference.
CONTROLLERS = (
    PaymentController,
    CollectingController,
    SettlementController,
    BooksController,
    ShopController,
    OrderController,
    BillingController,
    CaseController,
    EventController,
    ErasureController,
    RecoveryController,
    SandboxController,
    ClockController,
    HealthController,
)


def create_app(opening: Callable[[], AbstractAsyncContextManager[Service]]) -> Litestar:
    tags = list(dict.fromkeys(tag for each in CONTROLLERS for tag in each.tags or ()))
    return assemble(
        CONTROLLERS,
        "service",
        opening,
        state=State({"latency": Latency(os.environ.get(SHARED_FOLDER)), "probe": WriteProbe()}),
        openapi_config=openapi_config(tags, WEBHOOKS),
        plugins=[EventSchemaPlugin(), StrictSchemaPlugin(), ConsolePlugin(), PaymentPagePlugin()],
        middleware=[follow_clock],
    )


def app_from_environment() -> Litestar:
    """What each server process runs."""
    configure_logging()
    settings = load_settings(os.environ)
    return create_app(lambda: open_service(settings, background=True))


def create_sandbox_app(settings: Settings, books_url: URL, webhook_url: str | None) -> Litestar:
    @asynccontextmanager
    async def opening() -> AsyncIterator[Simulator]:
        async with sandbox_client() as client:
            deliver = partial(post_webhook, client, webhook_url) if webhook_url else None
            async with (
                open_simulator(settings, books_url, deliver, system_clock) as simulator,
                repeating(simulator),
            ):
                await simulator.set_clock(0)  # it goes on from where its books say
                yield simulator

    return sandbox_app(opening)
