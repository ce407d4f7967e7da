"""Payments, refunds and disputes as reconciliation reads them."""

from collections.abc import AsyncIterator, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    ColumnElement,
    FromClause,
    and_,
    bindparam,
    case,
    exists,
    func,
    or_,
    select,
)

from payonce.codec import decode, to_text
from payonce.db.bulk import Columns, gathered, gathering, numbered
from payonce.db.port import Database, Row, Statement
from payonce.db.schema import cases, disputes, payments, postings, refunds
from payonce.db.schema import settlement_lines as lines
from payonce_model.core.ledger import Movement
from payonce_model.core.time import Instant
from payonce_model.lifecycles.payment import PaymentState
from payonce_model.payments.records import Dispute, Refund

CAPTURES = ("capture", "refunded_capture")
# The kind of line that the provider must show for each of these postings.
LINE_FOR = {
    Movement.REFUND.value: "refund",
    Movement.REFUND_REPAID.value: "refund",
    Movement.REFUND_RETURNED.value: "refund_return",
    Movement.DISPUTE_OPENED.value: "chargeback",
    Movement.DISPUTE_WON.value: "chargeback_reversal",
    Movement.DISPUTE_OVERTURNED.value: "chargeback_reversal",
}

Key = Literal["provider_charge_id", "settlement_id", "id"]


def of_payment(
    merchant_id: Any = payments.c.merchant_id, id: Any = payments.c.id
) -> ColumnElement[bool]:
    """Of a posting: that it is one of this payment's, by default the enclosing query's."""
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


IS_ITS_PAYMENT = (payments.c.merchant_id == lines.c.merchant_id) & (
    payments.c.provider_charge_id == lines.c.charge_id
)
_IS_REFUNDED = payments.c.state == PaymentState.REFUNDED.value
_PAYMENT_IDS = payments.c["id", "provider_charge_id", "settlement_id"]


@cache
def _payments_by(key: Key) -> Statement:
    given = numbered("ids")
    # A refund that the bank sent back leaves the money with the provider again.
    is_given_back = _IS_REFUNDED & (payments.c.amount_owed == 0)
    refunded_at = case((is_given_back, last_posted_at(Movement.REFUND)))
    shown = *_PAYMENT_IDS, *payments.c["state", "currency", "amount_captured"], refunded_at
    query = gathering(given.c.key, *shown)
    query = query.join_from(given, payments, payments.c[key] == given.c.value)
    return Statement(query.where(payments.c.merchant_id == bindparam("merchant")))


async def payments_by(
    database: Database, merchant_id: str, key: Key, ids: Sequence[str]
) -> Columns:
    """The place of each id that a payment has, and then that payment."""
    (row,) = await database.query(_payments_by(key), {"merchant": merchant_id, "ids": to_text(ids)})
    return gathered(row)


async def parts(database: Database, merchant_id: str) -> AsyncIterator[tuple[object, ...]]:
    """Every refund and dispute, after its provider's id and its payment's ids."""
    async with database.snapshot() as snapshot:
        for table in (refunds, disputes):
            query = select(table.c.record, *_PAYMENT_IDS).join_from(
                table, payments, is_payment_of(table)
            )
            async for row in snapshot.stream(query.where(table.c.merchant_id == merchant_id)):
                part: Refund | Dispute
                if table is refunds:
                    part = decode(row[0], Refund)
                    provider_id = part.provider_refund_id
                else:
                    part = decode(row[0], Dispute)
                    provider_id = part.provider_dispute_id
                ids = provider_id, int(table is refunds), row[1], row[2], row[3]
                yield *ids, part.state, part.currency, part.amount, part.id


def within(when: Any, start: Instant | None, end: Instant | None) -> list[ColumnElement[bool]]:
    return [*([] if start is None else [when >= start]), *([] if end is None else [when < end])]


