"""Payments, refunds and disputes as reconciliation reads them, and which of them no line lists."""

from collections.abc import AsyncIterator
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

from payonce.codec import decode
from payonce.database.port import Database, Row, Statement
from payonce.store.bulk import Columns, Given, gathered, gathering
from payonce.store.tables import cases, disputes, payments, postings, refunds
from payonce.store.tables import settlement_lines as lines
from payonce_model.instants import Instant
from payonce_model.ledger import Movement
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


class Unlisted(NamedTuple):
    subject: str
    payment_id: str
    charge_id: str | None
    amount: int
    currency: str
    status: str
    at: Instant


def of_payment(
    merchant_id: Any = payments.c.merchant_id, id: Any = payments.c.id
) -> ColumnElement[bool]:
    """Of a posting: that it is one of this payment's, by default the enclosing query's."""
    # Asked in one step, SQLite passes over the index and reads all of the merchant's postings.
    own = postings.alias()
    positions = select(own.c.position).where(
        own.c.merchant_id == merchant_id, own.c.payment_id == id
    )
    return (postings.c.merchant_id == merchant_id) & postings.c.position.in_(
        positions.correlate_except(own)
    )


def _last_posted_at(movement: Movement) -> ColumnElement[Any]:
    query = select(func.max(postings.c.created_at))
    return query.where(of_payment(), postings.c.movement == movement.value).scalar_subquery()


def _lists(column: str, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    same = lines.c.merchant_id == payments.c.merchant_id, lines.c.charge_id == payments.c[column]
    return exists().where(*same, *conditions).correlate_except(lines)


IS_ITS_PAYMENT = (payments.c.merchant_id == lines.c.merchant_id) & (
    payments.c.provider_charge_id == lines.c.charge_id
)
# Both of CAPTURES, in one probe of the index.
_IS_CAPTURE = lines.c.kind.endswith("capture")
# A line that came before the payment knew its charge is kept under the id that the file gave.
IS_SETTLED = or_(_lists("provider_charge_id", _IS_CAPTURE), _lists("settlement_id", _IS_CAPTURE))
_IS_REFUNDED = payments.c.state == PaymentState.REFUNDED.value
_LINE_SUBJECT = lines.c.kind + ":" + lines.c.part_id
_PAYMENT_IDS = payments.c["id", "provider_charge_id", "settlement_id"]


@cache
def _payments_by(keys: tuple[Key, ...]) -> Statement:
    given = Given()
    # A refund that the bank sent back leaves the money with the provider again.
    is_given_back = _IS_REFUNDED & (payments.c.amount_owed == 0)
    refunded_at = case((is_given_back, _last_posted_at(Movement.REFUND)))
    shown = *_PAYMENT_IDS, *payments.c["state", "currency", "amount_captured"], refunded_at
    finds, *agree = (payments.c[key] == given.text(index) for index, key in enumerate(keys, 1))
    query = gathering(given.number(0), *shown).join_from(given.table, payments, finds)
    # Asked in this way, the other keys cannot tempt the database to use their index.
    query = query.where(*(each.is_(True) for each in agree))
    return Statement(query.where(payments.c.merchant_id == bindparam("merchant")))


async def payments_by(
    database: Database, merchant_id: str, keys: tuple[Key, ...], given: Columns
) -> Columns:
    """Given numbers and ids: each number with the payment that has its ids."""
    values = Given.values(given) | {"merchant": merchant_id}
    (row,) = await database.query(_payments_by(keys), values)
    return gathered(row)


async def parts(database: Database, merchant_id: str) -> AsyncIterator[tuple[object, ...]]:
    """Every refund and dispute, after its provider's id and its payment's ids."""
    async with database.snapshot() as snapshot:
        for table in (refunds, disputes):
            query = select(table.c.record, *_PAYMENT_IDS).join_from(table, payments, _owner(table))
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


async def unlisted_captures(
    database: Database, merchant_id: str, start: Instant | None, end: Instant | None
) -> AsyncIterator[Unlisted]:
    """Those of the period, oldest first."""
    when = _last_posted_at(Movement.CAPTURE)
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
    ).where(payments.c.merchant_id == merchant_id, payments.c.amount_captured > 0, ~IS_SETTLED)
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
        .join_from(postings, payments, _owner(postings))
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
        and_(cases.c.subject == payments.c.id, IS_SETTLED),
        _lists("provider_charge_id", cases.c.subject == _LINE_SUBJECT),
    )
    return exists().where(_owner(cases), is_listed).correlate(cases)


def within(when: Any, start: Instant | None, end: Instant | None) -> list[ColumnElement[bool]]:
    return [*([] if start is None else [when >= start]), *([] if end is None else [when < end])]


def _owner(table: FromClause) -> ColumnElement[bool]:
    return and_(payments.c.merchant_id == table.c.merchant_id, payments.c.id == table.c.payment_id)


def _unlisted(row: Row) -> Unlisted:
    return Unlisted(row[0], row[1], row[2], int(row[3]), row[4], row[5], row[6])
