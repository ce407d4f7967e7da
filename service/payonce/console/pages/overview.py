"""The books, the volume, and everything that wants attention."""

from dataclasses import dataclass
from datetime import datetime

from payonce.clock import to_datetime
from payonce.console.routing import page
from payonce.console.visit import Answer, Visit
from payonce.engine.admission import Heavy
from payonce.store import cases, endpoints, inquiries, monitoring, tables
from payonce.store.paging import Window
from payonce.store.tally import Tally
from payonce_model.instants import DAY, MINUTE
from payonce_model.ledger import Movement

CHART_DAYS = 14
LISTED = 5
# Until then, payonce is still resending the charge.
STUCK_AFTER = 15 * MINUTE


@dataclass(frozen=True, slots=True)
class Day:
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


@page("GET", "")
async def show_overview(visit: Visit) -> Answer:
    await visit.take_turn(Heavy.TOTALS)
    database, merchant_id, now = visit.database, visit.merchant_id, visit.engine.clock()
    tally = visit.site.tallies.setdefault(merchant_id, Tally(merchant_id))
    await tally.catch_up(database)
    equations, currency = tally.equations(), visit.query("currency")
    if currency not in (each.currency for each in equations):
        currency = tally.busiest_currency()
    oldest = Window(LISTED, oldest_first=True)
    registered = (await endpoints.list_endpoints(database, merchant_id, Window())).data
    return visit.render(
        "overview",
        equations=equations,
        currency=currency,
        days=_days(tally, currency, now // DAY) if currency else [],
        stuck=await inquiries.processing_since(database, merchant_id, now - STUCK_AFTER),
        stuck_minutes=STUCK_AFTER // MINUTE,
        listed=LISTED,
        open_cases=await inquiries.count(database, tables.cases, merchant_id, state="open"),
        oldest_cases=(await cases.list_cases(database, merchant_id, oldest, state="open")).data,
        lag=await monitoring.webhook_lag(database, merchant_id, now - DAY),
        endpoint_count=len(registered),
        failing=[
            (endpoint, failure)
            for endpoint in registered
            if (failure := await inquiries.endpoint_failure(database, merchant_id, endpoint.id))
        ],
    )