def is_payment_of(table: FromClause) -> ColumnElement[bool]:
    return and_(payments.c.merchant_id == table.c.merchant_id, payments.c.id == table.c.payment_id)


# Our captures, refunds and chargebacks that no provider's line lists.


class Unlisted(NamedTuple):
    subject: str
    payment_id: str
    charge_id: str | None
    amount: int
    currency: str
    status: str
    at: Instant


def _lists(column: str, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    same = lines.c.merchant_id == payments.c.merchant_id, lines.c.charge_id == payments.c[column]
    return exists().where(*same, *conditions).correlate_except(lines)


# Both of CAPTURES, in one probe of the index.
_IS_CAPTURE = lines.c.kind.endswith("capture")
# A line that came before the payment knew its charge is kept under the id that the file gave.
_IS_SETTLED = or_(_lists("provider_charge_id", _IS_CAPTURE), _lists("settlement_id", _IS_CAPTURE))
_LINE_SUBJECT = lines.c.kind + ":" + lines.c.part_id


async def captures(
    database: Database, merchant_id: str, start: Instant | None, end: Instant | None
) -> AsyncIterator[Unlisted]:
    """Those of the period, oldest first."""
    when = last_posted_at(Movement.CAPTURE)
    # Two indexes in one order, merged, rule out most payments without reading them.
    charge = payments.c.provider_charge_id
    ours = select(charge).where(payments.c.merchant_id == merchant_id, charge.is_not(None))
    listed = select(lines.c.charge_id).where(
        lines.c.merchant_id == merchant_id, lines.c.charge_id.is_not(None), _IS_CAPTURE
    )
    unlisted = ours.correlate(None).except_(listed).order_by(charge.name)
    query = select(
        payments.c.id.label("subject"),
        *payments.c["id", "provider_charge_id", "amount_captured", "currency", "state"],
        when,
    ).where(payments.c.merchant_id == merchant_id, payments.c.amount_captured > 0, ~_IS_SETTLED)
    query = query.where(charge.in_(unlisted), *within(when, start, end))
    query = query.order_by(payments.c.position + 0)  # or SQLite would walk that index instead
    async with database.snapshot() as snapshot:
        async for row in snapshot.stream(query):
            yield _unlisted(row)


async def unlisted_parts(
    database: Database, merchant_id: str, start: Instant | None, end: Instant
) -> AsyncIterator[Unlisted]:
    """The same for refunds, chargebacks and their reversals."""
    kind = case(LINE_FOR, value=postings.c.movement)
    subject = kind + ":" + postings.c.cause_id
    # One refund is two postings when it also pays off what was owed.
    listed = _lists("provider_charge_id", subject == _LINE_SUBJECT)
    own = (
        select(
            subject.label("subject"),
            *payments.c["id", "provider_charge_id"],
            *postings.c["amount", "currency", "created_at"],
            kind.label("kind"),
        )
        .join_from(postings, payments, is_payment_of(postings))
        .where(postings.c.merchant_id == merchant_id, postings.c.movement.in_(LINE_FOR), ~listed)
        .where(*within(postings.c.created_at, start, end))
        .subquery()
    )
    ids, words = own.c["subject", "id", "provider_charge_id"], own.c["currency", "kind"]
    query = select(*ids, func.sum(own.c.amount), *words, func.max(own.c.created_at))
    async with database.snapshot() as snapshot:
        async for row in snapshot.stream(query.group_by(*ids, *words)):
            yield _unlisted(row)


def is_listed_now() -> ColumnElement[bool]:
    """Of a case about something missing."""
    is_listed = or_(
        and_(cases.c.subject == payments.c.id, _IS_SETTLED),
        _lists("provider_charge_id", cases.c.subject == _LINE_SUBJECT),
    )
    return exists().where(is_payment_of(cases), is_listed).correlate(cases)


def _unlisted(row: Row) -> Unlisted:
    return Unlisted(row[0], row[1], row[2], int(row[3]), row[4], row[5], row[6])
