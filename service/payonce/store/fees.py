"""The fee on a provider's line, beside the one that its payment or dispute has booked."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Select, bindparam, case, func, select, update

from payonce.database.port import Database, Row, Statement, Write
from payonce.store.bulk import Given
from payonce.store.tables import payments, postings
from payonce.store.tables import settlement_lines as lines
from payonce_model.ledger import Movement

# The lines whose fee a payment books itself.
KINDS = ("capture", "chargeback", "chargeback_reversal")

_POSTED = func.coalesce(lines.c.fee_difference, 0)
_MOVE = Statement(
    update(lines)
    .where(
        lines.c.merchant_id == bindparam("merchant"),
        lines.c.id == bindparam("this_id"),
        bindparam("posted", type_=BigInteger) == _POSTED,
    )
    .values(fee_difference=bindparam("difference")),
    must_change_row=True,
)


def _of_its_cause(column: ColumnElement[Any], *movements: Movement) -> Select[Any]:
    # Asked in one step, SQLite passes over the index and reads all of the merchant's postings.
    own = postings.alias()
    positions = select(own.c.position).where(
        own.c.merchant_id == payments.c.merchant_id, own.c.payment_id == payments.c.id
    )
    query = select(column).where(
        postings.c.merchant_id == payments.c.merchant_id,
        postings.c.position.in_(positions.correlate(payments)),
        postings.c.cause_id == func.coalesce(lines.c.part_id, payments.c.id),
        postings.c.movement.in_([movement.value for movement in movements]),
    )
    return query.correlate(payments, lines)


def _booked() -> ColumnElement[Any]:
    """A dispute books one figure for all its lines: the first for its chargeback, once reversed."""
    amount, same_currency = postings.c.amount, postings.c.currency == lines.c.currency
    signed = case((postings.c.movement == Movement.FEE.value, amount), else_=-amount)
    sums = _of_its_cause(func.sum(signed), Movement.FEE, Movement.FEE_RETURNED)
    firsts = _of_its_cause(amount, Movement.FEE).order_by(postings.c.position).limit(1)
    total, first = (
        func.coalesce(query.where(same_currency).scalar_subquery(), 0) for query in (sums, firsts)
    )
    is_reversed = _of_its_cause(amount, Movement.DISPUTE_WON, Movement.DISPUTE_OVERTURNED).exists()
    return case(
        (lines.c.kind == "capture", total),
        (lines.c.kind == "chargeback_reversal", total - first),
        (is_reversed, first),
        else_=total,
    )


async def differences(database: Database, merchant_id: str, rows: str) -> Sequence[Row]:
    """For rows of a line's id: those that differ or did, with what is `posted` for that."""
    given = Given(rows)
    counts = (lines.c.verdict == "matched") & lines.c.kind.in_(KINDS) & payments.c.id.is_not(None)
    difference = case((counts, lines.c.fee - _booked()), else_=0)
    is_its_payment = (payments.c.merchant_id == lines.c.merchant_id) & (
        payments.c.provider_charge_id == lines.c.charge_id
    )
    query = (
        select(
            lines.c.id, lines.c.currency, _POSTED.label("posted"), difference.label("difference")
        )
        .outerjoin_from(lines, payments, is_its_payment)
        # As a join, SQLite would walk all of the merchant's lines.
        .where(lines.c.merchant_id == merchant_id, lines.c.id.in_(select(given.text(0))))
    )
    return await database.query(
        query.where(lines.c.fee_difference.is_not(None) | (difference != 0))
    )


async def differing_after(
    database: Database, merchant_id: str, line_id: str, limit: int
) -> list[str]:
    query = select(lines.c.id).where(
        lines.c.merchant_id == merchant_id,
        lines.c.fee_difference.is_not(None),
        lines.c.id > line_id,
    )
    return [row[0] for row in await database.query(query.order_by(lines.c.id).limit(limit))]


def moving(merchant_id: str, line: Row) -> Write:
    """Goes with the postings, so that only one writer ever makes them."""
    amounts = {"posted": line["posted"], "difference": int(line["difference"]) or None}
    return _MOVE, {"merchant": merchant_id, "this_id": line["id"], **amounts}
