"""The rows that tie a payment's owner to a payout."""

from typing import Any

from sqlalchemy import ClauseElement, ScalarSelect, select

from payonce.store.closing import Bound
from payonce.store.settlements import CAPTURES, is_payment_of, within
from payonce.store.tables import payments, payouts, postings
from payonce.store.tables import settlement_lines as lines
from payonce_model.ledger import Movement


def owned_captures(merchant_id: str, start: Bound, end: Bound) -> ClauseElement:
    """Each with the batch and currency of the line that matched it, if one has."""

    def of_its_line(name: str) -> ScalarSelect[Any]:
        query = select(lines.c[name]).where(
            lines.c.merchant_id == merchant_id,
            lines.c.charge_id == payments.c.provider_charge_id,
            lines.c.kind.in_(CAPTURES),
            lines.c.verdict == "matched",
            lines.c.batch.is_not(None),
        )
        return query.limit(1).scalar_subquery()

    return (
        select(payments.c.id, payments.c.record, postings.c.amount, postings.c.currency)
        .add_columns(
            of_its_line("batch").label("batch"), of_its_line("currency").label("settled_in")
        )
        .join_from(postings, payments, is_payment_of(postings))
        .where(postings.c.merchant_id == merchant_id, *within(postings.c.created_at, start, end))
        .where(postings.c.movement == Movement.CAPTURE.value)
        .where(payments.c.record.contains('"owner_id":"', autoescape=True))
        .order_by(postings.c.position)
    )


def batched_payouts(merchant_id: str) -> ClauseElement:
    """Oldest first."""
    query = select(payouts.c.record).order_by(payouts.c.position)
    return query.where(payouts.c.merchant_id == merchant_id, payouts.c.batch.is_not(None))
