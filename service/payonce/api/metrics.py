"""Prometheus metrics for one merchant.

All but latency are read from the database when they are asked for, so they are the same from
every worker and instance. Latency is added up over this instance's workers.
"""

from collections.abc import Iterable

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric, SummaryMetricFamily
from prometheus_client.registry import Collector

from payonce.api.latency import Latency
from payonce.engine.loop import Engine
from payonce.store import monitoring
from payonce_model.effects import CaseKind
from payonce_model.instants import MINUTE, SECOND, Instant

LAG_WINDOW = 5 * MINUTE


class _Fixed(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = list(metrics)

    def collect(self) -> Iterable[Metric]:
        return self._metrics


async def render_metrics(engine: Engine, latency: Latency, merchant_id: str) -> str:
    database, now = engine.database, engine.clock()
    unknown = await monitoring.unknown_payments(database, merchant_id)
    cases = await monitoring.open_cases(database, merchant_id)
    cleared, time_open = await monitoring.cleared_cases(database, merchant_id)
    lag = await monitoring.webhook_lag(database, merchant_id, now - LAG_WINDOW)
    backlog = await monitoring.outbox_backlog(database, merchant_id)

    def age(instant: Instant | None) -> float:
        return 0 if instant is None else max(0, now - instant) / SECOND

    def gauge(name: str, value: float, help_text: str) -> Metric:
        family = GaugeMetricFamily(f"payonce_{name}", help_text, labels=["merchant"])
        family.add_metric([merchant_id], value)
        return family

    by_kind = GaugeMetricFamily("payonce_open_cases", "By kind.", labels=["merchant", "kind"])
    for kind in sorted({*CaseKind, *cases}):
        by_kind.add_metric([merchant_id, kind], cases[kind].count if kind in cases else 0)
    clearing = SummaryMetricFamily(
        "payonce_case_clear_seconds", "From opening a case to resolving it.", labels=["merchant"]
    )
    clearing.add_metric([merchant_id], cleared, time_open / SECOND)
    unexplained = await monitoring.unexplained_charges(database, merchant_id)
    oldest_case = max((age(waiting.oldest_at) for waiting in cases.values()), default=0)
    metrics = [
        gauge("unexplained_charges", unexplained, "Open cases about a duplicate or stray charge."),
        gauge("unknown_operations", unknown.count, "Payments with a call of unknown outcome."),
        gauge("unknown_operation_age_seconds", age(unknown.oldest_at), "Of the oldest of those."),
        gauge("webhook_lag_seconds", lag.mean / SECOND, "Event to state; mean over 5 minutes."),
        gauge("webhook_lag_max_seconds", lag.longest / SECOND, "The longest in 5 minutes."),
        by_kind,
        gauge("open_case_age_seconds", oldest_case, "Of the oldest open case."),
        clearing,
        gauge("outbox_backlog", backlog.count, "Events that an endpoint has yet to accept."),
        gauge("outbox_age_seconds", age(backlog.oldest_at), "Of the oldest of those."),
        latency.histogram(merchant_id),
    ]
    return generate_latest(_Fixed(metrics)).decode()
