"""The metrics of each of a merchant's provider accounts."""

from collections import Counter
from collections.abc import Callable
from itertools import permutations

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from sqlalchemy import func, select

from payonce.db.port import Database
from payonce.db.schema import search_terms
from payonce.indexing import RECORD
from payonce.kernel.merchants import Merchant
from payonce.payments.search import FAILOVER
from payonce_model.core.time import SECOND, Instant


async def count_failovers(database: Database, merchant_id: str) -> dict[tuple[str, ...], int]:
    """By the account left and the account tried. It reads one index entry for each failover."""
    term, is_ours = search_terms.c.term, search_terms.c.merchant_id == merchant_id
    counts: dict[tuple[str, ...], int] = Counter()
    for prefix in ("", RECORD):  # of payments, and of links
        is_failover = (term > prefix + FAILOVER) & (term < prefix + chr(ord(FAILOVER) + 1))
        query = select(term, func.count()).where(is_ours, is_failover).group_by(term)
        for row in await database.query(query):
            counts[tuple(row[0].split(FAILOVER)[1:3])] += row[1]
    return dict(counts)


async def account_metrics(database: Database, merchant: Merchant, now: Instant) -> list[Metric]:
    """The gauges are what the worker that answers knows."""

    def gauge(name: str, value: Callable[[Merchant], float], help_text: str) -> Metric:
        labels = ["merchant", "provider_account"]
        family = GaugeMetricFamily(f"payonce_{name}", help_text, labels=labels)
        for account, each in merchant.accounts.items():
            family.add_metric([merchant.id, account], value(each))
        return family

    failovers = CounterMetricFamily(
        "payonce_failovers",
        "Moves of a payment or a link to another account.",
        labels=["merchant", "from_account", "to_account"],
    )
    # Each series starts at zero, or Prometheus would miss its first increase.
    counts = dict.fromkeys(map(tuple, permutations(merchant.accounts, 2)), 0)
    for route, count in (counts | await count_failovers(database, merchant.id)).items():
        failovers.add_metric([merchant.id, *route], count)
    return [
        failovers,
        gauge(
            "account_down",
            lambda each: each.outage.is_on(now),
            "1 while this worker tries the account last.",
        ),
        gauge(
            "account_gate_closed",
            lambda each: not each.gate.is_open,
            "1 while this worker sends the account nothing.",
        ),
        gauge(
            "clock_error_seconds",
            lambda each: each.gate.clock_error(now) / SECOND,
            "How far this worker is ahead of the provider, or 0 if within 5 minutes.",
        ),
    ]
