"""The console's first page: the books, the volume, and everything that needs attention."""

from datetime import datetime
from typing import NamedTuple

from litestar import Router, get
from litestar.params import FromQuery
from litestar.response import Template

from payonce.cases.queries import list_cases
from payonce.clock import to_datetime
from payonce.db import schema
from payonce.db.paging import Window
from payonce.events import endpoints
from payonce.kernel.execute import Kernel
from payonce.monitoring.metrics import webhook_lag
from payonce.payments import queries
from payonce.payments.ledger import Tally
from payonce.payments.queries import endpoint_failure, processing_since
from payonce.web.admission import Heavy
from payonce.web.console.handlers import ConsoleRequest, Injected, take_turn
from payonce_model.core.ledger import Movement
from payonce_model.core.time import DAY, MINUTE

CHART_DAYS = 14
LISTED = 5
# Until then, payonce is still resending the charge.
STUCK_AFTER = 15 * MINUTE


class Day(NamedTuple):
    start: datetime
    captured: int
    refunded: int


def _days(tally: Tally, currency: str, today: int) -> list[Day]:
    return [
        Day(
            to_datetime(day * DAY),
            tally.moved(currency, Movement.CAPTURE, day),
            tally.moved(currency, Movement.REFUND, day),
        )
        for day in range(today - CHART_DAYS + 1, today + 1)
    ]


@get()
async def show_overview(
    request: ConsoleRequest, kernel: Injected[Kernel], currency: FromQuery[str | None] = None
) -> Template:
    await take_turn(request, Heavy.TOTALS)
    database, merchant_id, now = kernel.database, request.user.merchant.id, kernel.clock()
    tally = request.app.state.tallies.setdefault(merchant_id, Tally(merchant_id))
    await tally.catch_up(database)
    equations = tally.equations()
    if currency not in (each.currency for each in equations):
        currency = tally.busiest_currency()
    oldest = Window(LISTED, oldest_first=True)
    registered = (await endpoints.list_endpoints(database, merchant_id, Window())).data
    context = {
        "now": to_datetime(now),
        "equations": equations,
        "currency": currency,
        "days": _days(tally, currency, now // DAY) if currency else [],
        "stuck": await processing_since(database, merchant_id, now - STUCK_AFTER),
        "stuck_minutes": STUCK_AFTER // MINUTE,
        "listed": LISTED,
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
