"""Rows whose time has come, in any table with an `id` and a `due_at`."""

from functools import cache

from sqlalchemy import Table, bindparam, func, select, update

from payonce.database.port import Database, Statement
from payonce.store.tables import merchants
from payonce_model.instants import SECOND, Instant

# A claim only spares other workers some wasted effort; the revision is what keeps them safe.
CLAIM_SPAN = 5 * SECOND


async def merchants_with_due(database: Database, table: Table, now: Instant) -> list[str]:
    return [row[0] for row in await database.query(_merchants_with_due(table), {"now": now})]


async def claim_due(
    database: Database, table: Table, merchant_id: str, now: Instant, limit: int
) -> list[str]:
    """The ids of the earliest. Each is due again after CLAIM_SPAN, unless it is written first."""
    values = {"merchant": merchant_id, "now": now, "until": now + CLAIM_SPAN, "limit": limit}
    return sorted(row[0] for row in await database.change(_claiming(table), values))


@cache
def _merchants_with_due(table: Table) -> Statement:
    first_due_at = select(func.min(table.c.due_at)).where(
        table.c.merchant_id == merchants.c.merchant_id, table.c.due_at.is_not(None)
    )
    is_due = first_due_at.scalar_subquery() <= bindparam("now")
    return Statement(select(merchants.c.merchant_id).where(is_due))


@cache
def _claiming(table: Table) -> Statement:
    ours = table.c.merchant_id == bindparam("merchant")
    earliest = (
        select(table.c.id)
        .where(ours, table.c.due_at <= bindparam("now"))
        .order_by(table.c.due_at)
        .limit(bindparam("limit"))
        .with_for_update(skip_locked=True)
    )
    claim = update(table).where(ours, table.c.id.in_(earliest)).values(due_at=bindparam("until"))
    return Statement(claim.returning(table.c.id))
