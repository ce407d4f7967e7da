"""The stored settlement lines, and the phrases that queries about them share."""

from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, FromClause, and_, bindparam, case, func, or_, select, update

from payonce.db.bulk import Columns, Given, inserting_given
from payonce.db.port import Database, Statement, Write
from payonce.db.schema import payments, postings
from payonce.db.schema import settlement_lines as lines
from payonce.errors import invalid_request
from payonce_model.core.ledger import Movement
from payonce_model.core.time import Instant

# The progress of a line that has postings of its own.
DUE, DONE, REFUSED = "due", "done", "refused"
# The kind of line that the provider must show for each of these postings.
LINE_FOR = {
    Movement.REFUND.value: "refund",
    Movement.REFUND_REPAID.value: "refund",
    Movement.REFUND_RETURNED.value: "refund_return",
    Movement.DISPUTE_OPENED.value: "chargeback",
    Movement.DISPUTE_WON.value: "chargeback_reversal",
    Movement.DISPUTE_OVERTURNED.value: "chargeback_reversal",
}
IS_ITS_PAYMENT = (payments.c.merchant_id == lines.c.merchant_id) & (
    payments.c.provider_charge_id == lines.c.charge_id
)


def is_payment_of(table: FromClause) -> ColumnElement[bool]:
    return and_(payments.c.merchant_id == table.c.merchant_id, payments.c.id == table.c.payment_id)


def of_payment(
    merchant_id: Any = payments.c.merchant_id, id: Any = payments.c.id
) -> ColumnElement[bool]:
    """Selects a payment's postings. By default the payment is that of the enclosing query."""
    # Asked in one step, SQLite passes over the index and reads all of the merchant's postings.
    own = postings.alias()
    positions = select(own.c.position).where(
        own.c.merchant_id == merchant_id, own.c.payment_id == id
    )
    positions = positions.correlate_except(own)
    return and_(postings.c.merchant_id == merchant_id, postings.c.position.in_(positions))


def last_posted_at(movement: Movement) -> ColumnElement[Any]:
    query = select(func.max(postings.c.created_at))
    return query.where(of_payment(), postings.c.movement == movement.value).scalar_subquery()


def within(when: Any, start: Instant | None, end: Instant | None) -> list[ColumnElement[bool]]:
    return [*([] if start is None else [when >= start]), *([] if end is None else [when < end])]


def refuse_backwards(start: datetime | None, end: datetime | None) -> None:
    if start and end and start >= end:
        raise invalid_request("`from` must be earlier than `to`.")


def _upsert() -> Statement:
    insert = inserting_given(lines, "merchant_id", "created_at")
    new, old = insert.excluded, lines.c
    # A later file corrects a line, unless the line has postings of its own.
    changes: dict[str, Any] = {
        name: case((old.posting.is_(None), new[name]), else_=old[name])
        for name in ("kind", "type", "currency", "fee", "net", "posting")
    }
    # A format that leaves an id out does not erase it.
    for name in ("charge_id", "source_id", "part_id", "batch", "bank_text"):
        changes[name] = func.coalesce(new[name], old[name])
    changes["verdict"] = new.verdict
    differs = or_(*(old[name].is_distinct_from(value) for name, value in changes.items()))
    return Statement(
        insert.on_conflict_do_update(index_elements=lines.primary_key, set_=changes, where=differs)
    )


_UPSERT = _upsert()
_CLAIM = Statement(
    update(lines)
    .where(
        lines.c.merchant_id == bindparam("merchant"),
        lines.c.id == bindparam("this_id"),
        lines.c.posting == DUE,
    )
    .values(posting=bindparam("outcome")),
    must_change_row=True,
)


async def store_lines(database: Database, merchant_id: str, given: Columns, now: Instant) -> None:
    for values in Given.in_writes(given):
        await database.write([(_UPSERT, values | {"merchant_id": merchant_id, "created_at": now})])


async def due_lines(database: Database, merchant_id: str, limit: int) -> list[str]:
    query = select(lines.c.id).where(lines.c.merchant_id == merchant_id, lines.c.posting == DUE)
    return [row[0] for row in await database.query(query.order_by(lines.c.id).limit(limit))]


def claiming(merchant_id: str, line_id: str, outcome: str) -> Write:
    """Goes with the line's postings, so that only one writer ever makes them."""
    return _CLAIM, {"merchant": merchant_id, "this_id": line_id, "outcome": outcome}
