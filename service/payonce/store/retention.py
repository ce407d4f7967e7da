"""Clearing away what is of no more use."""

from typing import Any

from sqlalchemy import ColumnElement, Table, delete, select, text, tuple_, update

from payonce.database.port import Database
from payonce.store.tables import deliveries, idempotency_keys, webhook_events
from payonce_model.instants import DAY, Instant

RESPONSE_LIFETIME = 7 * DAY
# Ten times as long as providers go on retrying, and as we do.
WEBHOOK_ID_LIFETIME = DELIVERY_LIFETIME = 30 * DAY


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
