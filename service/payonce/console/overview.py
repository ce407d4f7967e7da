"""The console's first page: the books, the volume, and everything that needs attention."""

from collections import Counter
from datetime import date
from typing import NamedTuple

from litestar import Router, get
from litestar.params import FromQuery
from litestar.response import Template
from sqlalchemy import func, select

from payonce.cases.queries import list_cases
from payonce.clock import to_datetime
from payonce.db import schema
from payonce.db.paging import Window
from payonce.db.port import Database
from payonce.errors import found
from payonce.events import endpoints
from payonce.events.deliveries import endpoint_failure
from payonce.kernel.api_keys import Role
from payonce.kernel.execute import Kernel
from payonce.kernel.records import list_records
from payonce.monitoring.metrics import webhook_lag
from payonce.payments import ledger, queries
from payonce.payments.daily_sums import all_sums, totals
from payonce.payments.queries import processing_since
from payonce.periods import ONE_DAY, day_of
from payonce.web.admission import Heavy
from payonce.web.console.confirming import Action
from payonce.web.console.handlers import ConsoleRequest, Injected, take_turn
from payonce_model.core.ledger import Movement
from payonce_model.core.time import DAY, MINUTE
from payonce_model.lifecycles.cancellation import CancellationState
from payonce_model.orders.records import Cancellation

CHART_DAYS = 14
LISTED = 5
# Until then, payonce is still resending the charge.
STUCK_AFTER = 15 * MINUTE


class EnableEndpoint(Action):
    path = "/endpoints/{endpoint_id:str}/enable"
    role, title, asks, page = Role.ADMIN, "Enable the endpoint", False, ""

    async def perform(self) -> str:
        service = self.request.app.state.service
        found(
            await endpoints.fire(service.database, self.merchant.id, self.id, "enable"), "endpoint"
        )
        if service.dispatcher:
            service.dispatcher.endpoint_changed(self.id)
        return "The endpoint is enabled, and is sent the events that waited."


ACTIONS = (EnableEndpoint,)


class Day(NamedTuple):
    start: date
    captured: int
    refunded: int


async def _busiest_currency(database: Database, merchant_id: str) -> str | None:
    sums = totals(merchant_id).c
    query = select(sums.currency).where(sums.currency != "").group_by(sums.currency)
    rows = await database.query(query.order_by(func.sum(sums.postings).desc(), sums.currency))
    return rows[0][0] if rows else None


async def _days(database: Database, merchant_id: str, currency: str, today: date) -> list[Day]:
    days = [today - ONE_DAY * ago for ago in reversed(range(CHART_DAYS))]
    sums = all_sums(merchant_id).c
    groups = sums.accounting_date, sums.movement
    query = select(*groups, func.sum(sums.amount)).group_by(*groups)
    query = query.where(sums.currency == currency, sums.accounting_date >= str(days[0]))
    moved = Counter({(row[0], row[1]): int(row[2]) for row in await database.query(query)})
    return [
        Day(day, moved[str(day), Movement.CAPTURE], moved[str(day), Movement.REFUND])
        for day in days
    ]


@get()
async def show_overview(
    request: ConsoleRequest, kernel: Injected[Kernel], currency: FromQuery[str | None] = None
) -> Template:
    await take_turn(request, Heavy.TOTALS)
    database, merchant_id, now = kernel.database, request.user.merchant.id, kernel.clock()
    equations = ledger.equations(await ledger.read_balances(database, merchant_id))
    if currency not in [each.currency for each in equations]:
        currency = await _busiest_currency(database, merchant_id)
    today = day_of(now, kernel.time_zone(merchant_id))
    oldest = Window(LISTED, oldest_first=True)
    registered = (await endpoints.list_endpoints(database, merchant_id, Window())).data
    context = {
        "now": to_datetime(now),
        "equations": equations,
        "currency": currency,
        "days": await _days(database, merchant_id, currency, today) if currency else [],
        "stuck": await processing_since(database, merchant_id, now - STUCK_AFTER),
        "stuck_minutes": STUCK_AFTER // MINUTE,
        "listed": LISTED,
        "is_new": not (await queries.list_payments(database, merchant_id, Window(1))).data,
        "undecided": await list_records(
            kernel, merchant_id, Cancellation, oldest, state=CancellationState.REQUESTED
        ),
        "max_counted": queries.MAX_COUNTED,
        "open_cases": await queries.count(database, schema.cases, merchant_id, state="open"),
        "oldest_cases": (await list_cases(database, merchant_id, oldest, state="open")).data,
        "lag": await webhook_lag(database, merchant_id, now - DAY),
        "endpoint_count": len(registered),
        "failing": [
            (endpoint, failure)
            for endpoint in registered
            if (failure := await endpoint_failure(database, merchant_id, endpoint.id))
        ],
    }
    return Template("overview.html", context=context)


router = Router("/", route_handlers=[show_overview])
