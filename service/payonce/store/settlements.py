"""Payments as reconciliation reads them, and the charges that files have listed."""

from collections.abc import AsyncIterator, Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, case, exists, func, select

from payonce.database.port import Database, Row, Statement, inserting
from payonce.store.tables import payments, postings, settled_charges
from payonce_model.instants import Instant
from payonce_model.ledger import Movement
from payonce_model.lifecycles.payment import PaymentState


class Booked(NamedTuple):
    payment_id: str
    charge_id: str | None
    state: str
    currency: str
    amount_captured: int
    amount_owed: int
    refunded_at: Instant | None  # when the refunds came to the whole capture


def _last_posted_at(movement: Movement) -> ColumnElement[Any]:
    # Asked in one step, SQLite passes over the index and reads all of the merchant's postings.
    own = postings.alias()
    positions = (
        select(own.c.position)
        .where(own.c.merchant_id == payments.c.merchant_id, own.c.payment_id == payments.c.id)
        .correlate(payments)
    )
    return (
        select(func.max(postings.c.created_at))
        .where(
            postings.c.merchant_id == payments.c.merchant_id,
            postings.c.position.in_(positions),
            postings.c.movement == movement.value,
        )
        .scalar_subquery()
    )


_IS_REFUNDED = payments.c.state == PaymentState.REFUNDED.value
_BOOKED = select(
    *payments.c["id", "provider_charge_id", "state", "currency", "amount_captured", "amount_owed"],
    case((_IS_REFUNDED, _last_posted_at(Movement.REFUND))).label("refunded_at"),
)
_IS_SETTLED = exists().where(
    settled_charges.c.merchant_id == payments.c.merchant_id,
    settled_charges.c.charge_id == payments.c.provider_charge_id,
)
_SETTLE = Statement(inserting(settled_charges).on_conflict_do_nothing())


async def booked_by(
    database: Database,
    merchant_id: str,
    column: Literal["id", "provider_charge_id"],
    ids: Sequence[str],
) -> dict[str, Booked]:
    if not ids:
        return {}
    query = _BOOKED.where(payments.c.merchant_id == merchant_id, payments.c[column].in_(ids))
    return {row[column]: _booked(row) for row in await database.query(query)}


async def mark_settled(
    database: Database, merchant_id: str, charge_ids: Sequence[str], now: Instant
) -> None:
    """Charges that we do not know are kept too: a payment may learn of its charge later."""
    stamp = {"merchant_id": merchant_id, "created_at": now}
    await database.write([(_SETTLE, stamp | {"charge_id": charge}) for charge in charge_ids])


async def unsettled(
    database: Database, merchant_id: str, start_at: Instant | None, end_at: Instant | None
) -> AsyncIterator[Booked]:
    """Payments captured in the period whose charge no file has listed, oldest first."""
    where = [payments.c.merchant_id == merchant_id, payments.c.amount_captured > 0, ~_IS_SETTLED]
    if start_at is not None:
        where.append(_last_posted_at(Movement.CAPTURE) >= start_at)
    if end_at is not None:
        where.append(_last_posted_at(Movement.CAPTURE) < end_at)
    async with database.snapshot() as snapshot:
        async for row in snapshot.stream(_BOOKED.where(*where).order_by(payments.c.position)):
            yield _booked(row)


def _booked(row: Row) -> Booked:
    return Booked(row[0], row[1], row[2], row[3], row[4], row[5], row[6])
