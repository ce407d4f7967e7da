"""Fee differences: what matched lines cost beyond the fees that their payments booked."""

from sqlalchemy import ColumnElement, Text, bindparam, case, exists, func, select

from payonce.db.schema import fee_differences as differences
from payonce.db.schema import payments, postings
from payonce.db.schema import settlement_lines as lines
from payonce.settlement.queries import of_payment
from payonce_model.core.ledger import Movement

IS_ITS_DIFFERENCE = (differences.c.merchant_id == lines.c.merchant_id) & (
    differences.c.id == lines.c.id
)


def may_differ(
    payment_id: ColumnElement[str], currency: ColumnElement[str], fee: ColumnElement[int]
) -> ColumnElement[bool]:
    """For a capture's line. The model decides, and this spares it that work for most.

    A payment books its fee once. Until it has, its commit may be under way, so even a line without
    a fee is in doubt.
    """
    merchant_id = bindparam("merchant", type_=Text)
    is_fee = (postings.c.movement == Movement.FEE.value) & (postings.c.currency == currency)
    booked = func.sum(case((is_fee, postings.c.amount), else_=0))
    is_free = exists().where(
        payments.c.merchant_id == merchant_id,
        payments.c.id == payment_id,
        payments.c.record.contains('"fee":{"amount":0,'),
    )
    is_free = is_free.correlate_except(payments)
    answer = select(
        case((booked == 0, (fee != 0) | ~is_free), else_=fee != func.coalesce(booked, 0))
    )
    own = of_payment(merchant_id, payment_id), postings.c.cause_id == payment_id
    return answer.select_from(postings).where(*own).correlate_except(postings).scalar_subquery()
