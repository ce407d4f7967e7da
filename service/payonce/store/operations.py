"""What an operator watches, and what is cleared away once it is of no more use."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Table,
    bindparam,
    case,
    delete,
    func,
    select,
    text,
    tuple_,
    update,
)

from payonce.database.port import Database, Statement, inserting
from payonce.store.paging import matching
from payonce.store.tables import (
    cases,
    deliveries,
    endpoints,
    events,
    idempotency_keys,
    payments,
    rate_windows,
    webhook_events,
)
from payonce_model.effects import CaseKind
from payonce_model.instants import DAY, Duration, Instant

RESPONSE_LIFETIME = 7 * DAY
# Ten times as long as providers go on retrying, and as we do.
WEBHOOK_ID_LIFETIME = DELIVERY_LIFETIME = 30 * DAY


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
    unseen = select(func.count(), func.min(events.c.created_at)).where(
        *matching(endpoints, merchant_id=merchant_id, state="enabled"),
        events.c.merchant_id == merchant_id,
        events.c.position > endpoints.c.feed_position,
    )
    rows = await database.query(pending.union_all(unseen))
    return Waiting(sum(row[0] for row in rows), min((r[1] for r in rows if r[1]), default=None))


_NEW_WINDOW = inserting(rate_windows)
_IS_LATER = _NEW_WINDOW.excluded.second > rate_windows.c.second
_SPEND = Statement(
    _NEW_WINDOW.on_conflict_do_update(
        index_elements=list(rate_windows.primary_key),
        set_={
            "second": case((_IS_LATER, _NEW_WINDOW.excluded.second), else_=rate_windows.c.second),
            "spent": bindparam("spent") + case((_IS_LATER, 0), else_=rate_windows.c.spent),
        },
    ).returning(rate_windows.c.spent)
)


async def spend_requests(database: Database, merchant_id: str, second: int, count: int) -> int:
    """Returns how many have been spent in this second, by every instance."""
    values = {"merchant_id": merchant_id, "second": second, "spent": count}
    spent: int = (await database.change(_SPEND, values))[0][0]
    return spent


async def prune(database: Database, merchant_id: str, now: Instant, limit: int) -> bool:
    """One batch from each table. Returns whether there may be more."""
    keys = idempotency_keys
    has_old_body = (text("body IS NOT NULL"), keys.c.created_at < now - RESPONSE_LIFETIME)
    # Deliveries are made in order, so the old ones are the first of their state.
    is_old = deliveries.c.created_at < now - DELIVERY_LIFETIME
    old_event = webhook_events.c.received_at < now - WEBHOOK_ID_LIFETIME

    def batch(table: Table, *conditions: Any, order: Any = None) -> ColumnElement[bool]:
        key = list(table.primary_key)
        first = select(*key).where(table.c.merchant_id == merchant_id, *conditions)
        return tuple_(*key).in_(first.order_by(order).limit(limit))

    old_keys = batch(keys, *has_old_body, order=keys.c.created_at)
    clauses: list[Any] = [
        delete(keys).where(old_keys, keys.c.expires_at <= now),
        # A key that made something stays for good; a replay then shows that thing as it is now.
        update(keys).where(old_keys, keys.c.expires_at.is_(None)).values(body=None),
        delete(webhook_events).where(batch(webhook_events, old_event)),
        *(
            delete(deliveries).where(
                batch(deliveries, deliveries.c.state == state, order=deliveries.c.position), is_old
            )
            for state in ("succeeded", "failed")
        ),
    ]
    changed = [await database.change(c.returning(c.table.c.merchant_id)) for c in clauses]
    return sum(map(len, changed)) >= limit
