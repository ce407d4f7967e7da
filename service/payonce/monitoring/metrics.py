"""Prometheus metrics for one merchant.

All but latency and the accounts' gauges are read from the database when they are asked for, so
they are the same from every worker and instance.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric, SummaryMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from payonce.db.paging import matching
from payonce.db.port import Database
from payonce.db.schema import cases, deliveries, endpoints, journal, payments, webhook_events
from payonce.kernel.execute import Kernel
from payonce.kernel.merchants import Merchant, load_recovery
from payonce.monitoring.accounts import account_metrics
from payonce.monitoring.latency import Latency
from payonce_model.core.cases import CaseKind
from payonce_model.core.time import MINUTE, SECOND, Duration, Instant
from payonce_model.lifecycles.recovery import RecoveryState


@dataclass(frozen=True, slots=True)
class Lag:
    """From when the provider made an event to the commit of its effect."""

    count: int
    mean: Duration
    longest: Duration


@dataclass(frozen=True, slots=True)
class Waiting:
    count: int
    oldest_at: Instant | None


async def webhook_lag(database: Database, merchant_id: str, since: Instant) -> Lag:
    lag = webhook_events.c.received_at - webhook_events.c.provider_created_at
    query = select(func.count(lag), func.sum(lag), func.max(lag)).where(
        webhook_events.c.merchant_id == merchant_id, webhook_events.c.received_at >= since
    )
    (row,) = await database.query(query)
    return Lag(row[0], max(0, int(row[1] or 0) // (row[0] or 1)), max(0, row[2] or 0))


async def unknown_payments(database: Database, merchant_id: str) -> Waiting:
    since = payments.c.unknown_since_at
    query = select(func.count(), func.min(since))
    (row,) = await database.query(
        query.where(payments.c.merchant_id == merchant_id, since.is_not(None))
    )
    return Waiting(row[0], row[1])


async def open_cases(database: Database, merchant_id: str) -> dict[str, Waiting]:
    query = select(cases.c.kind, func.count(), func.min(cases.c.created_at)).group_by(cases.c.kind)
    rows = await database.query(
        query.where(*matching(cases, merchant_id=merchant_id, state="open"))
    )
    return {row[0]: Waiting(row[1], row[2]) for row in rows}


async def unexplained_charges(database: Database, merchant_id: str) -> int:
    """Open cases about money that the provider took and no payment accounts for exactly once."""
    is_of_payment = cases.c.kind.in_((CaseKind.STRAY_CHARGE.value, CaseKind.AMOUNT_MISMATCH.value))
    query = select(func.count()).where(*matching(cases, merchant_id=merchant_id, state="open"))
    (row,) = await database.query(query.where(is_of_payment | cases.c.charged.is_not(None)))
    return int(row[0])


async def cleared_cases(database: Database, merchant_id: str) -> tuple[int, Duration]:
    """How many have been resolved, and how long they were open in all."""
    query = select(func.count(), func.sum(cases.c.resolved_at - cases.c.created_at))
    resolved = matching(cases, merchant_id=merchant_id, state="resolved")
    (row,) = await database.query(query.where(*resolved))
    return row[0], int(row[1] or 0)


async def outbox_backlog(database: Database, merchant_id: str) -> Waiting:
    """Pending deliveries, and events that an enabled endpoint has yet to be given."""
    pending = select(func.count(), func.min(deliveries.c.created_at)).where(
        *matching(deliveries, merchant_id=merchant_id, state="pending")
    )
    enabled = matching(endpoints, merchant_id=merchant_id, state="enabled")
    # Given only the join, PostgreSQL would read the whole journal.
    ((seen,),) = await database.query(select(func.min(endpoints.c.feed_position)).where(*enabled))
    unseen = select(func.sum(journal.c.event_count), func.min(journal.c.created_at)).where(
        journal.c.event_count > 0,
        *enabled,
        journal.c.merchant_id == merchant_id,
        journal.c.position > (seen or 0),
        journal.c.position + 0 > endpoints.c.feed_position,
    )
    rows = await database.query(pending if seen is None else pending.union_all(unseen))
    return Waiting(
        sum(int(row[0] or 0) for row in rows), min((r[1] for r in rows if r[1]), default=None)
    )


LAG_WINDOW = 5 * MINUTE


class _Fixed(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = list(metrics)

    def collect(self) -> Iterable[Metric]:
        return self._metrics


async def render_metrics(kernel: Kernel, latency: Latency, merchant: Merchant) -> str:
    database, now, merchant_id = kernel.database, kernel.clock(), merchant.id
    unknown = await unknown_payments(database, merchant_id)
    cases = await open_cases(database, merchant_id)
    cleared, time_open = await cleared_cases(database, merchant_id)
    lag = await webhook_lag(database, merchant_id, now - LAG_WINDOW)
    backlog = await outbox_backlog(database, merchant_id)

    def age(instant: Instant | None) -> float:
        return 0 if instant is None else max(0, now - instant) / SECOND

    def gauge(name: str, value: float, help_text: str) -> Metric:
        family = GaugeMetricFamily(f"payonce_{name}", help_text, labels=["merchant"])
        family.add_metric([merchant_id], value)
        return family

    by_kind = GaugeMetricFamily(
        "payonce_open_cases", "Open cases, by kind.", labels=["merchant", "kind"]
    )
    for kind in sorted({*CaseKind, *cases}):
        by_kind.add_metric([merchant_id, kind], cases[kind].count if kind in cases else 0)
    clearing = SummaryMetricFamily(
        "payonce_case_clear_seconds", "From opening a case to resolving it.", labels=["merchant"]
    )
    clearing.add_metric([merchant_id], cleared, time_open / SECOND)
    recovery = await load_recovery(database, merchant)
    by_state = GaugeMetricFamily(
        "payonce_recovery_state", "1 for the state that it is in.", labels=["merchant", "state"]
    )
    for state in RecoveryState:
        by_state.add_metric([merchant_id, state], state is recovery.state)
    lost = (recovery.lost_until_at or 0) - (recovery.lost_from_at or 0)
    unexplained = await unexplained_charges(database, merchant_id)
    oldest_case = max((age(waiting.oldest_at) for waiting in cases.values()), default=0)
    metrics = [
        gauge("unexplained_charges", unexplained, "Open cases about a duplicate or stray charge."),
        gauge("unknown_operations", unknown.count, "Payments with a call of unknown outcome."),
        gauge("unknown_operation_age_seconds", age(unknown.oldest_at), "Of the oldest such call."),
        gauge("webhook_lag_seconds", lag.mean / SECOND, "Event to state; mean over 5 minutes."),
        gauge("webhook_lag_max_seconds", lag.longest / SECOND, "The longest in 5 minutes."),
        by_kind,
        gauge("open_case_age_seconds", oldest_case, "Of the oldest open case."),
        clearing,
        gauge("outbox_backlog", backlog.count, "Events that an endpoint has yet to accept."),
        gauge("outbox_age_seconds", age(backlog.oldest_at), "Of the backlog's oldest event."),
        by_state,
        gauge("recovery_lost_seconds", lost / SECOND, "The span that a restore may have lost."),
        *await account_metrics(database, merchant, now),
        latency.histogram(merchant_id),
    ]
    return generate_latest(_Fixed(metrics)).decode()
