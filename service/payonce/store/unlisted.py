"""Our captures, refunds and chargebacks that no provider's line lists."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, case, exists, func, or_, select

from payonce.database.port import Database, Row
from payonce.store.settlements import LINE_FOR, is_payment_of, last_posted_at, within
from payonce.store.tables import cases, payments, postings
from payonce.store.tables import settlement_lines as lines
from payonce_model.instants import Instant
from payonce_model.ledger import Movement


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


async def parts(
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
